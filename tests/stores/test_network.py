"""PostgreSQL and Redis when the network or the database fails."""

import asyncio
import time
import traceback
from types import SimpleNamespace

import pytest

from longcall.core.errors import StoreError, StoreUnavailable, WriteInDoubt
from longcall.runtime.background import when_available
from longcall.stores import Store, store_at
from longcall.stores.base import Filter, WorkerRecord
from longcall.stores.remote import batches
from longcall.stores.remote import store as remote
from tests.stores.relay import Relay
from tests.stores.support import CALL, Opener, add, changed, event, hints_of, new, soon, update
from tests.support.databases import PASSWORD, Database, Postgres, Redis

MARK = "the-write-whose-reply-is-lost"


@pytest.fixture
def url(database: Database) -> str:
    return database.url


async def test_one_lost_reply_goes_unnoticed(open_store: Opener, relay: Relay) -> None:
    store = await open_store(relay.url)
    await add(store)
    relay.lose_reply_to(MARK.encode(), and_stay_down=False)
    task = await add(store, unique_key=MARK)
    assert relay.lost.wait(60)
    relay.lose_reply_to(MARK.encode(), and_stay_down=False)
    await update(store, task, event(1))
    assert relay.lost.wait(60)
    assert await store.journal(task.id) == [CALL, event(1)]


async def test_a_creation_in_doubt_is_settled_by_repeating_it(open_store: Opener, relay: Relay, other: Store) -> None:
    store, change = await open_store(relay.url), new(unique_key=MARK)
    hints = hints_of(store)
    relay.lose_reply_to(MARK.encode(), and_stay_down=True)
    with pytest.raises(WriteInDoubt):
        await store.create(change)
    assert await other.get(change.task.id) == change.task
    relay.mend()
    await soon(lambda: None in hints)  # or the task would wait unseen by the process that stored it
    later = await update(other, change.task, event(1))
    assert await store.create(change) is None
    assert await store.search(Filter(), 9) == [later]
    assert await store.journal(later.id) == [CALL, event(1)]


async def test_a_change_in_doubt_is_known_as_stored_under_others_later_ones(
    open_store: Opener, relay: Relay, other: Store
) -> None:
    store = await open_store(relay.url)
    task = await add(store)
    claim = changed(task, event(MARK), worker="me")
    relay.lose_reply_to(MARK.encode(), and_stay_down=True)
    with pytest.raises(WriteInDoubt):
        await store.replace(1, claim)
    with pytest.raises(StoreUnavailable) as refusal:
        await store.replace(1, claim)
    assert not isinstance(refusal.value, WriteInDoubt)
    later = await update(other, claim.task, event("cancel"))
    relay.mend()
    assert not await store.replace(1, changed(task, worker="somebody else"))
    assert await store.replace(1, claim)
    assert await store.get(task.id) == later
    assert await store.journal(task.id) == [CALL, event(MARK), event("cancel")]


async def test_announcements_name_the_task_and_come_back_after_a_break(
    open_store: Opener, relay: Relay, other: Store
) -> None:
    hints = hints_of(await open_store(relay.url))
    for _ in range(2):
        task = await add(other)
        async with asyncio.timeout(60):
            while task.id not in hints:
                task = await update(other, task)
                await asyncio.sleep(0.02)
        relay.drop_connections()


async def test_polling_finds_what_no_announcement_told(store: Store, other: Store) -> None:
    store._hear = lambda announcement: None
    hints = hints_of(store)
    await add(other)
    await add(store)
    await soon(lambda: hints)
    assert hints == [None]


async def test_the_clock_is_the_databases(open_store: Opener, url: str, monkeypatch: pytest.MonkeyPatch) -> None:
    real_time = time.time
    monkeypatch.setattr(time, "time", lambda: real_time() + 7200)
    store = await open_store(url)
    assert abs(store.now() - real_time()) < 60
    for jump in (-3600, 3600):  # as over a laptop's sleep, which some monotonic clocks miss
        monkeypatch.setattr(remote, "time", SimpleNamespace(monotonic=lambda jump=jump: time.monotonic() + jump))
        assert abs(store.now() - real_time()) > 60
        await soon(lambda: abs(store.now() - real_time()) < 60)


async def test_a_wrong_password_is_named_and_never_shown(url: str, store: Store) -> None:
    assert PASSWORD not in store.location + str(store.folder)
    wrong = store_at(url.replace(PASSWORD, PASSWORD[::-1]), "any")
    with pytest.raises(StoreError, match=r"127\.0\.0\.1.*password") as refusal:
        await wrong.open()
    assert PASSWORD[::-1] not in "".join(traceback.format_exception(refusal.value))


@pytest.mark.parametrize("kind", [Postgres, Redis])
async def test_a_frozen_or_killed_database_is_unavailable_and_loses_nothing(
    kind: type[Postgres | Redis], open_store: Opener
) -> None:
    with kind() as database:
        store = await open_store(database.url)
        hasty = store_at(f"{database.url}?timeout_seconds=0.3", store.namespace)
        await when_available(hasty.open)
        tasks = await asyncio.gather(*(add(store) for _ in range(20)))
        with database.frozen(), pytest.raises(StoreUnavailable, match=r"no answer in 0\.3 s"):
            await hasty.get(tasks[0].id)
        await hasty.close()

        database.kill()
        beat = asyncio.to_thread(store.beat, WorkerRecord("w", "", 1, 1))
        for request in (add(store), store.get(tasks[0].id), store.workers(), beat):
            with pytest.raises(StoreUnavailable, match=r"^The task store is unavailable \(no connection\). Try again"):
                await request
        with pytest.raises(StoreUnavailable, match=f"{database.port}.* cannot be used"):
            await store_at(database.url, "any").open()

        database.start()
        assert await store.search(Filter(), 99) == tasks[::-1]
        await asyncio.to_thread(store.beat, WorkerRecord("w", "", 1, 1))
        await update(store, tasks[0])


async def test_writes_queued_behind_a_timeout_are_refused_as_not_sent(open_store: Opener, database: Database) -> None:
    store = await open_store(database.url)
    changes = [new() for _ in range(batches.MOST_REQUESTS + 5)]
    store._driver.address.timeout_seconds = 0.2
    with database.frozen():
        errors = await asyncio.gather(*map(store.create, changes), return_exceptions=True)
    store._driver.address.timeout_seconds = 60
    assert [type(error) for error in errors[-5:]] == [StoreUnavailable] * 5
    assert await store.versions([change.task.id for change in changes[-5:]]) == {}
    assert await asyncio.gather(*map(store.create, changes)) == [None] * len(changes)
    assert len(await store.search(Filter(), 999)) == len(changes)
