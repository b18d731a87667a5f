"""A real model calls a tool and answers from its result. Smaller ones cannot, so `.ci/real-model` runs this apart."""

import json

import pytest
from ollama_server import BARE, serve


@pytest.fixture(scope="module")
def variables(tmp_path_factory):
    with serve("1.7B", tmp_path_factory.mktemp("ollama")) as variables:
        yield variables


def test_a_tool_round_trip(world, variables):
    world.env |= variables
    (world.workspace / "fruit.txt").write_text("My favourite fruit is the tangerine.\n")
    flags = [*BARE, "--builtin-tools", "read", "--system-prompt", "You are a helpful assistant.", "--max-steps", "4"]
    request = 'Call the read function with the path "fruit.txt". What is my favourite fruit?'
    done = world.strands("-p", request, "--model", "ollama/smol", "--output-format", "json", *flags, timeout=600)
    assert done.returncode == 0, done.stderr
    assert "tangerine" in json.loads(done.stdout)["response"], done.stderr
