"""Turns a call into a stored task: the limits, repeats of the same call, and starting it here when there is room."""

import asyncio
import secrets
import time
from dataclasses import dataclass
from functools import partial

from longcall.core import lifecycle
from longcall.core.errors import CallConflict, LimitExceeded, WriteInDoubt
from longcall.core.journal import Call
from longcall.core.lifecycle import Change
from longcall.core.protocol import Json
from longcall.core.task import Hold, Stop, Task
from longcall.runtime.background import Background, logged, when_available
from longcall.runtime.dispatcher import Dispatcher
from longcall.runtime.joining import Joining
from longcall.runtime.tool import TaskTool
from longcall.runtime.values import fingerprint
from longcall.runtime.worker import Worker

RECOUNT_SECONDS = 2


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

    def record(self, now: float, home: str) -> Task:
        tool = self.tool
        return Task(
            id=secrets.token_hex(16),
            tool=tool.name,
            created_at=now,
            updated_at=now,
            due_at=now,
            owner=self.owner,
            lister=self.lister,
            home=home,
            is_workflow=tool.is_workflow,
            resumable=tool.resumable,
            lane=tool.one_per and fingerprint([tool.name, self.arguments[tool.one_per]]),
            unique_key=self.unique_key,
            call_digest=fingerprint([self.arguments, self.call.caller.headers]) if self.is_deduplicated else None,
            join_key=self.join_key,
            hold=self.hold,
        )


class Intake:
    def __init__(self, worker: Worker, dispatcher: Dispatcher, joining: Joining) -> None:
        self._worker, self._dispatcher, self._joining = worker, dispatcher, joining
        self._ledger, self._store, self._presence = worker.ledger, worker.ledger.store, worker.presence
        self._creations = Background()
        self._live_counts: dict[str, int] = {}
        self._counted_at = 0.0

    async def start(self, new: NewTask) -> Task:
        """Creates the task, or finds the one that an earlier sending of the same call created."""
        await self._admit(new)
        stored: asyncio.Future[Task] = asyncio.get_running_loop().create_future()
        # Apart from the request, since a hang-up must not leave a task that is leased but not running.
        creation = self._creations.spawn(self._create(new, stored))
        if new.join_key:
            self._joining.expect(new.join_key, creation)
        try:
            return await stored
        except asyncio.CancelledError:
            self._creations.spawn(logged(self._end_hold(creation)))
            raise

    async def finish(self, seconds: float = 30) -> None:
        """Waits for the tasks that are being stored right now."""
        await self._creations.finish(seconds)

    async def _admit(self, new: NewTask) -> None:
        settings = self._worker.settings
        if (size := len(new.call.arguments.encode())) > settings.max_argument_bytes:
            limit = settings.max_argument_bytes
            raise LimitExceeded(f"The arguments take {size:,} bytes; the limit (max_argument_bytes) is {limit:,}.")
        # Counting is slow, so between counts this process only adds up its own new tasks.
        if time.monotonic() - self._counted_at > RECOUNT_SECONDS:
            self._live_counts, self._counted_at = {}, time.monotonic()
        counts = self._live_counts
        if counts.get(new.owner, settings.max_live_tasks) >= settings.max_live_tasks:
            counts[new.owner] = live = await self._store.count_live(new.owner)
            if live >= settings.max_live_tasks and not await self._is_repeat(new):
                raise LimitExceeded(
                    f"You have {live:,} unfinished tasks, which is the limit (max_live_tasks). "
                    "Wait for some to end, or cancel some."
                )
        counts[new.owner] += 1

    async def _is_repeat(self, new: NewTask) -> bool:
        key = new.unique_key
        return key is not None and await self._store.with_unique_key(key) is not None

    async def _create(self, new: NewTask, stored: asyncio.Future[Task]) -> Task | None:
        tool, slots, claimed = new.tool, self._worker.slots, False
        try:
            task = new.record(self._store.now(), self._presence.home)
            if claimed := not task.lane and self._dispatcher.starts_here(tool, new.owner):
                task = lifecycle.claim(task, task.created_at, self._presence.id, self._presence.home).task
                slots.take(tool)
            earlier = await self._write(tool, Change(task, (new.call,)))
            if not stored.cancelled():
                stored.set_result(earlier or task)
            if claimed and earlier is None:
                await asyncio.sleep(0)  # the handle leaves first, also if the tool's code begins by blocking the loop
                claimed = False
                self._worker.start(tool, task, [new.call])
            return earlier or task
        except Exception as error:
            if stored.done():
                raise
            stored.set_exception(error)
            return None
        finally:
            stored.cancel()  # at shutdown
            if claimed:
                slots.give_back(tool)

    async def _write(self, tool: TaskTool, change: Change) -> Task | None:
        try:
            earlier = await self._ledger.create(change)
        except WriteInDoubt:
            self._creations.spawn(logged(self._settle_doubt(tool, change)))
            raise
        if earlier and earlier.call_digest != change.task.call_digest:
            raise CallConflict(
                f"This {tool.dedupe_on} was already used for a call with other arguments (task {earlier.id}). "
                "Repeat that call exactly, or use a new value."
            )
        return earlier

    async def _end_hold(self, creation: asyncio.Task[Task | None]) -> None:
        if task := await creation:
            await self._ledger.apply(task, lifecycle.end_hold, patient=True)

    async def _settle_doubt(self, tool: TaskTool, change: Change) -> None:
        """The caller was told to try again, though the task may have been stored."""
        task = change.task
        if await when_available(partial(self._ledger.create, change)):
            return
        if not task.unique_key:  # the next try makes a task of its own, so this one must not run
            stop = partial(lifecycle.request_stop, stop=Stop("cancelled", "Its caller never got the handle"))
            task = await self._ledger.apply(task, stop, patient=True)
        if change.task.worker and lifecycle.holds_lease(task, change.task.lease):
            self._worker.slots.take(tool)
            self._worker.start(tool, task, None)
