from collections.abc import Callable, Iterator
from pathlib import Path

import pytest

from tests.cli.terminal import Terminal
from tests.client.support import LAB, guarded, peer, plain, puppet
from tests.support.process import ServerProcess

__all__ = ["guarded", "peer", "plain", "puppet"]


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("BROWSER", "true")  # no test opens a real one


@pytest.fixture(scope="module")
def lab(tmp_path_factory: pytest.TempPathFactory) -> Iterator[ServerProcess]:
    folder = tmp_path_factory.mktemp("lab")
    server = ServerProcess(LAB, folder, env={"LONGCALL_HOME": str(folder)}).start()
    yield server
    server.kill()


@pytest.fixture
def terminal() -> Iterator[Callable[..., Terminal]]:
    """Runs `longcall` with these arguments in a pseudo-terminal."""
    opened: list[Terminal] = []

    def start(*arguments: str) -> Terminal:
        opened.append(Terminal(arguments))
        return opened[-1]

    yield start
    for each in opened:
        each.hang_up()
