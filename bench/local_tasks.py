#!/usr/bin/env python3
"""Gives a local model ten small tasks in a sample repository, each in a fresh copy, and counts the passes.

The first run downloads and converts the model. After that, it takes about four minutes on two cores.
"""

import argparse
import json
import os
import re
import subprocess
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

MODEL = "local/HuggingFaceTB/SmolLM2-1.7B-Instruct"
FILES = {
    "README.md": "# Tidewatch\n\nTidewatch prints the tide times for a harbour.\n\nMaintainer: Ines Okafor\n",
    "config.toml": 'port = 8412\nharbour = "Whitby"\nretries = 3\n',
    "notes.txt": "The relase is planned for March.\n",
    "src/main.py": 'from tides import next_tide\n\nprint(next_tide("Whitby"))\n',
    "src/tides.py": 'def next_tide(harbour):\n    return f"High water at {harbour}: 06:40"\n',
    "src/units.py": "def to_feet(metres):\n    # TODO: round the result\n    return metres * 3.28\n",
}


@dataclass
class Task:
    kind: str
    request: str
    # A pattern that the answer must hold.
    answer: str = ""
    # A file, and its text afterwards. No other may change.
    change: tuple[str, str] | None = None

    def passes(self, answer: str, workspace: Path) -> bool:
        expected = FILES | dict([self.change] if self.change else [])
        paths = [path for path in workspace.rglob("*") if path.is_file() and "__pycache__" not in path.parts]
        actual = {str(path.relative_to(workspace)): path.read_text().strip() for path in paths}
        is_intact = actual == {name: text.strip() for name, text in expected.items()}
        return is_intact and re.search(self.answer, answer, re.DOTALL) is not None


TASKS = [
    Task("find", "Which files are in the src directory?", r"main\.py.*tides\.py.*units\.py"),
    Task("find", "Which file contains the word TODO?", r"units\.py"),
    Task("find", "Find the file that defines to_feet.", r"units\.py"),
    Task("read", "Read config.toml. Which port is set?", "8412"),
    Task("read", "Who is the maintainer, according to README.md?", "Ines Okafor"),
    Task("answer", "What does this project do? Look at its README.md.", "tide times"),
    Task("answer", "Run python3 src/main.py and tell me the time of high water.", "6:40"),
    Task("edit", "Create a file hello.txt that says: good morning", change=("hello.txt", "good morning")),
    Task(
        "edit",
        "In config.toml, change retries from 3 to 5.",
        change=("config.toml", FILES["config.toml"].replace("retries = 3", "retries = 5")),
    ),
    Task("edit", "Fix the spelling mistake in notes.txt.", change=("notes.txt", "The release is planned for March.")),
]


def populate(workspace: Path) -> None:
    for name, text in FILES.items():
        (workspace / name).parent.mkdir(parents=True, exist_ok=True)
        (workspace / name).write_text(text)


def environment(home: Path) -> dict[str, str]:
    """An empty home, but the user's way to the hub and their cache of it."""
    caches = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache"))
    return os.environ | {"HOME": str(home), "XDG_CACHE_HOME": str(caches), "AWS_EC2_METADATA_DISABLED": "true"}


def attempt(task: Task, command: Path, model: str) -> bool:
    with tempfile.TemporaryDirectory() as directory:
        home, workspace = Path(directory, "home"), Path(directory, "tidewatch")
        home.mkdir()
        populate(workspace)
        flags = ["--model", model, "--session", "off", "--max-steps", "6", "--output-format", "stream-json"]
        began = time.perf_counter()
        done = subprocess.run(
            [command, *flags, "-p", task.request],
            cwd=workspace,
            env=environment(home),
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
        )
        events = [json.loads(line) for line in done.stdout.splitlines()]
        calls = [event["call"] for event in events if event["type"] == "toolStarted"]
        passed = done.returncode == 0 and bool(calls) and task.passes(events[-1]["response"], workspace)
    print(f"{'pass' if passed else 'FAIL'}  {task.kind:7}{time.perf_counter() - began:4.0f} s  {task.request}")
    for call in calls:
        print(f"{'':21}{call['name']} {json.dumps(call['input'])[:100]}")
    answer = done.stderr if done.returncode else events[-1]["response"]
    print(f"{'':21}{' '.join(answer.split())[:100]}", flush=True)
    return passed


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--command", type=Path, default=Path("target/release/strands"))
    parser.add_argument("--model", default=MODEL)
    parser.add_argument("--min", type=int, default=0, help="fail if fewer tasks pass")
    args = parser.parse_args()
    passes = sum(attempt(task, args.command.resolve(), args.model) for task in TASKS)
    print(f"{passes} of {len(TASKS)} passed with {args.model}")
    raise SystemExit(passes < args.min)


if __name__ == "__main__":
    main()
