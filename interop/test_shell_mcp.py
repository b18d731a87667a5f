"""The Python `mcp` client against `strands-shell --mcp`."""

import asyncio
import base64
import json

from conftest import STRANDS
from mcp import ClientSession, StdioServerParameters, stdio_client


def test_the_python_client_uses_all_four_tools(tmp_path):
    (tmp_path / "dot.png").write_bytes(b"\x89PNG")
    (tmp_path / "raw data").write_bytes(b"\xff\x00")
    (tmp_path / "sub").mkdir()
    config = tmp_path / "sub/shell.toml"
    source = json.dumps(str(tmp_path))
    config.write_text(f'umask = "027"\nenv.STAGE = "dev"\n[[bind]]\nsource = {source}\ndestination = "/w"\n')
    command = str(STRANDS.with_name("strands-shell"))
    server = StdioServerParameters(command=command, args=["--config", str(config), "--mcp"])

    async def converse():
        async with stdio_client(server) as streams, ClientSession(*streams) as session:
            assert (await session.initialize()).server_info.name == "strands-shell"
            tools = (await session.list_tools()).tools
            assert [tool.name for tool in tools] == ["shell", "read_file", "write_file", "list_dir"]

            async def call(name, **arguments):
                result = await session.call_tool(name, arguments)
                return [block.text for block in result.content], bool(result.is_error)

            script = "cd /w; echo $STAGE; umask; echo oops >&2; exit 3"
            assert await call("shell", command=script) == (["dev\n0027\n", "oops\n", "exit code: 3"], False)
            late = ["", "strands-shell: execution timeout exceeded (timeout)\n", "exit code: 1"]
            assert await call("shell", command="sleep 9", timeout_ms=20) == (late, False)

            written = await call("write_file", file_path="n.txt", content="a\nb\nc\n")
            assert written == (["Wrote 6 bytes to n.txt"], False)
            page = await call("read_file", file_path="/w/n.txt", offset=2, limit=1)
            assert page == (["     2\tb\n\n... (1 more lines, 3 total)\n"], False)
            listing = "file\tdot.png\nfile\tn.txt\nfile\traw data\ndir\tsub\n"
            assert await call("list_dir", dir_path="/w") == ([listing], False)

            image = (await session.call_tool("read_file", {"file_path": "dot.png"})).content[0]
            assert (image.mime_type, base64.b64decode(image.data)) == ("image/png", b"\x89PNG")
            raw = (await session.call_tool("read_file", {"file_path": "raw data"})).content[0].resource
            assert (str(raw.uri), base64.b64decode(raw.blob)) == ("file:///w/raw%20data", b"\xff\x00")

            refused = await call("write_file", file_path="no/n", content="")
            assert refused == (["failed to create no/n: No such file or directory"], True)
            assert await call("list_dir") == (["missing required parameter: dir_path"], True)
            assert await call("nope") == (["unknown tool: nope"], True)

    asyncio.run(converse())
    assert not (tmp_path / "n.txt").exists()
