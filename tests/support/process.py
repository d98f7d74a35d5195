"""A real server process that a test can kill and start again."""

import os
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, Self

from tests.support.wire import Wire

LONGCALL = [sys.executable, "-m", "longcall"]
_READY = "Tasks are stored in"


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def listens(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def _launch(command: list[str], folder: Path, env: dict[str, str], log: Path) -> subprocess.Popen[bytes]:
    with log.open("ab") as file:
        return subprocess.Popen(command, cwd=folder, env=env, stdin=subprocess.DEVNULL, stdout=file, stderr=file)


class ServerProcess:
    """`longcall serve FILE` on a port of its own, with its store and log in `folder`."""

    def __init__(self, file: Path, folder: Path, *options: str, env: Mapping[str, str] | None = None) -> None:
        self.folder = folder
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}/mcp"
        self.store_file = folder / "tasks.db"
        self.command = [*LONGCALL, "serve", str(file), "--port", str(self.port), *options]
        self.env = {"LONGCALL_STORE": f"sqlite:///{self.store_file}", **(env or {})}
        self._log = folder / f"server-{self.port}.log"
        self._log.touch()
        self.launch: Callable[..., Any] = _launch
        self.process: subprocess.Popen[bytes]

    def start(self) -> Self:
        self.process = self.launch(self.command, self.folder, os.environ | self.env, self._log)
        deadline = time.monotonic() + 60
        while self.process.poll() is None and time.monotonic() < deadline:
            if self._is_ready():
                return self
            time.sleep(0.02)
        self.kill()
        raise RuntimeError(f"The server did not start:\n{self.log}")

    def kill(self) -> None:
        self.process.kill()
        self.process.wait()

    def terminate(self) -> int:
        self.process.terminate()
        return self.process.wait(60)

    def restart(self) -> Self:
        """kill -9, then the same command again."""
        self.kill()
        return self.start()

    def wire(self, **options: Any) -> Wire:
        return Wire(self.port, **options)

    def _is_ready(self) -> bool:
        return listens(self.port)

    @property
    def log(self) -> str:
        return self._log.read_text()


class WorkerProcess(ServerProcess):
    """`longcall worker FILE`."""

    def __init__(self, file: Path, folder: Path, *options: str, env: Mapping[str, str] | None = None) -> None:
        super().__init__(file, folder, env=env)
        self.command = [*LONGCALL, "worker", str(file), *options]
        self._starts = 0

    def start(self) -> Self:
        self._starts = self.log.count(_READY)
        return super().start()

    def _is_ready(self) -> bool:
        return self.log.count(_READY) > self._starts
