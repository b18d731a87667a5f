"""`strands serve` and our A2A client, against both lines of a2a-sdk and Strands' own A2A agent and server."""

import asyncio
import json
import os
import socket
import subprocess
import threading
import uuid
from pathlib import Path

import httpx
import pytest
import uvicorn
from a2a import types as a2a
from a2a.client import ClientConfig, ClientFactory
from conftest import CACHE, STRANDS
from strands import Agent, tool
from strands.agent.a2a_agent import A2AAgent
from strands.models.openai import OpenAIModel
from strands.multiagent.a2a import A2AServer

TOKEN = "a-token-for-the-tests"
BEARER = {"Authorization": f"Bearer {TOKEN}"}
PEER_V1 = [str(CACHE / "a2a-v1/bin/python"), str(Path(__file__).with_name("a2a_v1_peer.py"))]
WRITE = ("write", {"path": "a.txt", "content": "x"})


@pytest.fixture
def serve(world):
    """Starts `strands serve`, and gives its URL. Each must end well on SIGTERM."""
    started = []

    def start(model, *flags, token=TOKEN):
        env = world.environment() | {"LITELLM_BASE_URL": model.url} | ({"STRANDS_SERVE_TOKEN": token} if token else {})
        command = [STRANDS, "serve", "--port", "0", "--model", "litellm/test", "--memory", "off", *flags]
        started.append(subprocess.Popen(command, cwd=world.workspace, env=env, stderr=subprocess.PIPE, text=True))
        return next(line.split()[-1] for line in started[-1].stderr if "listening on" in line)

    yield start
    for process in started:
        process.terminate()
        assert process.wait(30) == 0


def our_client(*args):
    done = subprocess.run([STRANDS.parent / "examples/a2a_client", *args], capture_output=True, text=True, timeout=60)
    assert done.returncode == 0, done.stderr
    return done.stdout.splitlines()


def test_strands_a2a_agent_calls_us(serve, chat_model):
    url = serve(chat_model("Hello there."), "--name", "Helper", token="")
    agent = A2AAgent(url)
    result = agent("Hi")
    assert (agent.name, str(result).strip(), result.stop_reason) == ("Helper", "Hello there.", "end_turn")


@pytest.mark.parametrize("streaming", [True, False])
def test_a2a_sdk_0_3_answers_and_cancels_our_pauses(serve, chat_model, streaming):
    url = serve(chat_model(WRITE, "Written.", WRITE), "--permission-mode", "default")

    async def talk():
        http = httpx.AsyncClient(headers=BEARER, timeout=60)
        client = await ClientFactory.connect(url, ClientConfig(httpx_client=http, streaming=streaming))

        async def send(part, **ids):
            message = a2a.Message(message_id=uuid.uuid4().hex, role="user", parts=[part], **ids)
            return [task async for task, _ in client.send_message(message)][-1]

        paused = await send(a2a.TextPart(text="Write it."))
        assert paused.status.state == "input-required"
        [interrupt] = paused.status.message.parts[1].root.data["interrupts"]
        answer = {"interruptResponse": {"interruptId": interrupt["interruptId"], "response": True}}
        done = await send(a2a.DataPart(data=answer), task_id=paused.id, context_id=paused.context_id)
        assert done.status.state == "completed"
        for task in done, await client.get_task(a2a.TaskQueryParams(id=done.id)):
            assert "".join(part.root.text for part in task.artifacts[0].parts) == "Written."
        paused = await send(a2a.TextPart(text="Again."))
        assert (await client.cancel_task(a2a.TaskIdParams(id=paused.id))).status.state == "canceled"

    asyncio.run(talk())


