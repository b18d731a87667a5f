#!/usr/bin/env python3
"""Times a durable agent's steps on Temporal's dev server, and weighs its history, in a short run and a long one."""

import argparse
import json
import os
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from scripted_model import ScriptedModel

STEP = "seq 1000"


@contextmanager
def running(command: list[str], env: dict[str, str]) -> Iterator[None]:
    with subprocess.Popen(command, env=env, cwd=env["HOME"], stdout=subprocess.DEVNULL) as process:
        try:
            yield
        finally:
            process.kill()


def free_ports(count: int) -> list[str]:
    with ExitStack() as stack:
        return [str(stack.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1]) for _ in range(count)]


def measure(command: str, temporal: str, env: dict[str, str], steps: int) -> tuple[float, float, float]:
    """Milliseconds, bytes of history and events, for each step."""
    model, name = ScriptedModel([STEP] * steps, ["Done."], keep_all=False), f"steps-{steps}"
    ours = [command, "--task-queue", name]
    with running([*ours, "worker", "--model", "litellm/bench"], env | {"LITELLM_BASE_URL": model.url}):
        subprocess.run([*ours, "run", "agent", "Go.", "--id", name], env=env, check=True, capture_output=True)
    model.close()
    described = subprocess.check_output([temporal, "workflow", "describe", "--output", "json", "-w", name], env=env)
    info = json.loads(described)["workflowExecutionInfo"]
    seconds = model.exchanges[-1].received - model.exchanges[0].received
    return seconds * 1000 / steps, int(info["historySizeBytes"]) / steps, int(info["historyLength"]) / steps


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--command", type=Path, default=Path("labs/target/release/strands-temporal"))
    parser.add_argument("--temporal", type=Path, default=Path("target/interop/temporal/bin/temporal"))
    parser.add_argument("--steps", type=int, default=200, help="of the long run; the short one has a tenth")
    parser.add_argument("--check", action="store_true", help="fail if a step costs more in the long run")
    options = parser.parse_args()
    command, temporal = str(options.command.resolve()), str(options.temporal.resolve())
    port, http, metrics = free_ports(3)
    server = [temporal, "server", "start-dev", "--headless", "--ip", "127.0.0.1", "--log-level", "never"]
    server += ["--port", port, "--http-port", http, "--metrics-port", metrics]
    with tempfile.TemporaryDirectory() as home:
        env = {"HOME": home, "PATH": os.environ["PATH"], "TEMPORAL_ADDRESS": f"127.0.0.1:{port}"}
        env |= {"TEMPORAL_VERSION_CHECK_DISABLED": "1", "AWS_EC2_METADATA_DISABLED": "true"}
        with running(server, env):
            deadline = time.monotonic() + 60
            while subprocess.run([temporal, "workflow", "count"], env=env, capture_output=True, check=False).returncode:
                if time.monotonic() > deadline:
                    sys.exit("the dev server did not start")
                time.sleep(0.2)
            sizes = [max(options.steps // 10, 1), options.steps]
            short, long = (measure(command, temporal, env, steps) for steps in sizes)
    print("| Steps | ms a step | Bytes of history a step | Events a step |\n|---|---|---|---|")
    for steps, (milliseconds, size, events) in zip(sizes, (short, long), strict=True):
        print(f"| {steps} | {milliseconds:.0f} | {size:.0f} | {events:.1f} |")
    return int(options.check and (long[0] > 2 * short[0] or long[1] > 1.1 * short[1]))


if __name__ == "__main__":
    sys.exit(main())
