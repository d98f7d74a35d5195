"""Keeps a call open while its task runs, for a client that cannot follow a handle.

However a hold ends, the task goes on: a dropped connection and a cancelled request look just like a host's timeout.
"""

import asyncio
import math
import time
from collections import deque
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress

from mcp_types import LoggingMessageNotification, LoggingMessageNotificationParams

from longcall.core import lifecycle
from longcall.core.errors import StoreUnavailable
from longcall.core.protocol import Json
from longcall.core.status import Snapshot, clip, describe, shown_questions
from longcall.core.task import Task
from longcall.runtime.service import Service
from longcall.server import requester
from longcall.server.direct_questions import DirectQuestions
from longcall.server.http import wait_for_hang_up
from longcall.server.plain_replies import final_reply, unfinished_reply
from longcall.server.requester import RequestContext
from longcall.server.round_state import RoundState

KEEP_ALIVE_SECONDS = 5
MAX_UNSENT_LOGS = 1000
ENDING_SECONDS = 5


class _Held:
    """One open request."""

    def __init__(self, service: Service, ctx: RequestContext, task: Task, seconds: float) -> None:
        self.service, self.ctx = service, ctx
        self.snapshot = Snapshot(task, service.store.now())
        self.woken = asyncio.Event()
        self.logs: deque[Json] = deque(maxlen=MAX_UNSENT_LOGS)
        self.hung_up = self.delivered = False
        self.asking: dict[str, asyncio.Task[bool]] = {}
        self._deadline = time.monotonic() + seconds
        self.progress, self._status, self._told_at = -math.inf, "", time.monotonic()

    async def look(self) -> Snapshot:
        self.woken.clear()
        task = self.snapshot.task
        with suppress(StoreUnavailable):  # the work goes on, and so does the hold
            self.snapshot = await self.service.get(task.id, task.owner)
        return self.snapshot

    async def pause(self) -> bool:
        """Waits for news, and says whether the hold goes on."""
        if (left := self._deadline - time.monotonic()) <= 0:
            return False
        with suppress(TimeoutError):
            async with asyncio.timeout(min(left, KEEP_ALIVE_SECONDS)):
                await self.woken.wait()
        return not self.hung_up

    def end(self) -> None:
        self._deadline = 0
        self.woken.set()

    async def notice_hang_up(self) -> None:
        await wait_for_hang_up(self.ctx.request)
        self.hung_up = True
        self.end()

    async def tell(self, status: str) -> None:
        """Passes on the tool's logs and progress. Progress must grow, so other news moves it by the least amount."""
        session, task = self.ctx.session, self.snapshot.task
        while self.logs:
            params = LoggingMessageNotificationParams.model_validate(self.logs.popleft())
            if params.level in session._allowed_log_levels:
                await session.send_notification(LoggingMessageNotification(params=params), self.ctx.request_id)
        report = task.report
        if report.done is not None and report.done > self.progress:
            self.progress, message = report.done, report.message or None
        elif task.end or (status == self._status and time.monotonic() - self._told_at < KEEP_ALIVE_SECONDS):
            return
        elif status == "Running" and not self._status:
            self._status = status
            return
        else:
            self.progress, message = max(math.nextafter(self.progress, math.inf), 0), status
        self._status, self._told_at = status, time.monotonic()
        await session.report_progress(self.progress, report.total, message)


class Holds:
    def __init__(self, service: Callable[[], Service], *, has_task_tools: bool) -> None:
        self._service, self._has_task_tools = service, has_task_tools
        self._direct = DirectQuestions()
        self._open: dict[str, list[_Held]] = {}

    async def hold(self, ctx: RequestContext, task: Task, progress_sent: float = -math.inf) -> Json:
        """The task's result, its questions, or word that it is not finished."""
        settings, capabilities = self._service().settings, requester.capabilities(ctx)
        async with self._held(ctx, task, settings.hold_seconds) as held:
            held.progress = progress_sent
            while True:
                snapshot = await held.look()
                questions = shown_questions(snapshot, capabilities)
                status = clip(describe(snapshot, asking=bool(questions)), settings.max_status_chars)
                await held.tell(status)
                if snapshot.task.end:
                    held.delivered = not held.hung_up
                    return final_reply(snapshot)
                if questions and requester.is_modern(ctx):
                    return RoundState(task.id).input_required({each.key: each.request for each in questions})
                for question in questions:
                    if question.key not in held.asking:
                        held.asking[question.key] = self._direct.ask(held.service, ctx, snapshot.task, question)
                if not await held.pause():
                    return unfinished_reply(snapshot, status, has_task_tools=self._has_task_tools)

    async def wait_briefly(self, ctx: RequestContext, task: Task, seconds: float) -> Snapshot:
        """The task once it has ended or asks something, or after `seconds`, for a client that will get a handle."""
        async with self._held(ctx, task, seconds) as held:
            while not ((snapshot := await held.look()).task.end or snapshot.task.questions) and await held.pause():
                pass
            held.delivered = not held.hung_up
            return snapshot

    async def pass_on_log(self, task: Task, params: Json) -> None:
        for _ in range(5):  # a tool can log a few turns of the loop before its call has begun to wait
            if task.hold and task.id not in self._open:
                await asyncio.sleep(0)
        for held in self._open.get(task.id, ()):
            held.logs.append(params)
            held.woken.set()

    async def end_all(self) -> None:
        for holds in self._open.values():
            for held in holds:
                held.end()
        await self._direct.close()

    @asynccontextmanager
    async def _held(self, ctx: RequestContext, task: Task, seconds: float) -> AsyncIterator[_Held]:
        service = self._service()
        held = _Held(service, ctx, task, seconds)
        hang_up = asyncio.create_task(held.notice_hang_up())
        self._open.setdefault(task.id, []).append(held)
        unwatch = service.ledger.watch(task, lambda change: held.woken.set())
        try:
            yield held
        except asyncio.CancelledError:
            held.hung_up = True
            raise
        finally:
            unwatch()
            hang_up.cancel()
            for asking in held.asking.values() if held.hung_up else ():  # it may never have arrived
                asking.cancel()
            self._open[task.id].remove(held)
            if not self._open[task.id]:
                del self._open[task.id]
            task = held.snapshot.task
            ending = lifecycle.mark_delivered if held.delivered else lifecycle.end_hold
            written = service.ledger.apply(task, ending, patient=True)
            written.add_done_callback(lambda written: written.exception())
        # The next call may reach another replica, so it waits for the write. A first call's result need not: until
        # the write, its hold keeps others from joining.
        if not (held.delivered and task.hold):
            await asyncio.wait([written], timeout=ENDING_SECONDS)
