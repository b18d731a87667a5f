"""Our OTLP, decoded with the official protobufs, beside what Strands emits for the same scripted run."""

import gzip
import json
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import httpx
import pytest
from conftest import STRANDS
from opentelemetry.proto.collector.metrics.v1.metrics_service_pb2 import ExportMetricsServiceRequest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.sdk.trace import Event, ReadableSpan
from opentelemetry.trace import SpanContext
from strands_evals.mappers import StrandsInMemorySessionMapper

CAPTURE = {"OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT": "true"}
SCRIPT = [("read", {"path": "note.txt"}), "It says plum."]
TRACE, CALLER = "0af7651916cd43dd8448eb211c80319c", "b7ad6b7169203331"


def table(attributes):
    def value(held):
        found = getattr(held, held.WhichOneof("value"))
        return [value(item) for item in found.values] if held.HasField("array_value") else found

    return {pair.key: value(pair.value) for pair in attributes}


class Collector:
    def __init__(self):
        self.spans, self.metrics, self.resources, self.headers, self.bytes = [], {}, [], [], b""
        collector = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                body = self.rfile.read(int(self.headers["content-length"]))
                collector.headers.append(self.headers)
                collector.take(self.path, gzip.decompress(body) if self.headers["content-encoding"] else body)
                self.send_response(200)
                self.send_header("content-length", "0")
                self.end_headers()

            def log_message(self, *args):
                pass

        self.server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        threading.Thread(target=self.server.serve_forever, args=(0.01,), daemon=True).start()
        self.env = {
            "OTEL_TRACES_EXPORTER": "otlp",
            "OTEL_METRICS_EXPORTER": "otlp",
            "OTEL_EXPORTER_OTLP_ENDPOINT": f"http://127.0.0.1:{self.server.server_port}",
        }

    def take(self, path, body):
        self.bytes += body
        if path == "/v1/traces":
            for group in ExportTraceServiceRequest.FromString(body).resource_spans:
                self.resources.append(table(group.resource.attributes))
                self.spans += [span for scope in group.scope_spans for span in scope.spans]
        else:
            for group in ExportMetricsServiceRequest.FromString(body).resource_metrics:
                self.metrics |= {metric.name: metric for scope in group.scope_metrics for metric in scope.metrics}

    def tree(self, parent=b""):
        children = sorted(
            (it for it in self.spans if it.parent_span_id == parent), key=lambda it: it.start_time_unix_nano
        )
        return [(span.name, self.tree(span.span_id)) for span in children]

    def keys(self, name):
        return {pair.key for span in self.spans if span.name == name for pair in span.attributes}

    def events(self, name):
        events = [event for span in self.spans if span.name == name for event in span.events]
        return {(event.name, pair.key) for event in events for pair in event.attributes}


@pytest.fixture
def collector(world):
    """Starts collectors. The world exports to the last."""
    started = []
    (world.workspace / "note.txt").write_text("plum")

    def start(**variables):
        started.append(Collector())
        world.env |= started[-1].env | variables
        return started[-1]

    yield start
    for each in started:
        each.server.shutdown()
        each.server.server_close()


def ask(world, model, *flags):
    done = world.strands("--name", "Ada", "--session-id", "one", *flags, "-p", "Read the note.", model=model)
    assert done.returncode == 0, done.stderr
    return done


