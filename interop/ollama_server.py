"""A real Ollama server on a loopback port, with SmolLM2 models from Hugging Face."""

import contextlib
import functools
import json
import os
import shutil
import socket
import subprocess
import time
from collections.abc import Iterator
from pathlib import Path

from conftest import CACHE
from huggingface_hub import snapshot_download

OLLAMA_PACKAGE = "ollama=0.24.*=cpu*"
# The template that SmolLM2 comes with has no tools, and without a nudge the model calls one for ever.
# On a busy machine, several threads spend most of their time waiting for each other.
# The compatible APIs set a temperature of their own, so `top_k` is what makes answers repeatable.
MODELFILE = '''
TEMPLATE """<|im_start|>system
{{ .System }}{{ if .Tools }}
You can call these functions: <tools>{{ json .Tools }}</tools>
To call one, reply with only: <tool_call>[{"name": "func_name", "arguments": {"argument": "value"}}]</tool_call>\
{{ end }}<|im_end|>
{{ range .Messages }}{{ if eq .Role "user" }}<|im_start|>user
{{ .Content }}<|im_end|>
{{ else if eq .Role "assistant" }}<|im_start|>assistant
{{ .Content }}{{ if .ToolCalls }}<tool_call>[{{ range .ToolCalls }}\
{"name": "{{ .Function.Name }}", "arguments": {{ json .Function.Arguments }}}{{ end }}]</tool_call>{{ end }}<|im_end|>
{{ else if eq .Role "tool" }}<|im_start|>user
Here is the result:
{{ .Content }}
Using this result, answer my question in one plain sentence.<|im_end|>
{{ end }}{{ end }}<|im_start|>assistant
"""
PARAMETER stop "<|im_end|>"
PARAMETER temperature 0
PARAMETER top_k 1
'''
# As little as possible for a small model on a CPU to read.
BARE = ["--memory", "off", "--skills", "off", "--context-manager", "off", "--builtin-plugins", ""]


@contextlib.contextmanager
def serve(size: str, directory: Path, quantisation: str = "q8_0", threads: int = 1) -> Iterator[dict[str, str]]:
    """Serves that size of model as `smol`, and gives the variables that lead each protocol to it."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    url, program = f"http://127.0.0.1:{port}", _program()
    env = {"PATH": os.environ["PATH"], "HOME": str(directory), "OLLAMA_HOST": url, "OLLAMA_NO_CLOUD": "1"}
    env["OLLAMA_MODELS"] = str(_store(size, quantisation))
    with (directory / "ollama.log").open("w") as log:
        server = subprocess.Popen([program, "serve"], env=env, stdin=subprocess.DEVNULL, stdout=log, stderr=log)
    try:
        _wait_for(port, server)
        ollama = functools.partial(subprocess.run, cwd=directory, env=env, capture_output=True)
        if ollama([program, "show", "weights"]).returncode:
            repository, files = f"HuggingFaceTB/SmolLM2-{size}-Instruct", ["model.safetensors", "*.json"]
            snapshot_download(repository, local_dir=directory / "download", allow_patterns=files)
            (directory / "Modelfile").write_text("FROM ./download")
            ollama([program, "create", "weights", "--quantize", quantisation], check=True)
            shutil.rmtree(directory / "download")
        (directory / "Modelfile").write_text(f"FROM weights{MODELFILE}PARAMETER num_thread {threads}\n")
        ollama([program, "create", "smol"], check=True)
        yield {
            "OLLAMA_HOST": url,
            "LITELLM_BASE_URL": url,
            "OPENAI_BASE_URL": f"{url}/v1",
            "OPENAI_API_KEY": "none",
            "ANTHROPIC_BASE_URL": url,
            "ANTHROPIC_API_KEY": "none",
        }
    finally:
        server.terminate()
        server.wait()


def weights_file(size: str, quantisation: str) -> Path:
    """The GGUF file that `serve` made."""
    store = _store(size, quantisation)
    layers = json.loads((store / "manifests/registry.ollama.ai/library/weights/latest").read_text())["layers"]
    digest: str = next(layer["digest"] for layer in layers if layer["mediaType"].endswith(".model"))
    return store / "blobs" / digest.replace(":", "-")


def _store(size: str, quantisation: str) -> Path:
    return CACHE / (f"ollama-models-{size}" + ("" if quantisation == "q8_0" else f"-{quantisation}"))


def _program() -> str:
    installed = CACHE / "ollama/bin/ollama"
    found = shutil.which("ollama")
    if not found and not installed.exists():
        create = ["micromamba", "create", "--yes", "--quiet", "--prefix", str(CACHE / "ollama")]
        subprocess.run([*create, "--channel", "conda-forge", OLLAMA_PACKAGE], check=True)
    return found or str(installed)


def _wait_for(port: int, server: subprocess.Popen[bytes]) -> None:
    deadline = time.monotonic() + 60
    while True:
        assert server.poll() is None and time.monotonic() < deadline, "ollama did not start: see ollama.log"
        with contextlib.suppress(ConnectionRefusedError), socket.create_connection(("127.0.0.1", port)):
            return
        time.sleep(0.05)
