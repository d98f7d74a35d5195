"""Follows one task to its end: polls, takes pushes, puts its questions and sends the answers.

Every request here is safe to send twice, so an outage only delays it.
"""

import math
from collections.abc import Awaitable, Callable
from contextlib import suppress
from contextvars import copy_context
from typing import Literal

import anyio
from mcp.client.session import ClientRequestContext
from mcp_types import ErrorData, InputRequest, InputResponse

from longcall.client.errors import InputNeeded, MalformedTask, TaskLost
from longcall.client.large_results import PagedResult
from longcall.client.link import Link, Outage, backoff_seconds, patiently
from longcall.client.push import Pushes
from longcall.client.tracker import Tracker
from longcall.client.wire import CANCEL, GET, UPDATE, TaskMethod, TaskParams, TaskState
from longcall.core.errors import ConfigurationError
from longcall.core.protocol import MAX_POLL_MS, MIN_POLL_MS, Json

Unattended = Literal["cancel", "leave"]

SOON_SECONDS = MIN_POLL_MS / 1000
BACKSTOP_SECONDS = MAX_POLL_MS / 1000
CATCH_UP_SECONDS = 0.1  # a server that opens a stream with each task's state spares us the poll
CANCEL_SECONDS = 5


def checked_unattended(choice: Unattended) -> Unattended:
    if choice not in ("cancel", "leave"):
        raise ConfigurationError(f'unattended= is "cancel" or "leave", not {choice!r}.')
    return choice


