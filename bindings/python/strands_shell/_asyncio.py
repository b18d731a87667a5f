"""Calls that leave the event loop free. They run on native threads, in the order that they began."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Callable, Coroutine
from concurrent.futures import Future
from contextvars import copy_context
from functools import partial
from threading import Semaphore
from typing import TYPE_CHECKING, Any, Literal, TypeVar

from ._native import Object, Output

if TYPE_CHECKING:
    from ._shell import OnOutput, Shell

T = TypeVar("T")

# A run that is this many pieces of output ahead of its reader slows down. It never stops, because the loop may
# itself be blocked on this shell.
BACKLOG = 64
BACKLOG_PAUSE_S = 0.1


def submit(shell: Shell, work: Callable[[], T]) -> asyncio.Future[T]:
    future: Future[T] = Future()
    context = copy_context()

    def settle() -> None:
        if future.set_running_or_notify_cancel():
            try:
                future.set_result(context.run(work))
            except BaseException as error:
                future.set_exception(error)

    shell._checked().submit(settle)
    return asyncio.wrap_future(future)


async def run(shell: Shell, job: Object, on_output: OnOutput | None) -> Output:
    loop, room = asyncio.get_running_loop(), Semaphore(BACKLOG)
    pieces: asyncio.Queue[tuple[Literal["stdout", "stderr"], bytes] | None] = asyncio.Queue()
    commands: set[Future[None]] = set()

    def forward(channel: Literal["stdout", "stderr"], data: bytes) -> None:
        room.acquire(timeout=BACKLOG_PAUSE_S)
        loop.call_soon_threadsafe(pieces.put_nowait, (channel, data))

    def start(coroutine: Coroutine[Any, Any, None]) -> None:
        command = asyncio.run_coroutine_threadsafe(coroutine, loop)
        commands.add(command)
        command.add_done_callback(commands.discard)

    on_command = partial(shell._dispatch, start=start)
    output = submit(shell, lambda: job.execute(None if on_output is None else forward, on_command))
    output.add_done_callback(lambda _: pieces.put_nowait(None))
    try:
        while on_output is not None and (piece := await pieces.get()):
            if isinstance(pending := on_output(*piece), Awaitable):
                await pending
            room.release()
        return await output
    finally:
        job.call("cancel")
        output.cancel()
        for command in commands.copy():
            command.cancel()
