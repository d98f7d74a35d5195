"""What every front door calls. All of it checks the owner, and returns only once its change is durable."""

import re
from collections.abc import Mapping
from contextlib import suppress
from functools import partial

from longcall.core import lifecycle
from longcall.core.errors import (
    ConfigurationError,
    StoreUnavailable,
    UnknownTask,
)
from longcall.core.protocol import Json
from longcall.core.settings import Settings
from longcall.core.status import Snapshot
from longcall.core.task import Task
from longcall.runtime import janitor, telemetry
from longcall.runtime.background import Background, logged
from longcall.runtime.dispatcher import Dispatcher
from longcall.runtime.intake import Intake
from longcall.runtime.joining import Joining
from longcall.runtime.ledger import Ledger
from longcall.runtime.presence import Presence
from longcall.runtime.tool import TaskTool
from longcall.runtime.worker import Worker
from longcall.stores import Store
from longcall.stores.base import Filter

ANYONE = None
"""As an owner: the server's own code, which may reach any task."""

RECOVER_SECONDS = 1
MEASURE_SECONDS = 10
UNATTENDED_SECONDS = 1
PURGE_SHARE = 0.4  # of the time: it still removes tasks faster than a server can make them
_ORPHANED = "its server has gone, and it goes on when it is asked about, as by task_wait"
_TASK_ID = re.compile(r"[0-9a-f]{32}")


class Service:
    def __init__(
        self, store: Store, dispatcher: Dispatcher, tools: Mapping[str, TaskTool], settings: Settings, *, private: bool
    ) -> None:
        """A `private` service runs only its own tasks, and those that its client asks about."""
        self.store, self.settings = store, settings
        self.ledger = Ledger(store)
        self.presence = Presence(store, settings.lease_seconds, private=private, short_lived=dispatcher.on_demand)
        self.worker = Worker(self.ledger, self.presence, tools, settings)
        self.joining = Joining(self.ledger, self.presence, settings.join_seconds)
        self.dispatcher = dispatcher
        self.intake = Intake(self.worker, dispatcher, self.joining)
        self._chores = Background()

    async def open(self, *, visiting: bool = False) -> None:
        """A `visiting` service reads and changes tasks, but runs none, does no chores and is not seen by others."""
        await self.store.open()
        try:
            if visiting:
                self.worker.only_tools = ()
            else:
                await self.presence.arrive()
            await self.dispatcher.start(self.worker)
        except BaseException:
            await self.presence.leave(code_still_runs=False)
            await self.store.close()
            raise
        self.ledger.schedule = self.dispatcher.schedule
        self.store.on_change = self._changed_elsewhere
        if not visiting:
            await self._start_chores()

    async def _start_chores(self) -> None:
        recover = partial(janitor.recover, self.ledger, self.presence, self.settings)
        await logged(recover())  # before the first request, so that no dead task shows as running
        if self.dispatcher.on_demand:  # its sweep does the rest
            return
        self._chores.every(RECOVER_SECONDS, recover)
        purge_seconds = min(60, self.settings.retention_seconds / 2)
        purge = partial(janitor.purge, self.store, self.settings.retention_seconds, share_of_time=PURGE_SHARE)
        self._chores.every(purge_seconds, purge)
        if self.store.spans_machines:
            purge_logs = partial(janitor.purge_orphaned_logs, self.store, self.settings.retention_seconds)
            self._chores.every(10 * purge_seconds, purge_logs)
        self._chores.every(MEASURE_SECONDS, partial(telemetry.measure_backlog, self.store))

    async def drain(self) -> None:
        """Stops running tasks, within a bounded time. Requests are still served; new tasks wait for another server."""
        if not self.worker.draining:
            await self.dispatcher.stop()
            await self.worker.drain()

    async def close(self) -> None:
        await self.intake.finish(1)
        await self.drain()
        await self._chores.finish(0)
        await self.ledger.close()
        await self.dispatcher.close()
        await self.presence.leave(code_still_runs=self.worker.code_still_runs)
        await self.store.close()

    async def get(self, task_id: str, owner: str | None) -> Snapshot:
        found = await self.store.get_with_payload(task_id) if _TASK_ID.fullmatch(task_id) else None
        if found is None or owner not in (ANYONE, found[0].owner):
            raise UnknownTask
        task, payload = found
        obstacle = ""
        if not task.end and task.worker != self.presence.id and owner is not ANYONE:
            with suppress(StoreUnavailable):
                task = await self._adopt_if_orphaned(task)
                obstacle = await self._obstacle(task)
                await self.dispatcher.polled(task)
        site = self.worker.site
        if not site.url and owner is not ANYONE and any(question.page for question in task.questions):
            with suppress(ConfigurationError):
                await site.ensure_url()
        return Snapshot(task, self.store.now(), payload, obstacle, site.url)

    async def answer(
        self, task_id: str, owner: str | None, responses: Mapping[str, Json], *, via: str, by: str | None = None
    ) -> Task:
        task = (await self.get(task_id, owner)).task
        answer = partial(lifecycle.answer_or_time_out, responses=responses, by=by or task.owner, via=via)
        return await self.ledger.apply(task, answer)

    async def cancel(self, task_id: str, owner: str | None) -> Task:
        task = (await self.get(task_id, owner)).task
        if task.stop and task.tool not in self.worker.tools and owner is not ANYONE:
            return await self.ledger.apply(task, lifecycle.abandon)
        return await self.ledger.apply(task, partial(lifecycle.request_stop, stop=lifecycle.CANCEL))

    async def recent(self, lister: str, limit: int) -> list[Snapshot]:
        now = self.store.now()
        homes = {worker.home for worker in await self.presence.living()}
        tasks = await self.store.search(Filter(lister=lister), limit)
        return [Snapshot(task, now, obstacle="" if task.home in homes else _ORPHANED) for task in tasks]

    def _changed_elsewhere(self, task_id: str | None) -> None:
        self.ledger.changed_elsewhere(task_id)
        self.dispatcher.changed_elsewhere()

    async def _adopt_if_orphaned(self, task: Task) -> Task:
        home = self.presence.home
        if task.home == home or not self.worker.runs_tool(task.tool):
            return task
        if any(worker.home == task.home for worker in await self.presence.living()):
            return task
        return await self.ledger.apply(task, partial(lifecycle.adopt, home=home))

    async def _obstacle(self, task: Task) -> str:
        if task.blocked and task.lane and (head := await self.store.lane_head(task.lane)):
            if head.id == task.id:  # its wake-up was left to a stdio process that has gone
                await self.ledger.apply(task, lifecycle.unblock)
                return ""
            tool = self.worker.tools.get(task.tool)
            whom = f"task {head.id}" if head.lister is not None and head.lister == task.lister else "an earlier task"
            return f"waiting for {whom} with the same {tool.one_per if tool else 'value'}"
        if task.tool not in self.worker.tools and task.due_at is not None and task.due_at <= self.store.now():
            way_out = "cancel again to end it without clean-up" if task.stop else "cancel to give up"
            return f"waiting for a server that has the tool {task.tool!r}, which this one lacks ({way_out})"
        is_late = task.due_at is not None and task.due_at < self.store.now() - UNATTENDED_SECONDS
        if is_late and not self.worker.runs_tool(task.tool) and not self.dispatcher.on_demand:
            workers = await self.presence.living()
            if not any(each.only_tools is None or task.tool in each.only_tools for each in workers):
                return "no worker is running for it; start one with `longcall worker`"
        return ""
