"""What every store promises to the processes and the servers that share it."""

import asyncio
import stat
import threading
import time

from longcall.stores import Store
from longcall.stores.base import Backlog, Filter, WorkerRecord
from tests.stores.support import ENDED, Opener, add, changed, event, hints_of, soon, update

WORKER = WorkerRecord("0123456789abcdef", "", 42, 100.5)


async def test_another_name_sees_and_touches_nothing(store: Store, open_store: Opener, url: str) -> None:
    keys = {"lister": "me", "lane": "lane", "join_key": "join", "unique_key": "unique"}
    task, ended = await add(store, due_at=1.0, worker=WORKER.id, **keys), await add(store, **ENDED)
    await asyncio.to_thread(store.beat, WORKER)
    stranger = await open_store(url, f"{store.namespace}}}:task")

    assert (await stranger.get(task.id), await stranger.get_with_payload(task.id)) == (None, None)
    assert await stranger.journal(task.id) == []
    assert await stranger.versions([task.id]) == {}
    assert await stranger.scheduled("", task.tool, 9) == await stranger.overdue(9, 9) == []
    assert (await stranger.lane_head("lane"), await stranger.with_unique_key("unique")) == (None, None)
    assert await stranger.with_join_key("join", 9) == []
    for wanted in (Filter(), Filter(lister="me"), Filter(id_prefix=task.id), Filter(state="running")):
        assert await stranger.search(wanted, 9) == []
    assert (await stranger.backlog(), await stranger.count_live("")) == (Backlog(0, 0), 0)
    assert (await stranger.leaseholders(), await stranger.leased_to(WORKER.id)) == (set(), [])
    assert await stranger.workers() == []
    assert await stranger.purge(1e12, 9) == []
    assert not await stranger.replace(task.version, changed(task, event(1)))
    own = await add(stranger, **keys)

    assert await stranger.lane_head("lane") == own
    assert await store.search(Filter(), 9) == [ended, task]


async def test_namespaces_are_those_with_tasks_or_workers(open_store: Opener, url: str, namespace: str) -> None:
    busy, present, idle = [await open_store(url, f"{namespace} {name}") for name in ("busy é\t", "present", "idle")]
    await add(busy, **ENDED)
    await asyncio.to_thread(present.beat, WORKER)

    async def listed() -> list[str]:
        return [name for name in await idle.namespaces() if name.startswith(namespace)]

    assert await listed() == [busy.namespace, present.namespace]
    await busy.purge(1e12, 9)
    await present.forget_worker(WORKER.id)
    assert await listed() == []


async def test_a_worker_is_added_renewed_and_forgotten(store: Store, other: Store) -> None:
    renewed, second = WorkerRecord(WORKER.id, "", 42, 200), WorkerRecord("second", "home", 43, 1)
    for record in (WORKER, second, renewed):
        await asyncio.to_thread(store.beat, record)
    assert set(await other.workers()) == {renewed, second}
    for _ in range(2):
        await other.forget_worker(WORKER.id)
        assert await store.workers() == [second]


async def test_a_beat_needs_no_event_loop(store: Store) -> None:
    heart = threading.Thread(target=store.beat, args=[WORKER], daemon=True)
    heart.start()
    heart.join(60)  # blocks the loop, as a careless tool does
    assert not heart.is_alive()
    assert await store.workers() == [WORKER]


async def test_the_clock_is_in_seconds_since_1970_and_moves(store: Store) -> None:
    first = store.now()
    assert abs(first - time.time()) < 60
    await soon(lambda: store.now() > first + 0.01)


async def test_the_folder_is_private_and_shared_by_a_machines_processes(store: Store, other: Store) -> None:
    assert store.folder == other.folder
    assert stat.S_IMODE(store.folder.stat().st_mode) == 0o700


async def test_another_process_hears_of_new_and_changed_tasks(store: Store, other: Store) -> None:
    hints = hints_of(other)
    task = await add(store)
    await soon(lambda: {None, task.id} & set(hints))
    await asyncio.sleep(0.15)
    hints.clear()
    await update(store, task, due_at=1.0)
    await add(other)  # its own write, straight after, must not hide the news
    await soon(lambda: {None, task.id} & set(hints))


async def test_a_process_is_not_told_of_its_own_writes(store: Store) -> None:
    await asyncio.sleep(0.05)
    await add(store)  # the first look, at opening, may give a hint
    hints = hints_of(store)
    await update(store, await add(store), event(1))
    await asyncio.sleep(1.3)
    assert hints == []
