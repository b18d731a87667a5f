"""Times one Python shell for bench/bindings.py. Arguments: the module and a JSON request. Prints JSON."""

import json
import resource
import statistics
import sys
import threading
import time
from collections.abc import Callable
from importlib import import_module
from typing import Any

name, request = sys.argv[1], json.loads(sys.argv[2])
module = import_module(name)
create = module.Bash if name == "bashkit" else module.Shell


def open_shell(root: str | None = None) -> Callable[[str], Any]:
    """Gives the function that runs a script."""
    if name == "bashkit":
        mounts = {"mounts": [{"host_path": root, "vfs_path": "/workspace"}], "allowed_mount_paths": [root]}
        caps = {"max_commands": 10**8, "max_loop_iterations": 10**8, "profile": module.ExecutionProfile.Interactive}
        method = create(**caps, **(mounts if root else {})).execute_sync
    else:
        method = create(binds=[module.Bind(root, "/workspace", "copy")] if root else []).run
    run: Callable[[str], Any] = method
    run("cd /workspace")
    return run


def median(work: Callable[[], object], batch: int) -> float:
    times: list[float] = []
    while sum(times) < request["budget"]:
        start = time.perf_counter()
        for _ in range(batch):
            work()
        times.append(time.perf_counter() - start)
    return statistics.median(times) / batch


def workload(script: str, expected: str) -> float | None:
    run = open_shell(request["root"])
    return median(lambda: run(script), 1) if run(script).stdout.split() == expected.split() else None


def megabytes() -> float:
    shells = [create() for _ in range(request["shells"])]
    for shell in shells:
        assert shell.run("echo hello > note; cat note").stdout == "hello\n"
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def in_threads(count: int) -> None:
    def work() -> None:
        run = open_shell()
        for _ in range(10):
            run(request["loop"])

    threads = [threading.Thread(target=work) for _ in range(count)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()


if "shells" in request:
    results = {
        "memory": megabytes(),
        "threads": 2 * median(lambda: in_threads(1), 1) / median(lambda: in_threads(2), 1),
    }
    print(json.dumps(results))
else:
    tiny = open_shell()
    assert tiny("echo hello").stdout == "hello\n"
    basics = {"create": median(create, 20), "tiny command": median(lambda: tiny("echo hello").stdout, 100)}
    print(json.dumps(basics | {title: workload(*case) for title, case in request["workloads"].items()}))
