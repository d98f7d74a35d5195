"""The stdio servers that stayed behind after their clients left: how they make themselves known, and how to stop one.

Each holds a lock beside its record, which the system frees when it dies, so a reused process id misleads nobody.
"""

import os
import signal
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import msgspec
from filelock import FileLock, Timeout

from longcall.core.home import state_folder
from longcall.runtime.command_guard import end_session

STOP_SECONDS = 20


class LeftRunning(msgspec.Struct, frozen=True, kw_only=True):
    pid: int
    server: str
    folder: str
    """Its working directory."""
    store: str
    home: str
    """The `home` of the tasks that it runs."""
    log_file: str
    since: float
    """When its client left, in seconds since 1970."""
    reason: str = ""
    """One thing that it stays for, such as "task 1f0c… (build) is running"."""


def left_running() -> list[LeftRunning]:
    """This user's, oldest first."""
    found = []
    for path in _folder().glob("*.json"):
        with suppress(OSError, msgspec.DecodeError):
            process = msgspec.json.decode(path.read_bytes(), type=LeftRunning)
            if _is_alive(process):
                found.append(process)
            else:
                _forget(process)
    return sorted(found, key=lambda process: process.since)


def stop(process: LeftRunning, seconds: float = STOP_SECONDS) -> None:
    """Blocks until it and what it started are gone. It drains as on any SIGTERM; after `seconds` it is killed.

    Its workflows go on when a client next asks about them. Plain tasks that are still running are cut off.
    """
    if not _is_alive(process):
        return
    with suppress(ProcessLookupError):
        os.kill(process.pid, signal.SIGTERM)
    with suppress(Timeout), _lock(process).acquire(timeout=seconds):
        pass
    end_session(process.pid)
    _forget(process)


@contextmanager
def listed(process: LeftRunning) -> Iterator[Callable[[str], None]]:
    """Lists this process for as long as the block lasts. Gives a function that sets the reason."""
    record = _folder() / f"{process.home}.json"

    def set_reason(reason: str) -> None:
        with suppress(OSError):  # a full disk must not end the work
            record.with_suffix(".new").write_bytes(msgspec.json.encode(msgspec.structs.replace(process, reason=reason)))
            record.with_suffix(".new").replace(record)

    lock = _lock(process)
    with suppress(OSError):
        lock.acquire()
    try:
        yield set_reason
    finally:
        lock.release()
        _forget(process)


def this_process(server: str, store: str, home: str, log_file: Path) -> LeftRunning:
    folder = "(removed)"
    with suppress(OSError):
        folder = os.getcwd()
    return LeftRunning(
        pid=os.getpid(), server=server, folder=folder, store=store, home=home, log_file=str(log_file), since=time.time()
    )


def _folder() -> Path:
    return state_folder() / "left-running"


def _lock(process: LeftRunning) -> FileLock:
    return FileLock(_folder() / f"{process.home}.lock")


def _is_alive(process: LeftRunning) -> bool:
    try:
        with _lock(process).acquire(blocking=False):
            return False
    except Timeout:
        return True


def _forget(process: LeftRunning) -> None:
    for path in _folder().glob(f"{process.home}.*"):
        with suppress(OSError):
            path.unlink()
