#!/usr/bin/env python3
"""Times each command of Strands Shell beside the installed one, by processor time, on generated files. Linux only.

Each case of commands.txt runs on 10 kB, on a tenth of --size and on --size, in each bind mode. Its output must be the
installed command's, and from the tenth to the whole, its time and memory must grow about linearly.
"""

import argparse
import json
import os
import random
import re
import resource
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

MODES = ["copy", "overlay", "direct"]
# The shell and its builtins, which `cargo bench` times, a command that waits for a server, and the reference Lua.
NOT_COMPARED = ["[", "bash", "curl", "false", "kill", "lash", "lua", "pwd", "sh", "test"]
SMALL = 10_000
SLOWEST = 0.9
# Ten times the input may cost this many times as much, counted from no less than the floors.
GROWTH, TIME_FLOOR_S, MEMORY_FLOOR = 20, 0.005, 4e6
ENV = {"PATH": os.environ["PATH"], "LC_ALL": "C.UTF-8", "TZ": "UTC"}
LIMITS = "[limits]\ntimeout = 600\nmax_memory = 17179869184\nmax_file_size = 17179869184\n"


@dataclass
class Case:
    script: str
    before: str = ":"
    result: str = "cat out/stdout"
    slower: str = ""

    def words(self) -> set[str]:
        return set(re.findall(r"[\w-]+", f"{self.before} {self.script} {self.result}"))


@dataclass
class Cost:
    seconds: float
    checksum: str
    memory: int = 0


Best = dict[str, list[Cost]]


def read_cases() -> list[Case]:
    cases: list[Case] = []
    for line in Path(__file__).with_suffix(".txt").read_text().splitlines():
        if line.startswith(" "):
            field, _, value = line.strip().partition(": ")
            setattr(cases[-1], field, value)
        elif line and not line.startswith("#"):
            cases.append(Case(line))
    return cases


