"""What this package adds, in synchronous code."""

import errno
import gc
import itertools
import os
import pickle
import signal
import subprocess
import sys
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import strands_shell
from strands_shell import Bind, Change, CommandResult, Cred, Limits, Shell


@pytest.fixture(autouse=True)
def interruptible():
    """A background job inherits a SIGINT that is ignored."""
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, previous)


def busy(shell, pool):
    """Starts a run that ends only when it is cancelled."""
    started = threading.Event()
    run = pool.submit(shell.run, "echo; sleep 100", on_output=lambda *_: started.set())
    assert started.wait(20)
    return run


def cycle():
    items = []
    items.append(items)
    return items


@pytest.mark.parametrize(
    ("options", "kind", "message"),
    [
        ({"binds": [Bind("/tmp", "/w", "cpoy")]}, ValueError, "binds[0].mode: unknown mode `cpoy`, expected `copy`"),
        ({"binds": [Bind("/tmp", "/w", readonly="no")]}, TypeError, "binds[0].readonly: expected a boolean"),
        ({"binds": [Bind("/tmp", "/w"), Bind("/tmp", "/w/")]}, ValueError, "binds[1].destination: another bind"),
        ({"binds": Bind("/tmp", "/w")}, TypeError, "binds: expected a list"),
        ({"binds": cycle()}, TypeError, "binds[0]: expected keys with values, got a list"),
        ({"allowed_urls": "https://a.invalid"}, TypeError, "allowed_urls: expected a list, got a string"),
        ({"allowed_urls": ["a.invalid"]}, ValueError, "allowed_urls[0]: expected a URL"),
        ({"allowed_urls": itertools.repeat("https://a.invalid")}, ValueError, "allowed_urls: more than 100000 items"),
        ({"credentials": ["hush"]}, TypeError, "credentials[0]: expected keys with values, got a string"),
        ({"env": {"A": 1}}, TypeError, "env.A: expected a string, got a number"),
        ({"env": {"A B": ""}}, ValueError, "env.A B: not a valid variable name"),
        ({"umask": 0o1000}, ValueError, "umask: expected a whole number from 0 to 511"),
        ({"timeout": "5"}, TypeError, "timeout: expected a number, got a string"),
        ({"limits": Limits(max_fds=-1)}, ValueError, "limits.max_fds: expected a whole number, 0 or more"),
        ({"limits": Limits(max_memory=10**400)}, ValueError, "limits.max_memory: expected a whole number"),
        ({"network": "open"}, ValueError, "network: expected `listed` or `public`"),
    ],
)
def test_a_bad_setting_is_named(options, kind, message):
    with pytest.raises(kind) as caught:
        Shell(**options)
    assert str(caught.value).startswith(message) and "hush" not in str(caught.value)


@pytest.mark.parametrize("value", [None, True, -1, 1e308, 2**70, "", "\0", "\ud800", b"\xff", [], {1: 2}, object()])
def test_no_argument_causes_a_panic(value):
    shell = Shell()
    methods = [shell.run, shell.get_env, shell.read_file, shell.remove_file, shell.list_files, shell.restore]
    attempts = [
        *methods,
        shell.changes,
        lambda it: shell.set_env(it, it),
        lambda it: shell.write_file(it, b""),
        lambda it: shell.register(it, print),
        lambda it: shell.run("cat", stdin=it),
        lambda it: shell.run("true", timeout=it),
        lambda it: Shell(limits=Limits(*[it] * 9)).run("echo a | cat > f & wait"),
    ]
    for attempt in attempts:
        try:
            assert getattr(attempt(value), "limit", None) != "internal_error"
        except (TypeError, ValueError, strands_shell.ShellError):
            continue
    assert shell.run("echo fine").stdout == "fine\n"


def test_errors_have_numbers_and_survive_pickling_and_tokens_are_not_shown():
    with pytest.raises(FileNotFoundError) as caught:
        Shell().read_file(Path("/tmp/none"))
    error = pickle.loads(pickle.dumps(caught.value))
    assert (error.errno, error.path, str(error)) == (errno.ENOENT, "/tmp/none", "/tmp/none: no such file or directory")
    assert "hush" not in repr(Cred("https://a.invalid", "hush"))


def test_stdin_bytes_and_a_timeout_for_one_run():
    shell = Shell()
    output = shell.run("cat; printf '\\376' >&2", stdin=bytearray(b"a\xff"))
    assert (output.stdout, output.stdout_bytes, output.stderr_bytes) == ("a\ufffd", b"a\xff", b"\xfe")
    assert repr(shell.run("cat", stdin="é")) == "Output(status=0, stdout='é', stderr='')"
    assert (shell.run("sleep 100", timeout=0.01).limit, shell.run("sleep 0.03").limit) == ("timeout", None)


