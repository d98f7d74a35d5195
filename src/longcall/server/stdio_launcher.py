"""Puts a stdio server beyond its client's reach.

A client ends the process that it launched, often with its whole group or tree. So that process only waits and passes on
standard error, while the server runs in a session of its own that nobody is the parent of. The server's standard error
is a pipe that stays open whatever the client does: a build that inherited it never gets SIGPIPE.

This is imported before the SDK, so that the waiting process stays small.
"""

import logging
import os
import select
import signal
import socket
import stat
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import NoReturn

from longcall.core.errors import ConfigurationError
from longcall.core.home import state_folder

VARIABLE = "LONGCALL_OUTLIVE_CLIENT"
LOG_DAYS = 7
CHUNK_BYTES = 65536
_ON, _OFF = ("1", "true", "yes", "on"), ("0", "false", "no", "off")


class Launcher:
    """The waiting process, as the server sees it."""

    def __init__(self, link: socket.socket, output: int) -> None:
        self.log_file = state_folder() / "logs" / f"stdio-{time.strftime('%Y%m%d-%H%M%S')}-{os.getpid()}.log"
        self._link, self._output = link, output
        self.gone = threading.Event()

    def watch(self, on_gone: Callable[[], object]) -> None:
        threading.Thread(target=self._take_over, args=[on_gone], name="longcall launcher", daemon=True).start()

    def report_success(self) -> None:
        """Makes it exit with 0 when this process ends, or at `dismiss`."""
        with suppress(OSError):
            self._link.send(b"0")

    def dismiss(self) -> None:
        with suppress(OSError):
            self._link.shutdown(socket.SHUT_WR)

    def _take_over(self, on_gone: Callable[[], object]) -> None:
        """Once it has gone, all output goes to the log file."""
        with suppress(OSError):
            self._link.recv(1)
        log = self._open_log()
        os.dup2(log, 1)
        os.dup2(log, 2)
        self.gone.set()
        with suppress(RuntimeError):  # the event loop has closed
            on_gone()
        while _pass_on(self._output, log):  # for child processes that still write to the pipe
            pass

    def _open_log(self) -> int:
        with suppress(OSError):
            state_folder().mkdir(mode=0o700, parents=True, exist_ok=True)
            self.log_file.parent.mkdir(mode=0o700, exist_ok=True)
            return os.open(self.log_file, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600)
        return os.open(os.devnull, os.O_WRONLY)

    def tidy_logs(self) -> None:
        for path in self.log_file.parent.glob("stdio-*.log"):
            with suppress(OSError):
                _remove_if_useless(path, is_own=path == self.log_file)


_launcher: Launcher | None = None


def current() -> Launcher | None:
    return _launcher


def is_wanted(chosen: bool | None) -> bool:
    """The choice made in code, else the variable's, else yes."""
    text = os.environ.get(VARIABLE, "").strip().lower() or "1"
    if text not in _ON + _OFF:
        raise ConfigurationError(f"{VARIABLE} must be 1 or 0, not {text!r}.")
    return text in _ON if chosen is None else chosen


def is_pipe(descriptor: int) -> bool:
    mode = os.fstat(descriptor).st_mode
    return stat.S_ISFIFO(mode) or stat.S_ISSOCK(mode)


def hand_over(chosen: bool | None = None) -> None:
    """Returns in a new process, while this one waits. Where that cannot help, it returns in this one."""
    global _launcher
    if _launcher or not is_wanted(chosen) or sys.platform == "win32":
        return
    if not (is_pipe(0) and is_pipe(1)) or os.getpid() == 1:  # no client; or a container, which ends with this process
        return
    if threading.active_count() > 1:  # the new process would lack them
        logging.getLogger("longcall").warning(
            "Tasks will not outlive this client, because threads were started before server.run(). "
            "Start them in the server's lifespan, or use `longcall serve FILE --stdio`."
        )
        return
    sys.stderr.flush()
    launcher_end, server_end = socket.socketpair()
    output, error_stream = os.pipe()
    if middle := os.fork():
        server_end.close()
        os.close(error_stream)
        _wait_for_server(middle, launcher_end, output)
    if os.fork():
        os._exit(0)
    os.setsid()
    launcher_end.close()
    os.dup2(error_stream, 2)
    os.close(error_stream)
    _launcher = Launcher(server_end, output)


def _wait_for_server(middle: int, link: socket.socket, output: int) -> NoReturn:
    said = b""
    try:
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            signal.signal(number, signal.SIG_DFL)
        os.close(0)
        os.close(1)
        with suppress(ChildProcessError):
            os.waitpid(middle, 0)
        while True:
            readable, _, _ = select.select([link.fileno(), output], [], [])
            if link.fileno() in readable:
                if not (news := link.recv(1)):
                    break
                said = news
            elif not _pass_on(output, 2):
                select.select([link], [], [])
        if select.select([output], [], [], 0)[0]:  # the server's last words
            _pass_on(output, 2)
    finally:
        os._exit(0 if said else 1)  # the program's own clean-up belongs to the server


def _pass_on(source: int, target: int) -> bool:
    """Copies what is there, and says whether more can come. A target that is gone must not hold up the writers."""
    data = os.read(source, CHUNK_BYTES)
    with suppress(OSError), open(target, "wb", closefd=False) as stream:
        stream.write(data)
    return bool(data)


def _remove_if_useless(log_file: Path, *, is_own: bool) -> None:
    status = log_file.stat()
    if (not status.st_size) if is_own else time.time() - status.st_mtime > LOG_DAYS * 24 * 3600:
        log_file.unlink()
