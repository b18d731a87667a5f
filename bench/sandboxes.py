#!/usr/bin/env python3
"""Times a step in the shell sandbox beside the default one, with few and with many changes waiting."""

import argparse
import statistics
import sys
import tempfile
from itertools import pairwise
from pathlib import Path

from agents import run_quietly
from scripted_model import ScriptedModel

STEPS = 40
MANY = "for d in {1..100}; do mkdir -p many/$d; for f in {1..50}; do echo $f > many/$d/$f; done; done"
# The command that is timed, what runs before it, and the most that it may take as a multiple of the default's time.
CASES = {
    "read a file": ("cat note.txt", "true", 1.0),
    "search 1,000 files": ("grep -rl needle src | wc -l", "true", 2.0),
    "write a file": ("echo line >> note.txt", "true", None),
    "read, after 5,000 new files": ("cat note.txt", MANY, 1.0),
    "write, after 5,000 new files": ("echo line >> note.txt", MANY, None),
}


def step_ms(binary: Path, sandbox: str, command: str, first: str) -> float:
    with tempfile.TemporaryDirectory(dir="/var/tmp") as scratch:
        root = Path(scratch)
        (root / "home").mkdir()
        for number in range(1000):
            (folder := root / f"workspace/src/{number % 20}").mkdir(parents=True, exist_ok=True)
            (folder / f"{number}.txt").write_text("some hay\n" * 200)
        (root / "workspace/note.txt").write_text("text\n")
        model = ScriptedModel([first] + [command] * STEPS, ["Done."], keep_all=False)
        run_quietly([binary, "--model", "openai/bench", "--sandbox", sandbox, "-p", "Go on."], root, model.url)
        model.close()
        pairs = list(pairwise(model.exchanges))[1:]
        assert len(pairs) == STEPS
        return statistics.median(after.began - before.answered for before, after in pairs) * 1000


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--command", type=lambda path: Path(path).resolve(), required=True)
    parser.add_argument("--check", action="store_true", help="fail if a target is missed")
    args = parser.parse_args()
    print(f"{'ms a step':30}{'workspace':>10}{'shell':>10}")
    missed = []
    for name, (command, first, most) in CASES.items():
        usual, shell = (step_ms(args.command, sandbox, command, first) for sandbox in ("workspace", "shell"))
        print(f"{name:30}{usual:10.2f}{shell:10.2f}")
        if most and shell > most * usual:
            missed.append(name)
    if args.check and missed:
        sys.exit(f"missed: {', '.join(missed)}")


if __name__ == "__main__":
    main()
