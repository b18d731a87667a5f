"""`/voice` in the real chat, on a pseudo-terminal, with a pipe as the microphone and a WAV file as the speaker."""

import array
import json
import os
import re
import signal
import socket
import sys
import time

import debian
import pyte
import pytest
import speech_servers
from conftest import ROOT, STRANDS
from speech import RATE, results, spoken, whisper
from speech_servers import HEARD, SERVERS, slow

sys.path.append(str(ROOT / "bench"))
from terminal import PATIENCE_S, Terminal

SPEECH = STRANDS.parent / "examples/speech"
DEVICE_RATE = 48000


class Chat(Terminal):
    def __init__(self, world, model, **settings):
        config = world.home / ".strands/cli/config.json"
        config.parent.mkdir(parents=True)
        config.write_text(json.dumps({"settings": {"animations": False} | settings}))
        command = [str(STRANDS), "--model", "litellm/test", "--memory", "off"]
        super().__init__(command, world.workspace, world.environment() | {"LITELLM_BASE_URL": model.url}, 120, 40)
        self.config, self.screen = config, pyte.Screen(120, 40)
        self.stream = pyte.ByteStream(self.screen)
        self.shows("ready")

    def text(self):
        # pyte would print the end of the sequences that set the keyboard's mode.
        self.stream.feed(re.sub(rb"\x1b\[[<>]\d*u", b"", self.output))
        self.output.clear()
        return "\n".join(self.screen.display)

    def until(self, holds):
        deadline = time.monotonic() + PATIENCE_S
        while not holds():
            assert time.monotonic() < deadline, self.text()
            self.read(0.05)
        return self

    def shows(self, text):
        return self.until(lambda: text in self.text())

    def keys(self, keys):
        self.press(keys)
        return self

    def enter(self, line):
        return self.keys(line).shows(line).keys("\r")

    def holds(self, path):
        descriptors = f"/proc/{self.process.pid}/fd"
        return str(path) in {os.path.realpath(f"{descriptors}/{name}") for name in os.listdir(descriptors)}


@pytest.fixture
def chat(world):
    started = []
    yield lambda *arguments, **settings: started.append(Chat(world, *arguments, **settings)) or started[-1]
    for each in started:
        each.close()


