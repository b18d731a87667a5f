#!/usr/bin/env python3
"""Times stepping the built-in arm's scene through `strands-robot` and through MuJoCo's Python package.

Both use one C library, so this measures what each adds to it. Ours is timed from an MCP request to its answer, with the
audit log and the emergency stop's checks. Run it with labs/robots/.mujoco/bin/python.
"""

import argparse
import importlib
import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

SCENE = Path(__file__).resolve().parent.parent / "labs/robots/arm.xml"
OURS, LOOP, BATCH = "strands-robot", "Python, a call for each step", "Python, all steps in one call"


def request(server: "subprocess.Popen[str]", method: str, params: dict[str, Any]) -> Any:
    assert server.stdin and server.stdout
    print(json.dumps({"jsonrpc": "2.0", "id": 1, "method": method, "params": params}), file=server.stdin, flush=True)
    return json.loads(server.stdout.readline())["result"]


def cpu_seconds(server: "subprocess.Popen[str]") -> float:
    """Of this process and the server, whose clock has the id that clock_getcpuclockid gives on Linux."""
    return time.process_time() + time.clock_gettime(~server.pid << 3 | 2)


def measure(server: "subprocess.Popen[str]", steps: int, runs: int) -> dict[str, tuple[float, float]]:
    """The least wall and CPU seconds of each way."""
    mujoco = importlib.import_module("mujoco")
    model = mujoco.MjModel.from_xml_path(str(SCENE))
    data = mujoco.MjData(model)
    mujoco.mj_resetDataKeyframe(model, data, model.key("home").id)
    client = {"name": "bench", "version": "1"}
    request(server, "initialize", {"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": client})

    def ours() -> float:
        arguments = {"action": "step", "seconds": steps * model.opt.timestep}
        result = request(server, "tools/call", {"name": "robot", "arguments": arguments})
        return float(json.loads(result["content"][0]["text"])["time"])

    def loop() -> float:
        for _ in range(steps):
            mujoco.mj_step(model, data)
        return float(data.time)

    def batch() -> float:
        mujoco.mj_step(model, data, nstep=steps)
        return float(data.time)

    ways: dict[str, Callable[[], float]] = {OURS: ours, LOOP: loop, BATCH: batch}
    best = dict.fromkeys(ways, (float("inf"), float("inf")))
    for run in range(1, runs + 1):
        reached = {}
        for name, way in ways.items():
            wall, cpu = time.perf_counter(), cpu_seconds(server)
            reached[name] = way()
            best[name] = min(best[name][0], time.perf_counter() - wall), min(best[name][1], cpu_seconds(server) - cpu)
        assert (
            round(reached[OURS] / model.opt.timestep) == round(reached[BATCH] / model.opt.timestep / 2) == run * steps
        )
    return best


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--command", type=Path, required=True, help="the strands-robot program")
    parser.add_argument("--steps", type=int, default=20_000)
    parser.add_argument("--runs", type=int, default=15)
    parser.add_argument("--check", action="store_true", help="fail if slower than the loop, or 3%% behind one call")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as state:
        command = [args.command, "serve", "--state", state]
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as server:
            best = measure(server, args.steps, args.runs)
    print(f"{f'best of {args.runs} runs of {args.steps} steps':32}{'steps/s':>10}{'CPU us/step':>13}{'our lead':>10}")
    leads = {name: cpu / best[OURS][1] for name, (_, cpu) in best.items()}
    for name, (wall, cpu) in best.items():
        print(f"{name:32}{args.steps / wall:10.0f}{cpu / args.steps * 1e6:13.2f}{leads[name]:9.2f}x")
    if args.check and (leads[LOOP] < 1 or leads[BATCH] < 0.97):
        sys.exit("stepping is slower than through Python")


if __name__ == "__main__":
    main()
