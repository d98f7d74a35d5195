"""Starts `longcall` commands by forking a process that has done their imports, for runs of a thousand restarts."""

import multiprocessing.connection
import os
import sys
import threading
from pathlib import Path

_forks = multiprocessing.get_context("forkserver")
_forks.set_forkserver_preload(
    [
        *(f"longcall.{name}" for name in ("cli.app", "cli.serving", "stores.postgres", "stores.redis")),
        *("anyio._backends._asyncio", "uvloop", "uvicorn.protocols.http.httptools_impl", __name__),
    ]
)
_reaping = threading.Lock()  # starting one process polls all the others


class Preloaded:
    """What `ServerProcess` uses of `subprocess.Popen`."""

    def __init__(self, command: list[str], folder: Path, env: dict[str, str], log: Path) -> None:
        self._process = _forks.Process(target=_run, args=(command[2:], folder, env, log))
        with _reaping:
            self._process.start()
        self.pid = self._process.pid
        self.kill, self.terminate = self._process.kill, self._process.terminate

    def poll(self) -> int | None:
        with _reaping:
            return self._process.exitcode

    def wait(self, timeout: float | None = None) -> int | None:
        if self.poll() is None:
            multiprocessing.connection.wait([self._process.sentinel], timeout)
        return self.poll()

    def send_signal(self, number: int) -> None:
        os.kill(self.pid, number)


def _run(arguments: list[str], folder: Path, env: dict[str, str], log: Path) -> None:
    from longcall.cli import main

    os.chdir(folder)
    os.environ.update(env)
    with log.open("ab") as file:
        for output in (1, 2):
            os.dup2(file.fileno(), output)
    sys.argv = arguments
    main()
