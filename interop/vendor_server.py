"""One loopback server that answers in every provider's protocol, directly or as an HTTPS proxy."""

import json
import ssl
import struct
import threading
import zlib
from collections import deque
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from conftest import Json

SIGNATURE = "c2lnbmF0dXJl"
URL_VARIABLES = [
    "ANTHROPIC_BASE_URL",
    "AWS_BEDROCK_BASE_URL",
    "AWS_ENDPOINT_URL",
    "GOOGLE_GEMINI_BASE_URL",
    "LITELLM_BASE_URL",
    "OLLAMA_HOST",
    "OPENAI_BASE_URL",
]
KEYS = {
    "ANTHROPIC_API_KEY": "test",
    "AWS_ACCESS_KEY_ID": "AKIDEXAMPLE",
    "AWS_SECRET_ACCESS_KEY": "secret",
    "AWS_SESSION_TOKEN": "session/token+1=",
    "GEMINI_API_KEY": "test",
    "OPENAI_API_KEY": "test",
}


@dataclass
class Reply:
    """Signed reasoning where the protocol has it, then this text and these (tool, input) calls."""

    text: str
    calls: list[tuple[str, Json]] = field(default_factory=list)


@dataclass
class Request:
    path: str
    headers: dict[str, str]
    body: bytes


class VendorServer:
    def __init__(self) -> None:
        self.replies: deque[Reply] = deque()
        self.requests: list[Request] = []
        self.tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        server = self

        class Handler(BaseHTTPRequestHandler):
            protocol_version = "HTTP/1.1"
            disable_nagle_algorithm = True

            def do_CONNECT(self) -> None:
                """Answers in the tunnel itself, so that nothing is passed on."""
                self.send_response(200)
                self.end_headers()
                self.close_connection = True
                try:
                    with server.tls.wrap_socket(self.connection, server_side=True) as tunnel:
                        Handler(tunnel, self.client_address, self.server)
                except OSError:
                    pass  # The client did not trust the certificate, or left without a goodbye.

            def do_POST(self) -> None:
                body, answer = self.rfile.read(int(self.headers["content-length"])), b"{}"
                if self.path != "/api/show":
                    server.requests.append(Request(self.path, dict(self.headers), body))
                    answer = _encode(self.path, server.replies.popleft())
                self.send_response(200)
                self.send_header("content-length", str(len(answer)))
                self.end_headers()
                self.wfile.write(answer)

            def log_message(self, format: str, *args: object) -> None:
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()

    def close(self) -> None:
        self._server.shutdown()
        self._server.server_close()


def _encode(path: str, reply: Reply) -> bytes:
    if path.endswith("/converse-stream"):
        return b"".join(_frame(name, payload) for name, payload in _bedrock(reply))
    if path == "/api/chat":
        calls = [{"function": {"name": name, "arguments": value}} for name, value in reply.calls]
        message = {"thinking": "Hm.", "content": reply.text, "tool_calls": calls}
        return json.dumps({"message": message, "done": True}).encode()
    writers = {"completions": _chat, "responses": _responses, "messages": _anthropic}
    events = writers.get(path.rsplit("/")[-1], _gemini)(reply)
    return "".join(f"data: {json.dumps(event)}\n\n" for event in events).encode()


def _chat(reply: Reply) -> list[Json]:
    calls = [
        {"index": index, "function": {"name": name, "arguments": json.dumps(value)}}
        for index, (name, value) in enumerate(reply.calls)
    ]
    return [{"choices": [{"delta": {"content": reply.text, "tool_calls": calls}, "finish_reason": "stop"}]}]


def _responses(reply: Reply) -> list[Json]:
    summary = [{"type": "summary_text", "text": "Hm."}]
    items: list[Json] = [
        {"type": "reasoning", "id": "rs_1", "summary": summary, "encrypted_content": SIGNATURE},
        {"type": "message", "id": "msg_1", "phase": "commentary", "content": [{"text": reply.text}]},
    ]
    for name, value in reply.calls:
        items.append({"type": "function_call", "id": "fc_1", "name": name, "arguments": json.dumps(value)})
    done = [{"type": "response.output_item.done", "output_index": n, "item": item} for n, item in enumerate(items)]
    return [*done, {"type": "response.completed", "response": {}}]


def _anthropic(reply: Reply) -> list[Json]:
    blocks: list[Json] = [
        {"type": "thinking", "thinking": "Hm.", "signature": SIGNATURE},
        {"type": "redacted_thinking", "data": SIGNATURE},
        {"type": "text", "text": reply.text},
        *({"type": "tool_use", "id": "toolu_1", "name": name, "input": value} for name, value in reply.calls),
    ]
    starts = [{"type": "content_block_start", "index": n, "content_block": block} for n, block in enumerate(blocks)]
    return [*starts, {"type": "message_delta", "delta": {"stop_reason": "end_turn"}}, {"type": "message_stop"}]


def _gemini(reply: Reply) -> list[Json]:
    parts: list[Json] = [{"text": "Hm.", "thought": True}, {"text": reply.text, "thoughtSignature": SIGNATURE}]
    parts += [{"functionCall": {"name": name, "args": value}} for name, value in reply.calls]
    return [{"candidates": [{"content": {"parts": parts}, "finishReason": "STOP"}]}]


def _bedrock(reply: Reply) -> list[tuple[str, Json]]:
    deltas: list[Json] = [
        {"reasoningContent": {"text": "Hm.", "signature": SIGNATURE}},
        {"reasoningContent": {"redactedContent": SIGNATURE}},
        {"text": reply.text},
    ]
    events = [("contentBlockDelta", {"contentBlockIndex": n, "delta": delta}) for n, delta in enumerate(deltas)]
    for n, (name, value) in enumerate(reply.calls, len(deltas)):
        start, delta = {"toolUse": {"toolUseId": "t", "name": name}}, {"toolUse": {"input": json.dumps(value)}}
        events.append(("contentBlockStart", {"contentBlockIndex": n, "start": start}))
        events.append(("contentBlockDelta", {"contentBlockIndex": n, "delta": delta}))
    return [*events, ("messageStop", {"stopReason": "end_turn"})]


def _frame(name: str, payload: Json) -> bytes:
    def checked(data: bytes) -> bytes:
        return data + struct.pack(">I", zlib.crc32(data))

    header, body = b"\x0b:event-type\x07" + struct.pack(">H", len(name)) + name.encode(), json.dumps(payload).encode()
    return checked(checked(struct.pack(">II", len(header) + len(body) + 16, len(header))) + header + body)
