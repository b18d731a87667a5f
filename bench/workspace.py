#!/usr/bin/env python3
"""Measures what a large workspace costs: checkpoints of many files, and recall from many memories."""

import argparse
import random
import statistics
import tempfile
import time
from pathlib import Path

from agents import run_quietly
from scripted_model import ScriptedModel

PROMPT = "Fix the failing parser tests and keep to the project's conventions."
WORDS = PROMPT.lower().split() + [random.randbytes(4).hex() for _ in range(3000)]


def turn(binary: Path, root: Path, commands: list[str], *flags: str) -> list[float]:
    """Runs one turn. Returns the ms from launch to the first request, for each command, and from answer to exit."""
    model = ScriptedModel(commands, ["Done."])
    launched = time.perf_counter()
    run_quietly([binary, "--model", "openai/bench", *flags, "-p", PROMPT], root, model.url)
    ends = [exchange.began for exchange in model.exchanges] + [time.perf_counter()]
    model.close()
    starts = [launched] + [exchange.answered for exchange in model.exchanges]
    return [(end - start) * 1000 for start, end in zip(starts, ends, strict=True)]


def compare(binary: Path, root: Path, commands: list[str], flag: str, runs: int, *flags: str) -> None:
    """Prints the first turn with `flag` on, then the medians of later ones with it on and off in turn."""
    time.sleep(0.1)  # Files written this instant are read again by the next run, which is not the usual case.
    rows = {"first run": turn(binary, root, commands, flag, "on", *flags)}
    pairs = [[turn(binary, root, commands, flag, mode, *flags) for mode in ("on", "off")] for _ in range(runs)]
    for label, turns in zip(("later runs", f"{flag} off"), zip(*pairs, strict=True), strict=True):
        rows[label] = [statistics.median(column) for column in zip(*turns, strict=True)]
    for label, (start, step, finish) in rows.items():
        print(f"  {label:16}{start:10.1f}{step:14.1f}{finish:10.1f}")


def checkpoints(binary: Path, root: Path, files: int, runs: int) -> None:
    (root / "workspace/.gitignore").write_text("target/\nnode_modules/\n*.log\n")
    for number in range(files):
        (folder := root / f"workspace/package{number // 500}/module{number // 10}").mkdir(parents=True, exist_ok=True)
        (folder / f"file{number}.rs").write_text(f"// {number:12}\n" * 256)
    print(f"{files} files")
    compare(binary, root, ["date +%N > package0/module0/file0.rs"], "--session", runs, "--memory", "off")


def memories(binary: Path, root: Path, count: int, runs: int) -> None:
    (folder := root / "workspace/.agent/memory").mkdir(parents=True)
    for number in range(count):
        words = random.choices(WORDS, k=16)
        (folder / f"{'-'.join(words[:4])}-{number}.md").write_text(" ".join(words) + "\n")
    print(f"{count} memories")
    compare(binary, root, ["true"], "--memory", runs, "--session", "off")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--command", type=lambda path: Path(path).resolve(), required=True)
    parser.add_argument("--runs", type=int, default=15)
    args = parser.parse_args()
    print(f"{'ms':18}{'start':>10}{'first step':>14}{'finish':>10}")
    for measure, size in [(checkpoints, 100), (checkpoints, 50_000), (memories, 0), (memories, 10_000)]:
        with tempfile.TemporaryDirectory(dir="/var/tmp") as scratch:
            (Path(scratch) / "workspace").mkdir()
            (Path(scratch) / "home").mkdir()
            measure(args.command, Path(scratch), size, args.runs)


if __name__ == "__main__":
    main()
