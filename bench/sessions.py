#!/usr/bin/env python3
"""Measures what a long session costs: time per step as the history grows, and the time to resume a large one.

Both are measured with the default window of 200,000 tokens, where the history is compacted as in real use, and with
one so large that every request carries the whole history.
"""

import argparse
import json
import os
import random
import statistics
import tempfile
import time
from itertools import pairwise
from pathlib import Path

from agents import run_quietly
from scripted_model import ScriptedModel

MODEL = "openai/bench"


def strands(binary: Path, root: Path, model: ScriptedModel) -> float:
    """Runs one turn of the session in `root`, and returns when it was launched."""
    launched = time.perf_counter()
    run_quietly([binary, "--model", MODEL, "--session-id", "long", "-p", "Go on."], root, model.url)
    model.close()
    return launched


def long_session(binary: Path, root: Path, steps: int) -> None:
    (root / "workspace/note.txt").write_text(" ".join(random.randbytes(4).hex() for _ in range(110)))
    model = ScriptedModel(["cat note.txt"] * steps, ["Done."], keep_all=False)
    strands(binary, root, model)
    pairs = list(pairwise(model.exchanges))
    assert len(pairs) == steps
    print("steps        request KB   to first byte, ms   to last byte, ms")
    tenth = steps // 10
    for start in (0, 5 * tenth, 9 * tenth):
        part = pairs[start : start + tenth]
        first = statistics.median(after.began - before.answered for before, after in part) * 1000
        last = statistics.median(after.received - before.answered for before, after in part) * 1000
        print(f"{f'{start + 1}-{start + tenth}':12}{part[-1][1].size / 1000:11.0f}{first:20.2f}{last:19.2f}")


def resume(binary: Path, root: Path, megabytes: int, runs: int, window: int) -> None:
    """Has the agent work until its journal is large enough, then resumes that."""
    journal = root / "workspace/.agent/sessions/long/journal.jsonl"
    header, turn = journal.read_text().split("\n", 1)
    copies = -(-megabytes * 1_000_000 // len(turn))
    if window < 1_000_000:
        while journal.stat().st_size < megabytes * 1_000_000:
            strands(
                binary,
                root,
                ScriptedModel(["cat note.txt note.txt note.txt note.txt"] * 250, ["Done."], keep_all=False),
            )
        text = journal.read_text()
    else:
        # Requests this large would take hours to go through, so the one turn is repeated instead.
        text = header + "\n" + "".join(turn.replace('"call_', f'"call{copy}_') for copy in range(copies))
    waits, sent = [], 0
    for _ in range(runs):
        journal.write_text(text)
        with journal.open() as written:
            os.fsync(written)
        model = ScriptedModel([], ["Done."])
        launched = strands(binary, root, model)
        waits.append((model.exchanges[0].began - launched) * 1000)
        sent = model.exchanges[0].size
    print(f"resuming {len(text) / 1e6:.0f} MB ({text.count(chr(10))} records, a request of {sent / 1e6:.1f} MB):")
    print(f"{statistics.median(waits):.0f} ms from launch to the request's first byte")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--command", type=lambda path: Path(path).resolve(), required=True)
    parser.add_argument("--steps", type=int, default=1000)
    parser.add_argument("--megabytes", type=int, default=50)
    parser.add_argument("--runs", type=int, default=5)
    args = parser.parse_args()
    for window in (200_000, 100_000_000):
        print(f"\na window of {window} tokens")
        with tempfile.TemporaryDirectory(dir="/var/tmp") as scratch:
            root = Path(scratch)
            (root / "workspace").mkdir()
            (folder := root / "home/.strands/cli").mkdir(parents=True)
            (folder / "config.json").write_text(json.dumps({"models": {MODEL: {"contextWindow": window}}}))
            long_session(args.command, root, args.steps)
            resume(args.command, root, args.megabytes, args.runs, window)


if __name__ == "__main__":
    main()
