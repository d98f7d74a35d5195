"""Finds the task that a retried plain call belongs to."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from longcall.core.lifecycle import Change
from longcall.core.task import Hold, Task
from longcall.runtime.ledger import Ledger
from longcall.runtime.presence import Presence

SLACK_SECONDS = 5
LOOKS = 25
YOUNGEST_RETRY_SECONDS = 0.2


class Joining:
    """A task can be joined from the moment that its first call ends without the result, until that is delivered."""

    def __init__(self, ledger: Ledger, presence: Presence, join_seconds: float) -> None:
        self._ledger, self._presence, self._join_seconds = ledger, presence, join_seconds
        self._open: list[Hold] = []
        self._creations: dict[str, set[asyncio.Task[Any]]] = {}

    @contextmanager
    def holding(self, seconds: float) -> Iterator[Hold]:
        """Surrounds a first call. For its own calls this process trusts memory, which the record may lag behind."""
        hold = Hold(self._presence.id, self._ledger.store.now() + seconds + SLACK_SECONDS)
        self._open.append(hold)
        try:
            yield hold
        finally:
            self._open.remove(hold)

    def expect(self, join_key: str, creation: asyncio.Task[Any]) -> None:
        """A slow store is just when hosts retry, so a retry waits for a task that is still being written."""
        creations = self._creations.setdefault(join_key, set())
        creations.add(creation)

        def forget(creation: asyncio.Task[Any]) -> None:
            creations.discard(creation)
            if not creations:
                del self._creations[join_key]

        creation.add_done_callback(forget)

    async def find(self, join_key: str) -> Task | None:
        store = self._ledger.store
        if creations := self._creations.get(join_key):
            await asyncio.wait(creations)
        for _ in range(LOOKS):
            now, may_be_ending = store.now(), False
            for task in await store.with_join_key(join_key, 20):
                if task.ended_at is not None and now - task.ended_at > self._join_seconds:
                    continue
                if task.hold and await self._is_open(task.hold, now):
                    may_be_ending |= now - task.created_at > YOUNGEST_RETRY_SECONDS
                elif (await self._ledger.apply(task, _unchanged)).join_key:  # after any write that delivered it
                    return task
            if not may_be_ending:
                break
            await asyncio.sleep(0.02)  # a retry can overtake the news that its first try was dropped
        return None

    async def _is_open(self, hold: Hold, now: float) -> bool:
        if hold.worker == self._presence.id:
            return hold in self._open
        return hold.until > now and any(each.id == hold.worker for each in await self._presence.living())


def _unchanged(task: Task, now: float) -> Change:
    return Change(task)
