"""What every store promises of its writes."""

import asyncio

import pytest

from longcall.core.lifecycle import Change
from longcall.core.task import Hold, Question, Report, Stop, Task
from longcall.stores import Store, store_at
from tests.stores.support import CALL, ENDED, Opener, add, changed, event, new, update

AWKWARD = "a\0b\t\n'\"\\ %_{}*?é😀"


async def test_a_task_comes_back_whole_in_another_process(store: Store, other: Store) -> None:
    task = await add(
        store,
        due_at=1798884000.123456,
        report=Report(done=0.1, message=AWKWARD),
        questions=(Question("key", {"message": AWKWARD}, deadline=7.5),),
        stop=Stop("failed", AWKWARD),
        hold=Hold("worker", 3),
        secrets={"name": "sealed"},
    )
    assert await other.get(task.id) == task
    assert await other.get_with_payload(task.id) == (task, None)
    assert await other.journal(task.id) == [CALL]


@pytest.mark.parametrize("task_id", ["0" * 32, "", AWKWARD])
async def test_an_unknown_id_gives_nothing(store: Store, task_id: str) -> None:
    await add(store)
    assert await store.get(task_id) is None
    assert await store.get_with_payload(task_id) is None
    assert await store.journal(task_id) == []
    assert await store.versions([task_id]) == {}


async def test_replace_needs_the_stored_version_and_else_writes_nothing(store: Store) -> None:
    first = await add(store)
    second = await update(store, first, event(1))
    for expected in (first.version, second.version + 1):
        assert not await store.replace(expected, changed(second, event(2), payload=b"1", due_at=5.0, worker="w"))
    assert await store.get_with_payload(first.id) == (second, None)
    assert await store.journal(first.id) == [CALL, event(1)]
    assert (await store.overdue(9, 9), await store.leaseholders()) == ([], set())


async def test_a_change_that_was_acknowledged_is_not_taken_again(store: Store) -> None:
    task = await add(store)
    change = changed(task, event(1))
    assert [await store.replace(1, change), await store.replace(1, change)] == [True, False]


async def test_replace_never_creates(store: Store) -> None:
    task = new().task
    assert not await store.replace(task.version, changed(task, event(1)))
    assert await store.get(task.id) is None


async def test_a_change_may_skip_versions(store: Store) -> None:
    task, bystander = await add(store), await add(store)
    assert await store.replace(1, changed(changed(task).task))
    assert await store.versions({task.id, bystander.id, "0" * 32}) == {task.id: 3, bystander.id: 1}
    assert await store.versions([]) == {}


async def test_a_payload_stays_through_later_changes(store: Store) -> None:
    payload = bytes(range(256)) * 12_000
    ended = await update(store, await add(store), payload=payload, **ENDED)
    later = await update(store, ended, join_key=None)
    assert await asyncio.gather(store.get(later.id), store.get_with_payload(later.id)) == [later, (later, payload)]


async def test_a_task_can_begin_with_a_long_journal_and_a_payload(store: Store) -> None:
    entries = (CALL, *map(event, range(9_000)))
    task = new(entries=len(entries)).task
    await store.create(Change(task, entries, b"{}"))
    assert await store.journal(task.id) == list(entries)
    assert await store.get_with_payload(task.id) == (task, b"{}")


async def test_the_journal_is_read_as_a_list_is_sliced(store: Store) -> None:
    task = await update(store, await add(store), event(AWKWARD), event(2))
    await update(store, await update(store, task), event(3))
    entries = [CALL, event(AWKWARD), event(2), event(3)]
    for start in range(6):
        for stop in (None, *range(6)):
            assert await store.journal(task.id, start, stop) == entries[start:stop]


async def test_writes_that_share_a_commit_each_get_their_own_answer(store: Store) -> None:
    tasks = await asyncio.gather(*(add(store) for _ in range(250)))
    changes = [changed(task, event(task.id), payload=task.id.encode()) for task in tasks]
    stored = await asyncio.gather(*(store.replace(1 + number % 2, each) for number, each in enumerate(changes)))
    assert stored == [True, False] * 125
    assert await asyncio.gather(*(store.get_with_payload(task.id) for task in tasks)) == [
        (change.task, change.payload) if ok else (task, None)
        for task, change, ok in zip(tasks, changes, stored, strict=True)
    ]


