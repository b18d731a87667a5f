"""`strands` against the reference MCP server, and against one on the Python `mcp` package."""

import fcntl
import hashlib
import json
import os
import pty
import select
import subprocess
import sys
import termios
import urllib.parse
import urllib.request
from contextlib import contextmanager
from pathlib import Path

import pytest
from conftest import NODE_MODULES, STRANDS

EVERYTHING = str(NODE_MODULES / "@modelcontextprotocol/server-everything/dist/index.js")
PYTHON_SERVER = [sys.executable, str(Path(__file__).with_name("mcp_server.py"))]
BYPASS = ["--permission-mode", "bypassPermissions"]
# The reference server would listen on every interface. This gives it a free loopback port, and prints the URL.
ON_LOOPBACK = """
import net from 'node:net';
const listen = net.Server.prototype.listen;
net.Server.prototype.listen = function () {
  return listen.call(this, 0, '127.0.0.1', () => console.log(`http://127.0.0.1:${this.address().port}`));
};
"""


@contextmanager
def running(command, **options):
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, **options) as process:
        try:
            yield process
        finally:
            process.kill()


def first_url(process):
    return next(line.strip() for line in process.stdout if line.startswith("http://"))


def configure(world, **servers):
    (world.home / ".strands/cli").mkdir(parents=True, exist_ok=True)
    config = {"profile": {"mcpServers": servers}, "settings": {"mcpDiscovery": True}}
    (world.home / ".strands/cli/config.json").write_text(json.dumps(config))


def ask(world, model, request="Go"):
    ran = world.strands(*BYPASS, "-p", request, model=model)
    assert ran.returncode == 0 and "warning:" not in ran.stderr, ran.stderr
    return model.results()


@pytest.fixture(scope="module", params=["stdio", "streamableHttp", "sse"])
def everything(request):
    if request.param == "stdio":
        yield {"command": "node", "args": [EVERYTHING, "stdio"]}
        return
    preload = "data:text/javascript," + urllib.parse.quote(ON_LOOPBACK)
    with running(["node", "--import", preload, EVERYTHING, request.param], stderr=subprocess.DEVNULL) as server:
        yield {"url": first_url(server) + ("/sse" if request.param == "sse" else "/mcp")}


def test_the_reference_servers_tools_resources_and_prompts(world, chat_model, everything):
    configure(world, e=everything)
    model = chat_model(
        ("e_echo", {"message": "é漢🙂"}),
        ("e_get-sum", {"a": 2, "b": 40}),
        ("e_get-structured-content", {"location": "Chicago"}),
        ("e_trigger-long-running-operation", {"duration": 0.1, "steps": 2}),
        ("e_get-roots-list", {}),
        ("e_read_resource", {}),
        ("e_read_resource", {"uri": "demo://resource/dynamic/text/7"}),
        ("e_get-tiny-image", {}),
        "Done",
    )
    echo, total, weather, long, roots, listing, resource, _ = ask(world, model, "/e:args-prompt 'New York' state=NY")
    assert (echo, total) == ("Echo: é漢🙂", "The sum of 2 and 40 is 42.")
    assert set(json.loads(weather)) == {"temperature", "conditions", "humidity"}
    assert long.startswith("Long running operation completed")
    assert world.workspace.resolve().as_uri() in roots
    assert "demo://resource/dynamic/text/{resourceId}" in listing
    assert resource.startswith("Resource 7: ")
    system, request = (json.dumps(message["content"]) for message in model.requests[0]["messages"][:2])
    assert "<mcp_server name=" in system and "weather in New York, NY?" in request
    assert "data:image/png;base64,iVBOR" in json.dumps(model.requests[-1])


def test_the_reference_server_samples_and_runs_a_task(world, chat_model, everything):
    configure(world, e=everything | {"sampling": True})
    sample = ("e_trigger-sampling-request", {"prompt": "Name a colour"})
    model = chat_model(sample, "Teal", ("e_simulate-research-query", {"topic": "frogs"}), "Done")
    sampled, report = ask(world, model)
    assert "Teal" in sampled and "Name a colour" in json.dumps(model.requests[1])
    assert "Research Report: frogs" in report