@pytest.mark.parametrize("conventions", ["", "gen_ai_latest_experimental,gen_ai_tool_definitions"])
def test_names_are_those_of_strands(world, collector, chat_model, conventions):
    theirs = collector(OTEL_SEMCONV_STABILITY_OPT_IN=conventions, **CAPTURE)
    peer = [sys.executable, Path(__file__).with_name("telemetry_peer.py"), chat_model(*SCRIPT).url]
    subprocess.run(peer, env=world.environment(), check=True, timeout=120)
    ours = collector()
    ask(world, chat_model(*SCRIPT))

    assert ours.tree() == theirs.tree() != []
    assert ours.resources[0]["service.name"] == theirs.resources[0]["service.name"]
    for name in {span.name for span in theirs.spans}:
        # Strands gives zero for a cache of which the provider said nothing.
        missing = {key for key in theirs.keys(name) - ours.keys(name) if "usage.cache" not in key}
        assert missing <= {"system_prompt", "gen_ai.system_instructions"}, name
        assert ours.keys(name) - theirs.keys(name) <= {"session.id", "gen_ai.server.request.duration"}, name
    for name in "chat", "execute_tool read":
        # Strands repeats the whole history in each span.
        assert ours.events(name) == theirs.events(name) - {("gen_ai.assistant.message", "content")}

    def kinds(metrics):
        return {name: (metric.unit, metric.WhichOneof("data")) for name, metric in metrics.items()}

    assert kinds(ours.metrics) == kinds(theirs.metrics)
    for side in ours, theirs:
        assert sum(point.as_int for point in side.metrics["strands.event_loop.cycle_count"].sum.data_points) == 2
        [tokens] = side.metrics["strands.event_loop.input.tokens"].histogram.data_points
        [calls] = side.metrics["strands.tool.success_count"].sum.data_points
        assert (tokens.count, tokens.sum, calls.as_int, table(calls.attributes)["tool_name"]) == (2, 20, 1, "read")


@pytest.mark.parametrize("conventions", ["", "gen_ai_latest_experimental"])
def test_strands_evals_reads_our_spans(world, collector, chat_model, conventions):
    ours = collector(OTEL_SEMCONV_STABILITY_OPT_IN=conventions, **CAPTURE)
    ask(world, chat_model(*SCRIPT))

    def readable(span):
        def context(span_id):
            return SpanContext(int.from_bytes(span.trace_id), int.from_bytes(span_id), False) if span_id else None

        return ReadableSpan(
            span.name,
            context(span.span_id),
            context(span.parent_span_id),
            attributes=table(span.attributes),
            events=[Event(event.name, table(event.attributes)) for event in span.events],
            start_time=span.start_time_unix_nano,
            end_time=span.end_time_unix_nano,
        )

    [trace] = StrandsInMemorySessionMapper().map_to_session([readable(span) for span in ours.spans], "one").traces
    _, call, reply, agent = trace.spans
    assert (call.tool_call.name, call.tool_call.arguments) == SCRIPT[0]
    assert "plum" in call.tool_result.content
    assert (agent.user_prompt, agent.agent_response) == ("Read the note.", "It says plum.")
    assert reply.messages[-1].content[0].text == "It says plum."


def test_content_is_left_out_or_redacted(world, collector, chat_model):
    plain = collector()
    ask(world, chat_model(*SCRIPT))
    assert plain.spans and not any(word in plain.bytes for word in (b"plum", b"note.txt", b"Read the note"))

    secret = "a-very-secret-value"
    redacted = collector(STRANDS_TELEMETRY_REDACT="(?i)PLUM", MY_TOKEN=secret, **CAPTURE)
    ask(world, chat_model(SCRIPT[0], f"It says plum, {secret}."))
    assert b"It says [REDACTED], [secret:MY_TOKEN]." in redacted.bytes
    assert b"plum" not in redacted.bytes and secret.encode() not in redacted.bytes


def test_an_env_file_sets_the_variables_and_commands_do_not_get_the_headers(world, collector, chat_model):
    ours = collector()
    variables, world.env = world.env, {}
    variables |= {"OTEL_EXPORTER_OTLP_HEADERS": "x-team=a%20b", "OTEL_EXPORTER_OTLP_COMPRESSION": "gzip"}
    variables |= {"OTEL_SERVICE_NAME": "billing", "OTEL_RESOURCE_ATTRIBUTES": "team=blue"}
    (world.home / "otel.env").write_text("".join(f"{name}={value}\n" for name, value in variables.items()))
    model = chat_model(("shell", {"command": "echo [$OTEL_EXPORTER_OTLP_HEADERS]"}), "Done.")
    ask(world, model, "--env-file", str(world.home / "otel.env"))
    assert (ours.resources[0]["service.name"], ours.resources[0]["team"]) == ("billing", "blue")
    assert {(it["x-team"], it["content-encoding"]) for it in ours.headers} == {("a b", "gzip")}
    assert json.loads(model.results()[0])["output"] == "[]\n"


