"""The official ACP clients talk to `strands --acp-server`, and all that it sends is checked against the schema."""

import asyncio
import json
import shutil
import subprocess
import sys
from contextlib import asynccontextmanager

import acp
import jsonschema
import pytest
from acp import schema
from conftest import CACHE, NODE_MODULES, ROOT, STRANDS

SCHEMAS = NODE_MODULES / "@agentclientprotocol/sdk/schema/v1"
GIF = "R0lGODlhAQABAIAAAP///wAAACwAAAAAAQABAAACAkQBADs="
WRITE = ("write", {"path": "note.txt", "content": "hello"})
WAIT = ("shell", {"command": "echo started; sleep 60"})


@pytest.fixture
def command(world, tmp_path):
    """The agent's command line. Both directions are recorded, and checked after the test."""
    sent, received = tmp_path / "sent", tmp_path / "received"
    script = 'sent=$1 received=$2; shift 2; set -o pipefail; tee -a "$received" | "$@" | tee -a "$sent"'

    def with_model(model):
        world.env["LITELLM_BASE_URL"] = model.url
        agent = [STRANDS, "--acp-server", "--model", "litellm/test", "--memory", "off"]
        return [str(part) for part in ["bash", "-c", script, "tap", sent, received, *agent]]

    yield with_model
    check_against_schema(*([json.loads(line) for line in path.read_text().splitlines()] for path in (sent, received)))


def check_against_schema(sent, received):
    """Checks each message against the type of its own method, in the stable schema and in the one with `usage`."""
    requests = [message for message in received if "method" in message and "id" in message]
    checks = []
    for message in sent:
        assert message["jsonrpc"] == "2.0"
        if "method" in message:
            checks.append((message["method"], "Request" if "id" in message else "Notification", message["params"]))
        else:
            request = next(request for request in requests if request["id"] == message["id"])
            requests.remove(request)
            checks.append((request["method"], "Response", message["result"]))
    assert checks and not requests
    for name in ("schema.json", "schema.unstable.json"):
        types = json.loads((SCHEMAS / name).read_text())["$defs"]
        for method, kind, body in checks:
            (type_,) = (key for key, value in types.items() if value.get("x-method") == method and key.endswith(kind))
            jsonschema.Draft202012Validator({"$ref": f"#/$defs/{type_}", "$defs": types}).validate(body)


def text(words):
    return schema.TextContentBlock(type="text", text=words)


class Editor:
    def __init__(self):
        self.updates, self.asked, self.written, self.started = [], [], [], asyncio.Event()

    async def session_update(self, session_id, update, **_):
        self.updates.append(update)
        if update.session_update == "tool_call_update" and "started" in str(update.content):
            self.started.set()

    async def request_permission(self, session_id, tool_call, options, **_):
        self.asked.append(tool_call.title)
        once = next(option for option in options if option.kind == "allow_once")
        return schema.RequestPermissionResponse(
            outcome=schema.AllowedOutcome(outcome="selected", option_id=once.option_id)
        )

    async def read_text_file(self, session_id, path, **_):
        return schema.ReadTextFileResponse(content="not saved yet")

    async def write_text_file(self, session_id, path, content, **_):
        self.written.append(content)

    async def create_elicitation(self, message, mode, **_):
        return schema.AcceptElicitationResponse(action="accept", content={"name": "Ada"})

    def said(self, kind):
        return [it.content.text for it in self.updates if it.session_update == kind and it.content.type == "text"]


@asynccontextmanager
async def connected(world, command, capabilities=None, unstable=False):
    editor = Editor()
    options = {"env": world.environment(), "transport_kwargs": {"stderr": None}, "use_unstable_protocol": unstable}
    async with asyncio.timeout(120), acp.spawn_agent_process(editor, *command, **options) as (agent, _):
        offered = schema.ClientCapabilities.model_validate(capabilities or {})
        assert (await agent.initialize(protocol_version=1, client_capabilities=offered)).protocol_version == 1
        yield agent, editor


