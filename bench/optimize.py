#!/usr/bin/env python3
"""Has a local model tune its own system prompt on optimize.yaml, and prints the search as it comes out.

The first run downloads and converts the model. There is no target: a small model may well find nothing.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

MODEL = "local/HuggingFaceTB/SmolLM2-1.7B-Instruct"
PROMPT = "You are a helpful assistant."
MAX_OUTPUT_TOKENS = 120


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--command", type=Path, default=Path("target/release/strands"))
    parser.add_argument("--model", default=MODEL)
    parser.add_argument("--rounds", default="3")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as home:
        config = Path(home, ".strands/cli/config.json")
        config.parent.mkdir(parents=True)
        config.write_text(json.dumps({"models": {args.model: {"maxOutputTokens": MAX_OUTPUT_TOKENS}}}))
        cache = os.environ.get("HF_HOME", str(Path.home() / ".cache/huggingface"))
        command = [str(args.command.resolve()), "optimize", str(Path(__file__).resolve().with_suffix(".yaml"))]
        command += ["--model", args.model, "--system-prompt", PROMPT, "--builtin-tools", "", "--skills", "off"]
        command += ["--rounds", args.rounds, "--max-workers", "1"]
        sys.exit(subprocess.call(command, cwd=home, env=os.environ | {"HOME": home, "HF_HOME": cache}))


if __name__ == "__main__":
    main()
