"""A small process between the server and a command, which ends the command if the server cannot.

The guard leads a session, and the command with all that it starts lives in that session. The guard's standard input
brings one line of JSON with the command; anything after it, or the end of input that the server's death causes,
means stop. Its standard error is the command's output. Once the session is empty it prints one line of JSON and exits.

It starts for every command, so it imports nothing of longcall.
"""

import json
import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import psutil

GRACE_SECONDS = 5
STRAGGLER_SECONDS = 0.5  # for a `tee` to finish writing, or a daemon to reach its own session
POLL_SECONDS = 0.01


def session_members(session: int) -> list["psutil.Process"]:
    """Its processes that are alive and that we may signal, apart from this one."""
    import psutil

    members = []
    for pid in psutil.pids():
        with suppress(OSError, psutil.Error):
            if pid not in (0, os.getpid()) and os.getsid(pid) == session:
                members.append(psutil.Process(pid))
    return list(filter(_is_stoppable, members))


def end_session(session: int) -> None:
    """SIGTERM, then SIGKILL, for its processes and their descendants. Returns once they are gone."""
    import psutil

    known: set[psutil.Process] = set()

    def living(*, with_descendants: bool) -> list[psutil.Process]:
        known.update(session_members(session))
        for process in list(known) if with_descendants else ():
            with suppress(psutil.Error):
                known.update(process.children(recursive=True))
        return list(filter(_is_stoppable, known))

    everyone = [process.pid for process in living(with_descendants=True)]
    groups = set()
    for pid in [session] if session in everyone else everyone:  # a guard that is still there passes it on, once
        with suppress(OSError):
            groups.add(os.getpgid(pid))
    for group in groups:
        with suppress(OSError):
            os.killpg(group, signal.SIGTERM)
    _wait_while(lambda: living(with_descendants=False), GRACE_SECONDS)
    while survivors := living(with_descendants=True):
        for process in survivors:
            with suppress(psutil.Error):
                process.kill()
        time.sleep(POLL_SECONDS)


def main() -> None:
    server, over = os.getppid(), threading.Event()
    received = b""
    while b"\n" not in received:
        if not (data := os.read(0, 65536)):
            return
        received += data
    line, _, stop = received.partition(b"\n")
    if stop:
        _report(exit_code=None)
        return
    request = json.loads(line)
    signal.signal(signal.SIGTERM, lambda *_: threading.Thread(target=over.set).start())
    try:
        # In a group of its own, so that a script's `kill 0` spares the guard.
        command = subprocess.Popen(**request, stdin=subprocess.DEVNULL, stdout=2, process_group=0)
    except OSError as error:
        _report(error=f"{error.strerror}: {error.filename or request['args'][0]}")
        return
    _set_after(over, command.wait)
    _set_after(over, lambda: os.read(0, 1))
    import psutil  # noqa: F401  (while the command runs, rather than before or after it)

    while not over.wait(0.5) and os.getppid() == server:  # a fork of the server would keep the pipe open
        pass
    if ended_by_itself := command.returncode is not None:
        _wait_while(lambda: session_members(os.getpid()), STRAGGLER_SECONDS)
    end_session(os.getpid())
    exit_code = command.wait()
    _report(exit_code=exit_code if ended_by_itself else None)


def _is_stoppable(process: "psutil.Process") -> bool:
    import psutil

    with suppress(OSError, psutil.Error):
        os.kill(process.pid, 0)
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


def _set_after(event: threading.Event, block: Callable[[], object]) -> None:
    def wait() -> None:
        block()
        event.set()

    threading.Thread(target=wait, daemon=True).start()


def _wait_while(condition: Callable[[], object], seconds: float) -> None:
    deadline = time.monotonic() + seconds
    while condition() and time.monotonic() < deadline:
        time.sleep(POLL_SECONDS)


def _report(**fields: Any) -> None:
    with suppress(BrokenPipeError):
        os.write(sys.stdout.fileno(), json.dumps(fields).encode())
