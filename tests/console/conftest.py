from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import pytest

from tests.console.provider import provider
from tests.console.support import DESK, KEY, QUICK, Job, Person, console_of
from tests.server.clients import Stdio
from tests.support.process import LONGCALL, ServerProcess

USERS = {
    "alice": {"email": "alice@example.com", "groups": ["release"]},
    "carol": {"email": "carol@example.com", "groups": ["release"]},
    "frank": {"email": "frank@example.com", "email_verified": True},
    "not-grace": {"email": "grace@example.com", "email_verified": False},
    "olga": {"email": "olga@example.com", "groups": "oncall"},
}


@pytest.fixture(autouse=True)
def shared_key(private_state_folder: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setenv("LONGCALL_KEY", KEY)


@pytest.fixture(scope="session")
def issuer() -> Iterator[str]:
    with provider(USERS) as url:
        yield url


@contextmanager
def _desk(folder: Path, **env: str) -> Iterator[ServerProcess]:
    own = {"LONGCALL_HOME": str(folder / "home")}
    server = ServerProcess(DESK, folder, env=QUICK | own | env).start()
    yield server
    server.kill()


@pytest.fixture(scope="session")
def desk(tmp_path_factory: pytest.TempPathFactory) -> Iterator[ServerProcess]:
    """A server without accounts."""
    with _desk(tmp_path_factory.mktemp("desk")) as server:
        yield server


@pytest.fixture(scope="session")
def office(tmp_path_factory: pytest.TempPathFactory, issuer: str) -> Iterator[ServerProcess]:
    """A server with accounts."""
    with _desk(tmp_path_factory.mktemp("office"), ISSUER=issuer) as server:
        yield server


@pytest.fixture
def person() -> Iterator[Callable[[ServerProcess | str], Person]]:
    people: list[Person] = []

    def new(at: ServerProcess | str) -> Person:
        people.append(Person(at if isinstance(at, str) else console_of(at)))
        return people[-1]

    yield new
    for each in people:
        each.close()


@pytest.fixture
def operator(desk: ServerProcess, person: Callable[..., Person]) -> Person:
    return person(desk).as_operator()


@pytest.fixture
def job(tmp_path: Path) -> Job:
    return Job(tmp_path / "job")


@pytest.fixture
def stdio(tmp_path: Path) -> Iterator[Callable[..., Stdio]]:
    clients: list[Stdio] = []

    def start(**env: str) -> Stdio:
        clients.append(Stdio(tmp_path, command=[*LONGCALL, "serve", str(DESK), "--stdio"], **QUICK | env))
        return clients[-1]

    yield start
    for client in clients:
        client.kill()
