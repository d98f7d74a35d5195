"""The 2025 protocols send a question as a request of its own, which may outlive the call that carried it."""

import asyncio
from contextlib import suppress

from mcp.shared.exceptions import MCPError

from longcall.core.lifecycle import Change, is_open
from longcall.core.questions import mode_of
from longcall.core.task import Question, Task
from longcall.runtime.background import Background, log, logged
from longcall.runtime.service import Service
from longcall.server.requester import RequestContext

# A person may need far longer than a hold. But a client may also have dropped the form, so in the end it is resent.
PATIENCE_SECONDS = 600


class DirectQuestions:
    def __init__(self) -> None:
        self._background = Background()
        self._shown: dict[tuple[object, str], asyncio.Task[bool]] = {}

    def ask(self, service: Service, ctx: RequestContext, task: Task, question: Question) -> asyncio.Task[bool]:
        """Sends the question unless this session is showing it. Cancelling what is returned takes it back."""
        place = (ctx.session._connection, question.key)
        if place not in self._shown:
            self._shown[place] = asking = self._background.spawn(logged(_ask(service, ctx, task, question)))

            def take_back_if_closed(change: Change) -> None:
                if not is_open(change.task, question.key):
                    asking.cancel()

            def forget(asking: asyncio.Task[bool]) -> None:
                unwatch()
                del self._shown[place]

            unwatch = service.ledger.watch(task, take_back_if_closed)
            asking.add_done_callback(forget)
        return self._shown[place]

    async def close(self) -> None:
        await self._background.finish(0)


async def _ask(service: Service, ctx: RequestContext, task: Task, question: Question) -> None:
    method, params = question.request["method"], question.request.get("params", {})
    if mode_of(question.request) == "url":
        params = params | {"elicitationId": question.key}
    with suppress(TimeoutError):
        try:
            async with asyncio.timeout(PATIENCE_SECONDS):
                response = await ctx.session._request_outbound.send_raw_request(method, params)
        except MCPError as error:
            log.info("Task %s: the client did not show a question (error %d)", task.id, error.code)
        else:
            await service.answer(task.id, task.owner, {question.key: response}, via="client")
