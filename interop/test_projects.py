"""Exports run on Strands' own harness, and projects with code run behind the bridges.

Python uses the real `strands-harness`. TypeScript uses the real SDK under `harness_stand_in`.
"""

import json
import os
import pty
import re
import select
import shlex
import shutil
import subprocess
import sys
import tomllib
import zipfile

import pytest
from conftest import CACHE, NODE_MODULES, ROOT, STRANDS

STAND_IN = CACHE / "harness_stand_in"
TOOLS = {
    "py": '''
from strands import tool

@tool
def shout(words: str) -> str:
    """Shouts."""
    print("this must not reach the protocol")
    return words.upper() + " é漢🙂"
''',
    "ts": """
import { tool } from '@strands-agents/sdk'
import { z } from 'zod'

export const shout = tool({
  name: 'shout',
  description: 'Shouts.',
  inputSchema: z.object({ words: z.string() }),
  callback: ({ words }: { words: string }) => {
    console.log('this must not reach the protocol')
    return `${words.toUpperCase()} é漢🙂`
  },
})
""",
}
AGENTS = {
    "py": """
from strands_harness import create_harness
from kit import shout

agent = create_harness(name="Crier", model="openai/first", instructions="Be loud.", tools=[shout], memory=False)
""",
    "ts": """
import { createHarness } from '@strands-agents/harness'
import { shout } from './kit.js'

const options = { name: 'Crier', model: 'openai/first', instructions: 'Be loud.' }
export const agent = await createHarness({ ...options, tools: [shout] })
""",
}
SHOUT = ("shout", {"words": "hi"})


@pytest.fixture
def model(world, chat_model):
    server = chat_model()
    world.env |= {"OPENAI_BASE_URL": server.url, "OPENAI_API_KEY": "test", "OTEL_SDK_DISABLED": "true"}
    return server


@pytest.fixture(params=["py", "ts"])
def entry(request, world):
    """A project with a tool of its own, whose dependencies are installed."""
    root, ending = world.home / "project", request.param
    root.mkdir()
    (root / f"kit.{ending}").write_text(TOOLS[ending])
    (root / f"agent.{ending}").write_text(AGENTS[ending])
    if ending == "py":
        (root / ".venv").symlink_to(sys.prefix)
    else:
        (root / "package.json").write_text(manifest())
        link_packages(root)
    return root / f"agent.{ending}"


def packages():
    shutil.copytree(ROOT / "interop/harness_stand_in", STAND_IN, dirs_exist_ok=True)
    real = {name: NODE_MODULES / name for name in ("@strands-agents/sdk", "tsx", "zod")}
    return real | {"@strands-agents/harness": STAND_IN}


def manifest():
    return json.dumps({"type": "module", "dependencies": {name: f"file:{path}" for name, path in packages().items()}})


def link_packages(root):
    (root / "node_modules/@strands-agents").mkdir(parents=True)
    for name, path in packages().items():
        (root / "node_modules" / name).symlink_to(path)


def configure(world, **config):
    path = world.home / ".strands/cli/config.json"
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(config))


def exported(world, language, *args):
    done = world.strands("export", language, f"{language}.zip", *args)
    assert done.returncode == 0, done.stderr
    shutil.unpack_archive(world.workspace / f"{language}.zip", world.home / language)
    return world.home / language


def body(model):
    return json.dumps(model.requests[-1], ensure_ascii=False)


