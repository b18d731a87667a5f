#!/usr/bin/env python3
"""Loads `strands serve` and a bedrock-agentcore app, one after the other, on the same scripted model.

The app's agent has no tools, and saves nothing. `strands` has its default settings; `saved` is the same with a new
session in each request, and `bare` has no tools. The model answers in 20 pieces at once or, for a held stream, sends
one piece and waits. The model and the clients share one process, which competes with the server for the cores, so CPU
time is shown too. Memory is the proportional set size, so it needs Linux. Only `strands` is tried beside
slow and vanished clients, since the app is slow to let go of its streams.
"""

import argparse
import asyncio
import json
import math
import resource
import subprocess
import sys
import tempfile
import time
import uuid
from pathlib import Path

from acp import megabytes
from agents import PEERS, environment

PIECES, CLIENTS = 20, 32
BARE = ["--builtin-tools", "", "--builtin-plugins", "", "--skills", "off", "--memory", "off"]
RATE, LOADED = "requests a second", "memory after that, MB"
HELD, MEMORY = "streams held", "memory with streams held, MB"


def chunk(delta: dict[str, str], finish: str | None = None) -> bytes:
    choice = {"index": 0, "delta": delta, "finish_reason": finish}
    frame = {"id": "1", "object": "chat.completion.chunk", "created": 1, "model": "bench", "choices": [choice]}
    return f"data: {json.dumps(frame)}\n\n".encode()


FIRST = chunk({"role": "assistant", "content": "first "})
REST = chunk({"content": "word "}) * (PIECES - 2) + chunk({"content": "last"}) + chunk({}, "stop") + b"data: [DONE]\n\n"
HEAD = b"HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\ncontent-length: %d\r\n\r\n" % len(FIRST + REST)


async def read_message(reader: asyncio.StreamReader) -> bytes:
    """The body of a request or response that states its length."""
    head = (await reader.readuntil(b"\r\n\r\n")).lower()
    return await reader.readexactly(int(head.split(b"content-length:")[1].split(b"\r")[0]))


