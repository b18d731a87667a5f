"""What strands-shell 0.5.0 and this package both do. `.ci/bindings` runs this file against each."""

import builtins
import dataclasses
import json
import math
import subprocess
import sys
from pathlib import Path

import pytest

import strands_shell
from strands_shell import Bind, Cred, Limits, Shell

COMMAND = Path(sys.executable).with_name("strands-shell")
SERVER = """
from http.server import BaseHTTPRequestHandler, HTTPServer

class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.end_headers()
        self.wfile.write(b"%r" % (self.headers["authorization"] == "Bearer hush"))

server = HTTPServer(("127.0.0.1", 0), Handler)
print(server.server_port, flush=True)
server.handle_request()
"""


def outcome(shell, script):
    output = shell.run(script)
    return output.status, output.stdout, output.stderr


def test_a_failing_command_is_a_status():
    assert isinstance(Shell().run("true"), strands_shell.Output)
    assert outcome(Shell(), "echo é; echo no >&2; exit 3") == (3, "é\n", "no\n")
    assert Shell().run(command="no-such-command").status == 127


def test_state_lasts_between_runs_and_shells_share_none():
    shell = Shell()
    shell.run("cd /tmp; export A=1; f() { echo f$A; }; echo text > file")
    assert outcome(shell, "f; pwd; cat file") == (0, "f1\n/tmp\ntext\n", "")
    assert outcome(Shell(), 'echo "[$A]"; pwd; ls /tmp') == (0, "[]\n/home/lash\n", "")


def test_variables_come_from_the_caller_and_not_from_the_host(monkeypatch):
    monkeypatch.setenv("OF_THE_HOST", "1")
    shell = Shell(env={"A": "a b"})
    assert shell.set_env(key="B", value="$(x)") is None
    assert shell.run('echo "$A|$B|$OF_THE_HOST"; C=3').stdout == "a b|$(x)|\n"
    assert [shell.get_env(key) for key in ("A", "C", "USER", "OF_THE_HOST")] == ["a b", "3", "lash", None]
    assert shell.config.env == {"A": "a b"}


def test_files_are_bytes_and_extra_keywords_are_ignored():
    shell, content = Shell(), bytes(range(256))
    shell.write_file("/tmp/d/e/f", b"longer than it will be" * 20)
    assert shell.write_file(path="/tmp/d/e/f", content=content, extra=1) is None
    shell.write_file("/tmp/d/g", b"abc")
    assert shell.read_file(path="/tmp/d/e/f", extra=1) == content
    entries = shell.list_files("/tmp/d", extra=1)
    assert all(isinstance(entry, strands_shell.FileInfo) for entry in entries)
    assert [(it.name, it.is_dir, it.size) for it in entries] == [("e", True, None), ("g", False, 3)]
    assert shell.remove_file("/tmp/d/g", extra=1) is None
    assert shell.run("cd /tmp/d/e; ls ..").stdout == "e\n"
    assert shell.read_file("f") == content


@pytest.mark.parametrize(
    ("method", "arguments", "name", "also"),
    [
        ("read_file", ["/tmp/none"], "FileNotFoundError", builtins.FileNotFoundError),
        ("remove_file", ["/tmp/none"], "FileNotFoundError", builtins.FileNotFoundError),
        ("list_files", ["/tmp/none"], "FileNotFoundError", builtins.FileNotFoundError),
        ("read_file", ["/tmp/d"], "ShellError", Exception),
        ("list_files", ["/tmp/d/f"], "ShellError", Exception),
        ("remove_file", ["/tmp/d"], "PermissionDeniedError", PermissionError),
        ("write_file", ["/etc/f", b""], "PermissionDeniedError", PermissionError),
        ("write_file", ["/ro/f", b""], "PermissionDeniedError", PermissionError),
        ("write_file", ["/tmp/big", b"x" * 5000], "FileTooLargeError", OSError),
    ],
)
def test_file_errors(tmp_path, method, arguments, name, also):
    shell = Shell(binds=[Bind(str(tmp_path), "/ro", readonly=True)], limits=Limits(max_file_size=4096))
    shell.write_file("/tmp/d/f", b"")
    with pytest.raises(strands_shell.ShellError) as caught:
        getattr(shell, method)(*arguments)
    error = caught.value
    assert type(error) is getattr(strands_shell, name) and isinstance(error, also)
    assert (error.path, error.message) == (arguments[0], str(error))
    assert arguments[0] in error.message
    assert outcome(shell, "echo still works") == (0, "still works\n", "")


def test_an_error_can_be_made_by_hand():
    error = strands_shell.FileNotFoundError("gone", path="/p")
    assert (str(error), error.message, error.path, strands_shell.ShellError("m").path) == ("gone", "gone", "/p", "")


@pytest.mark.parametrize(
    ("attempt", "kind", "cause"),
    [
        (lambda: Shell().write_file("/tmp/f", "text"), TypeError, "bytes"),
        (lambda: Shell().run(None), TypeError, "str"),
        (lambda: Shell([]), TypeError, "positional"),
        *((lambda it=it: Shell(timeout=it), ValueError, "positive, finite") for it in (0, -1, math.inf, math.nan)),
        (lambda: Cred("https://a.invalid"), ValueError, "exactly one"),
        (lambda: Cred("https://a.invalid", "t", "V"), ValueError, "exactly one"),
        (lambda: Shell(binds=[Bind("/no/such", "/w")]), RuntimeError, "bind source not found: /no/such"),
        (lambda: Shell(config_file="/no/such.toml"), RuntimeError, "No such file"),
        (
            lambda: Shell(credentials=[Cred("https://a.invalid", env_var="NOT_SET_ANYWHERE")]),
            RuntimeError,
            "cred: environment variable NOT_SET_ANYWHERE not set",
        ),
    ],
)
def test_bad_arguments(attempt, kind, cause):
    with pytest.raises(kind, match=cause):
        attempt()


