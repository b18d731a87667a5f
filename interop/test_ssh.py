"""`--sandbox ssh:…` through OpenSSH's own client and server."""

import getpass
import json
import os
import shlex
import shutil
import signal
import socket
import subprocess
import time
from dataclasses import dataclass
from pathlib import Path

import pytest
from conftest import CACHE, STRANDS

PREFIX = CACHE / "openssh"


@dataclass
class Server:
    target: str
    directory: Path
    log: Path
    known_hosts: Path

    def logins(self):
        return self.log.read_text().count("Accepted publickey")

    def survivors(self):
        stats = [Path(f"/proc/{pid}/stat") for pid in (self.directory / "pids").read_text().split()]
        return [stat for stat in stats if _runs(stat)]


def _runs(stat):
    try:
        return ") Z " not in stat.read_text()
    except OSError:
        return False


def wait_until(holds):
    deadline = time.monotonic() + 60
    while not holds():
        assert time.monotonic() < deadline
        time.sleep(0.01)


@pytest.fixture
def sshd(world, tmp_path):
    if not (PREFIX / "bin/sshd").exists():
        create = ["micromamba", "create", "--yes", "--quiet", "--prefix", str(PREFIX)]
        subprocess.run([*create, "--channel", "conda-forge", "openssh=10"], check=True)
    for name in ("bin", "remote dir"):
        (tmp_path / name).mkdir()
    for key in ("host", "user"):
        subprocess.run([PREFIX / "bin/ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", tmp_path / key], check=True)
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    (tmp_path / "sshd_config").write_text(
        f"ListenAddress 127.0.0.1:{port}\nHostKey {tmp_path}/host\nAuthorizedKeysFile {tmp_path}/user.pub\n"
        "StrictModes no\nPidFile none\nPasswordAuthentication no\nPermitUserRC no\nPerSourcePenalties no\n"
    )
    log, known_hosts = tmp_path / "sshd.log", tmp_path / "known_hosts"
    known_hosts.write_text(f"[127.0.0.1]:{port} {(tmp_path / 'host.pub').read_text()}")
    (tmp_path / "ssh_config").write_text(
        f"Host lab\nHostName 127.0.0.1\nIdentityFile {tmp_path}/user\nIdentitiesOnly yes\nIdentityAgent none\n"
        f"UserKnownHostsFile {known_hosts}\nGlobalKnownHostsFile /dev/null\n"
    )
    # ssh finds its configuration through the password database, not through HOME.
    client = tmp_path / "bin/ssh"
    client.write_text(f'#!/bin/sh\nexec {PREFIX}/bin/ssh -F {tmp_path}/ssh_config "$@"\n')
    client.chmod(0o755)
    world.env["PATH"] = f"{client.parent}:{os.environ['PATH']}"

    command, user = [str(PREFIX / "bin/sshd"), "-D", "-f", f"{tmp_path}/sshd_config", "-E", str(log)], getpass.getuser()
    if os.geteuid() == 0:
        # As root it would need an account and a directory of its own, so it runs as a user of a namespace.
        user = "tester"
        (tmp_path / "passwd").write_text(f"tester:*:1000:1000::{tmp_path}:{shutil.which('bash')}\n")
        script = f"mount --bind {tmp_path}/passwd /etc/passwd && exec unshare --map-user=1000 --map-group=1000 "
        command = ["unshare", "--map-root-user", "--mount", "sh", "-c", script + shlex.join(command)]
    log.touch()
    with subprocess.Popen(command) as server:
        wait_until(lambda: "Server listening" in log.read_text() or server.poll() is not None)
        assert server.poll() is None, log.read_text()
        yield Server(f"ssh:{user}@lab:{port}:{tmp_path}/remote dir", tmp_path / "remote dir", log, known_hosts)
        server.terminate()


def shell(command, **more):
    return "shell", {"command": command, **more}


def test_commands_and_files_share_two_logins(world, chat_model, sshd):
    name, text = "it's $(touch x)/a b.txt", "first é\n" + "filler\n" * 200_000
    model = chat_model(
        ("write", {"path": name, "content": text}),
        ("edit", {"path": name, "old_str": "first", "new_str": "second"}),
        ("read", {"path": name, "limit": 1}),
        shell('pwd; test -n "$SSH_CONNECTION" && echo remote >&2; echo "${LOCAL_ONLY-unset}"; exit 7'),
        *[shell(f"echo {number}") for number in range(20)],
        "Done.",
    )
    world.env["LOCAL_ONLY"] = "here"
    ran = world.strands("--sandbox", sshd.target, "--context-manager", "off", "-p", "go", model=model)
    assert ran.returncode == 0, ran.stderr
    results = model.results()
    assert "second é" in results[2]
    assert json.loads(results[3]) == {"output": f"{sshd.directory}\nunset\n", "error": "remote\n", "exit_code": 7}
    assert [json.loads(result)["output"] for result in results[4:]] == [f"{number}\n" for number in range(20)]
    assert (sshd.directory / name).read_text() == text.replace("first", "second")
    assert [path.name for path in sshd.directory.iterdir()] == ["it's $(touch x)"]
    assert sshd.logins() == 2


STUBBORN = "trap '' TERM; sleep 300 & echo $! $$ > new; timeout 300 sleep 300 & echo $! >> new; mv new pids; wait"


def test_a_timeout_ends_the_command_and_its_children(world, chat_model, sshd):
    model = chat_model(shell("true"), shell(STUBBORN, timeout=2), shell("echo next"), "Done.")
    assert world.strands("--sandbox", sshd.target, "-p", "go", model=model).returncode == 0
    assert "Timed out" in model.results()[1]
    assert json.loads(model.results()[2])["output"] == "next\n"
    wait_until(lambda: not sshd.survivors())


@pytest.mark.parametrize("sent", [signal.SIGINT, signal.SIGKILL])
def test_so_does_a_cancel_or_the_death_of_the_agent(world, chat_model, sshd, sent):
    env = world.environment() | {"LITELLM_BASE_URL": chat_model(shell(STUBBORN)).url}
    command = [STRANDS, "--model", "litellm/test", "--memory", "off", "--sandbox", sshd.target, "-p", "go"]
    with subprocess.Popen(command, cwd=world.workspace, env=env, stdin=subprocess.DEVNULL) as agent:
        wait_until(lambda: (sshd.directory / "pids").exists() or agent.poll() is not None)
        assert len(sshd.survivors()) == 3
        agent.send_signal(sent)
    wait_until(lambda: not sshd.survivors())


def test_an_unknown_host_key_is_refused(world, chat_model, sshd):
    sshd.known_hosts.write_text("")
    model = chat_model("Done.")
    ran = world.strands("--sandbox", sshd.target, "-p", "go", model=model)
    assert (ran.returncode, model.requests, sshd.logins()) == (1, [], 0)
    assert "Host key verification failed" in ran.stderr
