#!/usr/bin/env python3
"""Measures the full-screen chat beside those of codex and pi, in one run.

Each starts on a pseudo-terminal, takes one prompt, shows a scripted answer and is then left alone. Ours is also timed
from a key to its echo, while a reply streams into a long transcript.
"""

import argparse
import json
import os
import socket
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import agents
from protocols import SSE, chat_events
from scripted_model import ScriptedModel, response
from terminal import Terminal

SIZE = (120, 40)
IDLE_S = 5
KEYS = 200
PIECES_PER_S = 500
MODEL = "litellm/bench"
METRICS = {
    "paint": "ms from launch to the first text on the screen",
    "ready": "ms from launch until the screen names the model",
    "memory": "MB resident after one turn, all processes",
    "idle": f"CPU ms in {IDLE_S} s of doing nothing",
}
SECTION = """## Step {0}

The **parser** reads `input_{0}` a line at a time, and keeps [its place](https://example.com/{0}) between calls.

```rust
fn step_{0}(input: &str) -> Option<usize> {{
    input.lines().position(|line| line.starts_with("#"))
}}
```

| Case | Result |
|---|---|
| empty | none |

"""
Launcher = Callable[[Path, Path, str], list[str]]


def codex(home: Path, workspace: Path, url: str) -> list[str]:
    binary = agents.codex(home, url)[0]
    with (home / ".codex/config.toml").open("a") as config:
        config.write(f'\n[projects."{workspace}"]\ntrust_level = "trusted"\n[tui]\nshow_tooltips = false\n')
    return [binary]


def pi(home: Path, workspace: Path, url: str) -> list[str]:
    return [word for word in agents.pi(home, url) if word != "-p"]


def ours(binary: str) -> Launcher:
    def launch(home: Path, workspace: Path, url: str) -> list[str]:
        # With this file there, the intro of the first launch is not played.
        (home / ".strands/cli").mkdir(parents=True)
        (home / ".strands/cli/history.jsonl").touch()
        return [os.path.abspath(binary), "--model", MODEL]

    return launch


def family(pid: int) -> list[Path]:
    """The process and its descendants, under /proc."""
    parents = {}
    for stat in Path("/proc").glob("[0-9]*/stat"):
        try:
            parents[int(stat.parent.name)] = int(stat.read_text().rpartition(")")[2].split()[1])
        except OSError:
            continue
    found = [pid]
    for member in found:
        found += [child for child, parent in parents.items() if parent == member]
    return [Path(f"/proc/{member}") for member in found]


def cpu_ms(pid: int) -> float:
    stats = [(process / "stat").read_text().rpartition(")")[2].split() for process in family(pid)]
    return sum(int(stat[11]) + int(stat[12]) for stat in stats) * 1000 / os.sysconf("SC_CLK_TCK")


def resident_mb(pid: int) -> float:
    pages = sum(int((process / "statm").read_text().split()[1]) for process in family(pid))
    return pages * os.sysconf("SC_PAGE_SIZE") / 2**20


def start(scratch: str, launcher: Launcher, model: ScriptedModel, *flags: str) -> Terminal:
    home, workspace = Path(scratch, "home"), Path(scratch, "workspace")
    home.mkdir()
    workspace.mkdir(exist_ok=True)
    command = [*launcher(home, workspace, model.url), *flags]
    return Terminal(command, workspace, agents.environment(home, model.url), *SIZE)


def send(terminal: Terminal, prompt: str) -> None:
    # Keys that come in a burst are taken for a paste, Enter included.
    for keys in (prompt, "\r"):
        terminal.read_for(0.5)
        terminal.press(keys)


def run(launcher: Launcher) -> dict[str, float]:
    model = ScriptedModel([], [f"word{n} " for n in range(200)] + ["Finis"])
    with tempfile.TemporaryDirectory(dir="/var/tmp") as scratch:
        terminal = start(scratch, launcher, model)
        try:
            painted, ready = terminal.wait(str.strip), terminal.wait(lambda text: "bench" in text)
            terminal.read_for(1)
            send(terminal, "Count.")
            terminal.wait(lambda text: "Finis" in text)
            terminal.read_for(3)
            before = cpu_ms(terminal.process.pid)
            terminal.read_for(IDLE_S)
            return {
                "paint": (painted - terminal.launched) * 1000,
                "ready": (ready - terminal.launched) * 1000,
                "memory": resident_mb(terminal.process.pid),
                "idle": cpu_ms(terminal.process.pid) - before,
            }
        finally:
            terminal.close()
            model.close()


