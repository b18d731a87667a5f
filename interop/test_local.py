"""The `local` provider on real weights, beside what transformers decodes from them (see record_local.py)."""

import json
import os
from pathlib import Path

import pytest
from conftest import CACHE
from huggingface_hub import scan_cache_dir, try_to_load_from_cache
from ollama_server import BARE

REFERENCE = json.loads(Path(__file__).with_name("local_reference.json").read_text())
HF_HOME = CACHE / "huggingface"


def answer(world, model, prompt):
    world.env |= {name: value for name, value in os.environ.items() if name.startswith(("HF_", "SSL_"))}
    # On a busy machine, several threads spend most of their time waiting for each other.
    world.env |= {"HF_HOME": str(HF_HOME), "HF_HUB_CACHE": str(HF_HOME / "hub"), "RAYON_NUM_THREADS": "1"}
    config = world.home / ".strands/cli/config.json"
    config.parent.mkdir(parents=True)
    config.write_text(json.dumps({"models": {model: {"maxOutputTokens": REFERENCE["tokens"]}}}))
    flags = [*BARE, "--builtin-tools", "", "--system-prompt", REFERENCE["system"], "--output-format", "json"]
    result = json.loads(world.strands("--model", model, *flags, "-p", prompt, timeout=600).stdout)
    assert result["stopReason"] in ("endTurn", "maxTokens"), result
    return result


@pytest.mark.parametrize("case", REFERENCE["cases"], ids=lambda case: case["prompt"].split()[0])
def test_greedy_output_matches_transformers(world, case):
    result = answer(world, f"local/{REFERENCE['model']}:F32", case["prompt"])
    assert (result["response"], result["usage"]["inputTokens"]) == (case["text"], case["inputTokens"])


def test_the_quantised_model_answers_and_huggingface_hub_reads_its_cache(world):
    assert "Paris" in answer(world, f"local/{REFERENCE['model']}", "What is the capital of France?")["response"]
    assert scan_cache_dir(HF_HOME / "hub").warnings == []
    assert Path(try_to_load_from_cache(REFERENCE["model"], "model.safetensors", HF_HOME / "hub")).is_file()