class Follower:
    def __init__(self, tracker: Tracker, task_id: str, link: Link, pushes: Pushes, unattended: Unattended) -> None:
        self._tracker, self._link, self._pushes, self._unattended = tracker, link, pushes, unattended
        self._task_id = task_id
        self._work = anyio.create_task_group()
        self._poll_at = anyio.current_time() + SOON_SECONDS
        self._rest = anyio.CancelScope()
        self._covered = False
        self._push_count = 0
        self._asking: dict[str, anyio.CancelScope] = {}
        self._settled: set[str] = set()  # keys never to be shown again
        self._wording: dict[str, InputRequest] = {}
        self._answers: dict[str, Json] = {}  # kept while the server still lists the question
        self._gave_up: InputNeeded | None = None
        self._reading_pages = False
        self._paged_from_the_start: TaskState | None = None

    def begin(self, state: TaskState) -> None:
        """Takes the state that the call's reply gave. Links to a large result are no outcome until `run` reads them."""
        if PagedResult.of(state):
            self._paged_from_the_start, state = state, state.without_outcome()
        self._tracker.report(state)

    async def run(self) -> None:
        """Returns when the tracker is done. Failures go to the tracker."""
        if self._tracker.done:
            return
        self._context = copy_context()
        async with self._work:
            with self._pushes.watching(self._task_id, self):
                if self._paged_from_the_start:
                    self._take(self._paged_from_the_start)
                self._spawn(self._poll)
                await self._tracker.until(lambda: self._tracker.done)
            self._work.cancel_scope.cancel()

    async def answer(self, key: str, response: InputResponse) -> None:
        self._settle(key)
        self._answers[key] = response.model_dump(by_alias=True, mode="json", exclude_none=True)
        try:
            await self._send_answers(key)
        except BaseException:
            self._reopen(key)
            raise
        finally:
            self.poll_within(SOON_SECONDS)

    async def cancel(self) -> None:
        await self._insist(CANCEL)
        for key in self._tracker.state.questions:
            self._settle(key)
        self.poll_within(0)

    async def abandon(self) -> None:
        """Cancels a task that nobody will wait for, even while the caller is being cancelled itself."""
        if not self._tracker.state.ended and not self._gave_up:
            with anyio.move_on_after(CANCEL_SECONDS, shield=True), suppress(Exception):
                await self._link.request(CANCEL, TaskParams(task_id=self._task_id))

    def poll_within(self, seconds: float) -> None:
        self._poll_at = self._rest.deadline = min(self._poll_at, anyio.current_time() + seconds)

    def pushed(self, report: Json) -> None:
        try:
            state = TaskState.from_report(report, self._task_id)
        except MalformedTask:
            self.poll_within(SOON_SECONDS)
            return
        self._push_count += 1
        if self._covered:
            self._poll_at = self._rest.deadline = anyio.current_time() + BACKSTOP_SECONDS
        self._take(state)

    def covered(self, by_push: bool) -> None:
        if by_push != self._covered:
            self._covered = by_push
            self.poll_within(CATCH_UP_SECONDS if by_push else SOON_SECONDS)

    async def _poll(self) -> None:
        failures = 0
        while True:
            with anyio.CancelScope(deadline=self._poll_at) as self._rest:
                await anyio.sleep_forever()
            if self._reading_pages:
                return
            self._poll_at = math.inf
            try:
                state = await self._look()
            except Outage as outage:
                failures += 1
                self._tracker.report_outage(str(outage))
                self.poll_within(backoff_seconds(failures))
                continue
            failures = 0
            self.poll_within(BACKSTOP_SECONDS if self._covered else state.poll_seconds)

    async def _look(self) -> TaskState:
        push_count = self._push_count
        report = await self._link.request(GET, TaskParams(task_id=self._task_id))
        state = TaskState.from_report(report, self._task_id)
        if state.ended or push_count == self._push_count:  # else a push overtook this reply
            self._take(state)
        return state

    def _take(self, state: TaskState) -> None:
        if self._tracker.done or self._reading_pages:
            return
        if paged := PagedResult.of(state):
            self._reading_pages = True
            self._spawn(self._read_pages, state, paged)
            reading = f"Reading the result ({paged.size:,} bytes)"
            state = state.without_outcome().model_copy(update={"status_message": reading})
        questions = state.questions
        for key in {*self._asking, *self._answers, *self._tracker.unanswered} - questions.keys():
            self._withdraw(key)
        for key, request in questions.items():
            if self._wording.setdefault(key, request) != request:  # an answer counts only for the question shown
                self._wording[key] = request
                self._reopen(key)
        self._tracker.report(state, self._gave_up if state.status == "cancelled" else None)
        for key, request in questions.items():
            if key not in self._settled and key not in self._asking and key not in self._tracker.unanswered:
                self._asking[key] = anyio.CancelScope()
                self._spawn(self._ask, key, request, self._asking[key])

    async def _read_pages(self, state: TaskState, paged: PagedResult) -> None:
        try:
            result = await paged.read(self._link)
        except Exception as problem:
            result, self._tracker.pages_unread = paged.with_cause(problem), True
        self._tracker.report(state.model_copy(update={"result": result}))

    async def _ask(self, key: str, request: InputRequest, showing: anyio.CancelScope) -> None:
        with showing:
            response = await self._put_to_callback(key, request)
        if showing.cancel_called:
            return
        del self._asking[key]
        if not isinstance(response, ErrorData):
            await self.answer(key, response)
        elif self._unattended == "leave":
            self._tracker.unanswered[key] = request
            self._tracker.notify()
        elif not self._gave_up:
            self._gave_up = InputNeeded.about({key: request}, f"Task {self._task_id} was cancelled.")
            self._settle(key)
            await self.cancel()
            await anyio.sleep(CANCEL_SECONDS)  # a server need not ever report the cancel
            raise self._gave_up

    async def _send_answers(self, key: str) -> None:
        whole_set = self._answers.keys() >= self._tracker.state.questions.keys()
        try:
            # A server need not take a partial set, so earlier answers go along while it still lists their keys.
            await self._insist(UPDATE, dict(self._answers))
        except TaskLost as refusal:
            # One code stands for a lost task, a question that closed meanwhile and a bad answer. A look tells which.
            await patiently(self._look, self._tracker.report_outage)
            if whole_set and key in self._answers:
                raise refusal.__cause__ or refusal from None

    async def _put_to_callback(self, key: str, request: InputRequest) -> InputResponse | ErrorData:
        session = await patiently(self._link.session, self._tracker.report_outage)
        meta = request.params.meta if request.params else None
        context = ClientRequestContext(session=session, request_id=key, meta=meta)
        return await session.dispatch_input_request(context, request)

    def _settle(self, key: str) -> None:
        self._settled.add(key)
        self._withdraw(key)
        self._tracker.notify()

    def _reopen(self, key: str) -> None:
        self._settled.discard(key)
        self._withdraw(key)

    def _withdraw(self, key: str) -> None:
        self._answers.pop(key, None)
        self._tracker.unanswered.pop(key, None)
        if showing := self._asking.pop(key, None):
            showing.cancel()

    async def _insist(self, method: TaskMethod, answers: dict[str, Json] | None = None) -> None:
        params = TaskParams(task_id=self._task_id, input_responses=answers)
        await patiently(lambda: self._link.request(method, params), self._tracker.report_outage)

    def _spawn(self, job: Callable[..., Awaitable[None]], *arguments: object) -> None:
        async def guarded() -> None:
            try:
                await job(*arguments)
            except TaskLost as lost:
                self._tracker.stop(self._gave_up or lost)  # a server may forget a task as soon as it is cancelled
            except Exception as problem:
                self._tracker.stop(problem)

        # A push arrives in the session's context. Callbacks should see the caller's.
        self._context.copy().run(self._work.start_soon, guarded)
