"""A stdio client as hosts are: it launches the server on pipes, and can leave in each of their ways."""

import itertools
import json
import os
import queue
import signal
import subprocess
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import psutil
import pytest

from longcall.server import outliving
from tests.support.wire import QUESTIONS, TASKS, Json, Wire


def is_gone(pid: int) -> bool:
    with suppress(psutil.NoSuchProcess):
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    return True


class StdioClient(Wire):
    """With `legacy`, it speaks 2025-11-25, and the server's requests arrive in `unasked` with its notifications."""

    def __init__(
        self,
        command: Sequence[str],
        folder: Path,
        env: Mapping[str, str] | None = None,
        capabilities: Json = TASKS | QUESTIONS,
        legacy: bool = False,
    ) -> None:
        self.capabilities, self.legacy = capabilities, legacy
        self.errors, self.junk = "", []
        self.unasked: list[Json] = []
        self._replies: dict[int, queue.Queue[Json | None]] = {}
        self._ids = itertools.count(1)
        self._writing = threading.Lock()
        pipes: dict[str, Any] = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        self.process = subprocess.Popen(
            command, cwd=folder, env=os.environ | dict(env or {}), start_new_session=True, **pipes
        )
        self.readers = [threading.Thread(target=read, daemon=True) for read in (self._read, self._read_errors)]
        for reader in self.readers:
            reader.start()

    def initialize(self) -> Json:
        info = {"name": "tests", "version": "1"}
        hello = {"protocolVersion": "2025-11-25", "capabilities": self.capabilities, "clientInfo": info}
        result = self.request("initialize", hello)
        self.send({"method": "notifications/initialized"})
        return result

    def send(self, message: Json) -> None:
        with self._writing:
            self.process.stdin.write(json.dumps({"jsonrpc": "2.0"} | message).encode() + b"\n")
            self.process.stdin.flush()

    def expect_reply(self) -> int:
        self._replies[number := next(self._ids)] = queue.Queue()
        return number

    def begin(self, method: str, params: Json) -> int:
        meta = {
            "io.modelcontextprotocol/protocolVersion": "2026-07-28",
            "io.modelcontextprotocol/clientInfo": {"name": "tests", "version": "1"},
            "io.modelcontextprotocol/clientCapabilities": self.capabilities,
        }
        number = self.expect_reply()
        envelope = {} if self.legacy else {"_meta": meta | params.get("_meta", {})}
        self.send({"id": number, "method": method, "params": params | envelope})
        return number

    def reply_to(self, number: int, timeout: float = 60) -> Json:
        reply = self._replies[number].get(timeout=timeout)
        assert reply, f"the server hung up:\n{self.errors}"
        return reply

    def messages(self, method: str, params: Json, timeout: float = 60) -> Iterator[Json]:
        yield self.reply_to(self.begin(method, params), timeout)

    def close(self) -> int:
        """Leaves politely, and returns once the launched process has exited and both its outputs have ended."""
        self.process.stdin.close()
        return self._wait()

    def signal_group(self, number: int) -> int:
        os.killpg(self.process.pid, number)
        return self._wait()

    def kill_tree(self) -> int:
        for process in psutil.Process(self.process.pid).children(recursive=True):
            process.kill()
        return self.signal_group(signal.SIGKILL)

    def _wait(self) -> int:
        code = self.process.wait(60)
        for reader in self.readers:
            reader.join(60)
            assert not reader.is_alive(), "something still holds the client's pipes"
        with suppress(OSError):
            self.process.stdin.close()
        return code

    def _read(self) -> None:
        with self.process.stdout as lines:
            for line in lines:
                try:
                    message = json.loads(line)
                except ValueError:
                    self.junk.append(line)
                    continue
                if "method" in message:
                    self.unasked.append(message)
                else:
                    self._replies[message["id"]].put(message)
        for replies in list(self._replies.values()):
            replies.put(None)

    def _read_errors(self) -> None:
        with self.process.stderr as lines:
            for line in lines:
                self.errors += line.decode()


@pytest.fixture
def launch(tmp_path: Path) -> Iterator[Callable[..., StdioClient]]:
    """Starts clients in `tmp_path`. Afterwards it ends them, and what they left running in the test's state folder."""
    clients: list[StdioClient] = []

    def start(command: Sequence[str], env: Mapping[str, str] | None = None, **options: Any) -> StdioClient:
        clients.append(StdioClient(command, tmp_path, env, **options))
        return clients[-1]

    yield start
    for client in clients:
        with suppress(OSError):
            client.close()
    for process in outliving.left_running():
        outliving.stop(process, seconds=0)
