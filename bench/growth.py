#!/usr/bin/env python3
"""Times each feature through each interface, at a usual size and at ten times that.

For the agent, the figure is the CPU time of its own process, from launch to the end of the answer. For the shell it is
the time that its caller waits. Ten times the input may cost at most 15 times as much.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import acp
import chat
from agents import environment
from protocols import Json
from scripted_model import ScriptedModel, Step
from terminal import Terminal

import bindings

MOST_GROWTH = 15
LAST_WORD = "Finis"
LINE = "the quick brown fox jumps over the lazy dog, again\n"
LINES_IN_MB = 20_000


@dataclass
class Job:
    steps: list[Step] = field(default_factory=list)
    answer: str = ""
    file: str = ""
    report: str = ""  # What each subagent answers.


def jobs(scale: int) -> dict[str, Job]:
    megabytes = LINE * LINES_IN_MB * scale
    script = f"for _ in range({100 * scale}):\n    await read(path='file')"
    # With no shell tool, a subagent's requests are beside the script.
    delegate: Step = ("subagent", {"task": "Look.", "tools": ["read"]})
    return {
        "answer in Markdown, 10 KB": Job(answer="".join(map(chat.SECTION.format, range(40 * scale)))),
        "answer in one paragraph, 10 KB": Job(answer="word " * 2_000 * scale),
        "answer in one code block, 10 KB": Job(answer="```rust\n" + 'let a = b(1, "c");\n' * 500 * scale + "```"),
        "50 commands": Job([f"echo {step}" for step in range(50 * scale)]),
        "output of 1 MB": Job(["cat file"], file=megabytes),
        "read, at the end of 1 MB": Job([("read", {"path": "file", "offset": LINES_IN_MB * scale})], file=megabytes),
        "write 20 KB": Job([("write", {"path": "new", "content": LINE * 400 * scale})]),
        "edit in 1 MB": Job([("edit", {"path": "file", "old_str": "END", "new_str": "end"})], file=megabytes + "END"),
        "100 calls from code mode": Job([("programmatic_tool_caller", {"code": script})], file=LINE),
        "MCP result of 50 KB": Job([("box_shell", {"command": f"seq {10_000 * scale}"})]),
        "10 web searches": Job([("web_search", {"query": f"fox {step}"}) for step in range(10 * scale)]),
        "5 subagents": Job([delegate] * 5 * scale, report=LINE * 20),
        "subagent's report of 10 KB": Job([delegate], report=LINE * 200 * scale),
    }


def pieces(text: str) -> list[str]:
    return [text[at : at + 5] for at in range(0, len(text), 5)]


def variables(root: Path, url: str) -> dict[str, str]:
    return environment(root / "home", url) | {"TAVILY_API_KEY": "none", "STRANDS_WEB_SEARCH_URL": f"{url}/search"}


def journal(root: Path) -> str:
    return next((root / "workspace/.agent/sessions").glob("*/journal.jsonl")).read_text()


def own_cpu_ms(pid: int) -> float:
    """The CPU clock of a process, which also counts its threads that have ended."""
    return time.clock_gettime((~pid << 3) | 2) * 1000


def through_print(*format_flags: str) -> Callable[[Path, Path, list[str], str], float]:
    def run(binary: Path, root: Path, flags: list[str], url: str) -> float:
        command, env = [str(binary), *flags, *format_flags, "-p", "Go."], variables(root, url)
        pipe, null = subprocess.PIPE, subprocess.DEVNULL
        with subprocess.Popen(command, cwd=root / "workspace", env=env, stdout=pipe, stderr=null) as process:
            assert process.stdout and LAST_WORD.encode() in process.stdout.read()
            return own_cpu_ms(process.pid)

    return run


def through_chat(binary: Path, root: Path, flags: list[str], url: str) -> float:
    chat.ours(str(binary))(root / "home", root / "workspace", url)
    terminal = Terminal([str(binary), *flags, "Go."], root / "workspace", variables(root, url), *chat.SIZE)
    try:
        terminal.wait(lambda text: LAST_WORD in text)
        terminal.read_for(0.2)
        while '{"turnEnded"' not in journal(root):
            terminal.read_for(0.2)
        return own_cpu_ms(terminal.process.pid)
    finally:
        terminal.close()


def through_acp(binary: Path, root: Path, flags: list[str], url: str) -> float:
    agent = acp.Agent(binary, root, flags, variables(root, url))
    assert agent.results(agent.prompt(*agent.open(1)))[0]["stopReason"] == "end_turn"
    used = own_cpu_ms(agent.process.pid)
    agent.close()
    return used


INTERFACES = {
    "print": through_print(),
    "stream-json": through_print("--output-format", "stream-json"),
    "chat": through_chat,
    "ACP": through_acp,
}


def agent_ms(binary: Path, interface: str, job: Job) -> float:
    with tempfile.TemporaryDirectory(dir="/var/tmp") as scratch:
        root = Path(scratch)
        for name in ("home", "workspace"):
            (root / name).mkdir()
        (root / "workspace/file").write_text(job.file)
        flags = ["--model", "litellm/bench", "--permission-mode", "bypassPermissions"]
        if any(step[0] == "box_shell" for step in job.steps):
            server = {"box": {"command": str(binary.with_name("strands-shell")), "args": ["--mcp"]}}
            (root / "mcp.json").write_text(json.dumps(server))
            flags += ["--mcp-config", str(root / "mcp.json")]
        model = ScriptedModel(job.steps, [*pieces(job.answer), f"\n\n{LAST_WORD}"], keep_all=False)
        if any(step[0] == "web_search" for step in job.steps):
            source = {"title": "Foxes", "url": "https://example.com/", "content": LINE * 10}
            model.services["/v1/search"] = {"results": [source] * 5}
            flags += ["--set", "builtinTools.web_search=tavily"]
        if job.report:
            model.side_answer, model.side_call_s = [*pieces(job.report), LAST_WORD], 0
            flags += ["--set", 'agentConfig.backgroundTasks={"waitForCompletion":true}']
        used = INTERFACES[interface](binary, root, flags, model.url)
        model.close()
        assert len(model.exchanges) == len(job.steps) + 1
        assert '"status":"error"' not in journal(root), journal(root)[-2000:]
        assert not job.report or journal(root).count(f"again\\n{LAST_WORD}") > len(job.steps)
        return used


def scripts(scale: int) -> dict[str, str]:
    return {
        "output of 100 KB": f"seq 100000 {100_000 + 14_000 * scale}",
        "script of 50 KB": "x=1; echo $x >/dev/null\n" * 2_000 * scale,
        "here-document of 100 KB": f"cat >/tmp/file <<'END'\n{LINE * 2_000 * scale}END",
        "100 files": f"mkdir -p /tmp/d; cd /tmp/d; for n in $(seq {100 * scale}); do echo $n >$n; done; grep -rc 1 .",
    }


# Each reads a script as a line of JSON, runs it, and answers with a line that starts with its status.
PYTHON_LOOP = """
import json, sys, strands_shell
shell = strands_shell.Shell()
for line in sys.stdin:
    output = shell.run(json.loads(line))
    print(output.status, len(output.stdout), flush=True)
