"""Input past a limit in docs/limits.md gets a message that says so, under caps on memory and processor time."""

import subprocess

import pytest
from conftest import STRANDS

MIB = 1 << 20
CAPPED = ["sh", "-c", 'ulimit -v 6000000; ulimit -t 20; exec "$@"', "sh"]


def run(world, command, env, stdin=subprocess.DEVNULL):
    env = world.environment() | env
    return subprocess.run(
        [*CAPPED, *command], cwd=world.workspace, env=env, stdin=stdin, capture_output=True, text=True
    )


def nested(opening, middle, closing, depth=20_000):
    return opening * depth + middle + closing * depth


# A number stands for a file of that size.
FILES = [
    ("../home/.strands/cli/config.json", 64 * MIB + 1, [], "larger than 65536 KiB"),
    ("deep.json", nested("[", "", "]", 513), ["--mcp-config", "deep.json"], "nesting depth"),
    ("deep.toml", "a = " + nested("[", "", "]", 81), ["--mcp-config", "deep.toml"], "recursion depth"),
    ("big.env", MIB + 1, ["--env-file", "big.env"], "larger than 1024 KiB"),
    ("big.cedar", 4 * MIB + 1, ["--interventions", "big.cedar"], "larger than 4096 KiB"),
    (
        "deep.cedar",
        f"permit(principal, action, resource) when {{ {nested('(', 'true', ')')} }};",
        ["--interventions", "deep.cedar"],
        "more than 32 levels",
    ),
    (".agent/skills/big/SKILL.md", MIB + 1, [], "larger than 1024 KiB"),
    (".agent/skills/deep/SKILL.md", f"---\nname:\n  - {nested('[', '', ']')}\n---\n", [], "skipped"),
    (".agent/agents/big.md", MIB + 1, [], "larger than 1024 KiB"),
    ("agent.py", 4 * MIB + 1, ["--agent", "agent.py"], "larger than 4096 KiB"),
    ("agent.zip", 64 * MIB + 1, ["--agent", "agent.zip"], "larger than 65536 KiB"),
    ("stdin", 64 * MIB + 1, [], "larger than 64 MiB"),
]


@pytest.mark.parametrize(("name", "content", "flags", "message"), FILES, ids=[case[0] for case in FILES])
def test_the_agent_refuses(world, chat_model, name, content, flags, message):
    path, request = world.workspace / name, world.workspace / "stdin"
    request.write_text("hello")
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("w") as file:
        file.truncate(content) if isinstance(content, int) else file.write(content)
    command = [STRANDS, "--model", "litellm/test", "--memory", "off", *flags, "-p"]
    with request.open() as stdin:
        ran = run(world, command, {"LITELLM_BASE_URL": chat_model("ok").url}, stdin)
    assert ran.returncode in (0, 1) and message in ran.stderr, ran.stderr[:500]


SCRIPTS = {
    "script": (f"echo {nested('$(', ':', ')')}", "limit of 64"),
    "arithmetic": ("a=a; echo $((a))", "recursion"),
    "references": ("declare -n a=b b=a; a=1", "circular"),
    "name": (f"touch /tmp/{'a' * 256}", "too long"),
    "links": ("cd /tmp; ln -s a a; cat a", "levels of symbolic links"),
    "printf": ("printf %134217729d 1", "limit of 134217728"),
    "pattern": ("cd /tmp; printf %1048577s '' | tr ' ' . >p; grep -f p p", "too big"),
    "repeat": ("echo | grep -E 'a{32768}'", "too big"),
    "compiled": ("echo | grep -E '(.{30000}){30000}'", "too big"),
    "glob": (f"rg -g '{'{a,b}' * 11}' x /tmp", "1024 alternatives"),
    "awk": (f"awk 'BEGIN {{ print {nested('(', '1', ')')} }}'", "nested"),
    "find": (f"find /tmp {nested('! ', '-true', '')}", "nested"),
    "bc": (f"echo '{nested('(', '1', ')')}' | bc", "nested"),
    "jq": (f"jq -n '{nested('[', '1', ']')}'", "1024 brackets"),
    "json": (f"echo '{nested('[', '1', ']')}' | jq .", "depth"),
    "yaml": (f"echo '{nested('[', '1', ']')}' | yq .", "recursion limit"),
    "lua": ("""lua -e 'string.find("", ("()"):rep(33))'""", "too many captures"),
}


@pytest.mark.parametrize("name", SCRIPTS)
def test_the_shell_refuses(world, name):
    script, message = SCRIPTS[name]
    ran = run(world, [STRANDS.with_name("strands-shell"), "-c", script], {})
    assert 0 <= ran.returncode < 128 and message in ran.stderr, ran.stderr[:200] + ran.stderr[-200:]