async def test_a_caller_that_stops_waiting_does_not_harm_the_rest_of_its_commit(store: Store) -> None:
    writes = [asyncio.create_task(add(store)) for _ in range(3)]
    await asyncio.sleep(0)
    writes.pop(1).cancel()
    for task in await asyncio.gather(*writes):
        assert await store.get(task.id) == task


async def test_of_racing_changes_exactly_one_wins(open_store: Opener, url: str) -> None:
    stores = [await open_store(url) for _ in range(3)] * 2
    tasks = await asyncio.gather(*(add(stores[0]) for _ in range(30)))

    async def claim_all(number: int) -> list[bool]:
        order = slice(None, None, -1 if number % 2 else 1)  # opposite orders invite a deadlock
        claims = (stores[number].replace(1, changed(task, event(number), worker=f"w{number}")) for task in tasks[order])
        return (await asyncio.gather(*claims))[order]

    outcomes = await asyncio.gather(*map(claim_all, range(len(stores))))
    for task, won in zip(tasks, zip(*outcomes, strict=True), strict=True):
        assert won.count(True) == 1
        assert await stores[0].get(task.id) == changed(task, event(0), worker=f"w{won.index(True)}").task
        assert await stores[0].journal(task.id) == [CALL, event(won.index(True))]


async def test_no_update_is_lost_under_contention(store: Store, other: Store) -> None:
    task_id = (await add(store)).id

    async def append(through: Store, name: str) -> None:
        for number in range(10):
            while not await through.replace(
                (task := await through.get(task_id)).version, changed(task, event(f"{name}{number}"))
            ):
                pass

    await asyncio.gather(*map(append, [store, other, store, other], "abcd"))
    values = [entry.value for entry in await store.journal(task_id, 1)]
    assert sorted(values, key=lambda value: value[0]) == [f"{name}{number}" for name in "abcd" for number in range(10)]


async def test_a_unique_key_gives_its_holder_until_it_is_freed(store: Store) -> None:
    holder = await update(store, await add(store, unique_key="key"), **ENDED)
    await add(store, unique_key="key2")
    loser = new(unique_key="key", due_at=1.0)
    assert await store.create(loser) == holder
    assert (await store.get(loser.task.id), await store.journal(loser.task.id)) == (None, [])
    assert await store.overdue(9, 9) == []
    assert await store.with_unique_key("key") == holder
    await update(store, holder, unique_key=None)
    assert await store.with_unique_key("key") is None
    assert await store.create(loser) is None
    assert await store.create(new(unique_key="key")) == loser.task


async def test_of_racing_creations_with_one_key_exactly_one_is_stored(store: Store, other: Store) -> None:
    async def race(key: str) -> None:
        changes = [new(unique_key=key) for _ in range(4)]
        holders = await asyncio.gather(*(each.create(c) for each, c in zip([store, other] * 2, changes, strict=True)))
        assert holders.count(None) == 1
        assert list(filter(None, holders)) == [changes[holders.index(None)].task] * 3

    await asyncio.gather(*(race(f"key {number}") for number in range(25)))


async def test_a_lane_keeps_its_head_while_others_are_being_stored(open_store: Opener, url: str) -> None:
    """A task that took its place in line early but became visible late would make two heads."""
    stores = [await open_store(url) for _ in range(3)]

    async def enter(store: Store, lane: str, filler: int) -> Task | None:
        await asyncio.gather(add(store, lane=lane), *(add(store) for _ in range(filler)))
        return await store.lane_head(lane)

    for lane in map(str, range(8)):
        heads = await asyncio.gather(
            *(enter(store, lane, size) for store, size in zip(stores, [60, 0, 5], strict=True))
        )
        assert heads[0] is not None
        assert heads == [heads[0]] * 3


async def test_tasks_outlast_closing_and_a_store_opens_again(url: str, namespace: str) -> None:
    store = store_at(url, namespace)
    await store.open()
    task = await add(store)
    await store.close()
    await store.open()
    try:
        assert await store.get(task.id) == task
    finally:
        await store.close()
