"""A bash that runs inside your process, on a virtual filesystem, and reaches only what you grant it."""

from ._errors import ConflictError, FileNotFoundError, FileTooLargeError, PermissionDeniedError, ShellError
from ._native import Output
from ._native import __version__ as __version__
from ._shell import Shell, Snapshot

# `dataclasses` and `typing` take several times longer to import than this package, so what needs them waits.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from ._commands import Command
    from ._records import (
        Bind,
        Change,
        CommandResult,
        ConfigBind,
        ConfigCred,
        ConfigLimits,
        Cred,
        FileInfo,
        Limits,
        ShellConfig,
    )
else:

    def __getattr__(name: str) -> object:
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        from importlib import import_module

        module = import_module("._commands" if name == "Command" else "._records", __name__)
        return globals().setdefault(name, getattr(module, name))

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})


__all__ = [
    "Bind",
    "Change",
    "Command",
    "CommandResult",
    "ConfigBind",
    "ConfigCred",
    "ConfigLimits",
    "ConflictError",
    "Cred",
    "FileInfo",
    "FileNotFoundError",
    "FileTooLargeError",
    "Limits",
    "Output",
    "PermissionDeniedError",
    "Shell",
    "ShellConfig",
    "ShellError",
    "Snapshot",
]
