"""Starts gateways and the servers behind them."""

import json
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import pytest

from tests.outliving.stdio_client import StdioClient
from tests.support.process import LONGCALL, ServerProcess
from tests.support.wire import Json, eventually

UPSTREAMS = Path(__file__).with_name("upstreams")
OLD = [sys.executable, str(UPSTREAMS / "old.py")]
CONFORMANT = [sys.executable, str(UPSTREAMS / "conformant.py")]
NEVER_SLOW, SOON_SLOW = "--inline-seconds=60", "--inline-seconds=slow,crash,delete_all=0.05"


class Listening(ServerProcess):
    """Any command that serves HTTP. PORT among its words stands for a free port."""

    def __init__(self, folder: Path, *command: str, **env: str) -> None:
        super().__init__(folder, folder, env=env)
        self.command = [str(self.port) if word == "PORT" else word for word in command]


def wrap_on_http(*words: str) -> list[str]:
    return [*LONGCALL, "wrap", "--port", "PORT", *words]


@pytest.fixture
def listen(tmp_path: Path) -> Iterator[Callable[..., Listening]]:
    started: list[Listening] = []

    def start(*command: str, **env: str) -> Listening:
        started.append(Listening(tmp_path, *command, **env))
        return started[-1].start()

    yield start
    (tmp_path / "go").touch()
    for server in started:
        server.kill()


@pytest.fixture
def wrap(launch: Callable[..., StdioClient], tmp_path: Path) -> Iterator[Callable[..., StdioClient]]:
    """A stdio gateway's client. Only the tools named in SOON_SLOW become tasks by being slow."""

    def start(*words: str, env: Json | None = None, **options: Any) -> StdioClient:
        env = {"LONGCALL_DRAIN_SECONDS": "0"} | (env or {})
        return launch([*LONGCALL, "wrap", NEVER_SLOW, SOON_SLOW, *words], env, **options)

    yield start
    (tmp_path / "go").touch()


def received(folder: Path, method: str) -> list[Json]:
    """The parameters of what the old server got."""
    file = folder / "received"
    lines = file.read_text().split("\n")[:-1] if file.exists() else []
    return [message.get("params", {}) for message in map(json.loads, lines) if message.get("method") == method]


def unasked(client: StdioClient, method: str, count: int = 1) -> list[Json]:
    """The server's requests or notifications of this kind, once there are enough."""

    def found() -> list[Json]:
        return [each for each in client.unasked if each["method"] == method]

    eventually(lambda: len(found()) >= count)
    return found()
