from collections.abc import Iterator
from pathlib import Path

import pytest

from tests.commands.support import LAB, Build, as_user
from tests.support.process import ServerProcess
from tests.support.wire import Wire


@pytest.fixture(scope="session")
def command_lab(tmp_path_factory: pytest.TempPathFactory) -> Iterator[ServerProcess]:
    folder = tmp_path_factory.mktemp("commands")
    env = {"LONGCALL_HOME": str(folder), "LONGCALL_KEY": "k" * 40, "LONGCALL_RETRY_SECONDS": "0", "INHERITED": "yes"}
    server = ServerProcess(LAB, folder, env=env).start()
    yield server
    server.kill()


@pytest.fixture
def wire(command_lab: ServerProcess) -> Wire:
    return as_user(command_lab)


@pytest.fixture
def build(tmp_path: Path) -> Iterator[Build]:
    yield (build := Build(tmp_path))
    build.finish()
