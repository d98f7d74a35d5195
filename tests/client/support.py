"""Fixtures and helpers that the tests of the library and of the commands share."""

import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import anyio
import pytest
from mcp_types import CallToolResult, ElicitResult

from tests.client.puppet import Puppet
from tests.support.process import ServerProcess, free_port, listens
from tests.support.wire import eventually

SERVERS = Path(__file__).parent / "servers"
LAB, PLAIN, GUARDED = SERVERS / "lab.py", SERVERS / "plain.py", SERVERS / "guarded.py"
TOKEN = {"Authorization": "Bearer sesame"}


def text(result: CallToolResult) -> str:
    return result.content[0].text


def accepted(**content: Any) -> ElicitResult:
    return ElicitResult(action="accept", content=content)


class Person:
    """An elicitation callback that gives one answer, and remembers what it was asked."""

    def __init__(self, **content: Any) -> None:
        self.answer, self.asked = accepted(**content), []

    async def __call__(self, context: Any, params: Any) -> ElicitResult:
        self.asked.append(params.message)
        return self.answer


async def until(condition: Callable[[], object]) -> None:
    with anyio.fail_after(60):
        while not condition():
            await anyio.sleep(0.01)


@contextmanager
def listening(file: Path, *arguments: str) -> Iterator[str]:
    """Runs a server script that takes its port last, and gives its origin."""
    port = free_port()
    process = subprocess.Popen([sys.executable, file, *arguments, str(port)], stdin=subprocess.DEVNULL)

    def answers() -> bool:
        assert process.poll() is None, f"{file.name} exited"
        return listens(port)

    try:
        eventually(answers)
        yield f"http://127.0.0.1:{port}"
    finally:
        process.kill()
        process.wait()


@pytest.fixture
def guarded(tmp_path: Path) -> Iterator[ServerProcess]:
    """Not yet started, so that a test can add to its `env`."""
    server = ServerProcess(GUARDED, tmp_path)
    server.env["ISSUER"] = f"http://127.0.0.1:{server.port}"
    yield server
    server.kill()


@pytest.fixture
def puppet() -> Iterator[Puppet]:
    server = Puppet()
    yield server
    server.close()


@pytest.fixture(scope="module")
def peer() -> Iterator[str]:
    with listening(SERVERS / "peer.py") as origin:
        yield f"{origin}/mcp"


@pytest.fixture(scope="module")
def plain() -> Iterator[str]:
    with listening(PLAIN, "streamable-http") as origin:
        yield f"{origin}/mcp"
