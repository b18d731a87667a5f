#!/usr/bin/env python3
"""Measures audio processing beside `pywebrtc-audio`, which Strands uses, and how long Whisper takes.

Both clean the same speech and its 40 ms echo at 48 kHz. Ours is the whole program, with resampling, playback, voice
detection and the simulated room; the peer's is its processing call alone. Run it after `source .ci/install-tools` and
`cargo build --release -p strands-voice --example speech`.
"""

import argparse
import resource
import statistics
import sys
import tempfile
import time
from importlib import import_module
from pathlib import Path

import numpy as np

sys.path.append(str(Path(__file__).resolve().parent.parent / "interop"))
from speech import RATE, REPLY, results, save, silence, spoken, whisper  # noqa: E402

DEVICE_RATE, ECHO_SECONDS = 48000, 0.04
REQUESTS = ["Run the tests again.", "Please open the main file and tell me what the first function does."]
# Transcription starts 0.2 s into a pause, and a balanced turn ends at 0.6 s.
PAUSE, END_OF_TURN = 0.2, 0.6


def children_cpu() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def ours(command: Path, reply: list[int], root: Path) -> tuple[float, float]:
    """The dB removed, and the seconds of CPU."""
    files = save(root / "reply.wav", reply), save(root / "nobody.wav", [0] * len(reply))
    before = children_cpu()
    (room,) = results(command, "room", *files)
    return room["removed_db"], children_cpu() - before


def peer(reply: list[int]) -> tuple[float, float]:
    count, delay = len(reply) * DEVICE_RATE // RATE, round(ECHO_SECONDS * DEVICE_RATE)
    far = np.fft.irfft(np.fft.rfft(reply), count) * count / len(reply)
    near = np.concatenate([np.zeros(delay), far[:-delay] / 2]) + np.random.default_rng(1).integers(-30, 31, count)
    stages = {"echo_cancellation": True, "noise_suppression": True, "auto_gain_control": True}
    processor = import_module("pywebrtc_audio").AudioProcessor(sample_rate=DEVICE_RATE, **stages)
    before = time.process_time()
    clean = processor.process(near.astype(np.int16), far.clip(-32768, 32767).astype(np.int16))
    cpu = time.process_time() - before
    return 10 * float(np.log10(np.mean(near**2) / np.mean(clean.astype(float) ** 2))), cpu


def stop_times(command: Path, reply: list[int], root: Path) -> list[int]:
    """From the onset of a person's speech until the room is rid of the reply, in ms of audio time."""
    played, words = save(root / "reply.wav", reply), spoken("No, wait, that is the wrong file.")
    times = []
    for onset in range(1000, 9000, 700):
        (room,) = results(command, "room", played, save(root / "person.wav", silence(onset / 1000) + words))
        times.append(max(0, room["silent_from_ms"] - onset))
    return times


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--command", type=Path, default=Path("target/release/examples/speech"))
    parser.add_argument("--models", nargs="+", default=["tiny", "base"], help="sizes of Whisper")
    parser.add_argument("--check", action="store_true", help="fail if a target is missed")
    args = parser.parse_args()
    reply = spoken(REPLY, "en-us+f3") * 2
    with tempfile.TemporaryDirectory() as directory:
        root, seconds = Path(directory), len(reply) / RATE
        rows = {"ours": ours(args.command, reply, root), "pywebrtc-audio": peer(reply)}
        for name, (removed, cpu) in rows.items():
            print(f"{name:15} removes {removed:.1f} dB of echo, with {cpu / seconds:.1%} of a core")
        stops = stop_times(args.command, reply, root)
        print(f"an interruption stops playback in {statistics.median(stops):.0f} ms, at worst {max(stops)} ms")

        requests = [spoken(text) for text in REQUESTS]
        files = [save(root / f"{index}.wav", samples) for index, samples in enumerate(requests)]
        for size in args.models:
            runs = results(args.command, "transcribe", whisper(size), *files * 3)
            for index, samples in enumerate(requests):
                taken = statistics.median(run["seconds"] for run in runs[index :: len(files)])
                print(
                    f"whisper-{size} takes {taken:.2f} s for {len(samples) / RATE:.1f} s of speech: "
                    f"the words come {max(END_OF_TURN, PAUSE + taken):.2f} s after it ends"
                )
    removed, cpu = rows["ours"]
    if args.check and (removed < 24 or cpu / seconds >= 0.05 or max(stops) > 100):
        sys.exit("missed: at least 24 dB, under 5% of a core, and playback stopped within 100 ms")


if __name__ == "__main__":
    main()