"""
NODE_LOOP = """
import { createInterface } from 'node:readline'
import { Shell } from 'strands-shell-rs'
const shell = await Shell.create()
for await (const line of createInterface({ input: process.stdin })) {
  const output = await shell.run(JSON.parse(line))
  console.log(output.status, output.stdout.length)
}
"""


@contextmanager
def exchange(command: list[str | Path], directory: Path) -> Iterator[Callable[[object], bytes]]:
    with subprocess.Popen(command, cwd=directory, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:

        def ask(message: object) -> bytes:
            assert process.stdin and process.stdout
            process.stdin.write(json.dumps(message).encode() + b"\n")
            process.stdin.flush()
            return process.stdout.readline()

        yield ask


def best_ms(call: Callable[[], bool]) -> float:
    def once() -> float:
        began = time.perf_counter()
        assert call()
        return (time.perf_counter() - began) * 1000

    return min(once() for _ in range(5))


def mcp_ms(binary: Path, script: str) -> float:
    def request(method: str, params: Json) -> Json:
        return {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}

    with exchange([binary.with_name("strands-shell"), "--mcp"], Path.cwd()) as ask:
        client = {"name": "bench", "version": "1"}
        ask(request("initialize", {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": client}))
        call = request("tools/call", {"name": "shell", "arguments": {"command": script}})
        return best_ms(lambda: b"exit code: 0" in ask(call))


def binding_ms(subject: bindings.Subject, script: str) -> float:
    loop = ["--input-type=module", "-e", NODE_LOOP] if subject.program == bindings.NODE else ["-c", PYTHON_LOOP]
    with exchange([subject.program, *loop], subject.directory) as ask:
        return best_ms(lambda: ask(script).startswith(b"0 "))


def table(columns: list[str], rows: list[str], measure: Callable[[str, str, int], float]) -> list[str]:
    """Prints the figures, and gives those that grew too fast."""
    print(f"\n{'ms, and at 10x':34}" + "".join(f"{column:>18}" for column in columns))
    missed = []
    for row in rows:
        figures = {column: (measure(row, column, 1), measure(row, column, 10)) for column in columns}
        print(f"{row:34}" + "".join(f"{usual:10.1f}{large:8.1f}" for usual, large in figures.values()), flush=True)
        missed += [f"{row} ({column})" for column, (usual, large) in figures.items() if large > usual * MOST_GROWTH]
    return missed


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--command", type=Path, required=True, help="strands, with strands-shell beside it")
    parser.add_argument("--packages", type=Path, help="where bindings/pack put the wheel and the tarball")
    parser.add_argument("--check", action="store_true", help="fail if anything grows too fast")
    args = parser.parse_args()
    binary = args.command.resolve()
    missed = table([*INTERFACES], [*jobs(1)], lambda row, column, scale: agent_ms(binary, column, jobs(scale)[row]))
    with tempfile.TemporaryDirectory() as scratch:
        installed = bindings.install(args.packages, Path(scratch)) if args.packages else []
        subjects = dict(zip(["Python", "Node"], (ours for ours, *_ in installed), strict=False))

        def shell_ms(row: str, column: str, scale: int) -> float:
            script = scripts(scale)[row]
            return mcp_ms(binary, script) if column == "MCP" else binding_ms(subjects[column], script)

        missed += table(["MCP", *subjects], [*scripts(1)], shell_ms)
    if args.check and missed:
        sys.exit(f"grew too fast: {', '.join(missed)}")


if __name__ == "__main__":
    main()
