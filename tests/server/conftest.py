import itertools
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from functools import cache
from pathlib import Path

import pytest

from tests.server.clients import MODERN, OldHttp, Stdio
from tests.server.support import BRIEF_HOLD, LAB, Job
from tests.support.process import ServerProcess
from tests.support.wire import QUESTIONS, Json, Wire


class SharedServers:
    """Lab servers for tests that do not kill them, each started on first use."""

    def __init__(self, folders: pytest.TempPathFactory, stack: ExitStack) -> None:
        self._folders, self._stack = folders, stack
        self.http, self.stdio = cache(self._http), cache(self._stdio)

    def client(self, route: str, capabilities: Json = QUESTIONS, **env: str) -> Wire:
        if route == "http":
            return self.http(**env).wire(capabilities=capabilities)
        if route == "stdio":
            client = self.stdio(MODERN, **env)
            client.capabilities = capabilities
            return client
        if route == "2025 stdio":
            assert capabilities == QUESTIONS, "this session has already declared its capabilities"
            return self.stdio("2025-11-25", **env)
        return OldHttp(self.http(**env).port, capabilities, cancels=route == "2025 http, cancelling")

    def _http(self, **env: str) -> ServerProcess:
        folder = self._folders.mktemp("shared")
        server = ServerProcess(LAB, folder, env=env | {"LONGCALL_HOME": str(folder)}).start()
        self._stack.callback(server.kill)
        return server

    def _stdio(self, version: str, **env: str) -> Stdio:
        folder = self._folders.mktemp("shared")
        client = Stdio(folder, QUESTIONS, version=version, LONGCALL_HOME=str(folder), **env)
        self._stack.callback(client.kill)
        return client


@pytest.fixture(scope="session")
def shared(tmp_path_factory: pytest.TempPathFactory) -> Iterator[SharedServers]:
    with ExitStack() as stack:
        yield SharedServers(tmp_path_factory, stack)


@pytest.fixture
def lab(shared: SharedServers) -> ServerProcess:
    return shared.http()


@pytest.fixture
def wire(lab: ServerProcess) -> Wire:
    return lab.wire()


@pytest.fixture(params=["http", "stdio", "2025 http", "2025 stdio"])
def route(request: pytest.FixtureRequest) -> str:
    return request.param


@pytest.fixture
def plain(shared: SharedServers, route: str) -> Wire:
    """A client without the extension."""
    return shared.client(route)


@pytest.fixture
def hurried(shared: SharedServers, route: str) -> Wire:
    """A client without the extension, of a server that holds a call only briefly."""
    return shared.client(route, **BRIEF_HOLD)


@pytest.fixture
def brief(shared: SharedServers) -> ServerProcess:
    return shared.http(**BRIEF_HOLD)


@pytest.fixture
def new_job(tmp_path: Path) -> Iterator[Callable[[], Job]]:
    numbers, jobs = itertools.count(), []

    def make() -> Job:
        jobs.append(Job(tmp_path / f"job-{next(numbers)}"))
        return jobs[-1]

    yield make
    for each in jobs:  # so that nothing keeps a shared server busy
        each.release()


@pytest.fixture
def job(new_job: Callable[[], Job]) -> Job:
    return new_job()


@pytest.fixture
def launch(tmp_path: Path) -> Iterator[Callable[..., Stdio]]:
    """As `serve`, over stdio."""
    with ExitStack() as stack:

        def start(*args: Json, folder: Path = tmp_path, **options: str) -> Stdio:
            client = Stdio(folder, *args, **options)
            stack.callback(client.kill)
            return client

        yield start
