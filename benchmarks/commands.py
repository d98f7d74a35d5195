"""What `run_command` costs: time for each command, and the server's memory while one prints a gigabyte.

python -m benchmarks.commands [GIGABYTES]
"""

import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil

from tests.commands.support import LAB, as_user, outcome
from tests.support.process import ServerProcess
from tests.support.wire import ENDED, Wire

MB = 1e6
COMMANDS_A_ROUND, ROUNDS = 20, 5
LINE = "compiling src/module.c with the usual flags, and é too"


def time_for_each_command(wire: Wire) -> None:
    guarded, bare = [], []
    for _ in range(ROUNDS):
        began = time.perf_counter()
        assert not outcome(wire, "run_each", commands=[["true"]] * COMMANDS_A_ROUND)["isError"]
        guarded.append(time.perf_counter() - began)
        began = time.perf_counter()
        for _ in range(COMMANDS_A_ROUND):
            subprocess.run(["true"], check=True)
        bare.append(time.perf_counter() - began)
    each = [statistics.median(rounds) / COMMANDS_A_ROUND * 1000 for rounds in (guarded, bare)]
    print(
        f"`true`: {each[0]:.1f} ms with run_command, {each[1]:.1f} ms with subprocess.run (median of {ROUNDS} rounds)"
    )


def flood(wire: Wire, server: ServerProcess, label: str, script: str, size: int, tool: str, **more: str) -> None:
    process = psutil.Process(server.process.pid)
    before = peak = process.memory_info().rss
    guard, polls, began = 0, [], time.perf_counter()
    task = wire.start(tool, argv=["sh", "-c", f"{script} | head -c {size}"], **more)
    while True:
        asked = time.perf_counter()
        if wire.get(task)["status"] in ENDED:
            break
        polls.append(time.perf_counter() - asked)
        peak = max(peak, process.memory_info().rss)
        guard = max([guard, *(child.memory_info().rss for child in process.children() if len(polls) == 2)])
        time.sleep(0.05)
    seconds = time.perf_counter() - began
    log = Path(f"{server.store_file}.files", f"{task}.log")
    assert log.stat().st_size >= size
    log.unlink()
    print(
        f"{size / 1e9:g} GB, {label}: {seconds:.1f} s;"
        f" server {before / MB:.0f} MB, at most +{(peak - before) / MB:.1f};"
        f" guard {guard / MB:.0f} MB; median poll meanwhile {statistics.median(polls) * 1000:.1f} ms"
    )


def main() -> None:
    size = int(float(sys.argv[1]) * 1e9) if sys.argv[1:] else 10**9
    with tempfile.TemporaryDirectory() as folder:
        server = ServerProcess(LAB, Path(folder), env={"LONGCALL_HOME": folder}).start()
        try:
            wire = as_user(server)
            time_for_each_command(wire)
            flood(wire, server, "in lines", f"yes '{LINE}'", size, "run")
            flood(wire, server, "as one line", "tr '\\0' x < /dev/zero", size, "run")
            flood(wire, server, "masking a secret", f"yes '{LINE}'", size, "run_with_secret", secret="c0rrect/h0rse")
        finally:
            server.kill()


if __name__ == "__main__":
    main()
