"""What every store promises of finding tasks."""

import itertools
import random
from dataclasses import dataclass, field

import pytest

from longcall.core.task import URGENT, Question, Task
from longcall.stores import Store
from longcall.stores.base import Backlog, Filter
from tests.stores.support import ENDED, add, event, update

NAMES = ["a", "a\tb", "a\nb", "a\0", "A", "a ", "%", "#", "é😀", "x" * 5000, "x" * 4999 + "y"]


async def test_scheduled_is_by_home_and_tool_earliest_first(store: Store) -> None:
    times = [4e9, 1798884000.0000005, URGENT, 1798884000.0, 9.5, 10.0]
    tasks = [await add(store, due_at=due_at) for due_at in times]
    private, other_tool = await add(store, due_at=1.0, home="stdio"), await add(store, due_at=1.0, tool="builder")
    await add(store)
    in_order = sorted(tasks, key=lambda task: task.due_at)
    assert await store.scheduled("", "build", 99) == in_order
    assert await store.scheduled("", "build", 2) == in_order[:2]
    assert await store.scheduled("", "build", 2, since=10.0) == in_order[2:4]
    assert await store.scheduled("", "build", 99, since=1798884000.0000002) == in_order[4:]
    assert await store.scheduled("stdio", "build", 99) == [private]
    adopted = await update(store, other_tool, home="stdio")
    assert (await store.scheduled("", "builder", 9), await store.scheduled("stdio", "builder", 9)) == ([], [adopted])


async def test_overdue_and_backlog_span_tools_and_homes(store: Store) -> None:
    assert await store.backlog() == Backlog(0, 0)
    urgent = await add(store, due_at=URGENT)
    assert await store.backlog() == Backlog(1, 0)
    now = store.now()
    late, later = await add(store, due_at=now - 1000, home="stdio"), await add(store, due_at=now - 5000, tool="test")
    await add(store, due_at=now + 5000)
    assert await store.overdue(now - 1000, 9) == [urgent, later, late]
    assert await store.overdue(now, 2) == [urgent, later]
    backlog = await store.backlog()
    assert backlog.depth == 3
    assert 5000 <= backlog.age_seconds <= store.now() - now + 5001


async def test_a_lane_is_in_the_order_of_storing_whatever_the_clocks_say(store: Store) -> None:
    line = [await add(store, lane="prod", created_at=100.0 - number) for number in range(18)]
    await add(store, lane="production")
    await update(store, line.pop(1), **ENDED)
    for task in line:
        assert await store.lane_head("prod") == task
        task = await update(store, task, worker="w")
        assert await store.lane_head("prod") == task
        await update(store, task, due_at=URGENT, **ENDED)
    assert await store.lane_head("prod") is None


async def test_a_search_goes_on_from_a_task_that_no_longer_matches(store: Store) -> None:
    oldest, middle, _ = [await add(store, worker="w") for _ in range(3)]
    await update(store, middle, **ENDED)
    assert await store.search(Filter(state="running"), 9, before=middle.id) == [oldest]
    assert await store.search(Filter(), 9, before="0" * 32) == []


@pytest.mark.parametrize("prefix", ["%", "_", "*", "?", "z", "\0", "é", "a" * 33])
async def test_an_id_prefix_is_not_a_pattern(store: Store, prefix: str) -> None:
    await add(store)
    assert await store.search(Filter(id_prefix=prefix), 9) == []


async def test_any_text_is_a_name_of_its_own(store: Store) -> None:
    fields = ("tool", "owner", "lister", "home", "lane", "join_key", "unique_key")
    for name, task in [(name, await add(store, due_at=1.0, **dict.fromkeys(fields, name))) for name in NAMES]:
        assert await store.search(Filter(tool=name), 9) == [task]
        assert await store.search(Filter(lister=name), 9) == [task]
        assert await store.scheduled(name, name, 9) == [task]
        assert await store.with_join_key(name, 9) == [task]
        assert await store.lane_head(name) == task
        assert await store.count_live(name) == 1


