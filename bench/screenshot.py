#!/usr/bin/env python3
"""Makes the README's picture: the real program on a real project, with a scripted model.

It needs the packages in interop/requirements.txt and the DejaVu fonts.
"""

import argparse
import json
import socket
import subprocess
import tempfile
from pathlib import Path

import pyte
from agents import environment
from PIL import Image, ImageDraw, ImageFont
from protocols import SSE, Json, chat_events
from scripted_model import ScriptedModel, response
from terminal import Terminal

CELL_WIDTH, CELL_HEIGHT, FONT_SIZE, MARGIN = 15, 32, 25, 24
# Terminals draw lines themselves, so that they join: left, right, up and down from the middle of a cell.
LINES = {"─": "lr", "│": "ud", "┼": "lrud", "╭": "rd", "╮": "ld", "╰": "ru", "╯": "lu"}
BRAILLE = [(0, 0), (0, 1), (0, 2), (1, 0), (1, 1), (1, 2), (0, 3), (1, 3)]

SOURCE = '''def backoff(attempt: int, base: float = 0.5, cap: float = 30.0) -> float:
    """Seconds to wait before this attempt, counted from 1."""
    delay = base * 2**attempt
    return min(delay, cap)
'''
TEST = """import unittest
from retry import backoff

class Backoff(unittest.TestCase):
    def test_doubles_up_to_the_cap(self):
        self.assertEqual([backoff(n) for n in (1, 2, 7)], [0.5, 1.0, 30.0])
"""
ANSWER = """Attempts count from **1**, so `2**attempt` doubled every wait. The test passes now:

| Attempt | Before | After |
|---|--:|--:|
| 1 | 1.0 s | 0.5 s |
| 2 | 2.0 s | 1.0 s |
"""
Reply = tuple[str, str | None, Json]
SCRIPT: list[Reply] = [
    ("", "read", {"path": "retry.py"}),
    ("", "edit", {"path": "retry.py", "old_str": "2**attempt", "new_str": "2 ** (attempt - 1)"}),
    ("", "shell", {"command": "python3 -m unittest -q 2>&1 | tail -n 3"}),
    (ANSWER, None, {}),
]


class Actor(ScriptedModel):
    """Gives each reply in turn: its text, and then a tool with its input."""

    def __init__(self, replies: list[Reply]) -> None:
        self.replies = list(enumerate(replies))
        super().__init__([], [])

    def _reply(self, client: socket.socket, path: str, body: bytes, began: float, received: float) -> None:
        if not path.endswith("/chat/completions"):
            return super()._reply(client, path, body, began, received)
        step, (text, tool, arguments) = self.replies.pop(0)
        call = {"id": f"call_{step}", "name": tool, "arguments": json.dumps(arguments)} if tool else None
        client.sendall(response(SSE, b"".join(chat_events(call, [text], len(body) // 4))))


def emulate(terminal: Terminal, columns: int, rows: int) -> pyte.Screen:
    screen = pyte.Screen(columns, rows)
    # The emulator does not know the request for unambiguous keys.
    pyte.ByteStream(screen).feed(bytes(terminal.output).replace(b"\x1b[>1u", b""))
    return screen


def draw(screen: pyte.Screen, paper: str, ink: str) -> Image.Image:
    faces = {(False, False): "", (True, False): "-Bold", (False, True): "-Oblique", (True, True): "-BoldOblique"}
    fonts = {style: ImageFont.truetype(f"DejaVuSansMono{face}.ttf", FONT_SIZE) for style, face in faces.items()}
    image = Image.new("RGB", (screen.columns * CELL_WIDTH + 2 * MARGIN, screen.lines * CELL_HEIGHT + 2 * MARGIN), paper)
    pen = ImageDraw.Draw(image)
    for row in range(screen.lines):
        for column in range(screen.columns):
            cell, x, y = screen.buffer[row][column], MARGIN + column * CELL_WIDTH, MARGIN + row * CELL_HEIGHT
            front, back = (
                usual if own == "default" else f"#{own}" for own, usual in ((cell.fg, ink), (cell.bg, paper))
            )
            if cell.reverse != ((column, row) == (screen.cursor.x, screen.cursor.y) and not screen.cursor.hidden):
                front, back = back, front
            pen.rectangle((x, y, x + CELL_WIDTH, y + CELL_HEIGHT), back)
            middle_x, middle_y = x + CELL_WIDTH // 2, y + CELL_HEIGHT // 2
            if sides := LINES.get(cell.data):
                left, right = x if "l" in sides else middle_x, x + CELL_WIDTH if "r" in sides else middle_x
                top, bottom = y if "u" in sides else middle_y, y + CELL_HEIGHT if "d" in sides else middle_y
                pen.rectangle((left, middle_y, right + 1, middle_y + 1), front)
                pen.rectangle((middle_x, top, middle_x + 1, bottom + 1), front)
            elif "\u2800" <= cell.data <= "\u28ff":
                for bit, (across, down) in enumerate(BRAILLE):
                    if ord(cell.data[0]) >> bit & 1:
                        pen.circle((x + 4 + across * 7.5, y + 4 + down * 8), 2.6, front)
            else:
                pen.text((x, y + 1), cell.data, front, fonts[cell.bold, cell.italics])
    return image


def project(home: Path, settings: Json) -> Path:
    (workspace := home / "retry").mkdir()
    (workspace / "retry.py").write_text(SOURCE)
    (workspace / "test_retry.py").write_text(TEST)
    subprocess.run(["git", "init", "-q", "-b", "main", workspace], check=True)
    model = {"contextWindow": 128_000, "price": {"input": 3, "output": 15}}
    config = {"settings": {"animations": False} | settings, "models": {"litellm/scripted": model}}
    (home / ".strands/cli").mkdir(parents=True)
    (home / ".strands/cli/config.json").write_text(json.dumps(config))
    return workspace


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--command", type=Path, required=True, help="the strands binary")
    parser.add_argument("--output", default=Path(__file__).parent.parent / "docs/chat.png")
    parser.add_argument("--light", action="store_true")
    args = parser.parse_args()

    with tempfile.TemporaryDirectory() as scratch:
        home, model, size = Path(scratch).resolve(), Actor(SCRIPT), (96, 34)
        flags = ["--model", "litellm/scripted", "--memory", "off", "--permission-mode", "auto"]
        env = environment(home, model.url) | {"COLORFGBG": "0;15" if args.light else "15;0"}
        command = [str(args.command.resolve()), *flags, "The first retry waits twice as long as it should. Fix it."]
        terminal = Terminal(command, project(home, {}), env, *size)
        terminal.wait(lambda text: "tokens" in text)
        terminal.read_for(3)
        colours = ("#ffffff", "#1f2428") if args.light else ("#14171a", "#dde2e6")
        draw(emulate(terminal, *size), *colours).quantize(128).save(args.output, optimize=True)
        terminal.close()


if __name__ == "__main__":
    main()
