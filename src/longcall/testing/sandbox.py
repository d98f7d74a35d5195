"""A server under a test's control."""

import asyncio
import time
from collections.abc import Iterator, Mapping
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Self

from mcp import Client
from mcp_types import CallToolResult, ElicitRequestParams, ElicitResult, TextContent

from longcall.core.errors import LongcallError
from longcall.core.settings import require_number
from longcall.core.task import Task
from longcall.task_server import TaskServer
from longcall.testing.host import Host, Started
from longcall.testing.script import Answers, Question, Script
from longcall.testing.store import Crash
from longcall.testing.task import SandboxTask

LOOK_SECONDS = 0.002


class NoTask(LongcallError):
    """The call was answered with a result, not a task: it was refused, or the tool is a plain one."""

    def __init__(self, result: CallToolResult) -> None:
        super().__init__(" ".join(block.text for block in result.content if isinstance(block, TextContent)))
        self.result = result


class Sandbox:
    """Runs the server in this process on a fresh store. Workflows leave memory at every wait, and so are replayed."""

    def __init__(self, server: TaskServer[Any], *, patience_seconds: float = 60, _fuse: int | None = None) -> None:
        """A wait that takes longer than `patience_seconds` of real time fails the test."""
        self._server, self._patience_seconds, self._fuse = server, patience_seconds, _fuse
        self._tasks: dict[str, SandboxTask] = {}
        self._script = Script(())

    async def __aenter__(self) -> Self:
        self._folder = TemporaryDirectory(prefix="longcall-", ignore_cleanup_errors=True)
        self.host = Host(self._server, Path(self._folder.name, "tasks.db"), self._elicit)
        self.host.store.fuse = self._fuse
        try:
            await self.settle()
        except BaseException:
            self._folder.cleanup()
            raise
        return self

    async def __aexit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if error and self.crash:
            error.add_note(f"The server was crashed {self.crash}.")
        with self._folder:
            await self.host.stop()

    @property
    def now(self) -> float:
        return self.host.store.now()

    @property
    def crash(self) -> Crash | None:
        """Where `crash_at_every_step` crashed this sandbox's server, if it has."""
        return self.host.store.crash

    async def run(self, tool: str, arguments: Mapping[str, Any] | None = None, *, answers: Answers = ()) -> SandboxTask:
        """`start`, then `finish`."""
        return await (await self.start(tool, arguments, answers=answers)).finish()

    async def start(
        self, tool: str, arguments: Mapping[str, Any] | None = None, *, answers: Answers = ()
    ) -> SandboxTask:
        """Calls the tool, and returns as soon as its task exists. `finish` gives the answers."""
        script = Script(answers)

        async def call(client: Client) -> CallToolResult:
            self._script = script
            return await client.call_tool(tool, dict(arguments or {}))

        if not isinstance(reply := await self.host.use(call), Started):
            raise NoTask(reply)
        task = await (self._tasks.get(reply.task_id) or SandboxTask(self, reply.task_id, script)).refresh()
        return self._tasks.setdefault(task.id, task)

    async def advance(self, seconds: float) -> None:
        """Moves the clock, stopping at each deadline on the way so that what follows it starts on time."""
        require_number("seconds", seconds, zero=True)
        store, left = self.host.store, seconds
        await self.settle()
        while left > 0:
            now = self.now
            gaps = [due - now for task in self._tasks.values() if (due := task.record.due_at or 0) > now]
            hop = min([left, *gaps])
            store.ahead_seconds += hop
            left -= hop
            store.on_change(None)
            await self.settle()

    async def restart(self, server: TaskServer[Any] | None = None) -> None:
        """Crashes the server now, and starts it again, or another in its place, on the same store."""
        await self.host.stop(server)
        await self.host.use(self._records)

    async def settle(self) -> None:
        """Waits until every task has ended or waits for something that only the test can give."""
        deadline, earlier = time.monotonic() + self._patience_seconds, None
        # Twice the same, since one task's end can wake another that was looked at before it.
        while (records := await self.host.use(self._records)) != earlier:
            busy = [record for record in records if self.is_busy(record)]
            earlier = None if busy else records
            if busy and time.monotonic() > deadline:
                raise AssertionError(
                    f"After {self._patience_seconds:g} s, {await self._tasks[busy[0].id].refresh()!r} is still busy."
                )
            if busy:
                await asyncio.sleep(LOOK_SECONDS)
            else:
                for record in records:
                    if record != self._tasks[record.id].record or not record.end:
                        await self._tasks[record.id].refresh()

    async def _records(self, client: Client) -> list[Task]:
        return [record for task_id in list(self._tasks) if (record := await self.host.store.get(task_id))]

    def is_busy(self, record: Task) -> bool:
        if record.worker:  # a plain task stays in memory while it asks
            return record.is_workflow or not record.questions
        if record.due_at is None or record.tool not in self.host.server._specs:
            return False
        return record.due_at <= self.now or record.crashes > 0  # a suspect's start is put off by a moment

    async def _elicit(self, context: object, params: ElicitRequestParams) -> ElicitResult:
        """Takes the questions that resolvers ask before the task exists."""
        question = Question.of("", params)
        return ElicitResult.model_validate(question.response(self._script.answer_to(question)))


def crash_at_every_step(server: TaskServer[Any], *, patience_seconds: float = 60) -> Iterator[Sandbox]:
    """Sandboxes whose server crashes once, each at the next place where a crash can differ. The last has no crash."""
    for place in count():
        yield (sandbox := Sandbox(server, patience_seconds=patience_seconds, _fuse=place))
        if not hasattr(sandbox, "host"):
            raise AssertionError("Run each sandbox of crash_at_every_step with `async with sandbox:`.")
        if sandbox.crash is None:
            if place == 0:
                raise AssertionError("No workflow recorded a step, so there was nowhere to crash.")
            return