class Plain:
    """Plain mode on a terminal."""

    def __init__(self, world, *args):
        self.terminal, end = pty.openpty()
        env, self.seen, self.whole = world.environment() | {"TERM": "dumb"}, b"", b""
        streams = {"stdin": end, "stdout": end, "stderr": end}
        self.process = subprocess.Popen(
            [STRANDS, *args], cwd=world.workspace, env=env, start_new_session=True, **streams
        )
        os.close(end)

    def expect(self, text):
        while text.encode() not in self.seen:
            assert select.select([self.terminal], [], [], 120)[0], f"no {text!r} in {self.seen!r}"
            try:
                more = os.read(self.terminal, 65536)
                self.seen, self.whole = self.seen + more, self.whole + more
            except OSError:
                pytest.fail(f"no {text!r} in {self.seen!r}")
        self.seen = self.seen.split(text.encode(), 1)[1]
        return self

    def answer(self, prompt, line):
        os.write(self.expect(prompt).terminal, f"{line}\n".encode())
        return self

    def say(self, line):
        return self.answer("you > ", line)

    def __enter__(self):
        return self

    def __exit__(self, failure, *_):
        try:
            assert failure or self.say("exit").process.wait(60) == 0
        finally:
            self.process.kill()
            os.close(self.terminal)


def test_the_python_export_runs_on_the_real_harness(world, model):
    skill = world.workspace / ".agent/skills/review"
    skill.mkdir(parents=True)
    (skill / "SKILL.md").write_text("---\nname: review\ndescription: Reviews changes.\n---\nLook closely.\n")
    (world.workspace / "notes.py").write_text(
        "import os\nfrom mcp.server.mcpserver import MCPServer\nserver = MCPServer('notes')\n"
        "@server.tool()\ndef place() -> str:\n    return os.environ['PLACE']\nserver.run()\n"
    )
    profile = {
        "name": 'The "Reviewer"',
        "model": "openai/test",
        "instructions": "Be terse é漢🙂.\n\\n",
        "builtinTools": {"write": False, "subagent": {"maxDepth": 1}, "programmatic_tool_caller": {"allowedTools": []}},
        "contextManager": "off",
        "memory": False,
        "mcpServers": {"notes": {"command": "python3", "args": ["notes.py"], "env": {"PLACE": "in ${TOWN}"}}},
        "agentConfig": {"backgroundTasks": {"maxConcurrency": 2, "timeout": 5000}},
    }
    configure(world, profile=profile)
    root = exported(world, "python")
    shutil.rmtree(world.workspace)
    assert tomllib.loads((root / "pyproject.toml").read_text())["project"]["name"] == "the-reviewer-agent"

    model.replies.extend([("notes_place", {}), "Reviewed."])
    program = "from agent.agent import agent; agent('Review'); print(agent.name); agent.cleanup()"
    env = world.environment() | {"TOWN": "Leiden"}
    done = subprocess.run([sys.executable, "-c", program], cwd=root, env=env, capture_output=True, text=True)
    assert done.stdout.endswith('Reviewed.\nThe "Reviewer"\n'), done.stderr
    tools = {tool.get("name") for tool in model.requests[0]["tools"]}
    assert {"shell", "notes_place"} <= tools and "write" not in tools
    assert all(part in body(model) for part in (r"Be terse é漢🙂.\n\\n", "Reviews changes.", "in Leiden"))


def test_the_typescript_export_builds_and_runs(world, model):
    (world.workspace / "kit.ts").write_text(TOOLS["ts"])
    tools = [{"module": "./kit.ts", "export": "shout", "dependency": "zod@^4"}]
    configure(world, profile={"name": "Crier", "model": "openai/test", "instructions": "Be loud.", "tools": tools})
    root = exported(world, "typescript")
    assert json.loads((root / "package.json").read_text())["dependencies"]["zod"] == "^4"
    link_packages(root)
    (root / "node_modules/@types").symlink_to(NODE_MODULES / "@types")
    (root / "agent/stand-in.d.ts").write_text("declare module '@strands-agents/harness'\n")
    env = world.environment() | {"PATH": f"{NODE_MODULES}/.bin:{os.environ['PATH']}"}
    subprocess.run(["node", "build.mjs"], cwd=root, env=env, check=True)

    model.replies.extend([SHOUT, "Shouted."])
    program = "const { agent } = await import('./dist/agent/agent.js'); await agent.invoke('Go')"
    subprocess.run(["node", "--import=tsx", "--input-type=module", "-e", program], cwd=root, env=env, check=True)
    assert "Be loud." in body(model) and "HI é漢🙂" in body(model)


