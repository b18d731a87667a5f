#!/usr/bin/env python3
"""Times the wheel beside strands-shell and bashkit, and the npm package beside just-bash, each in its own process.

Usage: bindings/pack target/packages --release && bench/bindings.py target/packages [--check]

A workload's time counts only when its output equals real bash's, padding aside.
"""

import argparse
import json
import os
import runpy
import statistics
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

HERE = Path(__file__).resolve().parent
YARDSTICK = HERE.parent.parent / "shared/yardstick"
PEERS = Path(os.environ.get("STRANDS_PEERS", Path(tempfile.gettempdir()) / "peers"))
PYTHON, NODE = PEERS / "venv/bin/python", PEERS / "node/bin/node"
LOOP = "i=0; while [ $i -lt 9000 ]; do i=$((i+1)); done"
SHELLS, MOST_MB, LEAST_LEAD, LEAST_SCALING = 10_000, 500, 2.0, 1.7


@dataclass
class Subject:
    title: str
    program: Path
    package: str
    directory: Path

    def output(self, *arguments: str | Path) -> str:
        return subprocess.check_output([self.program, *arguments], cwd=self.directory, text=True, timeout=300)

    def measure(self, **request: object) -> dict[str, float | None]:
        timer = HERE / "peers" / ("time_node.cjs" if self.program == NODE else "time_python.py")
        return dict(json.loads(self.output(timer, self.package, json.dumps(request))))

    def import_time(self) -> float:
        if self.program == NODE:
            script = f"const t = performance.now(); await import('{self.package}'); console.log(performance.now() - t)"
            return statistics.median(float(self.output("--input-type=module", "-e", script)) for _ in range(7)) / 1000
        script = f"from time import perf_counter as now; t = now(); import {self.package}; print(now() - t)"
        return statistics.median(float(self.output("-c", script)) for _ in range(15))


def install(packages: Path, scratch: Path) -> list[list[Subject]]:
    """For each language, ours and then its peers, on the same interpreter."""
    (wheel,), (tarball,) = packages.glob("*.whl"), packages.glob("*.tgz")
    python = scratch / "venv/bin/python"
    subprocess.run([PYTHON, "-m", "venv", "--without-pip", scratch / "venv"], check=True)
    subprocess.run([sys.executable, "-m", "pip", "--python", python, "install", "-q", "--no-index", wheel], check=True)
    subprocess.run(["npm", "install", "--silent", "--offline", "--prefix", scratch, tarball], check=True)
    return [
        [
            Subject("ours", python, "strands_shell", scratch),
            Subject("strands-shell", PYTHON, "strands_shell", scratch),
            Subject("bashkit", PYTHON, "bashkit", scratch),
        ],
        [Subject("ours", NODE, "strands-shell-rs", scratch), Subject("just-bash", NODE, "just-bash", PEERS / "js")],
    ]


def workloads(root: Path) -> dict[str, tuple[str, str]]:
    """Writes the files, and gives each script with what real bash prints for it."""
    if not YARDSTICK.is_dir():
        print("notice: ../shared is absent, so the workloads are skipped")
        return {}
    yardstick = runpy.run_path(str(YARDSTICK / "shells.py"))
    yardstick["generate"](root, 1, 1)
    scripts = json.loads((YARDSTICK / "workloads.json").read_text())
    return {title: (script, yardstick["RealBash"](root).run(script)[0]) for title, script in scripts.items()}


def compare(subjects: list[Subject], **request: Any) -> list[str]:
    """Prints a table, and gives the targets that were missed."""
    language, missed = subjects[0].program.name, []
    columns = [{"import": it.import_time(), **it.measure(**request)} for it in subjects]
    print(f"\n{language}, median ms".ljust(25) + "".join(it.title.rjust(15) for it in subjects) + "lead".rjust(9))
    for title in columns[0]:
        ours, *peers = row = [column[title] for column in columns]
        lead = min(filter(None, peers), default=float("inf")) / ours if ours else 0
        cells = "".join(f"{cell * 1000:15.4f}" if cell else "wrong".rjust(15) for cell in row)
        print(f"{title:24}{cells}{lead:8.1f}x")
        if lead < (1 if title == "import" else LEAST_LEAD):
            missed.append(f"{language}: {title}")
    scale = subjects[0].measure(shells=SHELLS, loop=LOOP, budget=1)
    memory, threads = scale["memory"] or 0, scale["threads"] or 0
    print(f"{SHELLS:,} live shells: {memory:.0f} MB in all; two threads: {threads:.2f}x the throughput of one")
    held = {"memory": 0 < memory <= MOST_MB, "threads": threads >= LEAST_SCALING}
    return missed + [f"{language}: {title}" for title in held if not held[title]]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("packages", type=Path, help="the directory with the wheel and the tarball")
    parser.add_argument("--budget", type=float, default=0.3, help="seconds for each cell")
    parser.add_argument("--check", action="store_true", help="fail if a target is missed")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        root = Path(scratch, "workspace")
        request = {"root": str(root), "workloads": workloads(root), "budget": args.budget}
        languages = install(args.packages.resolve(), Path(scratch))
        missed = [target for subjects in languages for target in compare(subjects, **request)]
    if missed:
        print("\nmissed: " + "; ".join(missed))
    return int(args.check and bool(missed))


if __name__ == "__main__":
    sys.exit(main())
