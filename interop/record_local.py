#!/usr/bin/env python3
"""Records what transformers decodes greedily in 32-bit floats, for the tests of the `local` provider.

It needs `pip install torch transformers`, which the tests themselves do not.
"""

import json
from pathlib import Path
from typing import Any

import torch
import transformers
from transformers import AutoConfig, AutoModelForCausalLM, AutoTokenizer

ROOT = Path(__file__).resolve().parent.parent
METHOD = f"interop/record_local.py, transformers {transformers.__version__}, torch {torch.__version__}"

MODEL, SYSTEM, TOKENS = "HuggingFaceTB/SmolLM2-135M-Instruct", "You are a helpful assistant.", 40
PROMPTS = [
    "Why is the sky blue?",
    "Write a Python function that adds the numbers from 1 to 100.",
    "Summarise: Zoë left the café in Århus at 06:45, cycled 12.5 km along the coast to the harbour, missed the ferry "
    "by three minutes, and spent the morning reading about lighthouses in the waiting room until the next one came.",
]

SIZES = {"vocab_size": 288, "hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 2}
HEADS = {"num_attention_heads": 4, "num_key_value_heads": 2, "head_dim": 8}
LLAMA3 = {"rope_type": "llama3", "factor": 8.0, "low_freq_factor": 1.0, "high_freq_factor": 4.0}
FAMILIES: list[dict[str, Any]] = [
    {"model_type": "llama", "rope_theta": 500.0, "rope_scaling": LLAMA3 | {"original_max_position_embeddings": 64}},
    {"model_type": "llama", "num_key_value_heads": 4, "rope_scaling": {"rope_type": "linear", "factor": 2.0}},
    {"model_type": "qwen2", "rope_theta": 1000000.0},
    {"model_type": "qwen3", "head_dim": 16, "rope_parameters": {"rope_type": "default", "rope_theta": 5000.0}},
]
TINY_PROMPT = "The quick brown fox jumps over the lazy dog, and the five boxing wizards jump quickly over it too."


def weight(name: str, index: int) -> float:
    """The same noise as in crates/local/tests/local/reference.rs."""
    mixed = index
    for byte in name.encode():
        mixed = (mixed * 31 + byte) % 2**32
    for _ in range(2):
        mixed = (mixed ^ mixed >> 15) * 0x2C1B3C6D % 2**32
    if name == "lm_head.weight" and not 97 <= index // SIZES["hidden_size"] < 123:
        return 0.0
    return (mixed >> 16) / 65536 - 0.5 + name.endswith("norm.weight")


def decode(model: Any, prompt: list[int], count: int) -> list[int]:
    tokens = model.generate(torch.tensor([prompt]), max_new_tokens=count, do_sample=False)
    return list(tokens[0, len(prompt) :].tolist())


def tiny_case(family: dict[str, Any]) -> dict[str, Any]:
    config = SIZES | HEADS | family
    fixed = {"max_position_embeddings": 8192, "rms_norm_eps": 1e-6, "tie_word_embeddings": False}
    model = AutoModelForCausalLM.from_config(AutoConfig.for_model(**json.loads(json.dumps(config)), **fixed))
    for name, tensor in model.named_parameters():
        tensor.data = torch.tensor([weight(name, index) for index in range(tensor.numel())]).view_as(tensor)
    return {"config": config, "text": bytes(decode(model.eval(), list(TINY_PROMPT.encode()), 24)).decode()}


def real_cases() -> list[dict[str, Any]]:
    tokenizer = AutoTokenizer.from_pretrained(MODEL)
    model = AutoModelForCausalLM.from_pretrained(MODEL, dtype=torch.float32)
    cases = []
    for prompt in PROMPTS:
        chat = [{"role": "system", "content": SYSTEM}, {"role": "user", "content": prompt}]
        tokens = tokenizer.apply_chat_template(chat, add_generation_prompt=True, return_dict=True)["input_ids"]
        text = tokenizer.decode(decode(model, tokens, TOKENS), skip_special_tokens=True)
        cases.append({"prompt": prompt, "inputTokens": len(tokens), "text": text})
    return cases


def save(path: str, recording: dict[str, Any]) -> None:
    (ROOT / path).write_text(json.dumps({"method": METHOD} | recording, indent=1, ensure_ascii=False) + "\n")


if __name__ == "__main__":
    save("crates/local/tests/local/reference.json", {"prompt": TINY_PROMPT, "cases": list(map(tiny_case, FAMILIES))})
    save("interop/local_reference.json", {"model": MODEL, "system": SYSTEM, "tokens": TOKENS, "cases": real_cases()})
