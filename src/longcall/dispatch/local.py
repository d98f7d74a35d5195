"""The default dispatcher: each process runs due tasks itself, as far as its slots go."""

import asyncio
import math
from collections import defaultdict
from contextlib import suppress
from functools import partial

from longcall.core.task import URGENT, Task
from longcall.dispatch.fair_queue import FairQueue
from longcall.runtime.background import Background, logged
from longcall.runtime.dispatcher import Dispatcher
from longcall.runtime.tool import TaskTool
from longcall.runtime.worker import Worker

BATCH = 256
SURVEY_SECONDS = 0.5
LATE_WRITE_SECONDS = 1
LONGEST_NAP_SECONDS = 5  # bounds the error when the store's clock jumps


class LocalDispatcher(Dispatcher):
    async def start(self, worker: Worker) -> None:
        self._worker, self._store = worker, worker.ledger.store
        self._next_due = dict.fromkeys(filter(worker.runs_tool, worker.tools), URGENT)
        """For each tool, a time before which nothing is known to be due. URGENT forces a look."""
        self._backlog: set[str] = set()
        self._turns: defaultdict[str, FairQueue] = defaultdict(FairQueue)
        self._surveys: dict[str, asyncio.Task[bool]] = {}
        self._poked = asyncio.Event()
        self._stopped = False
        self._background = Background()
        self._background.spawn(self._pump())
        worker.slots.on_free = self._slot_freed

    async def stop(self) -> None:
        self._stopped = True
        self._poked.set()
        for survey in self._surveys.values():
            survey.cancel()
        await self._background.finish(2)

    async def schedule(self, task: Task) -> None:
        if task.due_at is not None and task.home == self._worker.presence.home and self._worker.runs_tool(task.tool):
            self._expect(task.tool, task.due_at)
            if task.owner and not task.end and URGENT < task.due_at <= self._store.now():
                self._turns[task.tool].add(task)
                self._poked.set()

    def starts_here(self, tool: TaskTool, owner: str) -> bool:
        worker = self._worker
        return worker.runs_tool(tool.name) and tool.name not in self._backlog and worker.has_room(tool, owner)

    def changed_elsewhere(self) -> None:
        for name in filter(self._worker.runs_tool, self._worker.tools):
            self._expect(name, URGENT)

    def _expect(self, tool_name: str, due_at: float) -> None:
        if due_at < self._next_due.get(tool_name, math.inf):
            self._next_due[tool_name] = due_at
            self._poked.set()

    def _slot_freed(self) -> None:
        if self._backlog:
            self._poked.set()

    async def _pump(self) -> None:
        while not self._stopped:
            self._poked.clear()
            now = self._store.now()
            for name, due_at in sorted(self._next_due.items(), key=lambda item: item[1]):
                tool = self._worker.tools.get(name)
                if tool and due_at <= now and not await logged(self._start_due(tool)):
                    await asyncio.sleep(0.2)
                    self._expect(name, URGENT)
            soonest = min((due_at for due_at in self._next_due.values() if due_at > now), default=math.inf)
            with suppress(TimeoutError):
                async with asyncio.timeout(min(soonest - self._store.now() + 0.001, LONGEST_NAP_SECONDS)):
                    await self._poked.wait()

    async def _start_due(self, tool: TaskTool) -> None:
        worker, name = self._worker, tool.name
        if self._next_due[name] != URGENT and not worker.room_for(tool):
            self._backlog.add(name)
            return
        self._next_due[name] = math.inf
        limit = min(worker.room_for(tool), BATCH) + 1
        starts: list[asyncio.Task[object]] = []
        waiting: float | None = None
        tasks, turns = await self._store.scheduled(worker.presence.home, name, limit), self._turns[name]
        started: set[str] = set()

        def start(task: Task) -> None:
            turns.discard(task)
            if task.id not in started:
                started.add(task.id)
                starts.append(self._background.spawn(worker.take_up(task)))

        # Turns alternate with the front of the store's queue, so that neither starves the other.
        for task in tasks:
            while not self._stopped and (turns.is_next or not worker.has_room(tool, task.owner)):
                if (turn := turns.take(partial(worker.has_room, tool))) is None:
                    break
                start(turn)
            due_at = task.due_at or URGENT
            may_start = due_at == URGENT or (due_at <= self._store.now() and worker.has_room(tool, task.owner))
            if self._stopped or not may_start:
                waiting = due_at
                break
            start(task)
            turns.is_next = True
        if waiting is None and len(tasks) == limit:  # there may be more
            waiting = tasks[-1].due_at
            self._poked.set()
        if waiting is not None and waiting <= self._store.now():
            self._backlog.add(name)
            if tasks[-1].owner and not self._stopped and name not in self._surveys:
                self._surveys[name] = self._background.spawn(logged(self._survey(name)))
        else:
            self._backlog.discard(name)
            self._turns.pop(name, None)
        if waiting is not None:  # without a poke: only a free slot or the time can change this
            self._next_due[name] = min(self._next_due[name], waiting)
        await asyncio.gather(*starts)

    async def _survey(self, name: str) -> None:
        """While a backlog lasts, reads along the store's queue for the owners that other processes took tasks from."""
        home, since = self._worker.presence.home, math.nextafter(URGENT, math.inf)
        try:
            while name in self._backlog:
                now = self._store.now()
                page = await self._store.scheduled(home, name, BATCH, since)
                due = [task for task in page if (task.due_at or URGENT) <= now]
                for task in due:
                    self._turns[name].add(task)
                    self._expect(name, URGENT)
                if len(due) == BATCH:
                    since = math.nextafter(due[-1].due_at or URGENT, math.inf)
                    await asyncio.sleep(0)
                else:
                    since = now - LATE_WRITE_SECONDS
                    await asyncio.sleep(SURVEY_SECONDS)
        finally:
            del self._surveys[name]
