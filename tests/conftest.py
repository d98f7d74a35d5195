import os
from collections.abc import Callable, Iterator
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from longcall.server import outliving
from tests.support.process import ServerProcess

os.environ["FASTMCP_CHECK_FOR_UPDATES"] = "off"
settings.register_profile("seeded", derandomize=True, deadline=None, suppress_health_check=[HealthCheck.too_slow])
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def anyio_backend() -> str:
    return "asyncio"


@pytest.fixture(autouse=True)
def private_state_folder(tmp_path_factory: pytest.TempPathFactory, monkeypatch: pytest.MonkeyPatch) -> Iterator[Path]:
    """No test reads or writes the user's own stores, keys or handles."""
    folder = tmp_path_factory.mktemp("state")
    monkeypatch.setenv("LONGCALL_HOME", str(folder))
    for name in ("LONGCALL_STORE", "LONGCALL_DISPATCH", "LONGCALL_KEY"):
        monkeypatch.delenv(name, raising=False)
    yield folder
    for process in outliving.left_running():
        outliving.stop(process, 0)


@pytest.fixture
def serve(tmp_path: Path) -> Iterator[Callable[..., ServerProcess]]:
    """Starts `longcall serve FILE`. Servers of one test share a working folder (`tmp_path`) and a store."""
    started: list[ServerProcess] = []

    def start(file: Path, *options: str, **env: str) -> ServerProcess:
        started.append(ServerProcess(file, tmp_path, *options, env=env))
        return started[-1].start()

    yield start
    for server in started:
        server.kill()
