"""Commands written in Python."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Coroutine
from contextvars import ContextVar, copy_context
from threading import Thread
from typing import Any, TypeAlias

from ._files import Files
from ._native import Object
from ._records import CommandResult

Result: TypeAlias = CommandResult | str | bytes | int | None
Function: TypeAlias = Callable[["Command"], Result | Awaitable[Result]]
Start: TypeAlias = Callable[[Coroutine[Any, Any, None]], object]

_enclosing: ContextVar[tuple[Command, ...]] = ContextVar("strands_shell.commands", default=())


class Command(Files):
    """One call of a registered command. Its file operations start from `cwd`."""

    name: str
    args: list[str]
    """Without the name."""
    stdin: bytes
    cwd: str
    env: dict[str, str]
    """The exported variables."""

    def __init__(self, shell: Object, native: Object, call: dict[str, Any]) -> None:
        vars(self).update(call)
        self._native = native
        self._holds: Object | None = shell

    def _call(self, method: str, *arguments: object) -> Any:
        return self._native.call(method, *arguments)

    def _begin(self, function: Function, start: Start | None) -> None:
        token = _enclosing.set((*_enclosing.get(), self))
        try:
            result = function(self)
            if isinstance(result, Awaitable):
                (start or _start_on_thread)(self._await(result))
            else:
                self._finish(result)
        except Exception as error:
            self._fail(error)
        finally:
            _enclosing.reset(token)

    async def _await(self, result: Awaitable[Result]) -> None:
        try:
            self._finish(await result)
        except BaseException as error:
            self._fail(error)
            if not isinstance(error, Exception):
                raise

    def _finish(self, result: Result) -> None:
        self._holds = None
        self._call("finish", result)

    def _fail(self, error: BaseException) -> None:
        self._holds = None
        self._call("fail", f"{type(error).__name__}: {error}".encode(errors="replace").decode())


def refuse_reentry(shell: Object) -> None:
    """A coroutine is not on the run's thread, so the native module cannot tell that it would wait for itself."""
    if any(command._holds is shell for command in _enclosing.get()):
        raise RuntimeError("the shell cannot be called from its own run")


def _start_on_thread(coroutine: Coroutine[Any, Any, None]) -> None:
    import asyncio

    Thread(target=copy_context().run, args=(asyncio.run, coroutine), daemon=True).start()
