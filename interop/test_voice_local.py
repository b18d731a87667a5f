"""Local speech with real sound: espeak-ng speaks and whisper-tiny listens, through the voice crate's example."""

import math
import random
import re

import debian
import pytest
from conftest import STRANDS
from speech import RATE, REPLY, results, save, silence, spoken, whisper

SPEECH = STRANDS.parent / "examples/speech"


@pytest.fixture(scope="module", autouse=True)
def espeak():
    debian.program("espeak-ng")


@pytest.fixture(scope="module")
def model():
    return whisper("tiny")


def words(text):
    return re.findall(r"\w+", text.lower())


def test_a_spoken_request_calls_a_tool_and_the_spoken_reply_transcribes_back(model, world, tmp_path):
    request = "Please open the main file and tell me what the first function does."
    heard, said = save(tmp_path / "in.wav", silence(0.5) + spoken(request)), tmp_path / "out.wav"
    world.env = {"STRANDS_AUDIO_INPUT": str(heard), "STRANDS_AUDIO_OUTPUT": str(said)}
    events = results(SPEECH, "talk", model, env=world.environment())

    asked, answer = (event["transcript"] for event in events if event["type"] == "bidi_transcript_block")
    assert words(asked) == words(request)
    (result,) = (event["tool_result"] for event in events if event["type"] == "tool_result")
    assert result["content"] == [{"text": answer}]
    assert answer == "The first function opens the window and waits for a key."
    (back,) = results(SPEECH, "listen", model, said)
    assert words(" ".join(back["utterances"])) == words(answer)


def test_no_words_are_made_up_from_silence_or_noise(model, tmp_path):
    noise, times = random.Random(1), range(3 * RATE)
    sounds = {
        "silence": silence(3),
        "hiss": [round(noise.gauss(0, 2000)) for _ in times],
        "hum": [round(5000 * math.sin(math.tau * 120 * time / RATE) + noise.gauss(0, 200)) for time in times],
    }
    files = [save(tmp_path / f"{name}.wav", samples) for name, samples in sounds.items()]
    assert [each["utterances"] for each in results(SPEECH, "listen", model, *files)] == [[], [], []]
    assert [each["text"] for each in results(SPEECH, "transcribe", model, *files)] == ["", "", ""]


def test_a_turn_of_over_30_seconds_is_one_utterance_with_all_its_parts(model, tmp_path):
    days = ["Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday"]
    jobs = ["write a letter", "paint the door", "wash the car", "read a book", "call my sister", "walk", "sleep"]
    plans = (
        f"on {day} morning I would really like to {job} before we go out" for day, job in zip(days, jobs, strict=True)
    )
    samples = spoken(" and then ".join(plans))
    assert len(samples) > 30 * RATE
    (heard,) = results(SPEECH, "listen", model, save(tmp_path / "long.wav", samples))
    (text,) = heard["utterances"]
    assert re.findall("|".join(days), text) == days


def test_the_echo_is_removed_and_the_agent_does_not_interrupt_itself(tmp_path):
    reply = spoken(REPLY, "en-us+f3")
    while reply[-1] == 0:
        reply.pop()
    files = save(tmp_path / "reply.wav", reply), save(tmp_path / "nobody.wav", [0] * (len(reply) + RATE))
    (room,) = results(SPEECH, "room", *files)
    assert room["removed_db"] >= 24
    assert room["barge_ins"] == 0
    # Nor did it pause: the reply starts 10 ms in, and takes 40 ms to be heard.
    assert room["silent_from_ms"] == pytest.approx(len(reply) * 1000 / RATE + 50, abs=5)


@pytest.mark.parametrize("onset", [1.0, 2.5, 4.1, 5.3])
def test_an_interruption_stops_playback_within_100_ms(tmp_path, onset):
    reply = save(tmp_path / "reply.wav", spoken(REPLY, "en-us+f3"))
    person = save(tmp_path / "person.wav", silence(onset) + spoken("No, wait, that is the wrong file.") + silence(1))
    (room,) = results(SPEECH, "room", reply, person)
    assert room["barge_ins"] == 1
    assert room["silent_from_ms"] <= onset * 1000 + 100
