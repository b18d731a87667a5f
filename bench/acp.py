#!/usr/bin/env python3
"""Measures the ACP server: launch to a new session, the time to cancel a command, and memory with many sessions.

Memory is the proportional set size of the server and every process under it, so it needs Linux.
"""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from agents import environment
from scripted_model import ScriptedModel

Json = dict[str, Any]
LIMITS = {
    "launch to session/new, ms": 15,
    "cancel to response, ms": 50,
    "sessions after a prompt each, MB": 100,
    "sessions after a command each, MB": 100,
}


class Agent:
    def __init__(self, binary: Path, root: Path, flags: list[str], env: dict[str, str]) -> None:
        self.workspace, self.last_id = root / "workspace", 0
        command, env = [str(binary), "--acp-server", *flags], env | {"TMPDIR": str(root)}
        self.process = subprocess.Popen(command, env=env, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        self.results(self.request("initialize", {"protocolVersion": 1}))

    def send(self, message: Json) -> None:
        assert self.process.stdin
        self.process.stdin.write(json.dumps({"jsonrpc": "2.0"} | message).encode() + b"\n")
        self.process.stdin.flush()

    def request(self, method: str, params: Json) -> int:
        self.last_id += 1
        self.send({"id": self.last_id, "method": method, "params": params})
        return self.last_id

    def until(self, wanted: Callable[[Json], bool]) -> Json:
        assert self.process.stdout
        messages: Iterator[Json] = map(json.loads, self.process.stdout)
        return next(filter(wanted, messages))

    def results(self, *ids: int) -> list[Json]:
        return [self.until(lambda message: message.get("id") in ids)["result"] for _ in ids]

    def open(self, count: int) -> list[str]:
        ids = [self.request("session/new", {"cwd": str(self.workspace), "mcpServers": []}) for _ in range(count)]
        return [result["sessionId"] for result in self.results(*ids)]

    def prompt(self, session: str) -> int:
        return self.request("session/prompt", {"sessionId": session, "prompt": [{"type": "text", "text": "Go."}]})

    def close(self) -> None:
        self.process.communicate()
        assert self.process.returncode == 0


def scripted_agent(binary: Path, root: Path, model: ScriptedModel) -> Agent:
    return Agent(binary, root, ["--model", "litellm/bench", "--memory", "off"], environment(root / "home", model.url))


def megabytes(pid: int) -> float:
    rollup = Path(f"/proc/{pid}/smaps_rollup").read_text().splitlines()
    own = next(int(line.split()[1]) for line in rollup if line.startswith("Pss:")) * 1024 / 1e6
    children = [child for path in Path(f"/proc/{pid}/task").glob("*/children") for child in path.read_text().split()]
    return own + sum(megabytes(int(child)) for child in children)


def launch_and_cancel(binary: Path, root: Path) -> tuple[float, float]:
    model = ScriptedModel(["echo started; sleep 60"], ["Done."])
    launched = time.perf_counter()
    agent = scripted_agent(binary, root, model)
    (session,) = agent.open(1)
    opened = time.perf_counter()
    prompt = agent.prompt(session)
    agent.until(lambda message: "```\\nstarted" in json.dumps(message))
    cancelled = time.perf_counter()
    agent.send({"method": "session/cancel", "params": {"sessionId": session}})
    assert agent.results(prompt)[0]["stopReason"] == "cancelled"
    answered = time.perf_counter()
    agent.close()
    model.close()
    return (opened - launched) * 1000, (answered - cancelled) * 1000


def memory(binary: Path, root: Path, count: int, runs_command: bool) -> float:
    """With every session's prompt answered. Each session that runs a command has a sandbox of its own."""
    model = ScriptedModel([], ["Done."])
    agent = scripted_agent(binary, root, model)
    sessions = agent.open(count)
    for batch in [[session] for session in sessions] if runs_command else [sessions]:
        model.commands = ["true"] if runs_command else []
        model.exchanges.clear()
        results = agent.results(*[agent.prompt(session) for session in batch])
        assert all(result["stopReason"] == "end_turn" for result in results)
    used = megabytes(agent.process.pid)
    agent.close()
    model.close()
    return used


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--command", type=Path, default=Path("target/release/strands"))
    parser.add_argument("--runs", type=int, default=20)
    parser.add_argument("--sessions", type=int, default=200)
    options = parser.parse_args()
    binary = options.command.resolve()
    with tempfile.TemporaryDirectory() as directory:
        root = Path(directory)
        for name in ("home", "workspace"):
            (root / name).mkdir()
        launches, cancels = zip(*(launch_and_cancel(binary, root) for _ in range(options.runs)), strict=True)
        used, with_commands = (memory(binary, root, options.sessions, runs) for runs in (False, True))
    figures = dict(
        zip(LIMITS, [statistics.median(launches), statistics.median(cancels), used, with_commands], strict=True)
    )
    for name, figure in figures.items():
        print(f"{name:36}{figure:8.1f}   limit {LIMITS[name]}")
    sys.exit(any(figure > LIMITS[name] for name, figure in figures.items()))


if __name__ == "__main__":
    main()
