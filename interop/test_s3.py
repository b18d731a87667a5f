"""Sessions and memory on a real S3 server, SeaweedFS, which checks signatures and honours conditional writes."""

import contextlib
import json
import re
import socket
import subprocess
import threading
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx
import pytest
from botocore.auth import S3SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials
from conftest import CACHE, STRANDS, World

KEY, SECRET = "tester", "a-secret-for-the-tests"
PORTS = [f"{part}.port{kind}" for part in ("master", "volume", "filer", "s3") for kind in ("", ".grpc")]
PREFIX = CACHE / "seaweedfs"
SESSION_HEADER = "X-Amzn-Bedrock-AgentCore-Runtime-Session-Id"


def s3(method, url, body=b""):
    request = AWSRequest(method, url, data=body)
    S3SigV4Auth(Credentials(KEY, SECRET), "s3", "us-west-2").add_auth(request)
    return httpx.request(method, url, headers=dict(request.headers), content=body, timeout=30, trust_env=False)


@pytest.fixture(scope="module")
def endpoint(tmp_path_factory):
    """The URL of a server with one bucket, `agents`."""
    if not (PREFIX / "bin/weed").exists():
        create = ["micromamba", "create", "--yes", "--quiet", "--prefix", str(PREFIX)]
        subprocess.run([*create, "--channel", "conda-forge", "seaweedfs=4.18"], check=True)
    root = tmp_path_factory.mktemp("s3")
    identity = {"name": KEY, "credentials": [{"accessKey": KEY, "secretKey": SECRET}], "actions": ["Admin"]}
    (root / "s3.json").write_text(json.dumps({"identities": [identity]}))
    with contextlib.ExitStack() as held:
        ports = {name: held.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for name in PORTS}
    flags = ports | {"ip": "127.0.0.1", "ip.bind": "127.0.0.1", "dir": root, "s3.config": root / "s3.json"}
    flags |= {"s3.port.iceberg": 0, "master.telemetry": "false", "master.volumeSizeLimitMB": 16, "volume.max": 32}
    flags |= {"filer.localSocket": "filer.sock", "s3.localSocket": "s3.sock", "volume.minFreeSpace": "0"}
    command = [PREFIX / "bin/weed", "server", "-s3", *(f"-{name}={value}" for name, value in flags.items())]
    url, deadline = f"http://127.0.0.1:{ports['s3.port']}", time.monotonic() + 120

    def is_ready():
        with contextlib.suppress(httpx.TransportError):
            s3("PUT", f"{url}/agents")
            return s3("PUT", f"{url}/agents/ready", b"yes").is_success

    with (root / "log").open("w") as log, subprocess.Popen(command, cwd=root, env={}, stdout=log, stderr=log) as server:
        try:
            while not is_ready():
                assert server.poll() is None and time.monotonic() < deadline, (root / "log").read_text()[-3000:]
                time.sleep(0.2)
            yield url
        finally:
            server.kill()
            # It has no flag for where these go.
            for name, port in ports.items():
                Path(f"/tmp/seaweedfs-{name.split('.')[0]}-grpc-{port}.sock").unlink(missing_ok=True)


@pytest.fixture
def machine(endpoint, tmp_path):
    """Gives a new home and workspace. All are set up for one place in the bucket."""
    # The characters test the encoding of paths and queries in signatures.
    place = f"s3://agents/{uuid.uuid4().hex}/é a+b=c"

    def new():
        root = tmp_path / uuid.uuid4().hex[:8]
        env = {"AWS_ENDPOINT_URL_S3": endpoint, "AWS_ACCESS_KEY_ID": KEY, "AWS_SECRET_ACCESS_KEY": SECRET}
        world = World(root / "home", root / "workspace", env)
        world.workspace.mkdir(parents=True)
        (world.home / ".strands/cli").mkdir(parents=True)
        profile = {"session": {"dir": f"{place}/sessions"}, "memory": {"dir": f"{place}/memory"}}
        (world.home / ".strands/cli/config.json").write_text(json.dumps({"profile": profile}))
        return world

    return new


