"""Databases that many tests share, each test under a server name of its own."""

from collections.abc import Iterator

import pytest

from tests.support.databases import PgBouncer, Postgres, Redis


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