class Inputs:
    """The files that cases name, made when first needed. Those for slow commands are a share of the size."""

    def __init__(self, root: Path, size: int, seed: int) -> None:
        self.root, self.size, self.random = root, size, random.Random(seed)
        letters = "eeetttaaooiinnsshrdlcumwfgypbvk"
        self.words = ["".join(self.random.choices(letters, k=self.random.randint(2, 9))) for _ in range(3000)]
        self.makers: dict[str, Callable[[], bytes | None]] = {
            "log": lambda: self.lines(size, self.request),
            "log2": lambda: self.path("log").read_bytes()[:-2] + b"x\n",
            "table": lambda: self.lines(
                size, lambda: f"{self.text(3)}\t{self.number()}\t{self.text(2)}\t{self.number()}"
            ),
            "prose": lambda: self.lines(
                size // 10, lambda: self.text(self.random.randrange(18)) + " né" * (self.number() % 2)
            ),
            "prose2": lambda: b"new\n" + self.path("prose").read_bytes().replace(b"te\n", b"changed\n"),
            "numbers": lambda: b"".join(b"%d\n" % self.random.randrange(10**9) for _ in range(size // 100)),
            "keys": lambda: b"".join(b"%09d %d\n" % (key, key % 977) for key in range(0, size // 30, 3)),
            "keys2": lambda: b"".join(b"%09d %d\n" % (key, key % 977) for key in range(0, size // 30, 4)),
            "versions": lambda: self.lines(
                size // 20, lambda: f"{self.text(1)}-{self.number() % 9}.{self.number()}.tgz"
            ),
            "blob": lambda: self.random.randbytes(size // 20),
            "records": lambda: self.lines(size // 10, lambda: json.dumps(self.record())),
            "document": lambda: self.lines(size // 200, lambda: f"- id: {self.number()}\n  name: x{self.text(2)}"),
            "project": self.project,
        }
        root.mkdir()

    def path(self, name: str) -> Path:
        path = self.root / name
        if not path.exists() and (content := self.makers[name]()) is not None:
            path.write_bytes(content)
        return path

    def number(self) -> int:
        return self.random.randrange(100_000)

    def text(self, count: int) -> str:
        return " ".join(self.random.choices(self.words, k=count))

    def request(self) -> str:
        level = self.random.choice(["INFO"] * 8 + ["WARN", "ERROR"])
        return f"2027-01-{self.number() % 28 + 1:02} {level} user={self.text(1)} took={self.number()}ms {self.text(6)}"

    def record(self) -> dict[str, object]:
        return {"id": self.number(), "name": self.text(1), "tags": self.text(3).split(), "size": {"w": self.number()}}

    def lines(self, size: int, line: Callable[[], str]) -> bytes:
        pool = [f"{line()}\n".encode() for _ in range(min(size // 40 + 2, 40_000))]
        return b"".join(self.random.choices(pool, k=size * len(pool) // sum(map(len, pool)) + 1))

    def project(self) -> None:
        text = self.lines(self.size // 10 + 4000, self.request)
        for index, start in enumerate(range(0, len(text) - 3999, 4000)):
            path = self.root / f"project/d{index // 200}/e{index // 20 % 10}/f{index}.{('rs', 'md')[index % 2]}"
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(text[start : start + 3999] + b"\n")

    def prepare(self, case: Case) -> list[Path]:
        """What the case needs, with an empty directory for its output."""
        shutil.rmtree(self.root / "out", ignore_errors=True)
        (self.root / "out").mkdir()
        return [self.root / "out", *(self.path(name) for name in self.makers if name in case.words())]


def installed(case: Case, inputs: Inputs) -> Cost:
    def bash(script: str) -> Cost:
        start = resource.getrusage(resource.RUSAGE_CHILDREN)
        done = subprocess.run(["bash", "-c", script], cwd=inputs.root, env=ENV, input=b"", stdout=subprocess.PIPE)
        end = resource.getrusage(resource.RUSAGE_CHILDREN)
        return Cost(end.ru_utime + end.ru_stime - start.ru_utime - start.ru_stime, done.stdout.decode())

    inputs.prepare(case)
    bash(case.before)
    # Starting bash is not the command's cost.
    seconds = bash(f"{{ {case.script}; }} > out/stdout").seconds - min(bash(":").seconds for _ in range(2))
    return Cost(max(seconds, 1e-5), bash(f"{{ {case.result}; }} | cksum").checksum)


def ours(command: str, case: Case, inputs: Inputs, mode: str) -> Cost:
    config = inputs.root / "sandbox.toml"
    bind = '[[bind]]\nsource = "{0}"\ndestination = "/work/{0.name}"\nmode = "{1}"\n'
    config.write_text(LIMITS + "".join(bind.format(path, mode) for path in inputs.prepare(case)))
    pipe = subprocess.PIPE
    with subprocess.Popen([command, "--config", config, "--mcp"], stdin=pipe, stdout=pipe, text=True) as server:
        process, clock = Path(f"/proc/{server.pid}"), ~server.pid << 3 | 2  # As clock_getcpuclockid(3) gives.

        def run(script: str) -> str:
            assert server.stdin and server.stdout
            call = {"name": "shell", "arguments": {"command": script}}
            print(
                json.dumps({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": call}),
                file=server.stdin,
                flush=True,
            )
            stdout, stderr, _ = json.loads(server.stdout.readline())["result"]["content"]
            sys.stderr.write(stderr["text"][:300])
            return str(stdout["text"])

        def peak() -> int:
            return int((process / "status").read_text().split("VmHWM:")[1].split()[0]) * 1024

        run(f"cd /work; {case.before}")
        (process / "clear_refs").write_text("5")  # Resets the peak.
        memory, start = peak(), time.clock_gettime(clock)
        run(f"{{ {case.script}; }} > out/stdout")
        seconds, memory = time.clock_gettime(clock) - start, peak() - memory
        return Cost(seconds, run(f"{{ {case.result}; }} | cksum"), memory)


def compare(command: str, case: Case, sizes: list[Inputs], modes: list[str], best: Best) -> tuple[str, list[str]]:
    """A row of the table, and the targets that it misses, by the quickest run so far of each side."""

    def quickest(side: str, costs: list[Cost]) -> list[Cost]:
        pairs = zip(costs, best.get(side, costs), strict=True)
        best[side] = [Cost(min(new.seconds, old.seconds), new.checksum, new.memory) for new, old in pairs]
        return best[side]

    theirs = quickest("installed", [installed(case, inputs) for inputs in sizes])
    row, missed = f"{theirs[0].seconds * 1000:8.1f}{theirs[2].seconds * 1000:8.0f}", []
    for mode in modes:
        small, tenth, whole = costs = quickest(mode, [ours(command, case, inputs, mode) for inputs in sizes])
        if any(cost.checksum != expected.checksum for cost, expected in zip(costs, theirs, strict=True)):
            missed.append(f"other output ({mode})")
        leads = [theirs[0].seconds / small.seconds, theirs[2].seconds / whole.seconds]
        if min(leads) < SLOWEST and mode not in case.slower.split():
            missed.append(f"slower ({mode})")
        if whole.seconds > GROWTH * max(tenth.seconds, TIME_FLOOR_S):
            missed.append(f"time grows {whole.seconds / tenth.seconds:.0f}x ({mode})")
        if whole.memory > GROWTH * max(tenth.memory, MEMORY_FLOOR):
            missed.append(f"memory grows to {whole.memory / 1e6:.0f} MB ({mode})")
        row += f" |{leads[0]:6.1f}{leads[1]:8.2f}{whole.memory / 1e6:5.0f}"
    return row, missed


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="run only the cases that use these commands")
    parser.add_argument("--command", default="target/release/strands-shell")
    parser.add_argument("--size", type=float, default=100, help="of the largest input, in MB")
    parser.add_argument("--mode", action="append", choices=MODES)
    parser.add_argument("--seed", type=int, default=random.randrange(10**6))
    parser.add_argument("--check", action="store_true", help="fail if a case misses a target")
    args = parser.parse_args()

    commands = set(subprocess.check_output([args.command, "list-commands"], text=True).split())
    cases, modes, size, failed = read_cases(), args.mode or MODES, int(args.size * 1e6), False
    if untimed := commands.difference(NOT_COMPARED, *(case.words() for case in cases)):
        print("no case for:", *sorted(untimed))
    print(f"seed {args.seed}. For each mode: the lead on the small and the large input, and MB of memory taken.")
    print(f"{'installed, ms':>60}" + "".join(f" |{mode:>19}" for mode in modes))
    with tempfile.TemporaryDirectory() as scratch:
        sizes = [Inputs(Path(scratch, str(n)), each, args.seed) for n, each in enumerate([SMALL, size // 10, size])]
        for case in cases:
            if args.names and set(re.findall(r"[\w-]+", case.script)).isdisjoint(args.names):
                continue
            if absent := [name for name in case.words() & commands if not shutil.which(name)]:
                print(f"{case.script:44.43}not installed:", *absent)
                continue
            best: Best = {}
            for _ in range(3):  # A disturbed run is not a miss.
                row, missed = compare(args.command, case, sizes, modes, best)
                if not missed or any(miss.startswith("other output") for miss in missed):
                    break
            failed |= bool(missed)
            notes = missed + [f"may be slower ({case.slower})"] * bool(case.slower)
            print(f"{case.script:44.43}{row}  {', '.join(notes)}".rstrip(), flush=True)
    return int(args.check and failed)


if __name__ == "__main__":
    sys.exit(main())
