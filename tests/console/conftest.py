import logging
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import pytest
from oidc_provider_mock import User, run_server_in_thread

from tests.console.support import DESK, KEY, QUICK, Job, Person, console_of
from tests.support.process import ServerProcess

USERS = [
    User(sub="alice", claims={"email": "alice@example.com", "groups": ["release"]}),
    User(sub="bob", claims={"email": "bob@example.com"}),
    User(sub="carol", claims={"email": "carol@example.com", "groups": ["release"]}),
    User(sub="frank", claims={"email": "frank@example.com", "email_verified": True}),
    User(sub="not-grace", claims={"email": "grace@example.com", "email_verified": False}),
    User(sub="olga", claims={"email": "olga@example.com", "groups": "oncall"}),
]


@pytest.fixture(autouse=True)
def shared_key(private_state_folder: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setenv("LONGCALL_KEY", KEY)


@pytest.fixture(scope="session")
def issuer() -> Iterator[str]:
    """A real OpenID Connect provider on loopback."""
    logging.getLogger("werkzeug").setLevel(logging.WARNING)
    os.environ["AUTHLIB_INSECURE_TRANSPORT"] = "1"  # the provider's own half speaks plain HTTP
    with run_server_in_thread(user_claims=USERS, require_nonce=False) as provider:
        yield f"http://localhost:{provider.server_port}"
    del os.environ["AUTHLIB_INSECURE_TRANSPORT"]


@contextmanager
def _desk(folder: Path, **env: str) -> Iterator[ServerProcess]:
    own = {"LONGCALL_HOME": str(folder / "home"), "AUTHLIB_INSECURE_TRANSPORT": ""}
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
