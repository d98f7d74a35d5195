"""The one path from a transition to the store, and from a stored change to whoever watches the task."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import NamedTuple

from longcall.core.errors import LongcallError, StoreUnavailable, UnknownTask
from longcall.core.lifecycle import Change, Transition, noting_effect
from longcall.core.task import Task
from longcall.runtime import telemetry
from longcall.runtime.background import Background, log, logged
from longcall.stores import Store

Watcher = Callable[[Change], None]
OUTAGE_RETRY_SECONDS = 0.2


class _Request(NamedTuple):
    task: Task
    transition: Transition
    patient: bool
    done: asyncio.Future[Task]


class Ledger:
    """Writes each task's changes in order. Those that queue up behind one write share the next."""

    def __init__(self, store: Store) -> None:
        self.store = store
        self.schedule: Callable[[Task], Awaitable[None]] | None = None
        """The dispatcher's hook, awaited after each write that gives a task a new due time."""
        self._background = Background()
        self._queues: dict[str, list[_Request]] = {}
        self._watchers: dict[str, list[Watcher]] = {}
        self._seen_versions: dict[str, int] = {}
        self._stale: set[str] = set()
        self._refreshing = False

    async def create(self, change: Change) -> Task | None:
        """Stores a new task, or returns the one that holds its unique key."""
        holder = await self.store.create(change)
        if holder is None and change.task.due_at is not None and self.schedule:
            await logged(self.schedule(change.task))
        return holder

    def apply(self, task: Task, transition: Transition, *, patient: bool = False) -> asyncio.Future[Task]:
        """Applies the transition to the stored task, of which `task` is a recent copy. The result is durable.

        The write goes ahead even if the caller stops waiting. A `patient` one outlasts an outage of the store.
        """
        request = _Request(task, transition, patient, asyncio.get_running_loop().create_future())
        if (queue := self._queues.get(task.id)) is not None:
            queue.append(request)
        else:
            self._queues[task.id] = queue = [request]
            self._background.spawn(self._write_queue(task, queue))
        return request.done

    async def attempt(self, task: Task, transition: Transition, *, patient: bool = False) -> Task | None:
        """`apply`, but None if the transition found nothing to do, as when another came first."""
        effects: list[bool] = []
        stored = await self.apply(task, noting_effect(transition, effects), patient=patient)
        return stored if effects[-1] else None

    def watch(self, task: Task, watcher: Watcher) -> Callable[[], None]:
        """Calls `watcher` after changes to the task. One made by another process comes without its entries."""
        watchers = self._watchers.setdefault(task.id, [])
        watchers.append(watcher)
        self._seen_versions.setdefault(task.id, task.version)

        def unwatch() -> None:
            watchers.remove(watcher)
            if not watchers:
                del self._watchers[task.id], self._seen_versions[task.id]

        return unwatch

    def changed_elsewhere(self, task_id: str | None) -> None:
        self._stale.update(self._watchers if task_id is None else self._watchers.keys() & {task_id})
        if self._stale and not self._refreshing:
            self._refreshing = True
            self._background.spawn(self._refresh())

    async def close(self) -> None:
        await self._background.finish(1)

    async def _write_queue(self, task: Task, queue: list[_Request]) -> None:
        try:
            while queue:
                batch, queue[:] = queue[:], []
                task = max(task, *(request.task for request in batch), key=lambda copy: copy.version)
                try:
                    task = await self._write_batch(task, batch)
                except Exception as error:
                    for request in batch:
                        _settle(request, error)
        finally:
            del self._queues[task.id]

    async def _write_batch(self, task: Task, batch: list[_Request]) -> Task:
        """Folds the transitions into one change and stores it, starting over if another writer came first."""
        change, refusals = self._fold(task, batch)
        outage = False
        while change.task.version != task.version:
            try:
                if await self.store.replace(task.version, change):
                    await self._announce(task, change)
                    break
                if (stored := await self.store.get(task.id)) is None:
                    raise UnknownTask
            except StoreUnavailable as error:
                if not any(request.patient for request in batch):
                    raise
                if not outage:
                    log.warning("Task %s keeps its work until it can be stored: %s", task.id, error)
                outage = True
                for request in batch:
                    if not request.patient:
                        _settle(request, error)
                await asyncio.sleep(OUTAGE_RETRY_SECONDS)
                continue
            task = stored
            self._notify(Change(task))
            change, refusals = self._fold(task, batch)
        for request, refusal in zip(batch, refusals, strict=True):
            _settle(request, refusal or change.task)
        return change.task

    def _fold(self, task: Task, batch: list[_Request]) -> tuple[Change, list[Exception | None]]:
        change, now = Change(task), self.store.now()
        refusals: list[Exception | None] = []
        for request in batch:
            try:
                change = change.then(request.transition, now)
                refusals.append(None)
            except LongcallError as refusal:
                refusals.append(refusal)
        return change, refusals

    async def _announce(self, before: Task, change: Change) -> None:
        self._notify(change)
        task = change.task
        if ended := bool(task.end and not before.end):
            telemetry.count_end(self.store, task)
        newly_due = task.due_at is not None and (task.due_at, task.home) != (before.due_at, before.home)
        if self.schedule and (newly_due or (ended and not before.worker)):
            await logged(self.schedule(task))

    def _notify(self, change: Change) -> None:
        task = change.task
        if (watchers := self._watchers.get(task.id)) and task.version > self._seen_versions[task.id]:
            self._seen_versions[task.id] = task.version
            for watcher in tuple(watchers):
                watcher(change)

    async def _refresh(self) -> None:
        while stale := self._stale:
            self._stale = set()
            if not await logged(self._reread(stale)):
                self._stale |= stale & self._watchers.keys()
                await asyncio.sleep(1)
        self._refreshing = False

    async def _reread(self, task_ids: set[str]) -> None:
        for task_id, version in (await self.store.versions(task_ids)).items():
            if version > self._seen_versions.get(task_id, version) and (task := await self.store.get(task_id)):
                self._notify(Change(task))


def _settle(request: _Request, outcome: Task | Exception) -> None:
    if request.done.done():
        return
    if isinstance(outcome, Exception):
        request.done.set_exception(outcome)
    else:
        request.done.set_result(outcome)
