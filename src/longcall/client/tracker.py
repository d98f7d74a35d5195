"""What is known of one call. Whoever drives the call writes here, and any number of readers wait."""

from collections.abc import Callable

import anyio
from mcp_types import CallToolResult, InputRequest

from longcall.client.errors import InputNeeded, TaskCancelled, TaskFailed
from longcall.client.wire import TaskState


class Tracker:
    def __init__(self, state: TaskState, on_done: Callable[[], None] = lambda: None) -> None:
        self.state = state
        self.outage: str | None = None
        self.problem: Exception | None = None  # why there will be no outcome
        self.unanswered: dict[str, InputRequest] = {}  # open questions that no callback took
        self.pages_unread = False
        self.changed = anyio.Event()
        self._on_done = on_done

    @property
    def done(self) -> bool:
        return self.state.ended or self.problem is not None

    def report(self, state: TaskState, problem: Exception | None = None) -> None:
        if self.done:
            return
        self.state, self.problem, self.outage = state, problem, None
        if self.done:
            self._on_done()
        self.notify()

    def stop(self, problem: Exception) -> None:
        self.report(self.state, problem)

    def report_outage(self, cause: str) -> None:
        self.outage = cause
        self.notify()

    def notify(self) -> None:
        changed, self.changed = self.changed, anyio.Event()
        changed.set()

    async def until(self, condition: Callable[[], object]) -> None:
        while not condition():
            await self.changed.wait()

    async def result(self) -> CallToolResult:
        await self.until(lambda: self.done or self.unanswered)
        state = self.state
        if self.problem:
            raise self.problem
        if not state.ended:
            raise InputNeeded.about(self.unanswered, f"Task {state.task_id} was left waiting.")
        if state.status == "completed" and state.result:
            return state.result
        if state.status == "failed" and state.error:
            raise TaskFailed.from_error_data(state.error)
        raise TaskCancelled(f"Task {state.task_id} was cancelled. {state.status_message or ''}".strip())