@pytest.fixture
def replica(machine):
    """Starts `strands serve` on a machine of its own, and gives its process and a way to call it."""
    started = []

    def start(model):
        world = machine()
        command = [STRANDS, "serve", "--port", "0", "--model", "litellm/test", "--memory", "off"]
        env = world.environment() | {"LITELLM_BASE_URL": model.url}
        started.append(subprocess.Popen(command, cwd=world.workspace, env=env, stderr=subprocess.PIPE, text=True))
        url = next(line.split()[-1] for line in started[-1].stderr if "listening on" in line)
        client = httpx.Client(base_url=url, timeout=60, trust_env=False)

        def ask(prompt, session="s"):
            return client.post("/invocations", json={"prompt": prompt}, headers={SESSION_HEADER: session})

        def rpc(method, **params):
            return client.post("/", json={"jsonrpc": "2.0", "id": 1, "method": method, "params": params}).json()

        ask.rpc = rpc
        return started[-1], ask

    yield start
    for process in started:
        process.kill()
        process.communicate()


def said(model):
    """The prompts and replies in the last request, which are the words that start with `#`."""
    messages = [it for it in model.requests[-1]["messages"] if it["role"] in ("user", "assistant")]
    return re.findall(r"#\w+", json.dumps(messages))


def test_a_session_goes_on_at_another_replica_when_one_is_killed(replica, chat_model):
    model = chat_model("#1", "#2", "#3", ("shell", {"command": "echo ran-once"}), "#5")
    (doomed, first), (_, second) = replica(model), replica(model)
    # The third turn finds the first replica's copy out of date.
    for ask, prompt, reply in [(first, "#a", "#1"), (second, "#b", "#2"), (first, "#c", "#3")]:
        assert ask(prompt).json()["result"] == reply

    def kill_after_the_call(request):
        if request["messages"][-1]["role"] == "tool":
            doomed.kill()
            doomed.wait()
            return "#unheard"

    model.aside = kill_after_the_call
    with pytest.raises(httpx.TransportError):
        first("#d")
    model.aside = lambda request: None
    assert second("#e").json()["result"] == "#5"
    assert said(model) == ["#a", "#1", "#b", "#2", "#c", "#3", "#d", "#e"]
    [result] = model.results()
    assert "ran-once" in result


def test_of_two_replicas_that_race_for_a_session_one_wins(replica, chat_model):
    model, refused = chat_model(), threading.Event()
    # The winner's turn lasts until the other has its answer.
    model.aside = lambda request: refused.wait(50) and "#ok"
    asks = {prompt: replica(model)[1] for prompt in ("#left", "#right")}

    def race(prompt, session, gun):
        gun.wait()
        status = asks[prompt](prompt, session).status_code
        refused.set()
        return status, prompt

    history = {"old": [], "new": [], "newer": []}
    for session in ["old", "old", "old", "new", "newer"]:
        refused.clear()
        gun, calls = threading.Barrier(2), len(model.requests)
        with ThreadPoolExecutor() as pool:
            (won, winner), (lost, _) = sorted(pool.map(race, asks, [session] * 2, [gun] * 2))
        assert (won, lost, len(model.requests)) == (200, 409, calls + 1)
        assert said(model) == [*history[session], winner]
        history[session] += [winner, "#ok"]


def test_an_a2a_task_is_found_at_another_replica_without_its_secrets(replica, chat_model):
    model = chat_model(f"It is {SECRET}.")
    (_, first), (_, second) = replica(model), replica(model)
    message = {"messageId": "1", "role": "ROLE_USER", "parts": [{"text": f"Is it {SECRET}?"}]}
    task = first.rpc("SendMessage", message=message)["result"]["task"]
    found = second.rpc("GetTask", id=task["id"])["result"]
    assert found["artifacts"][0]["parts"] == [{"text": "It is [secret:AWS_SECRET_ACCESS_KEY]."}]
    assert SECRET not in json.dumps(found)


