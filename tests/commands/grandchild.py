"""A build that notes its start, whether another was running beside it, and each SIGTERM."""

import fcntl
import os
import signal
import sys
import time
from pathlib import Path

folder, manner = Path(sys.argv[1]), sys.argv[2]


def note(file: str, *words: object) -> None:
    with (folder / file).open("a") as notes:
        print(*words, file=notes)


def on_sigterm(*_: object) -> None:
    print("cleaning up", flush=True)
    note("signals", "TERM")
    if manner != "stubborn":
        sys.exit(0)


signal.signal(signal.SIGTERM, on_sigterm)
if manner == "own group":
    os.setpgid(0, 0)
if manner == "own session":
    os.setsid()
try:
    fcntl.flock(os.open(folder / "lock", os.O_CREAT), fcntl.LOCK_EX | fcntl.LOCK_NB)
except BlockingIOError:
    note("overlaps", os.getpid())
note("starts", os.getppid(), os.getpid())
while not (folder / "finish").exists():
    time.sleep(0.02)