def test_the_python_client_has_tools_permission_cancel_and_reload(world, chat_model, command):
    todos = ("todo_write", {"todos": [{"content": "Write", "status": "pending"}]})
    line, cwd = command(chat_model(todos, WRITE, "Written.", WAIT, "Back.")), str(world.workspace)

    async def converse():
        async with connected(world, line) as (agent, editor):
            session = (await agent.new_session(cwd=cwd, mcp_servers=[])).session_id
            await agent.set_session_mode(session_id=session, mode_id="default")
            await agent.set_config_option(session_id=session, config_id="effort", value="low")
            prompt = [text("write it"), schema.ImageContentBlock(type="image", data=GIF, mime_type="image/gif")]
            assert (await agent.prompt(session_id=session, prompt=prompt)).stop_reason == "end_turn"
            waiting = asyncio.create_task(agent.prompt(session_id=session, prompt=[text("wait")]))
            await editor.started.wait()
            await agent.cancel(session_id=session)
            assert (await waiting).stop_reason == "cancelled"
            assert editor.asked == ["write: note.txt", "shell: echo started; sleep 60"]
            await agent.close_session(session_id=session)
        async with connected(world, line) as (agent, editor):
            assert [it.session_id for it in (await agent.list_sessions(cwd=cwd)).sessions] == [session]
            await agent.load_session(cwd=cwd, session_id=session, mcp_servers=[])
            await agent.prompt(session_id=session, prompt=[text("again")])
            assert editor.said("user_message_chunk") == ["write it", "wait"]
            assert editor.said("agent_message_chunk") == ["Written.", "Back."]

    asyncio.run(converse())
    assert (world.workspace / "note.txt").read_text() == "hello"


def test_an_editor_supplies_context_buffers_mcp_servers_and_answers(world, chat_model, command):
    model = chat_model(("read", {"path": "a.txt"}), WRITE, ("tables_book", {}), "Done.")
    (world.workspace / "a.txt").write_text("saved")
    arguments = [str(ROOT / "interop/mcp_server.py"), "stdio"]
    server = schema.McpServerStdio(name="tables", command=sys.executable, args=arguments, env=[])
    capabilities = {"fs": {"readTextFile": True, "writeTextFile": True}, "elicitation": {"form": {}}}
    selection = schema.TextResourceContents(uri="file:///b.py", text="selected = 1")
    context = schema.EmbeddedResourceContentBlock(type="resource", resource=selection)
    line = command(model)

    async def converse():
        async with connected(world, line, capabilities, unstable=True) as (agent, editor):
            session = (await agent.new_session(cwd=str(world.workspace), mcp_servers=[server])).session_id
            await agent.prompt(session_id=session, prompt=[text("go"), context])
            await agent.prompt(session_id=session, prompt=[text("/context")])
            assert editor.written == ["hello"]

    asyncio.run(converse())
    read, _, booked = model.results()
    assert "not saved yet" in read and "2 seats for Ada" in booked
    assert "selected = 1" in json.dumps(model.requests[0])


def test_the_typescript_client_has_tools_permission_cancel_and_reload(world, chat_model, command):
    script = shutil.copy(ROOT / "interop/acp_client.mjs", CACHE)
    line = ["node", script, world.workspace, *command(chat_model(WRITE, "Written.", WAIT, "Back."))]
    done = subprocess.run(line, env=world.environment(), capture_output=True, text=True, timeout=120, check=False)
    assert (done.returncode, done.stderr) == (0, "")
    first, second = json.loads(done.stdout)
    assert [first["answered"]["stopReason"], first["cancelled"]["stopReason"]] == ["end_turn", "cancelled"]
    assert (first["asked"], first["status"]) == (["write: note.txt", "shell: echo started; sleep 60"], 0)
    chunks = [it["content"]["text"] for it in second["updates"] if it["sessionUpdate"].endswith("message_chunk")]
    assert chunks == ["write it", "Written.", "wait", "Back."]
    assert (world.workspace / "note.txt").read_text() == "hello"
