"""A program on a pseudo-terminal that answers its questions at once, as a real terminal would."""

import contextlib
import fcntl
import os
import re
import select
import signal
import struct
import subprocess
import termios
import time
from collections.abc import Callable
from pathlib import Path

PATIENCE_S = 120
ESCAPES = re.compile(rb"\x1b(\[[0-?]*[ -/]*[@-~]|[]P_].*?(\x07|\x1b\\)|[()]?.)", re.DOTALL)
ANSWERS = {
    b"\x1b[6n": b"\x1b[1;1R",
    b"\x1b[c": b"\x1b[?62;22c",
    b"\x1b]10;?": b"\x1b]10;rgb:dddd/dddd/dddd\x1b\\",
    b"\x1b]11;?": b"\x1b]11;rgb:1111/1111/1111\x1b\\",
}
QUESTIONS = re.compile(b"|".join(map(re.escape, ANSWERS)))


class Terminal:
    def __init__(self, command: list[str], cwd: Path, env: dict[str, str], columns: int, rows: int) -> None:
        self.fd, theirs = os.openpty()
        self.resize(columns, rows)
        self.output = bytearray()
        self.launched = time.perf_counter()
        self.process = subprocess.Popen(
            ["setsid", "--ctty", *command],
            cwd=cwd,
            env={"TERM": "xterm-256color", "COLORTERM": "truecolor"} | env,
            stdin=theirs,
            stdout=theirs,
            stderr=theirs,
        )
        os.close(theirs)

    def resize(self, columns: int, rows: int) -> None:
        fcntl.ioctl(self.fd, termios.TIOCSWINSZ, struct.pack("4H", rows, columns, 0, 0))

    def press(self, keys: str) -> None:
        os.write(self.fd, keys.encode())

    def read(self, timeout_s: float) -> None:
        if select.select([self.fd], [], [], timeout_s)[0]:
            chunk = os.read(self.fd, 1 << 16)
            self.output += chunk
            for question in QUESTIONS.findall(chunk):
                os.write(self.fd, ANSWERS[question])

    def read_for(self, seconds: float) -> None:
        deadline = time.perf_counter() + seconds
        while (left := deadline - time.perf_counter()) > 0:
            self.read(left)

    def wait(self, holds: Callable[[str], object], start: int = 0) -> float:
        """Reads until the text written since byte `start` satisfies `holds`, and returns the time."""
        deadline = time.perf_counter() + PATIENCE_S
        while not holds(text := ESCAPES.sub(b"", self.output[start:]).decode(errors="replace")):
            if time.perf_counter() > deadline:
                raise TimeoutError(f"the terminal ends with {text[-600:]!r}")
            self.read(1)
        return time.perf_counter()

    def close(self) -> None:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()
        os.close(self.fd)
