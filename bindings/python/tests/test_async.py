"""The shell under asyncio."""

import asyncio
import contextvars
import functools
import subprocess
import sys

import pytest

from strands_shell import Bind, Change, FileInfo, Shell


def on_a_loop(test):
    return functools.wraps(test)(lambda **fixtures: asyncio.run(asyncio.wait_for(test(**fixtures), 60)))


@on_a_loop
async def test_calls_keep_their_order():
    async with Shell() as shell:
        outputs = await asyncio.gather(*(shell.run_async("echo $((++n))") for _ in range(100)))
        assert [int(output.stdout) for output in outputs] == list(range(1, 101))
    with pytest.raises(RuntimeError, match="closed"):
        await shell.run_async("true")


@on_a_loop
async def test_files_and_commits(tmp_path):
    shell = Shell(binds=[Bind(tmp_path, "/w", "copy")])
    await shell.write_file_async("/w/f", b"a\n")
    assert await shell.read_file_async("/w/f") == b"a\n"
    assert await shell.list_files_async("/w") == [FileInfo("f", False, 2)]
    assert (await shell.diff_async()).endswith("+a\n")
    assert await shell.changes_async() == await shell.commit_async() == [Change("/w/f", "added", False)]
    await shell.remove_file_async("/w/f")
    with pytest.raises(FileNotFoundError):
        await shell.read_file_async("/w/f")
    assert (tmp_path / "f").read_bytes() == b"a\n"


@on_a_loop
async def test_many_shells_wait_at_once():
    arrived, everyone = [], asyncio.Event()

    async def meet(command):
        arrived.append(command)
        if len(arrived) == 64:
            everyone.set()
        await everyone.wait()

    shell = Shell()
    shell.register("meet", meet)
    outputs = await asyncio.gather(*(shell.fork().run_async("meet") for _ in range(64)))
    assert {output.status for output in outputs} == {0}


@on_a_loop
async def test_cancelling_a_task_stops_only_its_own_script():
    shell, started = Shell(), asyncio.Event()
    running = asyncio.create_task(shell.run_async("echo; sleep 100; a=1", on_output=lambda *_: started.set()))
    waiting, last = (asyncio.create_task(shell.run_async(script)) for script in ("b=1", "echo [$a$b]"))
    await started.wait()
    waiting.cancel()
    running.cancel()
    assert (await last).stdout == "[]\n"
    assert running.cancelled() and waiting.cancelled()


@on_a_loop
async def test_all_output_arrives_before_the_result():
    pieces = []

    async def keep(channel, data):
        await asyncio.sleep(0)
        pieces.append(data)

    await Shell().run_async("for n in {1..500}; do echo $n; done", on_output=keep)
    assert b"".join(pieces).split() == [b"%d" % n for n in range(1, 501)]
    with pytest.raises(ZeroDivisionError):
        await Shell().run_async("echo; sleep 100", on_output=lambda *_: 1 / 0)


@on_a_loop
async def test_a_coroutine_command_runs_on_the_callers_loop_in_its_context():
    shell, loop, user = Shell(), asyncio.get_running_loop(), contextvars.ContextVar("user")
    user.set("ada")

    async def who(command):
        assert asyncio.get_running_loop() is loop
        with pytest.raises(RuntimeError, match="its own run"):
            await shell.run_async("true")
        return user.get()

    shell.register("who", who)
    output = await shell.run_async("who")
    assert (output.stdout, output.stderr) == ("ada", "")


@on_a_loop
async def test_the_timeout_cancels_a_coroutine_command():
    shell, cancelled = Shell(), asyncio.Event()

    async def hang(command):
        try:
            await asyncio.Event().wait()
        finally:
            cancelled.set()

    shell.register("hang", hang)
    assert (await shell.run_async("hang", timeout=0.5)).limit == "timeout"
    await cancelled.wait()


def test_a_forked_process_has_threads_of_its_own_and_exit_waits_for_no_run():
    script = """
import asyncio, os, strands_shell
run = lambda: print(asyncio.run(strands_shell.Shell().run_async("echo ok")).stdout, end="", flush=True)
run()
if os.fork() == 0:
    run()
    os._exit(0)
os.wait()
loop = asyncio.new_event_loop()
task = loop.create_task(strands_shell.Shell(timeout=100).run_async("while :; do :; done"))
loop.run_until_complete(asyncio.sleep(0.1))
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True, timeout=50) == "ok\nok\n"
