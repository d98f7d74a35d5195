"""What only PostgreSQL has: a schema to set up, roles and settings."""

import asyncio
import secrets

import asyncpg
import pytest

from longcall.core.errors import StoreError
from longcall.stores.postgres import schema
from longcall.stores.postgres import store as postgres_store
from tests.stores.support import ENDED, Opener, add
from tests.support.databases import PASSWORD, Postgres


@pytest.fixture
def database(postgres: Postgres) -> str:
    name = f"db_{secrets.token_hex(4)}"
    postgres.sql(f"CREATE DATABASE {name}")
    return name


@pytest.mark.parametrize("door", ["postgres", "pgbouncer"])
async def test_servers_that_start_together_set_up_once(
    request: pytest.FixtureRequest, door: str, postgres: Postgres, database: str, open_store: Opener
) -> None:
    url = postgres.url_of(database).replace(f":{postgres.port}/", f":{request.getfixturevalue(door).port}/")
    stores = await asyncio.gather(*(open_store(url) for _ in range(5)))
    task = await add(stores[0])
    assert await stores[-1].get(task.id) == task
    assert postgres.sql("TABLE longcall.format", database) == "1"


async def test_an_upgrade_keeps_the_tasks_and_shuts_out_older_servers(
    postgres: Postgres, database: str, open_store: Opener, monkeypatch: pytest.MonkeyPatch
) -> None:
    url = postgres.url_of(database)
    task = await add(await open_store(url))
    with monkeypatch.context() as newer:
        for module in (schema, postgres_store):
            newer.setattr(module, "MIGRATIONS", [*module.MIGRATIONS, "ALTER TABLE longcall.tasks ADD later text"])
        upgraded, _ = await asyncio.gather(open_store(url), open_store(url))
    with pytest.raises(StoreError, match="has format 2, from a newer longcall; this one reads up to 1"):
        await open_store(url)
    assert await upgraded.get(task.id) == task
    assert postgres.sql("TABLE longcall.format", database) == "2"


async def test_a_role_needs_only_a_schema_of_its_own(postgres: Postgres, database: str, open_store: Opener) -> None:
    postgres.sql(f"CREATE ROLE {database} LOGIN PASSWORD '{PASSWORD}'")
    url = postgres.url_of(database).replace("//longcall:", f"//{database}:")
    with pytest.raises(StoreError, match="permission denied for database"):
        await open_store(url)
    postgres.sql(f"CREATE SCHEMA longcall AUTHORIZATION {database}", database)
    await add(await open_store(url))


@pytest.mark.parametrize(
    ("setting", "words"),
    [
        ("default_transaction_isolation=serializable", "default_transaction_isolation set to serializable"),
        ("default_transaction_read_only=on", "read-only"),
    ],
)
async def test_settings_that_cannot_work_are_refused(
    postgres: Postgres, open_store: Opener, setting: str, words: str
) -> None:
    with pytest.raises(StoreError, match=words):
        await open_store(f"{postgres.url}?{setting}")


async def test_a_write_waits_for_the_disk_even_where_others_do_not(
    postgres: Postgres, database: str, open_store: Opener
) -> None:
    store = await open_store(f"{postgres.url_of(database)}?synchronous_commit=off")
    postgres.sql("ALTER TABLE longcall.tasks ADD mode text DEFAULT current_setting('synchronous_commit')", database)
    await add(store)
    assert postgres.sql("SELECT mode FROM longcall.tasks", database) == "on"


async def test_purge_passes_over_rows_that_another_holds(postgres: Postgres, open_store: Opener) -> None:
    store = await open_store(postgres.url)
    held, free = await add(store, **ENDED), await add(store, **ENDED)
    rival = await asyncpg.connect(postgres.url)
    async with rival.transaction():
        await rival.execute("SELECT FROM longcall.tasks WHERE id = $1 FOR UPDATE", held.id)
        assert await store.purge(99, 9) == [free.id]
    await rival.close()
    assert await store.purge(99, 9) == [held.id]
