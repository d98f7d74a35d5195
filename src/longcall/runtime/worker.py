"""This process as a runner of tasks."""

import asyncio
import time
from collections.abc import Collection, Coroutine, Mapping, Sequence
from functools import partial
from itertools import chain, islice
from typing import Any

from longcall.core import lifecycle
from longcall.core.journal import Entry
from longcall.core.settings import Settings
from longcall.core.task import Task
from longcall.runtime.background import Background, log, logged
from longcall.runtime.hooks import QuestionHook, Site
from longcall.runtime.ledger import Ledger
from longcall.runtime.presence import Presence
from longcall.runtime.rounds import run_rounds
from longcall.runtime.run import Run
from longcall.runtime.slots import Slots
from longcall.runtime.tool import TaskTool

MAX_LINGERING = 300
SUSPECT_AFTER_CRASHES = 3
FIRST_PROBATION_SECONDS = 2
PROBATION_SECONDS = 60
QUARANTINE_SECONDS = 1
EXIT_SECONDS = 2


class Worker:
    def __init__(self, ledger: Ledger, presence: Presence, tools: Mapping[str, TaskTool], settings: Settings) -> None:
        self.ledger, self.presence, self.tools, self.settings = ledger, presence, tools, settings
        self.site = Site()
        self.question_hooks: Sequence[QuestionHook] = ()
        self.questions_in_console = False
        self.only_tools: Collection[str] | None = None
        """The tools that this process runs; None for all that it has."""
        self.slots = Slots(settings.max_running)
        self.runs: dict[Run, asyncio.Task[bool]] = {}
        self.lingering: dict[Run, None] = {}
        self.draining = self.code_still_runs = False
        self.is_held_back = False
        """Whether it takes no task yet, because the process may still fail to start."""
        self._claiming: list[Task] = []
        self._background = Background()
        self._suspect: tuple[str, float] | None = None
        self._probation_seconds = 0

    def runs_tool(self, name: str) -> bool:
        return name in self.tools and (self.only_tools is None or name in self.only_tools)

    def room_for(self, tool: TaskTool) -> int:
        """How many more tasks of this tool may start now."""
        is_closed = self.draining or self.is_held_back or self._suspect_age() < QUARANTINE_SECONDS
        return 0 if is_closed else self.slots.free(tool)

    def has_room(self, tool: TaskTool, owner: str) -> bool:
        """With accounts, the last tenth of the slots is kept for owners who run less than a tenth."""
        reserve = self.settings.max_running // 10
        if owner and self.slots.free_in_all <= reserve:
            running = (run.task for run in self.runs if run.meter.running)
            own = (task for task in chain(self._claiming, running) if task.owner == owner)
            if next(islice(own, max(reserve - 1, 0), None), None):
                return False
        return self.room_for(tool) > 0

    def take_up(self, task: Task) -> Coroutine[Any, Any, Run | None]:
        """Does what a due task needs: starts its next slice, queues it behind its lane, or passes its lane on.

        The slot is taken at once, so a caller can begin many without giving a busy event loop a turn after each.
        """
        if task.end:
            return self._pass_lane_on(task)
        if task.crashes >= SUSPECT_AFTER_CRASHES and not self._begin_probation(task):
            return self._postpone(task)
        self.slots.take(tool := self.tools[task.tool])
        self._claiming.append(task)
        return self._claim_and_start(tool, task)

    async def _postpone(self, task: Task) -> None:
        await self.ledger.apply(task, partial(lifecycle.postpone, seconds=QUARANTINE_SECONDS))

    async def _claim_and_start(self, tool: TaskTool, task: Task) -> Run | None:
        claimed = None
        try:
            claimed = await self._claim(task)
        finally:
            self._claiming.remove(task)
            if claimed is None:
                self.slots.give_back(tool)
                self.proved_harmless(task.id)
        return self.start(tool, claimed, None) if claimed else None

    def start(self, tool: TaskTool, task: Task, entries: Sequence[Entry] | None) -> Run:
        """Runs a task that is leased to this worker, in a slot that was taken for it."""
        run = Run(self, tool, task)
        self.runs[run] = self._background.spawn(self._execute(run, entries))
        if self.draining:
            run.drain()
        return run

    def add_lingering(self, run: Run) -> None:
        self.lingering[run] = None
        if len(self.lingering) > MAX_LINGERING:
            next(iter(self.lingering)).end_linger()

    def proved_harmless(self, task_id: str) -> None:
        if self._suspect and self._suspect[0] == task_id:
            self._suspect = None
            self.slots.on_free()

    async def drain(self) -> None:
        """Lets running work finish for a bounded time, then cuts it off."""
        self.draining = True
        for run in list(self.runs):
            run.drain()
        if self.runs:
            await asyncio.wait(self.runs.values(), timeout=self.settings.drain_seconds)
        for run in list(self.runs):
            log.warning("Task %s (%s) is cut off by the shutdown", run.task.id, run.tool.name)
            run.seal(lifecycle.release)
        if self.runs:
            await asyncio.wait(self.runs.values(), timeout=EXIT_SECONDS)
        self.code_still_runs = bool(self.runs)
        await self._background.finish(0)

    async def _execute(self, run: Run, entries: Sequence[Entry] | None) -> bool:
        try:
            return await logged(run.execute(run_rounds, entries))
        finally:
            del self.runs[run]
            self.proved_harmless(run.task.id)

    async def _claim(self, task: Task) -> Task | None:
        if task.lane and not task.lease:
            head = await self.ledger.store.lane_head(task.lane)
            if head and head.id != task.id:
                await self.ledger.apply(task, partial(lifecycle.block, seen_version=task.version))
                return None
        claim = partial(lifecycle.claim, worker=self.presence.id, home=self.presence.home)
        return await self.ledger.attempt(task, claim, patient=True)

    async def _pass_lane_on(self, task: Task) -> None:
        if task.lane and (successor := await self.ledger.store.lane_head(task.lane)):
            await self.ledger.apply(successor, lifecycle.unblock)
        await self.ledger.apply(task, lifecycle.lane_passed)

    def _begin_probation(self, task: Task) -> bool:
        """A task that may be what kills its workers starts alone, so that the blame falls on it only."""
        if self._suspect_age() < self._probation_seconds:
            return False
        self._suspect = (task.id, time.monotonic())
        self._probation_seconds = (
            FIRST_PROBATION_SECONDS if task.crashes == SUSPECT_AFTER_CRASHES else PROBATION_SECONDS
        )
        asyncio.get_running_loop().call_later(QUARANTINE_SECONDS + 0.01, self.slots.on_free)
        return True

    def _suspect_age(self) -> float:
        return time.monotonic() - self._suspect[1] if self._suspect else PROBATION_SECONDS
