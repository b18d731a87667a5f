"""Nothing that was shown or saved is lost to `kill -9` or a full disk.

This is the short form, in which a limit on file sizes stands in for the disk. `.ci/durability` runs the full one.
"""

import contextlib
import json
import os
import random
import resource
import subprocess
import threading
import time

import pytest
from conftest import STRANDS

IS_FULL_FORM = "STRANDS_FULL_DURABILITY" in os.environ
KILLS_A_SESSION = 10
SESSION = ["--session-id", "s"]
ASK = [*SESSION, "--output-format", "stream-json", "-p"]
PAGE = 4096
BODY = "a line of the file\n" * 600
FACT = "The user drinks green tea."


def start(world, model, *args, max_file_bytes=None, stdin=subprocess.DEVNULL):
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (max_file_bytes, max_file_bytes))

    return subprocess.Popen(
        [STRANDS, "--model", "litellm/test", *args],
        cwd=world.workspace,
        env=world.environment() | {"LITELLM_BASE_URL": model.url, "TERM": "dumb"},
        stdin=stdin,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=None if max_file_bytes is None else limit,
        # Python ignores SIGXFSZ. With that passed on, a write past the limit fails as on a full disk.
        restore_signals=False,
        start_new_session=True,
    )


def type_into_chat(world, model, line, max_file_bytes):
    keyboard, terminal = os.openpty()
    with open(keyboard, "wb", buffering=0) as keys, open(terminal, "rb") as stdin:
        keys.write(f"{line}\nexit\n".encode())
        chat = start(world, model, "--session", "off", "--memory", "off", max_file_bytes=max_file_bytes, stdin=stdin)
        return "".join(chat.communicate(timeout=10))


def events(output):
    return [json.loads(line) for line in output.splitlines(keepends=True) if line.endswith("\n")]


def shown_in(output):
    """The messages, results and streams in a run's output, as (kind, text) pairs."""
    shown, reply = set(), ""
    for event in events(output):
        if event["type"] in ("modelCallStarted", "replyDiscarded"):
            reply = ""
        if event["type"] == "textDelta":
            reply += event["text"]
        if event["type"] == "toolOutput":
            shown |= {("tool", line) for line in event["text"].splitlines()}
        blocks = event["message"]["content"] if event["type"] == "messageAdded" else []
        shown |= {(event["message"]["role"], block["text"]) for block in blocks if "text" in block}
        shown |= {("call", canonical(block["toolUse"]["input"])) for block in blocks if "toolUse" in block}
        if event["type"] == "toolFinished":
            [block] = event["result"]["content"]
            shown.add(("tool", block["text"] if "text" in block else canonical(block["json"])))
    return shown | ({("assistant", reply)} if reply else set())


def canonical(value):
    return json.dumps(value, separators=(",", ":"))


def check_resumes_with(world, chat_model, shown):
    model = chat_model("Resumed.")
    ran = world.strands(*SESSION, "-p", "resume", model=model)
    assert ran.returncode == 0 and "damaged" not in ran.stderr, ran.stderr
    messages, sent = model.requests[0]["messages"], []
    calls = [call for message in messages for call in message.get("tool_calls", [])]
    for message in messages:
        content = message.get("content") or ""
        sent.append((message["role"], content if isinstance(content, str) else "".join(p["text"] for p in content)))
    sent += [("call", canonical(json.loads(call["function"]["arguments"]))) for call in calls]
    replies = [text for kind, text in sent if kind == "assistant" and text.startswith("Answer")]
    assert len({text.split()[0] for text in replies}) == len(replies), "a reply was doubled"
    for kind, text in shown:
        assert any(kind == sent_kind and text in sent_text for sent_kind, sent_text in sent), (kind, text[:200])
    assert [call["id"] for call in calls] == [m["tool_call_id"] for m in messages if m["role"] == "tool"]


@pytest.mark.parametrize("session", range(20 if IS_FULL_FORM else 2))
def test_a_killed_session_resumes_with_all_that_was_shown(world, chat_model, session):
    def script(turn):
        model = chat_model(
            ("shell", {"command": f"for n in 1 2 3 4 5 6; do echo line-{turn}-$n | tee -a log; sleep 0.02; done"}),
            ("write", {"path": "kept", "content": f"written {turn}\n"}),
            ("edit", {"path": "kept", "old_str": "written", "new_str": "edited"}),
            ("shell", {"command": f"echo {turn}b | tee -a log"}),
            f"Answer-{turn} comes a word at a time, and slowly.",
        )
        model.pace = 0.01
        return model

    def run(turn):
        return start(world, script(turn), "--memory", "off", *ASK, f"Request {turn}.")

    kept, log = world.workspace / "kept", world.workspace / "log"
    kept.write_text("original\n")
    began = time.monotonic()
    whole, errors = run("first").communicate()
    lines, seconds, shown = len(events(whole)), time.monotonic() - began, shown_in(whole)
    assert {kind for kind, _ in shown} == {"user", "assistant", "call", "tool"}, errors

    chance, turn, kills = random.Random(session), 0, 0
    while kills < KILLS_A_SESSION:
        turn += 1
        before, process = kept.read_text(), run(turn)
        # Counting lines spreads the moments over the run on a machine of any speed.
        output = "".join(process.stdout.readline() for _ in range(chance.randrange(lines)))
        time.sleep(chance.random() ** 3 * 4 * seconds / lines)
        process.kill()
        shown |= shown_in(output + process.stdout.read())
        process.communicate()
        kills += process.returncode == -9
        check_resumes_with(world, chat_model, shown)
        assert kept.read_text() in (before, f"written {turn}\n", f"edited {turn}\n")

    commands = log.read_text().split()
    assert len(commands) == len(set(commands)), "a command ran twice"
    rewound = world.strands("rewind", "1", "--force", *SESSION)
    assert (kept.read_text(), log.exists()) == ("original\n", False), rewound


