"""Databases that many tests share, each test under a server name of its own."""

from collections.abc import Iterator

import pytest

from tests.stores.relay import Relay
from tests.support.databases import Database, PgBouncer, Postgres, Redis


@pytest.fixture(scope="session")
def postgres() -> Iterator[Postgres]:
    with Postgres() as database:
        yield database


@pytest.fixture(scope="session")
def pgbouncer(postgres: Postgres) -> Iterator[PgBouncer]:
    with PgBouncer(postgres) as pooler:
        yield pooler


@pytest.fixture(scope="session")
def redis() -> Iterator[Redis]:
    with Redis() as database:
        yield database


@pytest.fixture(params=["postgres", "redis"])
def database(request: pytest.FixtureRequest) -> Database:
    return request.getfixturevalue(request.param)


@pytest.fixture
def relay(database: Database) -> Iterator[Relay]:
    with Relay(database) as relay:
        yield relay
