"""A user who is not root and has an empty home, and the jobs that every installed command must do for them."""

import fcntl
import json
import os
import pty
import pwd
import select
import shutil
import signal
import subprocess
import tempfile
import termios
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any

from conftest import ChatModel

Command = Sequence[str | Path]
PATIENCE_SECONDS = 120


class Stranger:
    """The caller, or `nobody` if that is root."""

    def __init__(self, work: Path) -> None:
        user = pwd.getpwnam("nobody") if os.geteuid() == 0 else pwd.getpwuid(os.geteuid())
        self._ids = user.pw_uid, user.pw_gid
        self._identity: dict[str, Any] = {}
        if os.geteuid() == 0:
            self._identity = {"user": user.pw_uid, "group": user.pw_gid, "extra_groups": []}
        self._root = self._directory(work, "stranger-")
        self.home, self._downloads = self._directory(self._root, "home-"), self._directory(self._root, "downloads-")
        self.workspace = self.home
        self.env = {
            # Root's own directories are closed to `nobody`.
            "PATH": "/usr/bin:/bin:/usr/local/bin" if self._identity else os.environ["PATH"],
            "HOME": str(self.home),
            "LANG": "C.UTF-8",
            "TERM": "xterm-256color",
            "AWS_EC2_METADATA_DISABLED": "true",
            "UV_OFFLINE": "1",
            "npm_config_offline": "true",
            "npm_config_update_notifier": "false",
        }

    def download(self, file: Path) -> Path:
        return Path(shutil.copy(file, self._downloads))

    def enter_new_workspace(self) -> None:
        self.workspace = self._directory(self._root, "workspace-")

    @contextmanager
    def start(self, *command: str | Path, **options: Any) -> Iterator[subprocess.Popen[bytes]]:
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        options = {"cwd": self.workspace, "env": self.env, **pipes, **self._identity, **options}
        with subprocess.Popen(command, start_new_session=True, **options) as process:
            try:
                yield process
            except BaseException:
                with suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)
                raise

    def run(self, *command: str | Path, feed: str = "", status: int = 0, **options: Any) -> str:
        with self.start(*command, **options) as process:
            stdout, stderr = process.communicate(feed.encode(), PATIENCE_SECONDS)
        assert process.returncode == status, (command, process.returncode, stdout, stderr)
        return stdout.decode()

    def _directory(self, parent: Path, prefix: str) -> Path:
        path = tempfile.mkdtemp(prefix=prefix, dir=parent)
        os.chown(path, *self._ids)
        return Path(path)


def _variables(model: ChatModel) -> dict[str, str]:
    """A key in the environment is all the setup that the README asks for."""
    return {"OPENAI_API_KEY": "scripted", "OPENAI_BASE_URL": model.url}


def agent_job(stranger: Stranger, strands: Command) -> None:
    stranger.enter_new_workspace()
    _fix_a_bug_and_take_it_back(stranger, strands)
    stranger.run(*strands, "--no-such-flag", status=1)
    # Learning from the first run would use up the later scripts.
    _stop_a_turn_by_signal(stranger, [*strands, "--memory=off"])
    _chat_on_a_terminal(stranger, [*strands, "--memory=off"])
    print("  strands works as:", *strands, flush=True)


def _fix_a_bug_and_take_it_back(stranger: Stranger, strands: Command) -> None:
    script, faulty, outside = stranger.workspace / "add.sh", "echo $(($1 - $2))\n", stranger.home / "outside"
    stranger.run("tee", script, feed=faulty)
    calls = [
        ("edit", {"path": "add.sh", "old_str": "-", "new_str": "+"}),
        ("shell", {"command": f"echo sum=$(sh add.sh 40 2); touch {outside}"}),
        ("programmatic_tool_caller", {"code": "print(f'product={6 * 7}')"}),
    ]
    with closing(ChatModel(*calls, "Fixed.")) as model:
        answer = stranger.run(*strands, "-p", "Fix add.sh", env=stranger.env | _variables(model))
    assert (answer.strip(), script.read_text()) == ("Fixed.", "echo $(($1 + $2))\n"), answer
    history = json.dumps(model.requests[len(calls)])
    assert "sum=42" in history and "product=42" in history, history
    assert not outside.exists(), "the sandbox let a command write to the home directory"

    stranger.run(*strands, "rewind")
    assert script.read_text() == faulty


def _stop_a_turn_by_signal(stranger: Stranger, strands: Command) -> None:
    with (
        closing(ChatModel(("shell", {"command": "echo $((6 * 7))up; sleep 600"}))) as model,
        stranger.start(*strands, "--output-format=stream-json", "Wait", env=stranger.env | _variables(model)) as run,
    ):
        assert run.stdout
        _read_until(run.stdout.fileno(), b"42up")
        run.terminate()
        run.communicate(timeout=PATIENCE_SECONDS)
        assert run.returncode == 143, run.returncode


def _chat_on_a_terminal(stranger: Stranger, strands: Command) -> None:
    ours, theirs = pty.openpty()
    termios.tcsetwinsize(theirs, (30, 100))
    terminal = dict.fromkeys(("stdin", "stdout", "stderr"), theirs)
    with (
        closing(ChatModel("Greetings.")) as model,
        stranger.start(
            *strands,
            *("--model", "openai/scripted", "Hello"),
            env=stranger.env | _variables(model),
            preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0),
            **terminal,
        ) as chat,
    ):
        os.close(theirs)
        assert b"\x1b[?1049h" in _read_until(ours, b"Greetings."), "the chat did not take the screen"
        os.write(ours, b"/exit\r")
        _read_until(ours, b"\x1b[?1049l")
        assert chat.wait(PATIENCE_SECONDS) == 0, chat.returncode
    os.close(ours)


def shell_job(stranger: Stranger, shell: Command) -> None:
    stranger.enter_new_workspace()
    assert stranger.run(*shell, "-c", "sort; exit 7", feed="b\na\n", status=7) == "a\nb\n"

    stranger.run("tee", "notes.txt", feed="TODO: ship\n")
    stranger.run("tee", "sandbox.toml", feed='[[bind]]\nsource = "."\ndestination = "/workspace"\n')
    client = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "stranger", "version": "1"}}
    call = {"name": "shell", "arguments": {"command": "grep -rn TODO /workspace"}}
    messages: list[dict[str, Any]] = [
        {"id": 1, "method": "initialize", "params": client},
        {"method": "notifications/initialized"},
        {"id": 2, "method": "tools/call", "params": call},
    ]
    with stranger.start(*shell, "--config", "sandbox.toml", "--mcp") as server:
        assert server.stdin and server.stdout
        server.stdin.write("".join(json.dumps({"jsonrpc": "2.0"} | message) + "\n" for message in messages).encode())
        server.stdin.flush()
        _read_until(server.stdout.fileno(), b"/workspace/notes.txt:1:TODO: ship")
        server.communicate(timeout=PATIENCE_SECONDS)
        assert server.returncode == 0, server.returncode
    print("  strands-shell works as:", *shell, flush=True)


def _read_until(descriptor: int, wanted: bytes) -> bytes:
    seen = b""
    while wanted not in seen:
        more = os.read(descriptor, 65536) if select.select([descriptor], [], [], PATIENCE_SECONDS)[0] else b""
        assert more, f"{wanted!r} never came after {seen[-2000:]!r}"
        seen += more
    return seen
