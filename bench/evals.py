#!/usr/bin/env python3
"""Runs the same cases through `strands eval` and `strands-evals run`, on one scripted model, from launch to report.

Ours is the whole coding agent, with a workspace for each case. The peer is a bare Strands agent with one tool. In the
second row, each case calls a tool once: ours runs a command in its sandbox, and the peer's calls a Python function.

The peer loads the TLS roots again for each request. So it also runs with no roots, which only plain HTTP allows.
"""

import argparse
import json
import os
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from protocols import PROTOCOLS
from scripted_model import ScriptedModel, response

LEAD = 10
PEER = '''
from strands import Agent, tool
from strands.models.openai import OpenAIModel

@tool
def shell(command: str) -> str:
    """Run a command."""
    return ""

def build():
    return Agent(model=OpenAIModel(model_id="bench"), tools=[shell], callback_handler=None)
'''


class Answerer(ScriptedModel):
    """Answers any number of conversations, and parses nothing."""

    def __init__(self) -> None:
        super().__init__([], [])
        content_type, events = next(found for ending, found in PROTOCOLS.items() if "chat/completions" in ending)
        call = {"id": "call_1", "name": "shell", "arguments": json.dumps({"command": "true"})}
        self._call = response(content_type, b"".join(events(call, [], 100)))
        self._answer = response(content_type, b"".join(events(None, ["Paris"], 100)))

    def _reply(self, client: socket.socket, path: str, body: bytes, began: float, received: float) -> None:
        client.sendall(self._call if b"Look it up" in body and b"call_1" not in body else self._answer)


def timed(command: list[str | Path], root: Path, url: str, cases: int, **env: str) -> tuple[float, float]:
    """Seconds on the clock and of CPU, for a run in which every case passed."""
    env |= {"PATH": os.environ["PATH"], "HOME": str(root), "PYTHONPATH": str(root), "OPENAI_API_KEY": "none"}
    env |= {"OPENAI_BASE_URL": url, "LITELLM_BASE_URL": url, "AWS_EC2_METADATA_DISABLED": "true", "DO_NOT_TRACK": "1"}
    command = [*command, "cases.json", "--max-workers", "10", "-o", "report.json"]
    before, began = os.times(), time.perf_counter()
    ran = subprocess.run(command, cwd=root, env=env, capture_output=True, text=True, check=False)
    wall, after = time.perf_counter() - began, os.times()
    if ran.returncode or json.loads((root / "report.json").read_text())["test_passes"] != [True] * cases:
        sys.exit(f"{command[0]} did not pass every case:\n{ran.stdout[-2000:]}{ran.stderr[-2000:]}")
    (root / "report.json").unlink()
    return wall, after.children_user + after.children_system - before.children_user - before.children_system


def main() -> None:
    peers = Path(os.environ.get("STRANDS_PEERS", Path(tempfile.gettempdir()) / "peers"))
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--command", type=lambda path: Path(path).resolve(), required=True)
    parser.add_argument("--peer", type=Path, default=peers / "evals/bin/strands-evals")
    parser.add_argument("--cases", type=int, default=1000, help="in the first row; the second has a fifth of them")
    parser.add_argument("--check", action="store_true", help=f"fail unless the first lead is {LEAD}x")
    args = parser.parse_args()
    model, leads = Answerer(), []
    print(
        f"{'seconds':18}{'ours':>8}{'CPU':>7}"
        + "".join(f"{it:>12}{'CPU':>7}{'lead':>7}" for it in ("peer", "no roots"))
    )
    for name, prompt, count in [("answers", "Say", args.cases), ("tool calls", "Look it up", args.cases // 5)]:
        with tempfile.TemporaryDirectory() as scratch:
            root = Path(scratch)
            cases = [{"name": f"case {n}", "input": f"{prompt}: the capital of France, {n}"} for n in range(count)]
            evaluators = [{"evaluator_type": "Contains", "value": "Paris"}]
            (root / "cases.json").write_text(json.dumps({"cases": cases, "evaluators": evaluators}))
            (root / "peer.py").write_text(PEER)
            ours = timed([args.command, "--model", "litellm/bench", "eval"], root, model.url, count)
            command = [args.peer, "run", "--agent", "peer:build"]
            runs = [timed(command, root, model.url, count, **env) for env in ({}, {"SSL_CERT_DIR": scratch})]
        leads.append(runs[0][0] / ours[0])
        cells = "".join(f"{wall:12.2f}{cpu:7.2f}{wall / ours[0]:6.1f}x" for wall, cpu in runs)
        print(f"{f'{count} {name}':18}{ours[0]:8.2f}{ours[1]:7.2f}{cells}")
    model.close()
    sys.exit(args.check and leads[0] < LEAD)


if __name__ == "__main__":
    main()