def test_a_python_server(world, chat_model):
    configure(world, py={"command": PYTHON_SERVER[0], "args": [PYTHON_SERVER[1], "stdio"]})
    model = chat_model(
        ("py_locate", {"place": {"city": "Oslo"}}),
        ("py_locate", {"place": {}}),
        ("py_read_resource", {"uri": "notes://frogs"}),
        "Done",
    )
    found, refused, notes = ask(world, model)
    assert json.loads(found) == {"city": "OSLO", "zip": None}
    assert "place.city" in refused and notes == "All about frogs"
    assert "Locate before you book." in json.dumps(model.requests[0]["messages"][0])


def test_signing_in_to_a_python_server(world, chat_model):
    with running([*PYTHON_SERVER, "oauth"]) as server:
        configure(world, py={"url": first_url(server)})
        signed_out = "py: needs `strands mcp login py`\n"
        assert world.strands("mcp", "list").stdout.startswith(signed_out)

        with running([STRANDS, "mcp", "login", "py"], cwd=world.workspace, env=world.environment()) as login:
            browser = urllib.request.build_opener(urllib.request.ProxyHandler({}))
            assert b"You are signed in" in browser.open(first_url(login), timeout=60).read()
            assert login.wait(60) == 0
        [tokens] = (world.home / ".strands/cli/mcp-tokens").iterdir()
        assert tokens.stat().st_mode & 0o777 == 0o600

        model = chat_model(("py_expire", {}), ("py_read_resource", {"uri": "notes://toads"}), "Done")
        assert ask(world, model) == ["expired", "All about toads"]
        assert world.strands("mcp", "list").stdout.startswith("py: connected\n")
        assert world.strands("mcp", "logout", "py").stdout == "Signed out of py.\n"
        assert world.strands("mcp", "list").stdout.startswith(signed_out)


def converse(world, model, *exchanges):
    """Runs plain mode on a terminal, and types each answer once its cue has appeared."""
    ours, theirs = pty.openpty()
    command = [STRANDS, "--model", "litellm/test", "--memory", "off", *BYPASS, "Go"]
    env = world.environment() | {"LITELLM_BASE_URL": model.url, "TERM": "xterm"}
    options = {"stdin": theirs, "stderr": theirs, "cwd": world.workspace, "env": env}
    with running(command, preexec_fn=lambda: take_terminal(theirs), **options) as chat:
        for cue, answer in exchanges:
            screen = b""
            while cue.encode() not in screen:
                assert select.select([ours], [], [], 60)[0], screen
                screen += os.read(ours, 4096)
            os.write(ours, f"{answer}\r".encode())
        assert chat.wait(60) == 0
    os.close(ours)
    os.close(theirs)


def take_terminal(terminal):
    os.setsid()
    fcntl.ioctl(terminal, termios.TIOCSCTTY, 0)


def test_plain_mode_asks_for_trust_and_puts_a_servers_questions(world, chat_model):
    configure(world)
    project = world.workspace.resolve() / ".mcp.json"
    project.write_text(json.dumps({"py": {"command": PYTHON_SERVER[0], "args": [PYTHON_SERVER[1], "stdio"]}}))
    store = world.home / ".strands/cli/trusted-workspaces.json"
    trust, leave = "exact files? [y/N]", ("you > ", "exit")

    model = chat_model("Done")
    converse(world, model, (trust, ""), leave)
    assert "py_book" not in json.dumps(model.requests) and not store.exists()

    model = chat_model(("py_book", {}), ("py_book", {}), "Done")
    consent, blank = "answer it? [y/N]", "answer > "
    form = [(consent, "y"), (blank, "Ada"), (blank, "many"), (blank, "")]
    converse(world, model, (trust, "y"), *form, (consent, ""), leave)
    assert model.results() == ["2 seats for Ada", "decline"]

    files = [{"path": str(project), "digest": hashlib.sha256(project.read_bytes()).hexdigest()}]
    fingerprint = json.dumps({"workspace": str(project.parent), "files": files}, separators=(",", ":"))
    workspaces = {str(project.parent): hashlib.sha256(fingerprint.encode()).hexdigest()}
    assert json.loads(store.read_text()) == {"version": 1, "workspaces": workspaces}