def test_the_rust_export_runs(world, chat_model):
    """Its sources are the library's example `exported`, which a test of the exporter holds it to."""
    root = exported(world, "rust", "--name", "Greeter")
    (world.home / "strands-rs").symlink_to(ROOT)
    metadata = ["cargo", "metadata", "--offline", "--no-deps", "--format-version=1", "--manifest-path"]
    package = json.loads(subprocess.check_output([*metadata, root / "Cargo.toml"]))["packages"][0]
    library = tomllib.loads((world.home / package["dependencies"][0]["path"] / "Cargo.toml").read_text())
    assert set(package["dependencies"][0]["features"]) <= set(library["features"])

    model = chat_model(("shell", {"command": "echo hello"}), "Good day.")
    env = world.environment() | {"LITELLM_BASE_URL": model.url}
    command = [STRANDS.parent / "examples/exported", "Greet", "me"]
    assert subprocess.check_output(command, cwd=world.workspace, env=env, text=True) == "Good day.\n"
    assert "Greet warmly." in model.requests[0]["messages"][0]["content"] and "hello" in model.results()[0]


def test_a_project_runs_its_own_tool_with_flags_over_its_options(entry, world, model):
    (world.workspace / "json.py").write_text("raise SystemExit('the workspace was imported')")
    assert "is not trusted" in world.strands("--agent", str(entry), "-p", "Go").stderr

    model.replies.extend([SHOUT, "Shouted.", "Yes."])
    flags = ["--agent", str(entry.parent), "--session-id", "kept", "--model", "openai/second"]
    done = world.strands(*flags, "--trust-agent", "--output-format", "json", "Go\u2028on")
    assert done.returncode == 0, done.stderr
    summary = json.loads(done.stdout)
    assert [summary[key] for key in ("response", "model", "sessionId")] == ["Shouted.", "openai/second", "kept"]
    assert summary["usage"] == {"inputTokens": 20, "outputTokens": 10, "totalTokens": 30}
    assert 'shout({"words":"hi"})' in done.stderr and "outside the sandbox" in done.stderr
    assert all(part in body(model) for part in ('"second"', "Be loud.", "HI é漢🙂", "Go\u2028on"))

    assert world.strands(*flags, "--instructions", "Be quiet.", "-p", "Again?").stdout == "Yes.\n"
    assert all(part in body(model) for part in ("Be quiet.", "Shouted.")) and "Be loud." not in body(model)


def test_a_profile_with_modules_runs_in_their_language(entry, world, model):
    tools = [{"module": f"./kit{entry.suffix}", "export": "shout"}]
    configure(
        world, profileBaseDir=str(entry.parent), profile={"model": "openai/test", "memory": False, "tools": tools}
    )
    model.replies.extend([SHOUT, "Shouted."])
    done = world.strands("--trust-agent", "-p", "Go")
    assert done.stdout == "Shouted.\n", done.stderr
    assert "HI é漢🙂" in body(model)

    if entry.suffix == ".py":
        root = exported(world, "python")
        (root / ".venv").symlink_to(sys.prefix)
        model.replies.extend([SHOUT, "Again."])
        done = world.strands("--agent", str(root), "--trust-agent", "-p", "Go")
        assert done.stdout.endswith("Again.\n") and "HI é漢🙂" in body(model), done.stderr


def test_interventions_ask_and_the_conversation_outlives_a_change_of_model(entry, world, model):
    model.replies.extend([SHOUT, "Refused.", SHOUT, "Shouted.", "Still here.", "New."])
    with Plain(world, "--agent", entry, "--interventions", "ask", "--session", "off") as chat:
        chat.expect("outside the sandbox").expect(f"kit{entry.suffix}").answer("[y/N] ", "y")
        chat.expect("Crier on openai/first.").say("One").expect("shout needs your approval")
        chat.answer("allow? ", "n").expect("Refused.")
        assert "HI" not in body(model)
        chat.say("Two").answer("allow? ", "y").expect("HI é漢🙂").expect("Shouted.")
        chat.say("/model openai/second").expect("The model is now").say("Three").expect("Still here.")
        assert '"second"' in body(model) and body(model).count("Shouted.") == 1
        chat.say("/clear").say("Four").expect("New.")
        assert "Shouted." not in body(model)


