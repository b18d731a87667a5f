"""`strands-robot` under the real `strands` and under the official MCP client. `.ci/labs` runs these."""

import asyncio
import base64
import json
import os
import re
import subprocess
from pathlib import Path

import pytest
from mcp import Client, StdioServerParameters
from mcp.types import ElicitResult

ROBOT = Path(os.environ.get("STRANDS_ROBOT", ""))
pytestmark = pytest.mark.skipif(not ROBOT.is_file(), reason="needs MuJoCo: run .ci/labs")
TURN = {"action": "joints", "targets": {"shoulder_pan": 0.5}, "seconds": 3}


@pytest.fixture
def arm(tmp_path):
    """The server's arguments for an emulated real arm, and a way to end it and get the servos' positions."""
    command = [ROBOT.parent / "examples/emulated_arm", tmp_path / "arm.json"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as bus:
        port = bus.stdout.readline().strip()
        arguments = ["--port", port, "--calibration", str(tmp_path / "arm.json"), "--watchdog", "2000"]
        yield arguments, lambda: json.loads(bus.communicate()[0])


def run_agent(world, model, *arguments):
    servers = {"arm": {"command": str(ROBOT), "args": ["serve", *arguments]}}
    (world.workspace / "robot.json").write_text(json.dumps({"mcpServers": servers}))
    (world.home / ".strands/cli").mkdir(parents=True)
    (world.home / ".strands/cli/config.json").write_text(json.dumps({"permissions": {"allow": ["arm_robot"]}}))
    run = world.strands("--mcp-config", "robot.json", "-p", "Put the cube on the pad.", model=model)
    assert run.returncode == 0, run.stderr


def test_strands_puts_the_cube_on_the_pad(world, chat_model):
    cube, pad = [0.23, -0.05], [0.18, 0.13]

    def go(place, height):
        return {"action": "move_to", "position": [*place, height], "direction": [0, 0, -1]}

    pick = [go(cube, 0.07), go(cube, 0.016), {"action": "gripper", "opening": 0}, go(cube, 0.1)]
    place = [go(pad, 0.1), go(pad, 0.017), {"action": "gripper", "opening": 1}, go(pad, 0.1)]
    actions = [*pick, {"action": "objects"}, *place, {"action": "objects"}, {"action": "camera"}]
    model = chat_model(*[("arm_robot", action) for action in actions], "Done.")
    run_agent(world, model)

    lifted, placed = (json.loads(model.results()[at])["objects"]["cube"]["position"] for at in (4, 9))
    assert lifted == pytest.approx([*cube, 0.1], abs=0.005)
    assert placed == pytest.approx([*pad, 0.015], abs=0.004)
    [url] = [part["image_url"]["url"] for part in model.requests[-1]["messages"][-1]["content"] if "image_url" in part]
    picture = base64.b64decode(url.removeprefix("data:image/png;base64,"))
    assert picture.startswith(b"\x89PNG")
    (world.workspace / "cube.png").write_bytes(picture)
    assert (world.home / ".strands/robot/audit.jsonl").read_text().count('"event":"done"') == len(actions)


def test_the_documented_set_up_stops_with_no_question(world, chat_model):
    page = (Path(__file__).parent.parent / "docs/robots.md").read_text()
    servers, config = re.findall(r"```json\n(.*?)```", page, re.DOTALL)[:2]
    (world.workspace / "robot.json").write_text(servers)
    (world.home / ".strands/cli").mkdir(parents=True)
    (world.home / ".strands/cli/config.json").write_text(config)
    world.env["PATH"] = f"{ROBOT.parent}:{os.environ['PATH']}"
    model = chat_model(("arm_robot", TURN), ("arm_stop", {}), ("arm_emergency_stop", {}), "Done.")
    # The chat's mode. In print mode a question is answered with no.
    run = world.strands("--mcp-config", "robot.json", "--permission-mode", "default", "-p", "Stop.", model=model)
    assert run.returncode == 0, run.stderr
    asked, *stops = model.results()
    assert "CONFIRMATION_FAILED" in asked
    assert [json.loads(stop)["emergency_stop"] for stop in stops] == [None, "the agent asked for it"]


def test_print_mode_has_nobody_to_approve_real_motion(world, chat_model, arm):
    arguments, positions = arm
    model = chat_model(("arm_robot", TURN), "Done.")
    run_agent(world, model, *arguments)
    assert "real motion needs a person's approval, and there is nobody to ask" in model.results()[0]
    assert positions() == [2048] * 6


def test_the_official_client_approves_a_motion_and_keeps_the_watchdog_fed(tmp_path, arm):
    arguments, positions = arm
    questions = []

    async def approve(context, params):
        questions.append(params.message)
        return ElicitResult(action="accept", content={"move": True})

    async def move():
        server = StdioServerParameters(command=str(ROBOT), args=["serve", "--state", str(tmp_path), *arguments])
        async with Client(server, elicitation_callback=approve) as client:
            assert [tool.name for tool in (await client.list_tools()).tools] == ["robot", "stop", "emergency_stop"]
            return await client.call_tool("robot", TURN)

    result = asyncio.run(move())
    assert not result.is_error, result.content
    assert [question.splitlines()[-1] for question in questions] == ["It takes 3.0 s."]
    assert positions() == [2374] + [2048] * 5
