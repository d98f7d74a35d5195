import asyncio
import secrets
from collections.abc import Awaitable, Callable
from typing import Any

from msgspec.structs import replace

from longcall.core.journal import Call, Entry, EventSent
from longcall.core.lifecycle import Change
from longcall.core.task import Task
from longcall.stores import Store

Opener = Callable[..., Awaitable[Store]]
CALL = Call(at=1, arguments="{}")
ENDED = {"end": "completed", "ended_at": 50.0}


def new(**fields: Any) -> Change:
    defaults = {"id": secrets.token_hex(16), "tool": "build", "created_at": 1.0, "updated_at": 1.0}
    return Change(Task(**defaults | fields), (CALL,))


def changed(task: Task, *entries: Entry, payload: bytes | None = None, **fields: Any) -> Change:
    after = replace(task, version=task.version + 1, entries=task.entries + len(entries), **fields)
    return Change(after, entries, payload)


def event(value: object) -> EventSent:
    return EventSent(at=2, name="event", value=value)


async def add(store: Store, **fields: Any) -> Task:
    change = new(**fields)
    assert await store.create(change) is None
    return change.task


async def update(store: Store, task: Task, *entries: Entry, **fields: Any) -> Task:
    change = changed(task, *entries, **fields)
    assert await store.replace(task.version, change)
    return change.task


async def soon(check: Callable[[], object]) -> None:
    async with asyncio.timeout(60):
        while not check():
            await asyncio.sleep(0.01)


def hints_of(store: Store) -> list[str | None]:
    hints: list[str | None] = []
    store.on_change = hints.append
    return hints
