"""A real model behind a real Ollama server, over the four protocols that it speaks."""

import json

import pytest
from ollama_server import BARE, serve

TEXT_ONLY = [*BARE, "--builtin-tools", "", "--system-prompt", "Answer in one sentence."]


@pytest.fixture(scope="module")
def variables(tmp_path_factory):
    with serve("135M", tmp_path_factory.mktemp("ollama")) as variables:
        yield variables


@pytest.fixture(autouse=True)
def point_at_ollama(world, variables):
    world.env |= variables


@pytest.mark.parametrize("provider", ["ollama", "litellm", "openai", "anthropic"])
def test_each_protocol_gets_an_answer(world, provider):
    question = "What is the capital of France?"
    done = world.strands("-p", question, "--model", f"{provider}/smol", "--output-format", "json", *TEXT_ONLY)
    assert done.returncode == 0, done.stderr
    answer = json.loads(done.stdout)
    assert ("Paris" in answer["response"], answer["stopReason"]) == (True, "endTurn"), answer
    assert answer["usage"]["inputTokens"] > 0 and answer["usage"]["outputTokens"] > 0


def test_a_prompt_beyond_the_real_window_is_an_error(world):
    done = world.strands("-p", "word " * 10_000, "--model", "ollama/smol", *TEXT_ONLY)
    assert (done.returncode, done.stdout) == (1, ""), done.stderr
    assert "context length" in done.stderr and "the window is 8192 tokens" in done.stderr, done.stderr


def test_models_are_listed_and_a_missing_one_is_named(world):
    assert "ollama/smol:latest" in world.strands("models", "ollama").stdout
    done = world.strands("-p", "Hi", "--model", "ollama/absent")
    assert done.returncode == 1 and "'absent' not found" in done.stderr and "ollama pull" in done.stderr, done.stderr