def test_output_streams_in_order_and_a_failing_reader_stops_the_run():
    shell, pieces = Shell(), []
    output = shell.run("echo a; echo b >&2; echo c", on_output=lambda *piece: pieces.append(piece))
    assert (pieces, output.stdout) == ([("stdout", b"a\n"), ("stderr", b"b\n"), ("stdout", b"c\n")], "")
    with pytest.raises(ZeroDivisionError):
        shell.run("echo; sleep 100; late=1", on_output=lambda *_: 1 / 0)
    assert shell.get_env("late") is None


def test_threads_take_turns_on_one_shell():
    shell = Shell()
    with ThreadPoolExecutor(4) as pool:
        counts = pool.map(lambda _: int(shell.run("n=$((n + 1)); echo $n").stdout), range(200))
        assert sorted(counts) == list(range(1, 201))


def test_python_goes_on_during_a_run_and_can_cancel_it():
    shell = Shell()
    with ThreadPoolExecutor() as pool:
        run = busy(shell, pool)
        assert shell.config.timeout == 30
        shell.cancel()
        assert (run.result().status, run.result().limit) == (1, "cancelled")
    assert shell.run("echo next").stdout == "next\n"


def test_leaving_the_block_cancels_and_closes():
    with ThreadPoolExecutor() as pool:
        with Shell() as shell:
            run = busy(shell, pool)
        assert run.result().limit == "cancelled"
    shell.close()
    with pytest.raises(RuntimeError, match="the shell is closed"):
        shell.run("true")


@pytest.mark.parametrize("script", ["sleep 100", "while :; do :; done", "yes | wc -l", "lua -e 'while true do end'"])
def test_ctrl_c_ends_the_run_and_not_the_shell(script):
    shell = Shell()
    interrupt = threading.Timer(0.05, os.kill, (os.getpid(), signal.SIGINT))
    shell.register("arm", lambda _: interrupt.start())
    with pytest.raises(KeyboardInterrupt):
        shell.run(f"x=kept; arm; {script}; x=lost")
    assert shell.run("echo $? $x").stdout == "1 kept\n"


def test_ctrl_c_ends_the_wait_for_a_busy_shell():
    with ThreadPoolExecutor() as pool, Shell() as shell:
        run = busy(shell, pool)
        with pytest.raises(KeyboardInterrupt):
            threading.Timer(0.05, os.kill, (os.getpid(), signal.SIGINT)).start()
            shell.read_file("f")
        assert not run.done()