def test_an_a2a_task_is_working_while_its_replica_lives_and_then_failed(replica, chat_model):
    model, over = chat_model(), threading.Event()
    model.aside = lambda request: over.wait(120) and "#unheard"
    (doomed, first), (_, second) = replica(model), replica(model)
    message = {"messageId": "1", "role": "ROLE_USER", "parts": [{"text": "#a"}]}
    task = first.rpc("SendMessage", message=message, configuration={"returnImmediately": True})["result"]["task"]

    def statuses():
        deadline = time.monotonic() + 60
        while time.monotonic() < deadline:
            yield second.rpc("GetTask", id=task["id"])["result"]["status"]
            time.sleep(0.25)

    begun = next(statuses())
    renewed = next(it for it in statuses() if it != begun)
    assert begun["state"] == renewed["state"] == "TASK_STATE_WORKING"
    doomed.kill()
    over.set()
    assert next(it["state"] for it in statuses() if it["state"] != begun["state"]) == "TASK_STATE_FAILED"


def test_a_team_goes_on_at_another_machine(machine, chat_model):
    here, there, model = machine(), machine(), chat_model("#1", "#2")
    team = here.workspace / "team.yaml"
    team.write_text("{type: graph, nodes: [{id: a}, {id: b}], edges: [{from: a, to: b}]}")
    assert here.strands("run", str(team), "#task", "--max-steps", "1", model=model).returncode == 1
    assert there.strands("run", str(team), "--continue", model=model).stdout == "#2\n"
    assert (len(model.requests), said(model)) == (2, ["#task", "#1"])


def test_the_commands_find_sessions_and_memories_from_any_machine(machine, chat_model):
    machine().strands("--session-id", "earlier", "-p", "#other", model=chat_model("#0"))
    here, there, model = machine(), machine(), chat_model("#1", "#2", "#3")
    assert here.strands("--memory", "on", "-p", "#a", model=model).stdout == "#1\n"
    assert there.strands("--continue", "-p", "#b", model=model).stdout == "#2\n"
    assert said(model) == ["#a", "#1", "#b"]
    assert [line.split()[-1] for line in machine().strands("sessions").stdout.splitlines()] == ["#a", "#other"]
    assert machine().strands("rewind", "2").returncode == 0

    def extract(request):
        """The turn waits for the fact that the first run left to be learned."""
        if "tools" not in request:
            return json.dumps([{"content": "The user drinks green tea."}])
        deadline = time.monotonic() + 30
        while not there.strands("memory", "list").stdout and time.monotonic() < deadline:
            time.sleep(0.1)
        model.requests.append(request)

    model.aside = extract
    assert here.strands("--memory", "on", "--continue", "-p", "#c", model=model).stdout == "#3\n"
    assert said(model) == ["#a", "#1", "#c"]
    assert "green tea" in machine().strands("memory", "search", "tea").stdout
    assert there.strands("memory", "forget", "--all").stdout.startswith("Forgot ")
    assert here.strands("memory", "list").stdout == ""
    assert list(here.workspace.iterdir()) == []


def test_errors_name_their_cause(machine, chat_model):
    def error(env, *args):
        world, model = machine(), chat_model()
        world.env |= env
        ran = world.strands(*args, "-p", "hello", model=model)
        assert (ran.returncode, model.requests) == (1, []) and "hint: " in ran.stderr, ran
        return ran.stderr

    assert "there is no bucket `absent`" in error({}, "--set", "session.dir=s3://absent/sessions")
    assert "no access to the bucket `agents`" in error({"AWS_SECRET_ACCESS_KEY": "a-wrong-secret"})
    assert "no AWS credentials" in error({"AWS_ACCESS_KEY_ID": "", "AWS_SECRET_ACCESS_KEY": ""})
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{deaf.getsockname()[1]}"
        assert f"no answer from S3 at {url}" in error({"AWS_ENDPOINT_URL_S3": url})

        # The doctor also looks for every provider, which must not lead anywhere else.
        world = machine()
        names = ["AWS_ENDPOINT_URL", "AWS_BEDROCK_BASE_URL", "OLLAMA_HOST", "LITELLM_BASE_URL", "HTTPS_PROXY"]
        world.env |= dict.fromkeys(names, url)
        report = world.strands("doctor", "--set", "memory.dir=s3://absent").stdout
        assert "/sessions can be read" in report and "there is no bucket `absent`" in report, report