class Load:
    def __init__(self) -> None:
        self.release = asyncio.Event()
        self.port = 0

    async def model(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        try:
            while True:
                if b"Hold on." in await read_message(reader):
                    writer.write(HEAD + FIRST)
                    await self.release.wait()
                    writer.write(REST)
                else:
                    writer.write(HEAD + FIRST + REST)
        except (asyncio.IncompleteReadError, ConnectionError, asyncio.CancelledError):
            writer.close()

    def request(self, prompt: str, stream: bool, has_session: bool) -> bytes:
        body = json.dumps({"prompt": prompt, "stream": stream})
        session = f"x-amzn-bedrock-agentcore-runtime-session-id: {uuid.uuid4()}\r\n" if has_session else ""
        head = f"POST /invocations HTTP/1.1\r\nhost: localhost\r\ncontent-type: application/json\r\n{session}"
        return f"{head}content-length: {len(body)}\r\n\r\n{body}".encode()

    async def repeat(self, until: float, has_session: bool) -> list[float]:
        reader, writer = await asyncio.open_connection("127.0.0.1", self.port)
        latencies = []
        while (began := time.perf_counter()) < until:
            writer.write(self.request("Go.", False, has_session))
            answer = await read_message(reader)
            assert b"word last" in answer, answer
            latencies.append(time.perf_counter() - began)
        writer.close()
        return latencies

    async def crowd(self, until: float, has_session: bool) -> list[float]:
        runs = await asyncio.gather(*(self.repeat(until, has_session) for _ in range(CLIENTS)))
        return sorted(latency for run in runs for latency in run)

    async def hold(self, has_session: bool) -> tuple[asyncio.StreamReader, asyncio.StreamWriter]:
        reader, writer = await asyncio.open_connection("127.0.0.1", self.port)
        writer.write(self.request("Hold on.", True, has_session))
        await reader.readuntil(b"first ")
        return reader, writer


def cpu_seconds(pid: int) -> float:
    return sum(map(int, Path(f"/proc/{pid}/stat").read_text().rsplit(")", 1)[1].split()[11:13])) / 100


async def measure(
    command: list[str], seconds: float, streams: int, has_session: bool, is_ours: bool
) -> dict[str, float]:
    load = Load()
    model = await asyncio.start_server(load.model, "127.0.0.1", 0, backlog=4096)
    url = f"http://127.0.0.1:{model.sockets[0].getsockname()[1]}/v1"
    with tempfile.TemporaryDirectory() as home:
        env = environment(Path(home), url)
        server = await asyncio.create_subprocess_exec(*command, cwd=home, env=env, stderr=subprocess.PIPE)
        assert server.stderr
        while b"listening on" not in (line := await server.stderr.readline()):
            assert line, "the server did not start"
        load.port, logging = int(line.rsplit(b":", 1)[1]), asyncio.create_task(server.stderr.read())
        try:
            await load.repeat(time.perf_counter() + 1, has_session)
            began, cpu = time.perf_counter(), cpu_seconds(server.pid)
            latencies = await load.crowd(began + seconds, has_session)
            figures = {
                RATE: len(latencies) / (time.perf_counter() - began),
                "CPU a request, ms": (cpu_seconds(server.pid) - cpu) / len(latencies) * 1000,
                "p50, ms": latencies[len(latencies) // 2] * 1000,
                "p99, ms": latencies[len(latencies) * 99 // 100] * 1000,
                LOADED: megabytes(server.pid),
            }
            done, late = await asyncio.wait(
                [asyncio.create_task(load.hold(has_session)) for _ in range(streams)], timeout=60
            )
            held = [task.result() for task in done if not task.exception()]
            figures |= {HELD: len(held), MEMORY: megabytes(server.pid)}
            for task in late:
                task.cancel()
            if not is_ours:
                for _, writer in held:
                    writer.transport.abort()
                return figures
            # Half of the streams' clients vanish, and the others read nothing.
            for _, writer in held[::2]:
                writer.transport.abort()
            latencies = await load.crowd(time.perf_counter() + seconds, has_session)
            figures["p99 beside slow and gone clients, ms"] = latencies[len(latencies) * 99 // 100] * 1000
            load.release.set()
            for reader, writer in held[1::2]:
                await reader.readuntil(b"last")
                writer.close()
        finally:
            server.kill()
            await logging
            await server.wait()
            model.close()
    return figures


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--command", type=Path, default=Path("target/release/strands"))
    parser.add_argument("--seconds", type=float, default=4)
    parser.add_argument("--streams", type=int, default=2000)
    parser.add_argument("--check", action="store_true", help="fail short of 10x the rate and a tenth of the memory")
    options = parser.parse_args()
    most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    serve = [str(options.command.resolve()), "serve", "--port", "0", "--model", "litellm/bench"]
    app = [f"{PEERS}/venv/bin/python", str(Path(__file__).resolve().parent / "peers/agentcore_app.py")]
    runs = {"agentcore": (app, False), "strands": (serve, False), "saved": (serve, True), "bare": (serve + BARE, False)}
    results = {
        name: asyncio.run(measure(command, options.seconds, options.streams, has_session, name != "agentcore"))
        for name, (command, has_session) in runs.items()
    }
    ours, theirs = results["strands"], results["agentcore"]
    print(f"{'':36}" + "".join(f"{name:>11}" for name in results))
    for figure in ours:
        print(f"{figure:36}" + "".join(f"{result.get(figure, math.nan):11.2f}" for result in results.values()))
    faster, lighter, smaller = ours[RATE] / theirs[RATE], theirs[LOADED] / ours[LOADED], theirs[MEMORY] / ours[MEMORY]
    print(
        f"{faster:.1f}x the requests a second in 1/{lighter:.1f} of the memory, and 1/{smaller:.1f} with streams held"
    )
    fewest = min(result[HELD] for name, result in results.items() if name != "agentcore")
    sys.exit(options.check and (min(faster, lighter, smaller) < 10 or fewest < options.streams))


if __name__ == "__main__":
    main()
