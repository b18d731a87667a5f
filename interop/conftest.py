"""Fixtures for tests that run the built `strands` against real counterparts. `.ci/interop` installs those."""

import contextlib
import json
import os
import re
import subprocess
import threading
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

import pytest

ROOT = Path(__file__).resolve().parent.parent
STRANDS = Path(os.environ.get("STRANDS", ROOT / "target/debug/strands"))
CACHE = Path(os.environ.get("STRANDS_INTEROP_CACHE", ROOT / "target/interop"))
NODE_MODULES = CACHE / "node_modules"
Json = dict[str, Any]


class ChatModel:
    """A Chat Completions and Responses server on loopback. Each scripted reply is text, or a (tool, input) pair."""

    def __init__(self, *script: str | tuple[str, Json]) -> None:
        self.requests: list[Json] = []
        self.replies, model = list(script), self
        # May answer a request in place of the script.
        self.aside: Callable[[Json], str | None] = lambda request: None
        # The seconds before each event. With any, text comes a word at a time.
        self.pace = 0.0

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self) -> None:
                request = json.loads(self.rfile.read(int(self.headers["content-length"])))
                model.requests.append(request)
                reply = model.aside(request) or (model.replies.pop(0) if model.replies else "The script has ended.")
                write = _response_events if self.path.endswith("/responses") else _events
                body = write(reply, len(model.requests), bool(model.pace)).encode()
                self.send_response(200)
                self.send_header("content-type", "text/event-stream")
                self.send_header("content-length", str(len(body)))
                self.end_headers()
                with contextlib.suppress(ConnectionError):
                    for part in re.split(rb"(?<=\n\n)", body) if model.pace else [body]:
                        time.sleep(model.pace)
                        self.wfile.write(part)

            def log_message(self, format: str, *args: object) -> None:
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self._server.server_port}/v1"
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()

    def results(self) -> list[str]:
        """The tool results in the last request."""
        return [message["content"] for message in self.requests[-1]["messages"] if message["role"] == "tool"]

    def close(self) -> None:
        self._server.shutdown()
        self._server.server_close()


def _pieces(text: str, in_words: bool) -> list[str]:
    return re.split("(?<= )", text) if in_words else [text]


def _events(reply: str | tuple[str, Json], number: int, in_words: bool = False) -> str:
    deltas: list[Json]
    if isinstance(reply, str):
        deltas = [{"role": "assistant", "content": piece} for piece in _pieces(reply, in_words)]
    else:
        function = {"name": reply[0], "arguments": json.dumps(reply[1])}
        call = {"index": 0, "id": f"call_{number}", "type": "function", "function": function}
        deltas = [{"role": "assistant", "tool_calls": [call]}]
    frame = {"id": "chatcmpl-1", "object": "chat.completion.chunk", "created": 1, "model": "test"}
    finish = "stop" if isinstance(reply, str) else "tool_calls"
    chunks: list[Json] = [
        *({"choices": [{"index": 0, "delta": delta, "finish_reason": None}]} for delta in deltas),
        {"choices": [{"index": 0, "delta": {}, "finish_reason": finish}]},
        {"choices": [], "usage": {"prompt_tokens": 10, "completion_tokens": 5, "total_tokens": 15}},
    ]
    return "".join(f"data: {json.dumps(frame | chunk)}\n\n" for chunk in chunks) + "data: [DONE]\n\n"


def _response_events(reply: str | tuple[str, Json], number: int, in_words: bool = False) -> str:
    events: list[Json]
    if isinstance(reply, str):
        events = [{"type": "response.output_text.delta", "delta": piece} for piece in _pieces(reply, in_words)]
    else:
        item = {"type": "function_call", "id": "fc_1", "call_id": f"call_{number}", "name": reply[0]}
        arguments = json.dumps(reply[1])
        events = [
            {"type": "response.output_item.added", "item": item},
            {"type": "response.function_call_arguments.delta", "item_id": "fc_1", "delta": arguments},
            {"type": "response.function_call_arguments.done", "item_id": "fc_1", "arguments": arguments},
        ]
    usage = {"input_tokens": 10, "output_tokens": 5, "total_tokens": 15}
    events.append({"type": "response.completed", "response": {"usage": usage}})
    return "".join(f"data: {json.dumps(event)}\n\n" for event in events)


@dataclass
class World:
    """An empty home and workspace."""

    home: Path
    workspace: Path
    env: dict[str, str] = field(default_factory=dict)

    def environment(self) -> dict[str, str]:
        base = {"PATH": os.environ["PATH"], "HOME": str(self.home), "LANG": "C.UTF-8"}
        return base | {"AWS_EC2_METADATA_DISABLED": "true", "DO_NOT_TRACK": "1"} | self.env

    def strands(
        self, *args: str, model: ChatModel | None = None, timeout: float = 120
    ) -> subprocess.CompletedProcess[str]:
        """Runs the program. With `model`, memory is off unless `args` turn it on: it would use up the script."""
        env, command = self.environment(), [str(STRANDS)]
        if model:
            env["LITELLM_BASE_URL"] = model.url
            command += ["--model", "litellm/test", "--memory", "off"]
        return subprocess.run(
            [*command, *args],
            cwd=self.workspace,
            env=env,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=timeout,
            check=False,
        )


@pytest.fixture
def world(tmp_path: Path) -> World:
    for name in ("home", "workspace"):
        (tmp_path / name).mkdir()
    return World(tmp_path / "home", tmp_path / "workspace")


@pytest.fixture
def chat_model() -> Iterator[Callable[..., ChatModel]]:
    """Starts scripted models, and stops them after the test."""
    started: list[ChatModel] = []

    def start(*script: str | tuple[str, Json]) -> ChatModel:
        started.append(ChatModel(*script))
        return started[-1]

    yield start
    for model in started:
        model.close()
