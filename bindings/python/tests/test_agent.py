"""A real strands-agents Agent, on a scripted model, with the shell as its tool."""

import json
import sys
from contextlib import closing
from pathlib import Path

import pytest
from conftest import ChatModel
from mcp import StdioServerParameters, stdio_client
from strands import Agent, tool
from strands.models.openai import OpenAIModel
from strands.tools.mcp import MCPClient

from strands_shell import Bind, Shell


def converse(tools):
    """The second call depends on the first, and the SDK makes both on threads other than this one."""
    calls = [("shell", {"command": it}) for it in ("cd /w; echo done >> todo", "grep -c . todo; tail -n 1 todo")]
    with closing(ChatModel(*calls, "Finished.")) as script:
        model = OpenAIModel(client_args={"base_url": script.url, "api_key": "unused"}, model_id="test")
        assert str(Agent(model=model, tools=tools, callback_handler=None)("Tick it off.")).strip() == "Finished."
        return json.dumps(script.results()[1])


@pytest.mark.parametrize("style", ["sync", "async"])
def test_as_a_tool(tmp_path, style):
    (tmp_path / "todo").write_text("first\n")
    shell = Shell(binds=[Bind(tmp_path, "/w", "overlay")])

    def run(command: str) -> str:
        """Run a bash script."""
        return shell.run(command).stdout

    async def run_async(command: str) -> str:
        """Run a bash script."""
        return (await shell.run_async(command)).stdout

    assert r"2\ndone\n" in converse([tool(name="shell")(run if style == "sync" else run_async)])
    assert (tmp_path / "todo").read_text() == "first\n"
    shell.commit()
    assert (tmp_path / "todo").read_text() == "first\ndone\n"


def test_over_mcp(tmp_path):
    (tmp_path / "todo").write_text("first\n")
    config = tmp_path / "shell.toml"
    config.write_text(f'[[bind]]\nsource = {json.dumps(str(tmp_path))}\ndestination = "/w"\n')
    command = str(Path(sys.executable).with_name("strands-shell"))
    server = StdioServerParameters(command=command, args=["--config", str(config), "--mcp"])
    with MCPClient(lambda: stdio_client(server)) as client:
        assert r"2\ndone\n" in converse(client.list_tools_sync())
    assert (tmp_path / "todo").read_text() == "first\n"
