"""The shell itself. Arguments are checked by the native module."""

from __future__ import annotations

from . import _native
from ._files import Files

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable, Mapping
    from typing import Any, Literal, TypeAlias, TypeVar

    from typing_extensions import Self

    from ._commands import Function, Start
    from ._files import Buffer, Path
    from ._native import Output
    from ._records import Bind, Change, Cred, FileInfo, Limits, ShellConfig

    T = TypeVar("T")
    OnOutput: TypeAlias = Callable[[Literal["stdout", "stderr"], bytes], object]


class Snapshot:
    """A shell's files, variables, functions and directory at one moment. See `Shell.snapshot`."""

    def __init__(self, native: _native.Object, functions: dict[str, Function]) -> None:
        self._native = native
        self._functions = functions


class Shell(Files):
    """A sandbox with one bash in it. By default it reaches no host file, no network and no host variable.

    Any thread may use it, and calls take turns. `config_file` is read first: the lists and `env` add to it, and the
    other arguments replace its settings. `timeout` is in seconds for each run, and 30 by default.
    """

    def __init__(
        self,
        *,
        binds: Iterable[Bind] | None = None,
        credentials: Iterable[Cred] | None = None,
        allowed_urls: Iterable[str] | None = None,
        env: Mapping[str, str] | None = None,
        umask: int | None = None,
        timeout: float | None = None,
        limits: Limits | None = None,
        config_file: Path | None = None,
        network: Literal["listed", "public"] | None = None,
    ) -> None:
        self._functions: dict[str, Function] = {}
        self._native = _native.open(
            {
                "binds": binds,
                "credentials": credentials,
                "allowed_urls": allowed_urls,
                "env": env,
                "umask": umask,
                "timeout": timeout,
                "limits": limits,
                "config_file": config_file,
                "network": network,
            }
        )

    def run(
        self,
        command: str,
        *,
        stdin: str | Buffer | None = None,
        timeout: float | None = None,
        on_output: OnOutput | None = None,
    ) -> Output:
        """Runs a script. A command that fails is a status, not an exception.

        Files, variables, functions and the directory last to the next run. `on_output(channel, data)` gets the output
        as it is written, and `Output` then has none.
        """
        if on_output is not None:
            from inspect import iscoroutinefunction

            _check_callable("on_output", on_output)
            if iscoroutinefunction(on_output):
                raise TypeError("on_output: a coroutine function needs run_async")
        return self._checked().run(command, stdin, timeout, on_output, self._dispatch)

    def cancel(self) -> None:
        """Stops the current run and those that wait their turn. Each returns with `limit == "cancelled"`."""
        self._native.call("cancel")

    def set_env(self, key: str, value: str) -> None:
        """Sets a variable and exports it."""
        self._call("set_env", key, value)

    def get_env(self, key: str) -> str | None:
        value: str | None = self._call("get_env", key)
        return value

    @property
    def config(self) -> ShellConfig:
        """The settings that the shell was made with, without any secret."""
        from ._records import shell_config

        return shell_config(self._native.call("config"))

    def commands(self) -> list[str]:
        """The names of the commands that are not builtins, sorted."""
        return list(self._call("commands"))

    def register(self, name: str, function: Function, *, stdin: bool = True) -> None:
        """Adds a command, or replaces one. `function` takes a `Command`, and may be a coroutine function.

        All of standard input is read before it is called, unless `stdin` is false.
        """
        _check_callable("function", function)
        # Another thread may call a new command as soon as it exists, but an old one stays until its turn has come.
        self._functions.setdefault(name, function)
        self._call("register", name, stdin)
        self._functions[name] = function

    def snapshot(self) -> Snapshot:
        """The present state, for `restore` and `changes`. It copies no file."""
        return Snapshot(self._call("snapshot"), self._functions.copy())

    def restore(self, snapshot: Snapshot) -> None:
        """Goes back to a snapshot of this shell or of a fork. What was written to a direct bind stays."""
        self._call("restore", getattr(snapshot, "_native", snapshot))
        self._functions.update(snapshot._functions)

    def fork(self) -> Self:
        """A shell that starts as this one is. Only direct binds are still shared."""
        fork = object.__new__(type(self))
        vars(fork).update(vars(self), _native=self._call("fork"), _functions=self._functions.copy())
        return fork

    def changes(self, since: Snapshot | None = None) -> list[Change]:
        """What `commit` would write or, with `since`, what differs from that snapshot anywhere in the sandbox."""
        return _changes(self._call("changes", getattr(since, "_native", since)))

    def diff(self) -> str:
        """What `commit` would write, as a unified diff."""
        return str(self._call("diff"))

    def commit(self) -> list[Change]:
        """Writes the changes in copy and overlay binds to the host, or raises `ConflictError` and writes none."""
        return _changes(self._call("commit"))

    def close(self) -> None:
        """Cancels any run and frees the sandbox. Later calls raise `RuntimeError`."""
        self._native.call("close")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    async def run_async(
        self,
        command: str,
        *,
        stdin: str | Buffer | None = None,
        timeout: float | None = None,
        on_output: OnOutput | None = None,
    ) -> Output:
        """As `run`. Cancelling the task stops the script. `on_output` is called on the loop, and may be async."""
        from ._asyncio import run

        if on_output is not None:
            _check_callable("on_output", on_output)
        return await run(self, self._native.job(command, stdin, timeout), on_output)

    async def read_file_async(self, path: Path, **kwargs: object) -> bytes:
        return await self._off_loop(lambda: self.read_file(path))

    async def write_file_async(self, path: Path, content: Buffer, **kwargs: object) -> None:
        await self._off_loop(lambda: self.write_file(path, content))

    async def remove_file_async(self, path: Path, **kwargs: object) -> None:
        await self._off_loop(lambda: self.remove_file(path))

    async def list_files_async(self, path: Path, **kwargs: object) -> list[FileInfo]:
        return await self._off_loop(lambda: self.list_files(path))

    async def changes_async(self, since: Snapshot | None = None) -> list[Change]:
        return await self._off_loop(lambda: self.changes(since))

    async def diff_async(self) -> str:
        return await self._off_loop(self.diff)

    async def commit_async(self) -> list[Change]:
        return await self._off_loop(self.commit)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        self.cancel()
        await self._off_loop(self.close)

    async def _off_loop(self, work: Callable[[], T]) -> T:
        from ._asyncio import submit

        return await submit(self, work)

    def _call(self, method: str, *arguments: object) -> Any:
        return self._checked().call(method, *arguments)

    def _checked(self) -> _native.Object:
        if self._functions:
            from ._commands import refuse_reentry

            refuse_reentry(self._native)
        return self._native

    def _dispatch(self, native: _native.Object, call: dict[str, Any], start: Start | None = None) -> None:
        from ._commands import Command

        Command(self._native, native, call)._begin(self._functions[call["name"]], start)


def _check_callable(name: str, value: object) -> None:
    if not callable(value):
        raise TypeError(f"{name}: expected a callable, got {type(value).__name__}")


def _changes(changes: list[dict[str, Any]]) -> list[Change]:
    from ._records import Change

    return [Change(**change) for change in changes]
