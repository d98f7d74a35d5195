"""What every front door calls. All of it checks the owner, and returns only once its change is durable."""

import asyncio
import re
import secrets
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

from longcall.core import lifecycle
from longcall.core.errors import (
    CallConflict,
    ConfigurationError,
    LimitExceeded,
    StoreUnavailable,
    UnknownTask,
    WriteInDoubt,
)
from longcall.core.journal import Call
from longcall.core.lifecycle import Change
from longcall.core.protocol import Json
from longcall.core.settings import Settings
from longcall.core.status import Snapshot
from longcall.core.task import Hold, Stop, Task
from longcall.runtime import janitor, telemetry
from longcall.runtime.background import Background, logged, when_available
from longcall.runtime.dispatcher import Dispatcher
from longcall.runtime.joining import Joining
from longcall.runtime.ledger import Ledger
from longcall.runtime.presence import Presence
from longcall.runtime.tool import TaskTool
from longcall.runtime.values import fingerprint
from longcall.runtime.worker import Worker
from longcall.stores import Store
from longcall.stores.base import Filter

ANYONE = None
"""As an owner: the server's own code, which may reach any task."""

RECOVER_SECONDS = 1
RECOUNT_SECONDS = 2
MEASURE_SECONDS = 10
_ORPHANED = "its server has gone, and it goes on when it is asked about, as by task_wait"
_TASK_ID = re.compile(r"[0-9a-f]{32}")


@dataclass(kw_only=True, slots=True)
class NewTask:
    tool: TaskTool
    call: Call
    arguments: Json
    """As validated, with defaults filled in."""
    owner: str
    lister: str | None
    nonce: str | None = None
    """The same in every resend of the call's last round."""
    join_key: str | None = None
    hold: Hold | None = None

    @property
    def is_deduplicated(self) -> bool:
        return self.tool.dedupe_on is not None and self.arguments[self.tool.dedupe_on] is not None

    @property
    def unique_key(self) -> str | None:
        if self.tool.dedupe_on and self.is_deduplicated:
            return fingerprint([self.owner, self.tool.name, self.arguments[self.tool.dedupe_on]])
        return self.nonce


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
        self._chores, self._creations = Background(), Background()
        self._live_counts: dict[str, int] = {}
        self._counted_at = 0.0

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
        self._chores.every(purge_seconds, partial(janitor.purge, self.store, self.settings.retention_seconds))
        if self.store.spans_machines:
            purge_logs = partial(janitor.purge_orphaned_logs, self.store, self.settings.retention_seconds)
            self._chores.every(10 * purge_seconds, purge_logs)
        self._chores.every(MEASURE_SECONDS, partial(telemetry.measure_backlog, self.store))

    async def drain(self) -> None:
        """Stops running tasks, within a bounded time. Requests are still served; new tasks wait for another server."""
        if not self.worker.draining:
            await self.dispatcher.stop()
            await self.worker.drain()

    async def finish_creations(self, seconds: float = 30) -> None:
        """Waits for the tasks that are being stored right now."""
        await self._creations.finish(seconds)

    async def close(self) -> None:
        await self.finish_creations(1)
        await self.drain()
        await self._chores.finish(0)
        await self.ledger.close()
        await self.dispatcher.close()
        await self.presence.leave(code_still_runs=self.worker.code_still_runs)
        await self.store.close()

    async def start(self, new: NewTask) -> Task:
        """Creates the task, or finds the one that an earlier sending of the same call created."""
        await self._admit(new)
        creation = self._creations.spawn(self._create(new))
        if new.join_key:
            self.joining.expect(new.join_key, creation)
        try:
            return await asyncio.shield(creation)  # a hang-up must not leave a task that is leased but not running
        except asyncio.CancelledError:
            self._creations.spawn(logged(self._end_hold(creation)))
            raise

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
        answer = partial(lifecycle.answer, responses=responses, by=by or task.owner, via=via, audience=None)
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

    async def _admit(self, new: NewTask) -> None:
        settings = self.settings
        if (size := len(new.call.arguments.encode())) > settings.max_argument_bytes:
            limit = settings.max_argument_bytes
            raise LimitExceeded(f"The arguments take {size:,} bytes; the limit (max_argument_bytes) is {limit:,}.")
        # Counting is slow, so between counts this process only adds up its own new tasks.
        if time.monotonic() - self._counted_at > RECOUNT_SECONDS:
            self._live_counts, self._counted_at = {}, time.monotonic()
        if self._live_counts.get(new.owner, settings.max_live_tasks) >= settings.max_live_tasks:
            self._live_counts[new.owner] = live = await self.store.count_live(new.owner)
            if live >= settings.max_live_tasks and not await self._is_repeat(new):
                raise LimitExceeded(
                    f"You have {live:,} unfinished tasks, which is the limit (max_live_tasks). "
                    "Wait for some to end, or cancel some."
                )
        self._live_counts[new.owner] += 1

    async def _is_repeat(self, new: NewTask) -> bool:
        key = new.unique_key
        return key is not None and await self.store.with_unique_key(key) is not None

    async def _create(self, new: NewTask) -> Task:
        tool, now = new.tool, self.store.now()
        task = Task(
            id=secrets.token_hex(16),
            tool=tool.name,
            created_at=now,
            updated_at=now,
            due_at=now,
            owner=new.owner,
            lister=new.lister,
            home=self.presence.home,
            is_workflow=tool.is_workflow,
            resumable=tool.resumable,
            lane=tool.one_per and fingerprint([tool.name, new.arguments[tool.one_per]]),
            unique_key=new.unique_key,
            call_digest=fingerprint([new.arguments, new.call.caller.headers]) if new.is_deduplicated else None,
            join_key=new.join_key,
            hold=new.hold,
        )
        claimed = not task.lane and self.dispatcher.starts_here(tool, new.owner)
        if claimed:
            task = lifecycle.claim(task, now, self.presence.id, self.presence.home).task
            self.worker.slots.take(tool)
        change = Change(task, (new.call,))
        try:
            earlier = await self.ledger.create(change)
            if claimed and earlier is None:
                claimed = False
                self.worker.start(tool, task, [new.call])
        except WriteInDoubt:
            self._creations.spawn(logged(self._settle_doubt(tool, change)))
            raise
        finally:
            if claimed:
                self.worker.slots.give_back(tool)
        if earlier and earlier.call_digest != task.call_digest:
            raise CallConflict(
                f"This {tool.dedupe_on} was already used for a call with other arguments (task {earlier.id}). "
                "Repeat that call exactly, or use a new value."
            )
        return earlier or task

    async def _end_hold(self, creation: asyncio.Task[Task]) -> None:
        await self.ledger.apply(await creation, lifecycle.end_hold, patient=True)

    async def _settle_doubt(self, tool: TaskTool, change: Change) -> None:
        """The caller was told to try again, though the task may have been stored."""
        task = change.task
        if await when_available(partial(self.ledger.create, change)):
            return
        if not task.unique_key:  # the next try makes a task of its own, so this one must not run
            stop = partial(lifecycle.request_stop, stop=Stop("cancelled", "Its caller never got the handle"))
            task = await self.ledger.apply(task, stop, patient=True)
        if change.task.worker and lifecycle.holds_lease(task, change.task.lease):
            self.worker.slots.take(tool)
            self.worker.start(tool, task, None)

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
        return ""
