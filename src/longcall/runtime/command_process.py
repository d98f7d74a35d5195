"""The server's side of a guarded command: start it, read its output, stop it, and end what dead workers left.

Every running command has an empty marker file, named after its worker and its guard's process id.
"""

import json
import os
import select
import signal
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from pathlib import Path

import psutil

from longcall.core.protocol import Json
from longcall.runtime import command_guard
from longcall.runtime.command_output import Output
from longcall.runtime.scope import stopping

WORKER_VARIABLE = "LONGCALL_COMMAND_OF"
TICK_SECONDS = 0.05
READ_BYTES = 1024 * 1024  # all that a pipe can hold
_GUARD = [
    sys.executable,
    *("-S", "-P", "-c", "import sys; sys.path += sys.argv[1:]; import command_guard; command_guard.main()"),
    str(Path(command_guard.__file__).parent),
    str(Path(psutil.__file__).parents[1]),
]


def supervise(request: Json, output: Output, timeout: float | None, markers: Path, worker: str) -> Json:
    """Blocks until the command and all that it started are gone. Returns its `exit_code`, or an `error`."""
    deadline = None if timeout is None else time.monotonic() + timeout
    with ExitStack() as cleanup:
        reading, writing = os.pipe()
        cleanup.callback(os.close, reading)
        cleanup.callback(os.close, writing)
        # The guard holds the reading end too: after the server's death, a script's clean-up may print without SIGPIPE.
        guard = subprocess.Popen(
            _GUARD,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=writing,
            bufsize=0,
            pass_fds=[reading],
            env=os.environ | {WORKER_VARIABLE: worker},
            start_new_session=True,
        )
        assert guard.stdin and guard.stdout  # noqa: PT018
        marker = markers / f"{worker}-{guard.pid}"
        cleanup.callback(marker.unlink, missing_ok=True)
        cleanup.enter_context(guard)
        markers.mkdir(exist_ok=True)
        marker.touch()
        _send(guard.stdin.fileno(), json.dumps(request | {"env": request["env"] | {WORKER_VARIABLE: worker}}))

        told_to_stop = timed_out = False
        for data in _chunks(reading, until_readable=guard.stdout.fileno()):
            output.feed(data)
            overdue = deadline is not None and time.monotonic() > deadline
            if not told_to_stop and (overdue or stopping()):
                told_to_stop, timed_out = True, overdue
                _send(guard.stdin.fileno(), "stop")
        if not (report := guard.stdout.read()):  # somebody killed the guard
            command_guard.end_session(guard.pid)
        ending: Json = json.loads(report) if report else {"exit_code": guard.wait() or 1}
        if ending.get("exit_code", 0) is None and not timed_out:  # cancelled, or somebody sent the guard SIGTERM
            return {"exit_code": -signal.SIGTERM}
        return ending


def foreign_markers(markers: Path, worker: str) -> dict[Path, str]:
    """The commands of other workers on this machine, each with its worker's id."""
    owners = {marker: marker.name.rpartition("-")[0] for marker in markers.glob("*-[0-9]*")}
    return {marker: owner for marker, owner in owners.items() if owner != worker}


def end_orphan(marker: Path) -> None:
    """Blocks until a dead worker's command is gone. Its guard is usually at it already, unless that was killed too."""
    worker, _, guard = marker.name.rpartition("-")
    if any(_worker_of(process) == worker for process in command_guard.session_members(int(guard))):
        command_guard.end_session(int(guard))
    marker.unlink(missing_ok=True)


def _worker_of(process: psutil.Process) -> str | None:
    """Process ids are reused, so a marker alone proves nothing."""
    with suppress(psutil.Error, OSError):
        return process.environ().get(WORKER_VARIABLE)
    return None


def _send(pipe: int, line: str) -> None:
    with suppress(BrokenPipeError), open(pipe, "wb", closefd=False) as stream:
        stream.write(f"{line}\n".encode())


def _chunks(pipe: int, until_readable: int) -> Iterator[bytes]:
    """Output as it comes, and `b""` while there is none. It does not wait for a daemon to close the pipe."""
    poller = select.poll()
    poller.register(pipe, select.POLLIN)
    poller.register(until_readable, select.POLLIN)
    os.set_blocking(pipe, False)
    is_last = False
    while not is_last:
        is_last = until_readable in dict(poller.poll(TICK_SECONDS * 1000))
        try:
            data = os.read(pipe, READ_BYTES)
        except BlockingIOError:
            data = b""
        yield data
