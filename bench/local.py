#!/usr/bin/env python3
"""Times the `local` provider beside Ollama: the same GGUF file, the same agent, the same ten steps, all cores.

Each step adds about a hundred tokens to the conversation and gets 32 back. Ollama makes the file, from SmolLM2 at
Q4_K_M, and is given its first step before the clock starts, as ours is. Run it after `source .ci/install-tools`.
"""

import argparse
import json
import os
import random
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

from acp import Agent, Json

sys.path.append(str(Path(__file__).resolve().parent.parent / "interop"))
from ollama_server import BARE, serve, weights_file  # noqa: E402

STEPS, REPLY_TOKENS, WINDOW = 10, 32, 4096
WORDS = ["harbour", "tide", "boat", "rope", "stone", "light", "morning", "north", "wind", "salt", "net", "rain"]
# The least that ours may be of Ollama's speed.
TARGETS = {"generation, tokens/s": 0.85, "ten steps, s": 0.85}


@dataclass
class Step:
    # Up to the first piece of the reply, and from there to the end.
    reading: float
    writing: float
    usage: Json


def step(agent: Agent, session: str, text: str) -> Step:
    began = time.perf_counter()
    request = agent.request("session/prompt", {"sessionId": session, "prompt": [{"type": "text", "text": text}]})
    first = agent.until(lambda message: message.get("id") == request or "agent_message_chunk" in json.dumps(message))
    assert "id" not in first, first
    spoke = time.perf_counter()
    (result,) = agent.results(request)
    return Step(spoke - began, time.perf_counter() - spoke, result["usage"])


def measure(command: Path, model: str, variables: dict[str, str], root: Path) -> dict[str, float]:
    config = root / "home/.strands/cli/config.json"
    config.parent.mkdir(parents=True)
    (root / "workspace").mkdir()
    config.write_text(json.dumps({"models": {model: {"maxOutputTokens": REPLY_TOKENS, "contextWindow": WINDOW}}}))
    flags = ["--model", model, *BARE, "--builtin-tools", "", "--system-prompt", "You are a storyteller."]
    agent = Agent(command, root, flags, {"PATH": os.environ["PATH"], "HOME": str(root / "home")} | variables)
    (session,) = agent.open(1)
    first, words = step(agent, session, "Tell a long story."), random.Random(1)
    requests = [f"Tell a long story with these words: {' '.join(words.choices(WORDS, k=80))}" for _ in range(STEPS)]
    steps = [step(agent, session, request) for request in requests]
    agent.close()
    written = sum(each.usage["outputTokens"] for each in steps)
    read = steps[-1].usage["totalTokens"] - first.usage["totalTokens"] - written
    print(f"{model[:6]}: read {read} tokens and wrote {written}", flush=True)
    return {
        "load to first token, s": first.reading,
        "prompt, tokens/s": read / sum(each.reading for each in steps),
        "generation, tokens/s": (written - STEPS) / sum(each.writing for each in steps),
        "ten steps, s": sum(each.reading + each.writing for each in steps),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--command", type=Path, default=Path("target/release/strands"))
    parser.add_argument("--size", default="1.7B", choices=["135M", "360M", "1.7B"])
    parser.add_argument("--check", action="store_true", help="fail if a target is missed")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as directory:
        root, command = Path(directory), args.command.resolve()
        with serve(args.size, root, "q4_K_M", threads=len(os.sched_getaffinity(0))) as variables:
            theirs = measure(command, "ollama/smol", variables, root / "theirs")
        ours = measure(command, f"local/{weights_file(args.size, 'q4_K_M')}", {}, root / "ours")
    print(f"{'':26}{'local':>8}{'Ollama':>8}   speed ratio")
    missed = False
    for name in ours:
        ratio = ours[name] / theirs[name] if name.endswith("/s") else theirs[name] / ours[name]
        missed |= ratio < TARGETS.get(name, 0)
        print(f"{name:26}{ours[name]:8.1f}{theirs[name]:8.1f}{ratio:13.2f}x")
    raise SystemExit(args.check and missed)


if __name__ == "__main__":
    main()
