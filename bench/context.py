#!/usr/bin/env python3
"""What the plugins and skills add to start-up, and memory over 2,000 steps in a 32,000-token window.

Usage: bench/context.py target/release/strands
"""

import argparse
import json
import socket
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

WINDOW = 32_000
Json = dict[str, Any]
Script = Callable[[bytes, int], Json]


def response(delta: Json, prompt_tokens: int) -> bytes:
    events = [
        {"choices": [{"index": 0, "delta": delta, "finish_reason": "stop"}]},
        {"choices": [], "usage": {"prompt_tokens": prompt_tokens, "completion_tokens": 5}},
    ]
    body = "".join(f"data: {json.dumps(event)}\n\n" for event in events) + "data: [DONE]\n\n"
    head = f"HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\ncontent-length: {len(body)}\r\n\r\n"
    return (head + body).encode()


def run(command: list[str], workspace: Path, home: Path, script: Script) -> tuple[float, int]:
    """Returns the milliseconds to the first request, and its size. `script` gets each body and the pid."""
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.settimeout(30)
        env = {
            "PATH": "/usr/bin:/bin",
            "HOME": str(home),
            "LITELLM_BASE_URL": f"http://127.0.0.1:{server.getsockname()[1]}",
            "AWS_EC2_METADATA_DISABLED": "true",
        }
        command = [*command, "-p", "go", "--model", "litellm/bench", "--memory", "off"]
        null = subprocess.DEVNULL
        start = time.perf_counter()
        process = subprocess.Popen(command, cwd=workspace, env=env, stdin=null, stdout=null, stderr=null)
        client, _ = server.accept()
    first = None
    with client, client.makefile("rb") as stream:
        length = 0
        while line := stream.readline():
            if line.lower().startswith(b"content-length:"):
                length = int(line.split(b":")[1])
            elif line == b"\r\n":
                body = stream.read(length)
                first = first or ((time.perf_counter() - start) * 1000, length)
                client.sendall(response(script(body, process.pid), length // 4))
    if process.wait() != 0 or first is None:
        raise SystemExit(f"{command} failed")
    return first


def start_up(program: str, home: Path, runs: int) -> None:
    empty, skills, wide = (home / name for name in ("empty", "skills", "wide"))
    empty.mkdir()
    for index in range(500):
        directory = skills / f".agent/skills/skill-{index}"
        directory.mkdir(parents=True)
        front = f"name: skill-{index}\ndescription: {'Use this when the task calls for it. ' * 5}"
        (directory / "SKILL.md").write_text(f"---\n{front}\n---\n" + "Take the next step.\n" * 250)
    for index in range(10_000):
        (wide / str(index // 50) / str(index)).mkdir(parents=True)
    cases = {
        "no plugins, no context manager": (empty, ["--builtin-plugins", "", "--context-manager", "off"]),
        "defaults": (empty, []),
        "500 skills": (skills, []),
        "10,000 directories": (wide, []),
    }
    samples: dict[str, list[tuple[float, int]]] = {name: [] for name in cases}
    for _ in range(runs):
        for name, (workspace, flags) in cases.items():
            samples[name].append(run([program, *flags], workspace, home, lambda *_: {"content": "done"}))
    for name, results in samples.items():
        print(f"{name}: {statistics.median(ms for ms, _ in results):.1f} ms, {results[0][1]} bytes")


def long_session(program: str, home: Path, steps: int, session: str) -> None:
    sizes: list[int] = []
    summaries: list[int] = []
    resident: list[str] = []

    def script(body: bytes, pid: int) -> Json:
        if b'"tools":' not in body:
            summaries.append(len(body) // 4)
            return {"content": "notes " * 300}
        sizes.append(len(body) // 4)
        step = len(sizes)
        if step % (steps // 5) == 0:
            kilobytes = int(subprocess.check_output(["ps", "-o", "rss=", "-p", str(pid)]))
            resident.append(f"{kilobytes / 1024:.1f}")
        if step >= steps:
            return {"content": "done"}
        # About 1 KB, and every tenth is large enough to be stashed.
        arguments = json.dumps({"command": f"seq {250 if step % 10 else 5000}"})
        function = {"name": "shell", "arguments": arguments}
        return {"tool_calls": [{"index": 0, "id": f"call_{step}", "function": function}]}

    run([program, "--session", session], home / "empty", home, script)
    print(
        f"{steps} steps, session {session}: {len(summaries)} summaries, largest request "
        f"{max(sizes + summaries)} tokens, MB resident at each fifth: {', '.join(resident)}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", type=Path)
    parser.add_argument("--runs", type=int, default=21)
    parser.add_argument("--steps", type=int, default=2_000)
    args = parser.parse_args()
    program = str(args.program.resolve())
    with tempfile.TemporaryDirectory() as directory:
        home = Path(directory)
        start_up(program, home, args.runs)
        config = home / ".strands/cli/config.json"
        config.parent.mkdir(parents=True, exist_ok=True)
        config.write_text(json.dumps({"models": {"litellm/bench": {"contextWindow": WINDOW}}}))
        for session in ("on", "off"):
            long_session(program, home, args.steps, session)


if __name__ == "__main__":
    main()
