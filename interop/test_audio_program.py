"""`strands-audio` against ALSA itself, whose file plugin stands in for a sound card. `.ci/audio` builds it."""

import array
import math
import subprocess
import time

import pytest
from conftest import ROOT

PROGRAM = ROOT / "audio/target/debug/strands-audio"
pytestmark = pytest.mark.skipif(not PROGRAM.exists(), reason="strands-audio is not built; run .ci/audio")


@pytest.fixture
def start(tmp_path):
    started = []

    def start(config, **variables):
        (tmp_path / "alsa.conf").write_text(config)
        env, pipe = {"ALSA_CONFIG_PATH": str(tmp_path / "alsa.conf")} | variables, subprocess.PIPE
        started.append(subprocess.Popen([PROGRAM], env=env, stdin=pipe, stdout=pipe, stderr=pipe, bufsize=-1))
        return started[-1]

    yield start
    for program in started:
        program.kill()
        program.wait()


def card(capture, playback):
    return f"pcm.default {{ type asym; capture.pcm {{ {capture} }}; playback.pcm {{ {playback} }} }}"


def test_it_records_in_mono(start, tmp_path):
    # The card's format is stereo floats at 48 kHz.
    tone = [0.25 * math.sin(math.tau * 1000 * index / 48000) for index in range(48000) for _ in range(2)]
    (tmp_path / "in.raw").write_bytes(array.array("f", tone).tobytes())
    capture = f'type file; slave.pcm {{ type null }}; file "/dev/null"; infile "{tmp_path}/in.raw"'
    heard = array.array("h", start(card(capture, "type null")).stdout.read(2 * 9600))[4800:]
    assert max(heard) == pytest.approx(8192, rel=0.01)
    assert sum(heard[index] < 0 <= heard[index + 1] for index in range(4799)) in (99, 100)


def test_it_plays(start, tmp_path):
    # This card has no clock and takes silence as fast as it can, so only the first sound is kept.
    keep = f"/usr/bin/tr -d '\\\\000' | (/usr/bin/head -c 4000 > {tmp_path}/out; /bin/cat > /dev/null)"
    program = start(card("type null", f'type file; slave.pcm {{ type null }}; file "|{keep}"'))
    played, deadline = tmp_path / "out", time.monotonic() + 30
    while not played.exists() or played.stat().st_size < 4000:
        assert time.monotonic() < deadline
        program.stdin.write(array.array("h", [12345] * 480).tobytes())
        program.stdin.flush()
        program.stdout.read(960)
    assert array.array("f", [12345 / 32768]).tobytes().strip(b"\0") * 100 in played.read_bytes()


@pytest.mark.parametrize("end", ["stdin", "stdout"])
def test_it_ends_when_its_parent_lets_go(start, end):
    program = start(card("type null", "type null"))
    assert len(program.stdout.read(960)) == 960
    getattr(program, end).close()
    if end == "stdin":
        program.stdout.read()
    assert program.wait(timeout=30) == 0


@pytest.mark.parametrize(
    ("variables", "message"),
    [({}, "error: cannot open the "), ({"STRANDS_MICROPHONE": "x"}, "error: there is no microphone `x`")],
)
def test_a_missing_device_is_named_on_the_last_line(start, variables, message):
    program = start("", **variables)
    assert program.stderr.read().decode().splitlines()[-1].startswith(message)
    assert program.wait() == 1