def test_a2a_sdk_1_answers_and_cancels_our_pauses(serve, chat_model):
    url = serve(chat_model(WRITE, "One.", WRITE, "Two.", WRITE), "--permission-mode", "default")
    done = subprocess.run([*PEER_V1, "client", url, TOKEN], capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stderr
    report = json.loads(done.stdout)
    states = [it["task"]["status"]["state"] for it in report.values()]
    assert states == ["TASK_STATE_COMPLETED", "TASK_STATE_COMPLETED", "TASK_STATE_CANCELED"]
    answers = [report[name]["task"]["artifacts"][0]["parts"] for name in ("streamed", "blocking")]
    assert answers == [[{"text": "One."}], [{"text": "Two."}]]
    assert report["streamed"]["events"][-2:] == ["artifact_update", "status_update"]


@pytest.mark.parametrize("mode", ["streaming", "blocking"])
def test_our_client_calls_a2a_sdk_1(mode):
    with subprocess.Popen([*PEER_V1, "server", mode], stdout=subprocess.PIPE, text=True) as server:
        try:
            url = server.stdout.readline().strip()
            assert our_client(url, "Hi", "Ada") == ['a2a_input: "Who are you?"', "Hello, Ada"]
        finally:
            server.terminate()


@pytest.mark.parametrize("compliant", [True, False])
def test_our_client_calls_strands_a2a_server(chat_model, compliant):
    @tool(context=True)
    def ask(tool_context) -> str:
        """Asks for a colour."""
        return tool_context.interrupt("colour", reason="Which one?")

    scripted = chat_model(("ask", {}), "Red it is.")
    model = OpenAIModel(client_args={"base_url": scripted.url, "api_key": "none"}, model_id="test")
    listener = socket.create_server(("127.0.0.1", 0))
    url = f"http://127.0.0.1:{listener.getsockname()[1]}"
    app = A2AServer(
        agent_factory=lambda _: Agent(model, tools=[ask], name="Painter", description="Paints.", callback_handler=None),
        http_url=url,
        enable_a2a_compliant_streaming=compliant,
    ).to_starlette_app()
    server = uvicorn.Server(uvicorn.Config(app, log_level="warning"))
    thread = threading.Thread(target=server.run, args=([listener],))
    thread.start()
    try:
        assert our_client(url, "Paint it.", "red") == ['colour: "Which one?"', "Red it is."]
        assert scripted.results() == ["red"]
    finally:
        server.should_exit = True
        thread.join()


def test_commands_see_their_own_sessions_files_and_not_the_token(serve, chat_model, world):
    (world.workspace / "AGENTS.md").write_text("Be brief.")
    look = ("shell", {"command": "ls ..; cat note ../*/note; echo token=$STRANDS_SERVE_TOKEN"})
    model = chat_model(("shell", {"command": "echo plum > note"}), "Done.", look, "Done.", look, "Done.")
    url, seen = serve(model), []
    for session in "first", "second", "first":
        headers = BEARER | {"X-Amzn-Bedrock-AgentCore-Runtime-Session-Id": session}
        reply = httpx.post(f"{url}/invocations", json={"prompt": "Go."}, headers=headers, timeout=60)
        assert reply.json()["result"] == "Done."
        seen.append(model.results()[-1])
    assert ["plum" in result for result in seen[1:]] == [False, True], seen
    assert json.loads(seen[2])["output"].endswith("token=\n")
    assert "Be brief." in json.dumps(model.requests[0])
    assert [path.name for path in world.workspace.iterdir()] == ["AGENTS.md"]


def test_an_empty_token_does_not_leave_it_open(world, chat_model):
    world.env["STRANDS_SERVE_TOKEN"] = ""
    done = world.strands("serve", "--port", "0", model=chat_model(), timeout=30)
    assert done.returncode == 1 and "STRANDS_SERVE_TOKEN is empty" in done.stderr


def test_it_does_not_listen_beyond_loopback_unasked(world, chat_model):
    done = world.strands("serve", "--host", "0.0.0.0", "--port", "0", model=chat_model(), timeout=30)
    assert done.returncode == 1
    assert "STRANDS_SERVE_TOKEN" in done.stderr and "--behind-gateway" in done.stderr


def test_toolchains_work_where_the_rest_of_the_host_is_hidden(serve, chat_model, world, tmp_path):
    for name, usual in [("RUSTUP_HOME", ".rustup"), ("CARGO_HOME", ".cargo"), ("PYENV_ROOT", ".pyenv")]:
        world.env[name] = os.environ.get(name, str(Path.home() / usual))
    for name in "open", "closed":
        (tmp_path / name).write_text(f"{name}-text")
    commands = {
        "cd $TMPDIR && git init -q r && cd r && git status -sb": "No commits yet",
        "cargo new -q --vcs none app && cd app && cargo run -q --offline": "Hello, world!",
        "python3 -c 'import ssl, sqlite3; print(6 * 7)'": "42",
        "node -p '6 * 7' && npm --version": "42",
        f"cat {tmp_path}/open": "open-text",
    }
    model = chat_model(*(("shell", {"command": it}) for it in [*commands, f"cat {tmp_path}/closed"]), "Done.")
    url = serve(model, "--allow-read", "../open")
    assert httpx.post(f"{url}/invocations", json={"prompt": "Go."}, headers=BEARER, timeout=120).is_success
    *results, refused = map(json.loads, model.results())
    for expected, result in zip(commands.values(), results, strict=True):
        assert result["exit_code"] == 0 and expected in result["output"], result
    assert refused["exit_code"] == 1 and "closed-text" not in refused["output"]
    assert "give --allow-read a" in world.strands("serve", "--port", "0", "--allow-read", "absent", model=model).stderr
