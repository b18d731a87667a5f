"""Real speech and real models, for the voice tests and the benchmark."""

import array
import json
import subprocess
import wave
from pathlib import Path
from typing import Any

import debian
from huggingface_hub import snapshot_download

# What espeak-ng writes.
RATE = 22050
REPLY = (
    "I have looked at the project and found three problems. The first is in the parser, which does not handle empty "
    "lines. The second is a missing test for the cache. The third is that the documentation is out of date."
)


def whisper(size: str) -> Path:
    files = ["config.json", "generation_config.json", "tokenizer.json", "model.safetensors"]
    return Path(snapshot_download(f"openai/whisper-{size}", allow_patterns=files))


def spoken(text: str, voice: str = "en-us") -> list[int]:
    """From its first sound."""
    command = [debian.program("espeak-ng"), "--stdin", "--stdout", "-s", "150", "-v", voice]
    wav = subprocess.run(command, input=text.encode(), capture_output=True, check=True).stdout
    samples = array.array("h", wav[44:]).tolist()
    return samples[next(index for index, sample in enumerate(samples) if abs(sample) > 300) :]


def silence(seconds: float) -> list[int]:
    return [0] * round(seconds * RATE)


def save(path: Path, samples: list[int]) -> Path:
    with wave.open(str(path), "wb") as file:
        file.setparams((1, 2, RATE, 0, "NONE", ""))
        file.writeframes(array.array("h", samples).tobytes())
    return path


def results(*command: str | Path, env: dict[str, str] | None = None) -> list[dict[str, Any]]:
    """Runs a program that prints lines of JSON."""
    output = subprocess.run(command, env=env, stdout=subprocess.PIPE, text=True, timeout=300, check=True).stdout
    return [json.loads(line) for line in output.splitlines()]
