"""The plain values that go into a shell and come out of it."""

from dataclasses import dataclass, field
from os import PathLike
from typing import Any, Literal

from ._native import default_limits

_DEFAULT = default_limits()


@dataclass(frozen=True)
class Bind:
    """A host directory or file, and where the sandbox sees it.

    `direct` is live in both directions. `copy` is read into memory at once. `overlay` reads the host and keeps
    writes in memory.
    """

    source: str | PathLike[str]
    destination: str | PathLike[str]
    mode: Literal["direct", "copy", "overlay"] = "direct"
    readonly: bool = False


@dataclass(frozen=True)
class Cred:
    """A bearer token for the requests under `url`: given here, or in the host's variable `env_var`."""

    url: str
    token: str | None = field(default=None, repr=False)
    env_var: str | None = None

    def __post_init__(self) -> None:
        if (self.token is None) == (self.env_var is None):
            raise ValueError("Cred requires exactly one of `token` or `env_var` to be set")


@dataclass(frozen=True)
class Limits:
    """The caps on a shell. Sizes are in bytes."""

    max_output: int = _DEFAULT["max_output"]
    max_file_size: int = _DEFAULT["max_file_size"]
    max_fds: int = _DEFAULT["max_fds"]
    max_bg_jobs: int = _DEFAULT["max_bg_jobs"]
    max_pipeline: int = _DEFAULT["max_pipeline"]
    max_input: int = _DEFAULT["max_input"]
    max_inodes: int = _DEFAULT["max_inodes"]
    max_depth: int = _DEFAULT["max_depth"]
    max_memory: int = _DEFAULT["max_memory"]


@dataclass(frozen=True)
class FileInfo:
    """An entry of a directory. `size` is `None` for a directory."""

    name: str
    is_dir: bool
    size: int | None


@dataclass(frozen=True)
class Change:
    """A path in the sandbox that differs."""

    path: str
    kind: Literal["added", "removed", "modified"]
    is_dir: bool


@dataclass(frozen=True)
class CommandResult:
    """How a registered command ended."""

    stdout: str | bytes = ""
    stderr: str | bytes = ""
    status: int = 0


@dataclass(frozen=True)
class ConfigBind:
    """A bind, as `Shell.config` reports it."""

    source: str
    destination: str
    mode: Literal["direct", "copy", "overlay"]
    readonly: bool


@dataclass(frozen=True)
class ConfigCred:
    """A credential without its secret."""

    url: str
    kind: str
    methods: tuple[str, ...]
    param: str | None
    env_var: str | None
    from_literal: bool


@dataclass(frozen=True)
class ConfigLimits:
    """The caps that are in force."""

    max_depth: int
    max_output: int
    max_fds: int
    max_bg_jobs: int
    max_pipeline: int
    max_input: int
    max_file_size: int
    max_inodes: int
    max_memory: int = _DEFAULT["max_memory"]


@dataclass(frozen=True)
class ShellConfig:
    """The settings that a shell was made with."""

    binds: tuple[ConfigBind, ...]
    credentials: tuple[ConfigCred, ...]
    allowed_urls: tuple[str, ...]
    env: dict[str, str]
    umask: int
    timeout: float
    limits: ConfigLimits
    network: Literal["listed", "public"] = "listed"


def shell_config(config: dict[str, Any]) -> ShellConfig:
    nested: dict[str, Any] = {
        "binds": tuple(ConfigBind(**bind) for bind in config["binds"]),
        "credentials": tuple(ConfigCred(**it | {"methods": tuple(it["methods"])}) for it in config["credentials"]),
        "allowed_urls": tuple(config["allowed_urls"]),
        "limits": ConfigLimits(**config["limits"]),
    }
    return ShellConfig(**config | nested)