def test_a_new_model_stays_in_the_session_and_clear_leaves_it(entry, world, model):
    model.replies.extend(["First.", "Second.", "Third.", "Fourth."])
    with Plain(world, "--agent", entry, "--trust-agent") as chat:
        chat.say("One").say("/model openai/second").say("Two").expect("Second.")
    kept = re.search(r"session ([\w-]+)\. Type", chat.whole.decode())[1]
    with Plain(world, "--agent", entry, "--session-id", kept) as chat:
        chat.say("Three").expect("Third.")
        assert [body(model).count(word) for word in ("First.", "Second.")] == [1, 1]
        chat.say("/clear").say("Four").expect("Fourth.")
        assert "First." not in body(model)


def test_an_edited_source_is_loaded_again_once_the_user_agrees(entry, world, model):
    def configuring(action):
        return ("strands_config", {"action": action})

    source = entry.read_text()
    model.replies.extend([configuring("inspect"), configuring("apply"), "Broke."])
    model.replies.extend([configuring("apply"), "Mended.", "Quietly."])
    with Plain(world, "--agent", entry, "--trust-agent") as chat:
        chat.expect("Type exit")
        entry.write_text(source + "\nno_such_function()\n")
        chat.say("/model openai/second").expect("is not trusted")
        chat.say("One").answer("allow? ", "y").expect("the agent is as it was").expect("no_such_function")
        assert str(entry) in body(model)
        entry.write_text(source.replace("Be loud.", "Be quiet."))
        chat.say("Two").answer("allow? ", "y").expect("was loaded again")
        assert "Be loud." in body(model) and "did not load" in body(model)
        chat.say("Three").expect("Quietly.")
        assert "Be quiet." in body(model) and body(model).count("Broke.") == 1


@pytest.mark.parametrize("entry", ["ts"], indirect=True)
def test_a_zip_is_installed_once_and_only_after_the_user_agrees(entry, world, model):
    assert world.strands("export", "--agent", str(entry)).returncode == 0
    names = zipfile.ZipFile(world.workspace / "project-typescript.zip").namelist()
    assert names == [".strands-entrypoint", "agent.ts", "kit.ts", "package.json"]
    world.env |= {"npm_config_offline": "true", "npm_config_ignore_scripts": "true"}
    run = ["--agent", "project-typescript.zip", "-p", "Go"]
    assert world.strands(*run).returncode == 1
    assert not list((world.home / ".strands").rglob("node_modules"))

    model.replies.extend(["One.", "Two."])
    first, second = world.strands(*run, "--trust-agent"), world.strands(*run)
    assert (first.stdout, second.stdout) == ("One.\n", "Two.\n"), first.stderr
    assert "npm install" in first.stderr and "npm install" not in second.stderr


def test_a_missing_dependency_is_named_with_the_way_out(entry, world):
    entry.write_text(entry.read_text().replace("./kit.js", "absent").replace("from kit", "from absent"))
    done = world.strands("--agent", str(entry), "--trust-agent", "-p", "Go")
    assert re.fullmatch(r"error: .*absent.*\nhint: install its dependencies.*\n", done.stderr), done.stderr


def test_an_agent_on_the_protocols_own_sdk_gets_answers_for_one_call_only(world):
    with Plain(world, "--acp-agent", shlex.join([sys.executable, str(ROOT / "interop/acp_agent.py")])) as chat:
        chat.say("One").expect('Wave({"hand":"left"})').answer("allow? ", "y").expect("waved").expect("One: allow_once")
        chat.say("Two").answer("allow? ", "n").expect("Two: reject_once")
