"""Real toolchains do their ordinary work in the sandbox: at both levels, as this user and as a normal one."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
from conftest import STRANDS

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="imitates Linux hosts")

# Runs its arguments under a filter that, like Docker's, denies new namespaces and pidfd_getfd.
CONTAINER = r"""
#include <errno.h>
#include <linux/filter.h>
#include <linux/sched.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>
int main(int argc, char **argv) {
    struct sock_filter code[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ, SYS_unshare, 4, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ, SYS_pidfd_getfd, 3, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ, SYS_clone, 0, 3),
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 16),
        BPF_JUMP(BPF_JMP | BPF_JSET, CLONE_NEWNS | CLONE_NEWUSER, 0, 1),
        BPF_STMT(BPF_RET, SECCOMP_RET_ERRNO | EPERM),
        BPF_STMT(BPF_RET, SECCOMP_RET_ALLOW),
    };
    struct sock_fprog program = {sizeof code / sizeof *code, code};
    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) || prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program)) return 1;
    return execv(argv[1], argv + 1);
}
"""

PYTHON_TESTS = """
import asyncio, http.server, multiprocessing, pty, sqlite3, subprocess, threading, urllib.request

def test_server():
    server = http.server.HTTPServer(("127.0.0.1", 0), http.server.SimpleHTTPRequestHandler)
    threading.Thread(target=server.handle_request).start()
    assert b"test_all.py" in urllib.request.urlopen(f"http://localhost:{server.server_port}").read()

def test_asyncio():
    async def main():
        server = await asyncio.start_server(lambda _, out: (out.write(b"hi"), out.close()), "127.0.0.1", 0)
        reader, _writer = await asyncio.open_connection(*server.sockets[0].getsockname())
        return await reader.read()
    assert asyncio.run(main()) == b"hi"

def test_processes():
    with multiprocessing.Pool(1) as pool, multiprocessing.Manager() as manager:
        assert pool.map(abs, manager.list([-1])) == [1]

def test_terminal():
    assert subprocess.run(["test", "-t", "0"], stdin=pty.openpty()[1]).returncode == 0

def test_database(tmp_path):
    assert sqlite3.connect(tmp_path / "db").execute("pragma journal_mode=wal").fetchone() == ("wal",)
"""

NODE_TEST = """
const assert = require("node:assert");
require("node:test")("a server answers", async () => {
  const server = require("node:http").createServer((_, response) => response.end(require("dep")));
  await new Promise((ready) => server.listen(0, "127.0.0.1", ready));
  const response = await fetch(`http://127.0.0.1:${server.address().port}`, { headers: { connection: "close" } });
  assert.equal(await response.text(), "hi");
  server.close();
});
"""

RUST_TEST = """
#[test]
fn a_server_answers() {
    let server = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    std::net::TcpStream::connect(server.local_addr().unwrap()).unwrap();
    assert_eq!(itoa::Buffer::new().format(7), "7");
}
"""


class Project:
    """A workspace, and a user who runs the agent in it."""

    def __init__(self, root, launcher, user, chat_model):
        self.root, self.launcher, self.user, self.chat_model = root, launcher, user, chat_model
        self.workspace = root / "workspace"
        self.env = {"PATH": os.environ["PATH"], "HOME": str(root / "home"), "AWS_EC2_METADATA_DISABLED": "true"}
        self.write({"../home/.npmrc": "update-notifier=false", "../home/.ssh/id": "key", ".gitignore": ""})

    def write(self, files):
        for name, text in files.items():
            (self.workspace / name).parent.mkdir(parents=True, exist_ok=True)
            (self.workspace / name).write_text(text)

    def as_user(self, *command):
        ids = {}
        if self.user:
            subprocess.run(["chown", "-R", f"{self.user}:{self.user}", self.root], check=True)
            ids = {"user": self.user, "group": self.user, "extra_groups": []}
        options = {"cwd": self.workspace, "env": self.env, "stdin": subprocess.DEVNULL, "timeout": 300}
        return subprocess.run(command, capture_output=True, text=True, check=False, **options, **ids)

    def needs(self, script):
        if self.as_user("sh", "-c", script).returncode:
            pytest.skip(f"this user cannot run `{script}`")

    def run(self, script):
        """The output of a command that the model asks for, which must succeed and be confined."""
        model = self.chat_model(("shell", {"command": f"touch ../escaped 2> /dev/null; {script}"}), "done")
        self.env["LITELLM_BASE_URL"] = model.url
        ran = self.as_user(*self.launcher, "--model", "litellm/test", "--memory", "off", "-p", "go")
        assert ran.returncode == 0, ran.stderr
        result = json.loads(model.results()[0])
        assert result["exit_code"] == 0, result
        assert not (self.root / "escaped").exists()
        return result["output"]


@pytest.fixture(scope="module")
def programs():
    """`strands` and the container filter, where any user can run them."""
    with tempfile.TemporaryDirectory() as name:
        directory = Path(name)
        directory.chmod(0o755)
        shutil.copy(STRANDS, directory / "strands")
        subprocess.run(["cc", "-xc", "-", "-o", directory / "container"], input=CONTAINER, text=True, check=True)
        yield directory


@pytest.fixture(params=["native", "container", "native-user", "container-user"])
def project(request, programs, chat_model):
    user = 65534 if "user" in request.param else None
    if user and os.geteuid() != 0:
        pytest.skip("only root can become another user")
    launcher = [programs / "container"] * ("container" in request.param) + [programs / "strands"]
    with tempfile.TemporaryDirectory() as root:
        yield Project(Path(root), launcher, user, chat_model)


def test_pytest(project):
    project.env["PYTHONPATH"] = str(Path(pytest.__file__).parent.parent)
    project.env["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"
    project.needs("python3 -c 'import pytest'")
    project.write({"test_all.py": PYTHON_TESTS})
    assert "5 passed" in project.run("python3 -m pytest -q")


def test_npm_test(project):
    project.needs("npm --version")
    package = json.dumps({"scripts": {"test": "node --test --test-reporter=tap"}})
    dependency = "module.exports = 'hi'"
    project.write({"package.json": package, "a.test.js": NODE_TEST, "node_modules/dep/index.js": dependency})
    assert "# pass 1" in project.run("npm test")


def test_cargo_test(project):
    for name, default in (("CARGO_HOME", ".cargo"), ("RUSTUP_HOME", ".rustup")):
        project.env[name] = os.environ.get(name, str(Path.home() / default))
    manifest = '[package]\nname = "a"\nedition = "2021"\n[dependencies]\nitoa = "1"\n'
    project.write({"Cargo.toml": manifest, "src/lib.rs": RUST_TEST})
    # Building this project has already fetched the dependency.
    project.needs("cargo fetch --offline")
    assert "1 passed" in project.run("cargo test")


def test_git_with_a_hook(project):
    project.write({"../home/.gitconfig": "[user]\nname=A\nemail=a@example.com", "hook": "#!/bin/sh\ntouch checked"})
    project.needs("git init -q && install -D hook .git/hooks/pre-commit")
    script = "git add . && git commit -qm first && git switch -qc topic && git log --format=%s && ls checked"
    assert project.run(script) == "first\nchecked\n"
