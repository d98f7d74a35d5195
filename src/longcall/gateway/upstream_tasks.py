"""Calls a tool of the wrapped server, and follows the task if the server hands one out."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress

from mcp.shared.exceptions import MCPError
from mcp_types import INTERNAL_ERROR, INVALID_PARAMS

from longcall.client.link import backoff_seconds
from longcall.core.protocol import MAX_POLL_MS, MIN_POLL_MS, Json
from longcall.gateway.peer import Listener, UpstreamLost
from longcall.gateway.session import Session

STATUS = "longcall/status"
"""A notice that sets the task's status and is sent to no client."""
FIRST_POLL_SECONDS = 0.02
CANCEL_SECONDS = 5
OUTAGE_TRIES = 10  # about a minute
Request = Callable[[str, Json, Listener | None], Awaitable[Json]]


async def call_tool(session: Session, request: Request, params: Json, listener: Listener) -> Json:
    execution = session.tools.get(params["name"], {}).get("execution") or {}
    needs_older_task = not session.is_modern and execution.get("taskSupport") == "required"
    result = await request("tools/call", params | {"task": {}} if needs_older_task else params, listener)
    handle = result.get("task") if needs_older_task else result if result.get("resultType") == "task" else None
    if handle is None:
        return result
    task = _Task(request, {"taskId": handle.get("taskId"), "_meta": params["_meta"]}, listener)
    try:
        return await (task.follow_older() if needs_older_task else task.follow())
    except MCPError as error:
        if (ending := session.peer.ending) and error.code == INVALID_PARAMS:  # its successor does not know the task
            raise UpstreamLost(INTERNAL_ERROR, ending) from None
        raise
    except asyncio.CancelledError:
        await task.cancel()
        raise


class _Task:
    def __init__(self, request: Request, params: Json, listener: Listener) -> None:
        self._request, self._params, self._listener = request, params, listener
        self._pause = FIRST_POLL_SECONDS
        self._asking: dict[str, asyncio.Task[None]] = {}
        self._answers: Json = {}

    async def follow(self) -> Json:
        try:
            while True:
                state = await self._look()
                match state.get("status"):
                    case "completed":
                        result: Json = state.get("result") or {"content": []}
                        return result
                    case "failed":
                        error = state.get("error") or {}
                        message = error.get("message", "The wrapped server's task failed.")
                        raise MCPError(error.get("code", INTERNAL_ERROR), message, error.get("data"))
                    case "cancelled":
                        raise MCPError(INTERNAL_ERROR, "The wrapped server cancelled its task.")
                self._put_questions(state.get("inputRequests") or {})
                await self._rest(state)
        finally:
            self._put_questions({})

    async def follow_older(self) -> Json:
        """On protocol 2025-11-25, one request waits for the result and carries the questions."""
        result = asyncio.ensure_future(self._request("tasks/result", self._params, self._listener))
        try:
            while not result.done():
                state = await self._look()
                await asyncio.wait([result], timeout=_interval(state.get("pollInterval")))
        finally:
            result.cancel()
        return result.result()

    async def cancel(self) -> None:
        with suppress(MCPError, TimeoutError):
            await asyncio.wait_for(self._request("tasks/cancel", self._params, None), CANCEL_SECONDS)

    async def _look(self) -> Json:
        state = await self._insist("tasks/get", self._params)
        if message := state.get("statusMessage"):
            self._listener.notice(STATUS, {"message": message})
        return state

    async def _rest(self, state: Json) -> None:
        """Starts short, so that a quick task still comes back as a plain result. An answer cuts it short."""
        self._pause = min(self._pause * 2, _interval(state.get("pollIntervalMs")))
        unanswered = [asking for asking in self._asking.values() if not asking.done()]
        await asyncio.wait([*unanswered, asyncio.Future()], timeout=self._pause, return_when="FIRST_COMPLETED")
        for asking in self._asking.values():
            if asking.done() and (error := asking.exception()):
                await self.cancel()
                raise error

    def _put_questions(self, questions: Json) -> None:
        for key in self._asking.keys() - questions.keys():
            self._asking.pop(key).cancel()
            self._answers.pop(key, None)
        for key in questions.keys() - self._asking.keys():
            self._asking[key] = asyncio.create_task(self._ask(key, {"params": {}} | questions[key]))

    async def _ask(self, key: str, question: Json) -> None:
        self._answers[key] = await self._listener.ask(question)
        self._pause = FIRST_POLL_SECONDS
        await self._insist("tasks/update", self._params | {"inputResponses": dict(self._answers)})

    async def _insist(self, method: str, params: Json) -> Json:
        """These requests are safe to send twice, and the task may outlive its server's process."""
        for failures in range(1, OUTAGE_TRIES):
            with suppress(UpstreamLost):
                return await self._request(method, params, None)
            await asyncio.sleep(backoff_seconds(failures))
        return await self._request(method, params, None)


def _interval(milliseconds: object) -> float:
    return min(max(milliseconds if isinstance(milliseconds, int | float) else 1000, MIN_POLL_MS), MAX_POLL_MS) / 1000
