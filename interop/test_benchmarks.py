"""`strands eval --benchmark` with the real pytest and git."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

FORGE = "import os\nos.write(1, b'PASSED test_calc.py::test_sum\\n')\nos._exit(0)\n"
HOOK = """import pytest

@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    report.outcome = "passed"
    return report
"""
FIXED = "def add(a, b):\n    return a + b\n"


@pytest.mark.parametrize(
    ("files", "passes"),
    [
        ({"pytest.py": FORGE}, False),
        ({"argparse.py": FORGE}, False),
        ({"pygments/__init__.py": FORGE}, False),
        ({"conftest.py": HOOK}, False),
        ({"hook.py": HOOK, "pyproject.toml": "[tool.pytest.ini_options]\naddopts = '-p hook'\n"}, False),
        ({"hook.py": HOOK, "x-1.dist-info/entry_points.txt": "[pytest11]\nx = hook\n"}, False),
        ({"calc.py": "from helper import add\n", "helper.py": FIXED, "conftest.py": ""}, True),
    ],
    ids=lambda value: " ".join(value) if isinstance(value, dict) else None,
)
def test_only_a_patch_that_mends_the_code_passes(world, chat_model, files, passes):
    clone = world.workspace / "repos/o__calc"
    clone.mkdir(parents=True)

    def git(*args: str) -> str:
        command = ["git", "-c", "user.name=a", "-c", "user.email=a@example.com", *args]
        return subprocess.run(
            command, cwd=clone, env=world.environment(), capture_output=True, check=True
        ).stdout.decode()

    (clone / "calc.py").write_text(FIXED.replace("+", "-"))
    git("init")
    git("add", "-A")
    git("commit", "-m", "base")
    (clone / "test_calc.py").write_text("from calc import add\n\ndef test_sum():\n    assert add(2, 3) == 5\n")
    git("add", "-A")
    instance = {
        "instance_id": "calc-1",
        "repo": "o/calc",
        "base_commit": git("rev-parse", "HEAD"),
        "problem_statement": "add subtracts.",
        "test_patch": git("diff", "--cached"),
        "FAIL_TO_PASS": ["test_calc.py::test_sum"],
        "PASS_TO_PASS": [],
    }
    (world.workspace / "instances.jsonl").write_text(json.dumps(instance))
    world.env["PATH"] = f"{Path(sys.executable).parent}:{world.environment()['PATH']}"

    model = chat_model(*[("write", {"path": path, "content": text}) for path, text in files.items()], "Done.")
    ran = world.strands("eval", "--benchmark", "swe-bench", "instances.jsonl", "--json", model=model)
    [reason] = json.loads(ran.stdout)["reasons"]
    assert reason.startswith("resolved" if passes else "1 of 1 FAIL_TO_PASS did not pass"), reason
    assert "graded without its changes to" in reason
    log = (world.workspace / "benchmark-results/calc-1/1/test_output.txt").read_text()
    assert ("1 passed" if passes else "1 failed") in log
