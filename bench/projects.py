#!/usr/bin/env python3
"""Measures what a project costs: the time to export it, and from launch to the first request under `--agent`.

A literal project is compared with the same saved profile and, with `--venv`, with Strands' Python harness running it.
"""

import argparse
import json
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from workspace import turn

SKILL = "---\nname: skill-{0}\ndescription: Does job {0}.\n---\n" + "Follow these steps.\n" * 200
SPARE_MS = 5
SPARE_SHARE = 1.5


def start(binary: Path, root: Path, runs: int, *flags: str) -> float:
    return statistics.median(turn(binary, root, [], *flags)[0] for _ in range(runs))


def measure(binary: Path, root: Path, skills: int, runs: int, venv: Path | None) -> bool:
    """Prints one row, and says whether the project starts about as fast as the profile."""
    for number in range(skills):
        (folder := root / f"skills/skill-{number}").mkdir(parents=True)
        (folder / "SKILL.md").write_text(SKILL.format(number))
    (folder := root / "home/.strands/cli").mkdir(parents=True)
    profile = {"model": "openai/bench", "instructions": "Be brief.", "memory": False, "skills": str(root / "skills")}
    (folder / "config.json").write_text(json.dumps({"profile": profile}))
    archive, began = root / "agent.zip", time.perf_counter()
    env = {"HOME": str(root / "home")}
    subprocess.run([binary, "export", "python", archive], cwd=root, env=env, stdout=subprocess.DEVNULL, check=True)
    row = [(time.perf_counter() - began) * 1000, start(binary, root, runs)]
    row += [start(binary, root, count, "--agent", str(archive)) for count in (1, runs)]
    if venv:
        shutil.unpack_archive(archive, root / "code")
        (root / "code/.venv").symlink_to(venv)
        with (root / "code/agent/agent.py").open("a") as source:
            source.write("pass\n")
        row.append(start(binary, root, 3, "--agent", str(root / "code"), "--trust-agent"))
    print(f"{skills:6}" + "".join(f"{ms:14.1f}" for ms in row))
    return row[3] <= row[1] * SPARE_SHARE + SPARE_MS


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--command", type=lambda path: Path(path).resolve(), required=True)
    parser.add_argument("--venv", type=lambda path: Path(path).resolve(), help="one with strands-harness[openai]")
    parser.add_argument("--runs", type=int, default=15)
    parser.add_argument("--check", action="store_true", help="fail if a ZIP starts much later than the profile")
    args = parser.parse_args()
    columns = ["export, ms", "saved profile", "ZIP, first", "ZIP, later"] + ["as code"] * bool(args.venv)
    print("skills" + "".join(f"{name:>14}" for name in columns))
    held = []
    for skills in (1, 1000):
        with tempfile.TemporaryDirectory(dir="/var/tmp") as scratch:
            (Path(scratch) / "workspace").mkdir()
            held.append(measure(args.command, Path(scratch), skills, args.runs, args.venv))
    sys.exit(args.check and not all(held))


if __name__ == "__main__":
    main()
