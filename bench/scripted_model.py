"""A model server on loopback that plays a fixed script and notes when each request arrives.

It speaks every protocol in `protocols.py`. Nothing is parsed between the end of one reply and the last byte of
the next request, so that gap is the agent's own time.
"""

import json
import socket
import threading
import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import BinaryIO

from protocols import PROTOCOLS, Json, tools_of

SHELL_TOOLS = ("shell", "bash", "exec_command", "shell_command")
Step = str | tuple[str, Json]
SIDE_CALL_S = 0.25  # Calls beside the script (titles, memory) take time, as they would with a real model.
OLLAMA_MODEL = {
    "capabilities": ["completion", "tools"],
    "model_info": {"general.architecture": "llama", "llama.context_length": 131072},
}


@dataclass
class Exchange:
    began: float
    received: float
    answered: float
    size: int
    request: Json


class ScriptedModel:
    """Asks for each shell command (or tool, with its input) in turn, then streams the answer, one event for each piece.

    Without `keep_all`, only the last exchange keeps its request, so that a long session fits in memory.
    """

    def __init__(self, commands: Sequence[Step], answer: list[str], keep_all: bool = True) -> None:
        self.commands, self.answer, self.keep_all = commands, answer, keep_all
        self.exchanges: list[Exchange] = []
        self.side_answer, self.side_call_s = ["[]"], SIDE_CALL_S
        self.services: dict[str, Json] = {}  # By path, what an API beside the model answers.
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.url = f"http://127.0.0.1:{self._listener.getsockname()[1]}/v1"
        threading.Thread(target=self._accept, daemon=True).start()

    def close(self) -> None:
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()

    def _accept(self) -> None:
        while True:
            try:
                client, _ = self._listener.accept()
            except OSError:
                return
            client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            threading.Thread(target=self._serve, args=(client,), daemon=True).start()

    def _serve(self, client: socket.socket) -> None:
        with client, client.makefile("rb") as stream:
            try:
                while line := stream.readline():
                    began = time.perf_counter()
                    body = read_body(stream)
                    self._reply(client, line.split()[1].decode().partition("?")[0], body, began, time.perf_counter())
            except ConnectionError:
                return

    def _reply(self, client: socket.socket, path: str, body: bytes, began: float, received: float) -> None:
        if path.endswith("/api/show"):
            client.sendall(response("application/json", json.dumps(OLLAMA_MODEL).encode()))
            return
        if path in self.services:
            client.sendall(response("application/json", json.dumps(self.services[path]).encode()))
            return
        protocol = next((protocol for ending, protocol in PROTOCOLS.items() if path.endswith(ending)), None)
        if not body or not protocol:
            client.sendall(b"HTTP/1.1 404 Not Found\r\ncontent-length: 0\r\n\r\n")
            return
        request = json.loads(body)
        step = len(self.exchanges)
        shells = (tool for tool in tools_of(request) if tool.get("name") in SHELL_TOOLS)
        tool = next(shells, None) if step <= len(self.commands) else None
        call = tool_call(tool, self.commands[step], step) if tool and step < len(self.commands) else None
        text = [] if call else self.answer if tool else self.side_answer
        content_type, events = protocol
        reply = response(content_type, b"".join(events(call, text, len(body) // 4)))
        if tool:
            if call and not self.keep_all:
                request = {}
            self.exchanges.append(Exchange(began, received, time.perf_counter(), len(body), request))
        else:
            time.sleep(self.side_call_s)
        client.sendall(reply)


def response(content_type: str, body: bytes) -> bytes:
    return f"HTTP/1.1 200 OK\r\ncontent-type: {content_type}\r\ncontent-length: {len(body)}\r\n\r\n".encode() + body


def read_body(stream: BinaryIO) -> bytes:
    headers = {}
    while line := stream.readline().strip():
        name, _, value = line.lower().partition(b":")
        headers[name] = value.strip()
    if headers.get(b"transfer-encoding") != b"chunked":
        return stream.read(int(headers.get(b"content-length", 0)))
    chunks = []
    while size := int(stream.readline(), 16):
        chunks.append(stream.read(size + 2)[:-2])
    stream.readline()
    return b"".join(chunks)


def tool_call(tool: Json, command: Step, step: int) -> Json:
    if isinstance(command, tuple):
        return {"id": f"call_{step}", "name": command[0], "arguments": json.dumps(command[1])}
    properties = tool.get("parameters", {}).get("properties", {})
    arguments: Json = {"cmd" if "cmd" in properties else "command": command}
    if "login" in properties:
        arguments["login"] = False  # A login shell would charge the host's profile scripts to the agent.
    return {"id": f"call_{step}", "name": tool["name"], "arguments": json.dumps(arguments)}