def test_ctrl_c_ends_the_command():
    command = [Path(sys.executable).with_name("strands-shell"), "-c", "echo; sleep 100"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as child:
        child.stdout.readline()
        child.send_signal(signal.SIGINT)
        assert child.wait(20) == -signal.SIGINT


def test_snapshots_and_forks():
    shell = Shell()
    shell.run("x=1; echo 1 > f")
    snapshot, fork = shell.snapshot(), shell.fork()
    shell.run("x=2; rm f; mkdir d")
    assert shell.changes(snapshot) == [Change("/home/lash/d", "added", True), Change("/home/lash/f", "removed", False)]
    assert fork.run("echo $x *; x=3").stdout == "1 f\n"
    shell.restore(snapshot)
    assert shell.run("echo $x *").stdout == "1 f\n"
    fork.register("new", lambda _: "new")
    shell.restore(fork.snapshot())
    assert shell.run("echo $x $(new)").stdout == "3 new\n"
    with pytest.raises(ValueError, match="unrelated shell"):
        Shell().restore(snapshot)


def test_changes_reach_the_host_on_commit_unless_it_changed_too(tmp_path):
    (file := tmp_path / "f").write_text("old\n")
    shell = Shell(binds=[Bind(tmp_path, "/w", "overlay")])
    shell.run("echo new > /w/f")
    assert shell.diff().endswith("-old\n+new\n") and file.read_text() == "old\n"
    assert shell.changes() == shell.commit() == [Change("/w/f", "modified", False)]
    assert (file.read_text(), shell.changes()) == ("new\n", [])
    shell.run("echo ours > /w/f")
    file.write_text("the host's\n")
    with pytest.raises(strands_shell.ConflictError) as caught:
        shell.commit()
    assert (caught.value.paths, file.read_text()) == (("/w/f",), "the host's\n")


def test_a_python_command_works_in_a_pipeline():
    def stamp(command):
        command.write_file("copy", command.stdin)
        words = [command.name, *command.args, command.cwd, command.env["A"], command.read_file("copy").decode()]
        return CommandResult(stdout="|".join(words), stderr=b"note\n", status=5)

    shell = Shell()
    shell.register("stamp", stamp)
    output = shell.run("cd /tmp; echo in | A=1 stamp 'a b' | tr a-z A-Z; echo ${PIPESTATUS[1]}; cat copy")
    assert (output.stdout, output.stderr) == ("STAMP|A B|/TMP|1|IN\n5\nin\n", "note\n")
    assert "stamp" in shell.commands() and "stamp" in shell.fork().commands()


def recurse(command):
    return recurse(command)


async def later(command):
    return "later"


@pytest.mark.parametrize(
    ("function", "status", "stdout", "stderr"),
    [
        (lambda _: None, 0, "", ""),
        (lambda _: b"bytes", 0, "bytes", ""),
        (lambda _: 7, 7, "", ""),
        (later, 0, "later", ""),
        (lambda _: Shell().run("echo nested | cat").stdout, 0, "nested\n", ""),
        (lambda _: [1], 1, "", "it: result: expected a string"),
        (lambda _: 1 / 0, 1, "", "it: ZeroDivisionError: division by zero\n"),
        (recurse, 1, "", "it: RecursionError"),
    ],
)
def test_what_a_command_may_return(function, status, stdout, stderr):
    shell = Shell()
    shell.register("it", function)
    output = shell.run("it")
    assert (output.status, output.stdout, output.stderr[: len(stderr) or None]) == (status, stdout, stderr)


def test_a_command_can_leave_stdin_alone():
    shell = Shell()
    shell.register("say", lambda command: command.args[0], stdin=False)
    assert shell.run("seq 3 | while read n; do say $n; done").stdout == "123"


def test_exiting_from_a_command_ends_the_run():
    shell = Shell()
    shell.register("leave", lambda _: sys.exit(3))
    with pytest.raises(SystemExit):
        shell.run("leave; late=1")
    assert shell.get_env("late") is None


def test_calling_a_shell_from_its_own_run_is_an_error_and_not_a_deadlock():
    shell = Shell()
    with pytest.raises(RuntimeError, match="its own run"):
        shell.run("echo", on_output=lambda *_: shell.run("true"))
    shell.register("again", lambda _: shell.run("true").stdout)
    assert "its own run" in shell.run("again").stderr


def test_a_command_that_refers_to_its_shell_does_not_leak_it():
    shell = Shell()
    shell.register("timeout-of", lambda _, shell=shell: str(shell.config.timeout))
    assert shell.run("timeout-of").stdout == "30.0"
    reference = weakref.ref(shell)
    del shell
    gc.collect()
    assert reference() is None


def test_python_can_exit_while_threads_are_in_callbacks():
    script = """
import threading, time, strands_shell
inside = threading.Semaphore(0)

def linger(*_):
    inside.release()
    while True:
        time.sleep(0)

for command in ("echo", "linger") * 4:
    shell = strands_shell.Shell()
    shell.register("linger", linger)
    threading.Thread(target=shell.run, args=(command,), kwargs={"on_output": linger}, daemon=True).start()
    inside.acquire()
"""
    assert subprocess.run([sys.executable, "-c", script], timeout=50).returncode == 0


def test_running_a_script_imports_nothing_slow():
    script = (
        "import sys; before = set(sys.modules); import strands_shell; strands_shell.Shell().run('true');"
        "print({'asyncio', 'dataclasses', 'typing'} & (set(sys.modules) - before))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "set()\n"
    assert all(getattr(strands_shell, name) for name in strands_shell.__all__)


def test_a_reader_that_cannot_read_is_refused_before_the_script_runs():
    async def reader(channel, data):
        raise AssertionError("never called")

    shell = Shell()
    for on_output, message in [(5, "on_output: expected a callable, got int"), (reader, "needs run_async")]:
        with pytest.raises(TypeError, match=message):
            shell.run("ran=1; echo", on_output=on_output)
    assert shell.get_env("ran") is None


def test_a_command_is_replaced_in_its_turn_and_not_by_a_call_that_fails():
    shell, started = Shell(), threading.Event()
    shell.register("which-one", lambda _: "old")
    with pytest.raises(TypeError):
        shell.register("which-one", lambda _: "bad", stdin="no")
    shell.register("started", lambda _: started.set())
    with ThreadPoolExecutor() as pool:
        run = pool.submit(shell.run, "started; sleep 0.1; which-one")
        assert started.wait(20)
        shell.register("which-one", lambda _: "new")
    assert (run.result().stdout, shell.run("which-one").stdout) == ("old", "new")
