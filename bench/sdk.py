#!/usr/bin/env python3
"""Measures the library beside strands-agents, @strands-agents/sdk and rig, on one scripted server.

Each streams the same conversation over Chat Completions, on one thread with one shared client: a tool call with a
1 KB result on every step, then an answer. The server answers only a request that holds every earlier result, and a
run counts only if every agent printed the whole answer. Start-up is left out of the times.
"""

import argparse
import json
import resource
import shutil
import statistics
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

from agents import HERE, PATIENCE_S, PEERS, environment

ANSWER = "done." * 20
OURS = "strands-rs"
LONG_STEPS, CROWD_STEPS = 100, 4
GRAPH_SIZES = (250, 500, 1000, 2000)
LEAD, GRAPH_GROWTH = 2.0, 1.5


@dataclass
class Measured:
    output: str
    requests: int
    span_s: float
    gaps_s: list[float]
    cpu_s: float
    peak_mb: float
    server_cpu_s: float


def measure(server: Path, command: list[str | Path], steps: int, together: int) -> Measured:
    pipe = subprocess.PIPE
    with (
        tempfile.TemporaryDirectory() as home,
        subprocess.Popen([server, str(steps), str(together)], stdin=pipe, stdout=pipe, text=True) as model,
    ):
        assert model.stdin and model.stdout
        url, usage = f"http://127.0.0.1:{int(model.stdout.readline())}/v1", Path(home, "usage")
        # Through `time`, since a child of this process would start with this process's peak memory.
        timed = ["timeout", str(PATIENCE_S), "/usr/bin/time", "-o", usage, "-f", "%M", *command]
        before = children_cpu_s()
        output = subprocess.run(timed, env=environment(Path(home), url), stdout=pipe, text=True, check=True).stdout
        between = children_cpu_s()
        seen = json.loads(model.communicate()[0])
        peak_mb, server_cpu_s = int(usage.read_text()) / 1024, children_cpu_s() - between
        return Measured(output, seen["requests"], seen["span"], seen["gaps"], between - before, peak_mb, server_cpu_s)


def children_cpu_s() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def converse(server: Path, command: list[str | Path], steps: int, agents: int) -> Measured:
    run = measure(server, [*command, str(agents)], steps, agents)
    if run.output.split() != [ANSWER] * agents or run.requests != agents * (steps + 1):
        sys.exit(f"{command[-1]} did not finish the conversation: {run.requests} requests, {run.output[:200]!r}")
    return run


def compare(server: Path, command: list[str | Path], agents: int, runs: int) -> dict[str, float]:
    alone = [converse(server, command, LONG_STEPS, 1) for _ in range(runs)]
    crowd = [converse(server, command, CROWD_STEPS, agents) for _ in range(runs)]
    return {
        "step us": statistics.median(gap for run in alone for gap in run.gaps_s) * 1e6,
        "steps/s": statistics.median(agents * CROWD_STEPS / run.span_s for run in crowd),
        "peak MB": statistics.median(run.peak_mb for run in crowd),
        "CPU s": statistics.median(run.cpu_s for run in crowd),
        "server CPU s": statistics.median(run.server_cpu_s for run in crowd),
    }


def graph_us_per_node(server: Path, ours: Path, shape: str, size: int) -> float:
    """The time to build and run a graph of agents, each of which makes one request."""
    nodes, seconds = measure(server, [ours, shape, str(size)], 0, 1).output.split()
    if int(nodes) != size:
        sys.exit(f"only {nodes} of the {size} nodes ran")
    return float(seconds) / size * 1e6


def build() -> None:
    cargo = ["cargo", "build", "--release", "--locked", "--manifest-path"]
    subprocess.run([*cargo, HERE / "sdk/ours/Cargo.toml", "--examples", "--target-dir", PEERS / "ours"], check=True)
    subprocess.run([*cargo, HERE / "sdk/rig/Cargo.toml", "--target-dir", PEERS / "rig"], check=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--agents", type=int, default=1000)
    parser.add_argument("--no-build", action="store_true", help="use the programs that an earlier run built")
    parser.add_argument("--only-rust", action="store_true", help="leave out the two slow peers")
    parser.add_argument("--check", action="store_true", help="fail if a lead is under 2x or a graph is not linear")
    args = parser.parse_args()
    if not args.no_build:
        build()
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    server, ours = (PEERS / "ours/release/examples" / name for name in ("bench_server", "bench_agents"))
    rows = {
        OURS: compare(server, [ours], args.agents, 5),
        "rig": compare(server, [PEERS / "rig/release/rig-bench"], args.agents, 5),
    }
    if not args.only_rust:
        # Node looks for packages beside the script.
        script = shutil.copy(HERE / "sdk/node_agents.mjs", PEERS / "sdk")
        rows["@strands-agents/sdk"] = compare(server, [PEERS / "node/bin/node", script], args.agents, 1)
        python: list[str | Path] = [PEERS / "venv/bin/python", HERE / "sdk/python_agents.py"]
        rows["strands-agents"] = compare(server, python, args.agents, 1)

    print(f"A step is the median of one agent's {LONG_STEPS}. The rest is for {args.agents} agents at once.")
    print(f"{'':22}" + "".join(f"{metric:>14}" for metric in rows[OURS]))
    for name, row in rows.items():
        print(f"{name:22}" + "".join(f"{value:14.2f}" for value in row.values()))
    own, missed = rows.pop(OURS), []
    for metric, sign in (("step us", 1), ("steps/s", -1), ("peak MB", 1)):
        lead = min((row[metric] / own[metric]) ** sign for row in rows.values())
        print(f"lead in {metric}: {lead:.2f}x")
        missed += [metric] * (lead < LEAD)

    print(f"\n{'us for each node of':22}" + "".join(f"{size:14}" for size in GRAPH_SIZES))
    for shape in ("chain", "fan"):
        times = [min(graph_us_per_node(server, ours, shape, size) for _ in range(3)) for size in GRAPH_SIZES]
        print(f"{shape:22}" + "".join(f"{time:14.1f}" for time in times))
        missed += [shape] * (times[-1] > GRAPH_GROWTH * times[0])
    if args.check and missed:
        sys.exit(f"missed: {', '.join(missed)}")


if __name__ == "__main__":
    main()