async def test_purge_removes_the_longest_ended_and_all_trace_of_them(store: Store) -> None:
    keys = {"lister": "me", "join_key": "join", "unique_key": "unique", "lane": "lane"}
    second = await update(store, await add(store, **keys), event(1), payload=b"1", end="failed", ended_at=20.0)
    first, recent = await add(store, end="cancelled", ended_at=10.0), await add(store, end="failed", ended_at=30.0)
    live = await add(store)
    assert await store.purge(30, 1) == [first.id]
    assert await store.purge(30, 9) == [second.id]
    assert await store.purge(30, 9) == []
    assert (await store.get_with_payload(second.id), await store.journal(second.id)) == (None, [])
    assert await store.search(Filter(), 9) == [live, recent]
    assert await store.with_join_key("join", 9) == []
    await add(store, **keys)


@dataclass
class Model:
    """The tasks as a plain list, oldest first."""

    tasks: dict[str, Task] = field(default_factory=dict)

    def where(self, **fields: object) -> list[Task]:
        return [t for t in self.tasks.values() if all(getattr(t, name) == value for name, value in fields.items())]


async def test_every_query_agrees_with_a_plain_list_after_random_changes(store: Store, other: Store) -> None:
    dice, model = random.Random(8), Model()
    pick = dice.choice
    for _ in range(4):
        for _ in range(60):
            changing = {
                "worker": pick([None, "w1", "w10"]),
                "due_at": pick([None, dice.uniform(1, 100)]),
                "join_key": pick([None, "j"]),
                "questions": pick([(), (), (Question("q", {}, audience=pick([None, "ops"])),)]),
            } | pick([{}, {"end": pick(["completed", "failed"]), "ended_at": dice.uniform(1, 100)}])
            if (live := model.where(end=None)) and dice.random() < 0.5:
                task = await update(pick([store, other]), pick(live), **changing)
            else:
                fixed = {name: pick("xy") for name in ("tool", "owner", "lister", "lane")}
                task = await add(pick([store, other]), **fixed, **changing)
            model.tasks[task.id] = task
        expired = {task.id for task in model.tasks.values() if task.ended_at and task.ended_at < 20}
        assert set(await store.purge(20, 999)) == expired
        model.tasks = {task_id: task for task_id, task in model.tasks.items() if task_id not in expired}
        await compare_queries(store, model)
    await compare_searches(store, model)


async def compare_queries(store: Store, model: Model) -> None:
    due = sorted((task for task in model.tasks.values() if task.due_at), key=lambda task: task.due_at)
    assert await store.overdue(50, 999) == [task for task in due if task.due_at <= 50]
    assert (await store.backlog()).depth == len(due)
    assert await store.with_join_key("j", 7) == model.where(join_key="j")[::-1][:7]
    assert await store.leaseholders() == {task.worker for task in model.tasks.values()} - {None}
    assert {task.id: task for task in await store.leased_to("w1")} == {t.id: t for t in model.where(worker="w1")}
    for name in "xy":
        assert await store.scheduled("", name, 7) == [task for task in due if task.tool == name][:7]
        assert await store.count_live(name) == len(model.where(owner=name, end=None))
        assert await store.lane_head(name) == next(iter(model.where(lane=name, end=None)), None)


async def compare_searches(store: Store, model: Model) -> None:
    some_id = list(model.tasks)[len(model.tasks) // 2]
    states = [None, "running", "approval", "completed", "failed", "error"]
    prefixes = [None, "", some_id[:1], some_id[:2], some_id]
    for lister, tool, state, prefix in itertools.product([None, "x"], [None, "y"], states, prefixes):
        given = {name: value for name, value in {"lister": lister, "tool": tool, "state": state}.items() if value}
        expected = [task for task in model.where(**given)[::-1] if task.id.startswith(prefix or "")]
        found: list[Task] = []
        while page := await store.search(Filter(id_prefix=prefix, **given), 25, found[-1].id if found else None):
            assert len(page) == min(25, len(expected) - len(found))
            found += page
        assert found == expected, (given, prefix)