class Streamer(ScriptedModel):
    """Streams a long reply in Markdown at an even pace."""

    def _reply(self, client: socket.socket, path: str, body: bytes, began: float, received: float) -> None:
        if not path.endswith("/chat/completions"):
            return super()._reply(client, path, body, began, received)
        text = "".join(SECTION.format(f"s{step}") for step in range(500))
        events = list(chat_events(None, [text[at : at + 4] for at in range(0, len(text), 4)], len(body) // 4))
        whole = b"".join(events)
        client.sendall(response(SSE, whole).removesuffix(whole))
        for event in events:
            client.sendall(event)
            time.sleep(1 / PIECES_PER_S)


def write_session(folder: Path, messages: int) -> None:
    def record(index: int) -> str:
        role, text = ("assistant", SECTION.format(index)) if index % 2 else ("user", f"Explain step {index + 1}.")
        return json.dumps({"change": {"message": {"role": role, "content": [{"text": text}]}}})

    folder.mkdir(parents=True)
    (folder / "journal.jsonl").write_text("\n".join(['{"session":{"version":1}}', *map(record, range(messages)), ""]))


def time_keys(launcher: Launcher, messages: int) -> tuple[float, list[float]]:
    """The ms until the long session is on the screen, and those from each key to its echo."""
    model = Streamer([], [])
    with tempfile.TemporaryDirectory(dir="/var/tmp") as scratch:
        write_session(Path(scratch, "workspace/.agent/sessions/long"), messages)
        flags = ["--session-id", "long", "--context-manager", "off", "--memory", "off"]
        terminal = start(scratch, launcher, model, *flags)
        try:
            resumed = terminal.wait(lambda text: f"step_{messages - 1}" in text)
            send(terminal, "Go on.")
            terminal.wait(lambda text: "input_s" in text or "s1" in text, len(terminal.output))
            delays = []
            for _ in range(KEYS):
                terminal.read_for(0.023)
                seen, pressed = len(terminal.output), time.perf_counter()
                terminal.press("ж")
                delays.append((terminal.wait(lambda text: "ж" in text, seen) - pressed) * 1000)
            # The reply must have been streaming all along.
            terminal.wait(lambda text: "fn" in text, len(terminal.output))
            return (resumed - terminal.launched) * 1000, delays
        finally:
            terminal.close()
            model.close()


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--command", required=True, help="the strands binary under test")
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--messages", type=int, default=10_000, help="in the long transcript; an even number")
    parser.add_argument("--check", action="store_true", help="fail unless the stated leads and limits hold")
    args = parser.parse_args()

    chats: dict[str, Launcher] = {"codex": codex, "pi": pi, "strands": ours(args.command)}
    rounds = [{name: run(chat) for name, chat in chats.items()} for _ in range(args.runs)]
    medians = {
        name: {metric: statistics.median(results[name][metric] for results in rounds) for metric in METRICS}
        for name in chats
    }
    lead = {
        metric: min(medians["codex"][metric], medians["pi"][metric]) / medians["strands"][metric]
        for metric in ("paint", "ready", "memory")
    }
    resumed, delays = time_keys(chats["strands"], args.messages)
    slow = statistics.quantiles(delays, n=100)[98]

    print(" " * 10 + "".join(metric.rjust(10) for metric in METRICS))
    for name, row in medians.items():
        print(name.ljust(10) + "".join(f"{value:10.1f}" for value in row.values()))
    print("lead".ljust(10) + "".join(f"{ratio:9.1f}x" for ratio in lead.values()))
    print("", *(f"{metric}: {meaning}" for metric, meaning in METRICS.items()), "", sep="\n")
    print(f"{args.messages} messages are on the screen after {resumed:.0f} ms. While a reply streams into them,")
    print(f"a key shows after {statistics.median(delays):.2f} ms (median) and {slow:.2f} ms (99th percentile).")
    holds = lead["paint"] >= 10 and lead["memory"] >= 5 and slow <= 8 and medians["strands"]["idle"] == 0
    return int(args.check and not holds)


if __name__ == "__main__":
    sys.exit(main())