def test_a_copy_is_private_and_the_default_bind_is_live(tmp_path):
    (tmp_path / "f").write_text("first\n")
    shell = Shell(binds=[Bind(str(tmp_path), "/copy", mode="copy"), Bind(str(tmp_path), "/live")])
    (tmp_path / "f").write_text("second\n")
    assert shell.run("cat /copy/f /live/f").stdout == "first\nsecond\n"
    shell.write_file("/copy/private", b"1")
    shell.write_file("/live/shared", b"2")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["f", "shared"]


def test_the_config_reports_the_settings_and_no_secret(tmp_path, monkeypatch):
    monkeypatch.setenv("TOKEN", "hush")
    config = Shell(
        binds=[Bind(str(tmp_path), "/w", "copy", True)],
        credentials=[Cred("https://a.invalid/", token="hush"), Cred("https://b.invalid/", env_var="TOKEN")],
        allowed_urls=["https://c.invalid/"],
        umask=0o027,
        timeout=1.5,
        limits=Limits(9001, 9002, 9003, 9004, 9005, 9006, 9007, 98),
    ).config
    assert isinstance(config, strands_shell.ShellConfig) and "hush" not in repr(config)
    assert config.binds == (strands_shell.ConfigBind(str(tmp_path), "/w", "copy", True),)
    assert config.credentials == (
        strands_shell.ConfigCred("https://a.invalid/", "bearer", (), None, None, True),
        strands_shell.ConfigCred("https://b.invalid/", "bearer", (), None, "TOKEN", False),
    )
    assert (config.allowed_urls, config.umask, config.timeout) == (("https://c.invalid/",), 0o027, 1.5)
    assert config.limits == strands_shell.ConfigLimits(98, 9001, 9003, 9004, 9005, 9006, 9002, 9007)
    for record in (config, config.limits, config.binds[0], config.credentials[0], Bind("a", "b"), Limits()):
        with pytest.raises(dataclasses.FrozenInstanceError):
            setattr(record, dataclasses.fields(record)[0].name, None)


def test_defaults():
    config = Shell().config
    assert (config.binds, config.credentials, config.allowed_urls, config.env) == ((), (), (), {})
    assert (config.umask, config.timeout) == (0o022, 30.0)
    assert dataclasses.asdict(config.limits) == dataclasses.asdict(Limits())
    assert dataclasses.astuple(Bind("a", "b")) == ("a", "b", "direct", False)


def test_arguments_add_to_the_config_file_or_replace_its_settings(tmp_path):
    file = tmp_path / "shell.toml"
    file.write_text(
        'umask = "077"\nallowed_urls = ["https://a.invalid/"]\n[env]\nA = "file"\nB = "file"\n'
        "[limits]\ntimeout = 7\nmax_depth = 9\n"
    )
    shell = Shell(config_file=str(file), env={"B": "argument"}, allowed_urls=["https://b.invalid/"], timeout=8)
    assert shell.run("echo $A $B").stdout == "file argument\n"
    config = shell.config
    assert (config.umask, config.timeout, config.limits.max_depth) == (0o077, 8.0, 9)
    assert config.allowed_urls == ("https://a.invalid/", "https://b.invalid/")
    file.write_text("not toml")
    with pytest.raises(RuntimeError):
        Shell(config_file=str(file))


@pytest.mark.parametrize(
    ("options", "script", "message"),
    [
        ({"timeout": 0.05}, "while true; do :; done", "execution timeout exceeded"),
        ({"limits": Limits(max_input=10)}, "echo much too long", "input too large"),
        ({"limits": Limits(max_pipeline=2)}, "echo | cat | cat", "pipeline too long"),
    ],
)
def test_limits_end_the_run(options, script, message):
    output = Shell(**options).run(script)
    assert output.status == 1 and message in output.stderr


def test_a_credential_reaches_the_server():
    # In another process, because upstream holds the GIL during a run.
    with subprocess.Popen([sys.executable, "-c", SERVER], stdout=subprocess.PIPE, text=True) as server:
        try:
            url = f"http://127.0.0.1:{int(server.stdout.readline())}/"
            assert Shell().run(f"curl -s {url}").status != 0
            assert Shell(allowed_urls=[url], credentials=[Cred(url, "hush")]).run(f"curl -s {url}").stdout == "True"
        finally:
            server.kill()


def test_the_command_runs_a_script_and_serves_mcp():
    done = subprocess.run([COMMAND, "-c", "echo $USER; exit 4"], capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (4, "lash\n")
    request = json.dumps({"jsonrpc": "2.0", "id": 1, "method": "tools/list"}) + "\n"
    done = subprocess.run([COMMAND, "--mcp"], input=request, capture_output=True, text=True)
    names = [tool["name"] for tool in json.loads(done.stdout)["result"]["tools"]]
    assert names == ["shell", "read_file", "write_file", "list_dir"]