@pytest.mark.parametrize(
    ("reply", "kind"),
    [("Answer " + "and more " * 500, "textDelta"), (("shell", {"command": "seq 9000 9003; sleep 60"}), "toolOutput")],
    ids=["reply", "command"],
)
def test_what_was_streaming_is_kept(world, chat_model, reply, kind):
    model = chat_model(reply)
    model.pace = 0.05
    process, output = start(world, model, "--memory", "off", *ASK, "Go."), ""
    for line in process.stdout:
        output += line
        if json.loads(line)["type"] == kind:
            process.kill()
    process.communicate()
    assert process.returncode == -9
    check_resumes_with(world, chat_model, shown_in(output))


@pytest.fixture
def disk(tmp_path):
    """Gives a context with so many pages of room, whose value is the limit on a file's size, if that is the means."""
    if not IS_FULL_FORM:
        yield lambda pages: contextlib.nullcontext(pages * PAGE)
        return

    @contextlib.contextmanager
    def filled(pages):
        filler = tmp_path / "filler"
        filler.write_bytes(bytes((os.statvfs(tmp_path).f_bavail - pages) * PAGE))
        yield None
        filler.unlink()

    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=1m", "tmpfs", tmp_path], check=True)
    for name in ("home", "workspace"):
        (tmp_path / name).mkdir()
    yield filled
    subprocess.run(["umount", "--lazy", tmp_path], check=True)


@pytest.mark.parametrize("pages", range(40) if IS_FULL_FORM else [0, 1, 2, 3, 7])
def test_a_full_disk_is_reported_and_loses_nothing(world, disk, chat_model, pages):
    files = {name: world.workspace / name for name in ("edited", "linked", "written", "earlier")}
    for path in files.values():
        path.write_text(f"old\n{BODY}")
    # A file with a second name is changed in place.
    os.link(files["linked"], world.workspace / "link")
    config = world.home / ".strands/cli/config.json"
    config.parent.mkdir(parents=True)
    config.write_text(f'// {"a comment " * 500}\n{{"settings": {{"animations": true}}}}\n')
    settings = config.read_text()
    first = chat_model(("write", {"path": "earlier", "content": "new"}), "Noted.")
    shown = shown_in(start(world, first, *ASK, "I drink green tea.").communicate()[0])

    growth = "new " * 1200
    model = chat_model(
        ("edit", {"path": "edited", "old_str": "old", "new_str": growth}),
        ("edit", {"path": "linked", "old_str": "old", "new_str": growth}),
        ("write", {"path": "written", "content": f"{growth}\n"}),
        "Changed.",
    )
    asked = threading.Event()

    def extract(request):
        if "tools" in request:
            asked.wait(5)
            return None
        asked.set()
        return json.dumps([{"content": FACT}])

    model.aside = extract
    with disk(pages) as max_file_bytes:
        process = start(world, model, *ASK, "Change them.", max_file_bytes=max_file_bytes)
        output, errors = process.communicate()
        said = type_into_chat(world, model, "/settings animations false", max_file_bytes)

    def names_the_cause(text):
        return "No space left" in text or "File too large" in text

    assert process.returncode == 0 or (process.returncode == 1 and names_the_cause(errors)), errors
    shown |= shown_in(output)
    results = "".join(text for kind, text in shown if kind == "tool")
    for name, new in [("edited", f"{growth}\n{BODY}"), ("linked", f"{growth}\n{BODY}"), ("written", f"{growth}\n")]:
        content = files[name].read_text()
        assert content in (f"old\n{BODY}", new), f"{name} is damaged"
        assert content == new or (f" {name}." not in results and names_the_cause(results + errors)), name
    assert {path.name for path in world.workspace.iterdir()} == {*files, "link", ".agent"}

    assert config.read_text() in (settings, settings.replace("true", "false"))
    assert config.read_text() != settings or names_the_cause(said), said

    memory = world.workspace / ".agent/memory"
    facts = [path.read_text() for path in memory.glob("*.md")]
    queued = "".join(path.read_text() for path in world.home.glob(".strands/memory/*/queue-v1/*"))
    assert facts == [f"{FACT}\n"] or (not facts and "green tea" in queued)
    assert not memory.exists() or (memory / ".gitignore").read_text() == "*\n"

    check_resumes_with(world, chat_model, shown)
    rewound = world.strands("rewind", "1", "--force", *SESSION)
    assert files["earlier"].read_text() == f"old\n{BODY}", rewound
    if files["edited"].read_text() != f"old\n{BODY}":
        assert "checkpoint" in output + errors, "a change that cannot be rewound was not reported"