def test_a_graph_and_its_subagent_are_one_trace(world, collector, chat_model):
    ours = collector()
    (world.workspace / "team.json").write_text(json.dumps({"type": "graph", "nodes": [{"id": "writer"}]}))
    model = chat_model(("subagent", {"task": "Look."}), "Seen.", "Done.")
    done = world.strands("run", "team.json", "Go.", model=model)
    assert done.returncode == 0, done.stderr
    by_id, path = {span.span_id: span for span in ours.spans}, []
    span = next(span for span in ours.spans if span.name == "invoke_agent generalist")
    while span:
        path.insert(0, span.name)
        span = by_id.get(span.parent_span_id)
    # A subagent is a background task, which has a span inside that of its call.
    call = ["execute_event_loop_cycle", "execute_tool subagent", "execute_tool subagent"]
    assert path == ["invoke_graph", "invoke_agent writer", *call, "invoke_agent generalist"]
    assert len({span.trace_id for span in ours.spans}) == 1


def test_a_served_turn_joins_the_trace_of_its_request(world, collector, chat_model):
    ours = collector(LITELLM_BASE_URL=chat_model("One.", "Two.", "Three.").url)
    command = [STRANDS, "serve", "--port", "0", "--model", "litellm/test", "--memory", "off"]
    with subprocess.Popen(command, cwd=world.workspace, env=world.environment(), stderr=subprocess.PIPE) as server:
        try:
            url = next(line.split()[-1] for line in server.stderr if b"listening on" in line).decode()
            session, caller = {"X-Amzn-Bedrock-AgentCore-Runtime-Session-Id": "one"}, f"00-{TRACE}-{CALLER}-01"
            for headers in session | {"traceparent": caller}, session:
                httpx.post(f"{url}/invocations", json={"prompt": "Go."}, headers=headers, timeout=60)
            message = {"messageId": "1", "contextId": "two", "parts": [{"text": "Go."}]}
            call = {"jsonrpc": "2.0", "id": 1, "method": "SendMessage", "params": {"message": message}}
            httpx.post(url, json=call, headers={"traceparent": caller}, timeout=60)
        finally:
            server.terminate()
    turns = [span for span in ours.spans if span.name.startswith("invoke_agent")]
    places = [(it.trace_id.hex() == TRACE, it.parent_span_id.hex(), table(it.attributes)["session.id"]) for it in turns]
    assert places == [(True, CALLER, "one"), (False, "", "one"), (True, CALLER, "two")]


def test_an_editors_turn_is_traced(world, collector, chat_model):
    ours = collector(LITELLM_BASE_URL=chat_model("Hello.").url)
    command = [STRANDS, "--acp-server", "--model", "litellm/test", "--memory", "off", "--name", "Ada"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, cwd=world.workspace, env=world.environment(), text=True, **pipes) as agent:

        def call(method, **params):
            print(json.dumps({"jsonrpc": "2.0", "id": method, "method": method, "params": params}), file=agent.stdin)
            agent.stdin.flush()
            return next(reply for reply in map(json.loads, agent.stdout) if reply.get("id") == method)["result"]

        call("initialize", protocolVersion=1)
        session = call("session/new", cwd=str(world.workspace), mcpServers=[])["sessionId"]
        call("session/prompt", sessionId=session, prompt=[{"type": "text", "text": "Hi"}])
        agent.stdin.close()
        agent.stdout.read()
    assert ours.tree() == [("invoke_agent Ada", [("execute_event_loop_cycle", [("chat", [])])])]


def test_a_dead_collector_is_a_warning_and_grpc_an_error(world, collector, chat_model):
    dead = collector()
    dead.server.shutdown()
    dead.server.server_close()
    done = ask(world, chat_model("Hello."))
    assert (done.stdout, done.stderr.count("warning: cannot export telemetry: cannot reach")) == ("Hello.\n", 1)

    world.env["OTEL_EXPORTER_OTLP_PROTOCOL"] = "grpc"
    done = world.strands("-p", "Hi", model=chat_model())
    assert done.returncode == 1 and "OTEL_EXPORTER_OTLP_PROTOCOL is `grpc`" in done.stderr
