"""The speech services: Strands' own agent and ours hold the same conversation with each stand-in."""

import array
import json
import math
import subprocess
import sys
import threading
import wave
from pathlib import Path

import pytest
from conftest import CACHE, STRANDS
from speech_servers import DROP, HEARD, KEY, SERVERS, SOUND, STORY, TOKEN, slow

OURS = [STRANDS.parent / "examples/converse"]
# AWS's client for Nova Sonic needs Python 3.12. `.ci/voice` installs it.
PYTHON_FOR_NOVA = CACHE / "python3.12/bin/python"
VOICES = {"bedrock": "tiffany", "openai": "cedar", "google": "Charon"}
pytestmark = pytest.mark.parametrize("service", SERVERS)


@pytest.fixture
def server(service, tmp_path):
    server = SERVERS[service](tmp_path)
    yield server
    server.close()
    assert server.faults == []


class Client:
    def __init__(self, command, env):
        pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
        self.process, self.events = subprocess.Popen(command, env=env, text=True, **pipes), []
        self.watchdog = threading.Timer(60, self.process.kill)
        self.watchdog.daemon = True
        self.watchdog.start()

    def send(self, line):
        print(line, file=self.process.stdin, flush=True)
        return self

    def until(self, kind, **fields):
        for line in self.process.stdout:
            self.events.append(json.loads(line))
            if self.events[-1].items() >= ({"type": kind} | fields).items():
                return self
        raise AssertionError(f"no {kind} in {self.events}: {self.process.stderr.read()}")

    def said(self, words):
        return self.until("bidi_transcript_block", transcript=words)

    def finish(self):
        self.process.stdin.close()
        self.events += map(json.loads, self.process.stdout)
        self.watchdog.cancel()
        return self.process.wait(), self.process.stderr.read()

    def all(self, kind, *fields):
        return [tuple(event[field] for field in fields) for event in self.events if event.get("type") == kind]


def tone(path, rate):
    """A second of sound, and one of silence."""
    samples = [int(8000 * math.sin(2 * math.pi * 440 * index / rate)) for index in range(rate)] + [0] * rate
    with wave.open(str(path), "wb") as file:
        file.setparams((1, 2, rate, 0, "NONE", ""))
        file.writeframes(array.array("h", samples).tobytes())
    return path


@pytest.mark.parametrize("agent", ["upstream", "ours"])
def test_a_conversation_with_a_barge_in_and_a_tool(world, server, service, agent, tmp_path):
    command, rate = OURS, 44100
    if agent == "upstream":
        python = PYTHON_FOR_NOVA if service == "bedrock" else Path(sys.executable)
        if not python.exists():
            pytest.skip("AWS's client for Nova Sonic is not installed: run .ci/voice")
        command, rate = [python, Path(__file__).with_name("upstream_bidi.py")], 24000 if service == "openai" else 16000
    client = Client([*command, service], world.environment() | server.environment())
    client.send("Hello.").said("Hello.").send(STORY).until("bidi_audio_delta")
    client.send(tone(tmp_path / "question.wav", rate)).until("bidi_barge_in").said("It is sunny.")
    client.until("bidi_response_stop")
    assert client.finish()[0] == 0

    assert client.all("bidi_transcript_block", "role", "transcript") == [
        ("assistant", "Hello."),
        ("assistant", "Once upon"),
        ("user", HEARD),
        ("assistant", "It is sunny."),
    ]
    weather = {"toolUseId": "call-1", "name": "weather", "input": {"city": "Paris"}}
    assert client.all("bidi_tool_use_blocks", "tool_uses") == [([weather],)]
    assert client.all("bidi_audio_delta", "audio", "format", "channels") == [(SOUND, "pcm", 1)] * 3
    assert set(client.all("bidi_usage", "input_tokens", "output_tokens", "total_tokens")) == {(10, 5, 15)}
    (call,) = server.calls
    assert (call.system, call.tools, call.voice) == ("Be brief.", ["weather"], VOICES[service])
    assert "Sunny in Paris" in call.results[0]
    assert call.loud_seconds == pytest.approx(1, abs=0.03)
    if agent == "ours":
        assert (call.turn, call.is_closed) == ("LOW" if service == "bedrock" else 1200, True)


@slow
def test_history_outlives_a_drop_and_the_time_limit(world, server, service):
    client = Client([*OURS, service, "3"], world.environment() | server.environment())
    client.send("Hello.").said("Hello.").send(DROP).until("bidi_connection_restart", reason="timeout")
    client.until("bidi_connection_start").send("Again.").said("Again.")
    client.until("bidi_connection_restart", reason="scheduled").send("Bye.").said("Bye.")
    assert client.finish() == (0, "")
    (last,) = [call for call in server.calls if "Bye." in call.texts]
    assert last.history == [
        ("user", "Hello."),
        ("assistant", "Hello."),
        ("user", f"{DROP}\nAgain."),
        ("assistant", "Again."),
    ]


def test_an_image_is_sent_or_refused(world, server, service, tmp_path):
    (tmp_path / "a.png").write_bytes(b"\x89PNG\xff\xfe")
    ending = Client([*OURS, service], world.environment() | server.environment()).send(tmp_path / "a.png").finish()
    if service == "bedrock":
        assert ending == (1, "error: this model takes no images\n")
    else:
        assert (ending, server.calls[0].images) == ((0, ""), [b"\x89PNG\xff\xfe"])


def test_missing_and_wrong_credentials_are_named_and_not_shown(world, server, service):
    place = {name: value for name, value in server.environment().items() if "URL" in name or "SSL" in name}
    status, missing = Client([*OURS, service], world.environment() | place).finish()
    variable = {"bedrock": "AWS_ACCESS_KEY_ID", "openai": "OPENAI_API_KEY", "google": "GEMINI_API_KEY"}[service]
    assert status == 1 and variable in missing, missing

    status, refused = Client([*OURS, service], world.environment() | server.environment("a-wrong-secret")).finish()
    assert status == 1 and refused.startswith(f"error: {service}: ") and "[hidden]" in refused, refused
    assert "a-wrong-secret" not in refused and TOKEN not in refused and server.calls == []


@slow
def test_a_service_that_stays_away_is_given_up(world, server, service):
    client = Client([*OURS, service], world.environment() | server.environment())
    client.send("Hello.").said("Hello.")
    server.refuse()
    client.send(DROP).until("history")
    status, error = client.finish()
    assert status == 1 and "gave up after 6 attempts" in error and KEY not in error, error
    assert [message["content"] for message in client.events[-1]["messages"]][-1] == [{"text": DROP}]
