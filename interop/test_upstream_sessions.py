"""Sessions that Strands' own SDKs save resume here, and their files stay as they are."""

import json
import re
import shutil
import subprocess
import sys

import pytest
from conftest import CACHE, ROOT

PNG = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="
PYTHON = """
import base64, sys, strands_harness
from strands.models.openai import OpenAIModel

model = OpenAIModel(model_id="test", client_args={"base_url": sys.argv[1], "api_key": "none"})
agent = strands_harness.create_harness(model=model, session={"id": "old", "dir": sys.argv[2]}, memory=False)
agent([{"text": "Count é漢🙂"}, {"image": {"format": "png", "source": {"bytes": base64.b64decode(sys.argv[3])}}}])
"""


def files(directory):
    return {path: path.read_bytes() for path in directory.rglob("*") if path.is_file()}


@pytest.fixture(params=["python", "typescript"])
def saved(request, world, chat_model):
    """Has an SDK save a turn with an image and an offloaded tool result, and gives the session directory."""
    sessions = world.workspace / ".agent/sessions"
    command = [sys.executable, "-c", PYTHON]
    if request.param == "typescript":
        command = ["node", shutil.copy(ROOT / "interop/upstream_session.mjs", CACHE)]
    model = chat_model(("shell", {"command": "seq 9000"}), "I counted.")
    subprocess.run([*command, model.url, sessions, PNG], cwd=world.workspace, env=world.environment(), check=True)
    return sessions


def test_history_and_offloaded_content_carry_over(saved, world, chat_model):
    before = files(saved)
    model = chat_model("Yes.")
    done = world.strands("--continue", "-p", "Again?", model=model)
    assert (done.returncode, done.stdout) == (0, "Yes.\n"), done.stderr
    messages = model.requests[0]["messages"]
    assert [message["role"] for message in messages] == ["system", "user", "assistant", "tool", "assistant", "user"]
    assert all(part in json.dumps(messages[1], ensure_ascii=False) for part in ("Count é漢🙂", PNG))
    assert messages[2]["tool_calls"][0]["id"] == messages[3]["tool_call_id"]
    assert messages[4]["content"] == "I counted."
    assert "4567" not in messages[3]["content"]

    reference = re.search(r"ref(?:erence)?: ([\w-]+)", messages[3]["content"])[1]
    model = chat_model(("retrieve_context", {"reference": reference, "pattern": "4567"}), "Found.")
    assert world.strands("--session-id", "old", "-p", "Find 4567.", model=model).returncode == 0
    assert "4567" in model.results()[-1]
    assert before.items() <= files(saved).items()


def test_a_call_that_a_crash_left_unanswered_is_reported(saved, world, chat_model):
    path = next(saved.rglob("snapshot_latest.json"))
    snapshot = json.loads(path.read_text())
    del snapshot["data"]["messages"][2:]
    path.write_text(json.dumps(snapshot))
    model = chat_model("Yes.")
    assert world.strands("--session-id", "old", "-p", "Again?", model=model).returncode == 0
    assert "interrupted" in model.results()[0]
