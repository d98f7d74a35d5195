import secrets
from collections.abc import AsyncIterator
from pathlib import Path

import pytest

from longcall.stores import Store, store_at
from tests.stores.fixtures import database, pgbouncer, postgres, redis, relay
from tests.stores.support import Opener

__all__ = ["database", "pgbouncer", "postgres", "redis", "relay"]


@pytest.fixture(params=["sqlite", "postgres", "pgbouncer", "redis"])
def url(request: pytest.FixtureRequest, tmp_path: Path) -> str:
    return f"sqlite:///{tmp_path}/tasks.db" if request.param == "sqlite" else request.getfixturevalue(request.param).url


@pytest.fixture
def namespace() -> str:
    return f"test-{secrets.token_hex(4)}"


@pytest.fixture
async def open_store(namespace: str) -> AsyncIterator[Opener]:
    """Each store that this opens has connections of its own, as another process's would."""
    opened: list[Store] = []

    async def open_one(url: str, name: str = namespace) -> Store:
        store = store_at(url, name)
        await store.open()
        opened.append(store)
        return store

    yield open_one
    for store in opened:
        await store.close()


@pytest.fixture
async def store(open_store: Opener, url: str) -> Store:
    return await open_store(url)


@pytest.fixture
async def other(open_store: Opener, url: str) -> Store:
    return await open_store(url)