class Devices:
    def __init__(self, directory):
        self.microphone, self.speaker = directory / "microphone", directory / "speaker.wav"
        os.mkfifo(self.microphone)

    def say(self, text):
        samples = spoken(text)
        count = len(samples) * DEVICE_RATE // RATE // 480 * 480
        # Interpolated, since repeating samples would add a rasp that no microphone does.
        places = (divmod(at * RATE, DEVICE_RATE) for at in range(count))
        after = [*samples[1:], 0]
        sound = [samples[at] + (after[at] - samples[at]) * part // DEVICE_RATE for at, part in places]
        self.microphone.write_bytes(array.array("h", sound))

    def played(self):
        return self.speaker.read_bytes()[44:]

    def has_fallen_silent(self):
        played = self.played()
        return any(played) and not any(played[-2 * DEVICE_RATE :])


@pytest.fixture
def devices(world, tmp_path):
    debian.program("espeak-ng")
    devices = Devices(tmp_path)
    world.env |= {"STRANDS_AUDIO_INPUT": str(devices.microphone), "STRANDS_AUDIO_OUTPUT": str(devices.speaker)}
    return devices


@pytest.fixture(params=SERVERS)
def server(request, world, tmp_path):
    server = SERVERS[request.param](tmp_path)
    server.name, world.env = request.param, world.env | server.environment()
    yield server
    server.close()
    assert server.faults == []


def words(text):
    return re.findall(r"\w+", text.lower())


def prompt(model):
    """The first, without what the harness adds to it."""
    content = next(message["content"] for message in model.requests[0]["messages"] if message["role"] == "user")
    text = content if isinstance(content, str) else "".join(part["text"] for part in content)
    return re.sub(r"<system-reminder>.*?</system-reminder>", "", text, flags=re.DOTALL).strip()


def test_a_spoken_request_calls_a_tool_and_the_spoken_reply_transcribes_back(world, chat, chat_model, devices):
    request, reply = "What is the weather in London today?", "It is cold in London today."
    (world.workspace / "weather.txt").write_text("cold\n")
    model = chat_model(("read", {"path": "weather.txt"}), reply)
    talk = chat(model, voiceModel=str(whisper("tiny")), voiceReplies=True)
    talk.enter("/voice on").shows("mic listening")
    devices.say(request)
    talk.shows(reply).until(devices.has_fallen_silent).enter("/voice off").shows("Voice is off.")

    assert words(prompt(model)) == words(request)
    assert "cold" in model.results()[0]
    (back,) = results(SPEECH, "listen", whisper("tiny"), devices.speaker)
    assert words(" ".join(back["utterances"])) == words(reply)
    assert "mic" not in talk.text() and not talk.holds(devices.microphone)


@slow
def test_a_service_hears_for_the_chat_and_reads_its_reply(chat, chat_model, devices, server):
    model = chat_model("It is **sunny**. Take a hat.")
    talk = chat(model, voiceService=server.name, voiceReplies=True, voiceTurn="fast")
    talk.enter("/voice on").shows("mic listening").keys(" ").shows("mic muted")
    devices.say("This is private, and nobody may hear it.")
    talk.read_for(1.5)  # The pipe still holds the last of it.
    assert (server.calls[0].loud_seconds, server.calls[0].turn) == (0, "HIGH" if server.name == "bedrock" else 300)

    talk.keys(" ").shows("mic listening")
    devices.say("Hello")
    talk.shows("Take a hat.").until(lambda: sum(len(call.texts) for call in server.calls) == 2)
    assert prompt(model) == HEARD
    assert [call.texts for call in server.calls] == [[], ["It is sunny."], ["Take a hat."]]
    talk.until(devices.has_fallen_silent)


@pytest.mark.parametrize("server", ["openai"], indirect=True)
def test_the_microphone_is_open_only_while_the_screen_shows_it(world, chat, chat_model, devices, server, tmp_path):
    editor = tmp_path / "editor"
    editor.write_text(f"#!/bin/sh\nls -l /proc/$PPID/fd > {tmp_path}/partial; mv {tmp_path}/partial {tmp_path}/open\n")
    editor.chmod(0o755)
    world.env["EDITOR"] = f"exec {editor}"
    talk = chat(chat_model("Hello."), voiceService="openai")
    talk.enter("/voice").shows("Spoken replies")
    assert not talk.holds(devices.microphone) and server.calls == []

    talk.keys("\r").shows("mic listening").keys(" ").shows("mic muted").keys("\x1b[B" * 4 + "\r").shows("patient")
    talk.until(lambda: len(server.calls) == 2 and server.calls[1].turn == 1200)
    assert json.loads(talk.config.read_text())["settings"]["voiceTurn"] == "patient"
    talk.keys("\x1b").until(lambda: "Spoken replies" not in talk.text())
    talk.enter("Hi there").shows("Hello.").enter("/voice status").shows("Voice is muted. Service: OpenAI Realtime.")
    assert not any(devices.played())

    talk.keys("\x07").until((tmp_path / "open").exists).until(lambda: talk.holds(devices.microphone))
    listing = (tmp_path / "open").read_text()
    assert "eventpoll" in listing and str(devices.microphone) not in listing


@pytest.mark.parametrize("server", ["openai"], indirect=True)
@slow
def test_a_lost_service_ends_voice_and_not_the_chat(chat, chat_model, devices, server):
    talk = chat(chat_model("Hello."), voiceService="openai")
    talk.enter("/voice on").shows("mic listening")
    server.refuse()
    server.calls[0].cut()
    talk.shows("mic reconnecting").shows("6 attempts").shows("Voice is off.").enter("Hi there").shows("Hello.")
    assert not talk.holds(devices.microphone)


@pytest.mark.parametrize("server", ["openai"], indirect=True)
def test_what_is_heard_is_no_command_and_no_approval(world, chat, chat_model, devices, server, monkeypatch):
    model = chat_model(("shell", {"command": "touch asked"}))
    talk = chat(model, voiceService="openai")
    talk.enter("/voice on").shows("mic listening")

    def hear(text):
        monkeypatch.setattr(speech_servers, "HEARD", text)
        devices.say("Hello")
        return talk.shows("mic hearing").shows("mic listening")

    hear(" ... ♪")
    hear(" /!touch heard").shows("Allow once")
    hear("y")
    hear("/exit").enter("/voice off").shows("Voice is off.").shows("Allow once")
    assert prompt(model) == "touch heard"
    assert not (world.workspace / "asked").exists() and not (world.workspace / "heard").exists()


@pytest.mark.parametrize("server", ["openai"], indirect=True)
def test_sound_goes_only_to_the_service_that_was_announced(chat, chat_model, devices, server):
    talk = chat(chat_model(), voiceModel=str(whisper("tiny")))
    talk.enter("/voice on").shows("no sound leaves this machine").shows("mic listening")
    talk.config.write_text(json.dumps({"settings": {"voiceService": "openai"}}))  # As another chat would.
    talk.enter("/settings voiceReplies true").shows("is now OpenAI Realtime").shows("Voice is off.")
    assert server.calls == [] and not talk.holds(devices.microphone)


@pytest.mark.parametrize("server", ["openai"], indirect=True)
def test_the_lowest_screen_still_shows_the_microphone(chat, chat_model, devices, server):
    talk = chat(chat_model(), voiceService="openai")
    talk.enter("/voice on").shows("mic listening")
    for rows in 3, 2, 1:
        talk.text()
        talk.screen.resize(rows, 120)
        talk.screen.reset()
        talk.resize(120, rows)
        talk.shows("mic listening")


@pytest.fixture
def companion(world, tmp_path):
    """A silent `strands-audio`. Gives the id of its process, while that lives."""
    program, noted = tmp_path / "strands-audio", tmp_path / "pid"
    loop = "while sys.stdin.buffer.read(960): time.sleep(0.01); os.write(1, bytes(960))"
    program.write_text(f"#!{sys.executable}\nimport os, sys, time\nos.symlink(str(os.getpid()), '{noted}')\n{loop}\n")
    program.chmod(0o755)
    world.env["PATH"] = f"{tmp_path}:{os.environ['PATH']}"

    def pid():
        number = os.readlink(noted) if noted.is_symlink() else None
        return number and os.path.exists(f"/proc/{number}/fd/0") and int(number)

    return pid


@pytest.mark.parametrize("server", ["openai"], indirect=True)
def test_the_companion_ends_with_a_chat_that_is_killed(chat, chat_model, companion, server):
    talk = chat(chat_model(), voiceService="openai")
    talk.enter("/voice on").shows("mic listening").until(companion)
    talk.process.kill()
    deadline = time.monotonic() + PATIENCE_S
    while companion():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def test_the_microphone_is_drained_and_watched_during_a_download(world, chat, chat_model, companion):
    with socket.create_server(("127.0.0.1", 0)) as hub:
        world.env |= {"HF_ENDPOINT": f"http://127.0.0.1:{hub.getsockname()[1]}", "HF_HUB_ETAG_TIMEOUT": "600"}
        talk = chat(chat_model("Hello."))
        talk.enter("/voice on").shows("mic starting")
        hub.settimeout(PATIENCE_S)
        with hub.accept()[0]:
            os.kill(companion(), signal.SIGKILL)
            talk.shows("ended unexpectedly").shows("Voice is off.").enter("Hi there").shows("Hello.")


def test_missing_credentials_are_named_and_the_chat_goes_on(chat, chat_model, devices):
    talk = chat(chat_model("Hello."), voiceService="google")
    talk.enter("/voice on").shows("GEMINI_API_KEY").shows("Voice is off.").enter("Hi there").shows("Hello.")


def test_a_missing_companion_is_named_and_the_chat_goes_on(world, chat, chat_model):
    world.env["PATH"] = "/usr/bin:/bin"
    talk = chat(chat_model("Hello."))
    talk.enter("/voice on").shows("strands-audio").shows("cargo install").enter("Hi there").shows("Hello.")
    talk.enter("/voice loud").shows("type /voice [on|off|status]")
