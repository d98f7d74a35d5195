"""`tools/call` at the gateway: sent on at once, and stored only if it turns out slow or asks something.

So a quick call costs no write. Until a call is stored its client is waiting for it, and sees a crash as it would see
the server's own. Once it is stored, a crash fails the task. Neither way is it sent again.
"""

import asyncio
import json
import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

import anyio
from mcp.shared.exceptions import MCPError
from mcp_types import INTERNAL_ERROR, INVALID_PARAMS, LOG_LEVEL_META_KEY

from longcall.core import lifecycle
from longcall.core.digest import digest
from longcall.core.errors import LimitExceeded, StoreUnavailable
from longcall.core.journal import Call
from longcall.core.protocol import Json
from longcall.core.status import Snapshot, view
from longcall.core.task import Hold, Task
from longcall.gateway.audience import ROOTS_REQUEST, Audience
from longcall.gateway.flight import Flight
from longcall.gateway.peer import PROGRESS
from longcall.gateway.rules import Rules
from longcall.gateway.upstream import Upstreams
from longcall.gateway.wrapped_tools import WrappedTools, upstream_state
from longcall.runtime import telemetry
from longcall.runtime.background import log
from longcall.runtime.intake import NewTask
from longcall.runtime.service import Service
from longcall.server import requester
from longcall.server.holds import Holds
from longcall.server.replies import as_protocol_errors
from longcall.server.requester import RequestContext
from longcall.server.round_state import RoundState

STORE_AGAIN_SECONDS = 5
LOG_LEVEL = "longcall log level"
"""In a connection's state: what `logging/setLevel` asked for."""


@dataclass(slots=True)
class _Incoming:
    ctx: RequestContext
    params: Json
    """As the wrapped server gets them."""
    join_key: str
    hold: Hold
    progress_sent: float = -math.inf


@dataclass(frozen=True)
class WrappedCalls:
    service: Callable[[], Service]
    holds: Holds
    tools: WrappedTools
    rules: Rules
    upstreams: Upstreams
    audience: Audience

    async def handle(self, ctx: RequestContext) -> Json:
        given = ctx.params or {}
        state, responses = RoundState.parse(given.get("requestState")), given.get("inputResponses") or {}
        service = self.service()
        seconds = self.rules.seconds_inline(given["name"]) + service.settings.hold_seconds
        with as_protocol_errors(), service.joining.holding(seconds) as hold:
            if state.task_id:
                task = await service.answer(state.task_id, requester.owner(), responses, via="client")
                return await self._reply_with(ctx, task)
            if state.asked:
                session = await self.upstreams.of(modern_client=True).session()
                await self.audience.give_roots(responses.get("roots"), session.peer)
                responses = {}
            elif self.audience.wants_roots and "roots" in requester.capabilities(ctx):
                return RoundState(asked={"roots": {}}).input_required({"roots": ROOTS_REQUEST})
            call = self._read(ctx, state.resolvers, responses, hold)
            outcome = await service.joining.find(call.join_key) or await self._begin(call)
            if isinstance(outcome, Task):
                return await self._reply_with(ctx, outcome, call.progress_sent)
            return outcome

    def _read(self, ctx: RequestContext, request_state: str | None, responses: Json, hold: Hold) -> _Incoming:
        service, given = self.service(), ctx.params or {}
        params = {"name": given["name"], "arguments": given.get("arguments") or {}, "_meta": envelope(ctx)}
        join_key = digest(requester.owner(), params["name"], params["arguments"], request_state, service.presence.home)
        if request_state is not None:
            params["requestState"] = request_state
        if responses:
            params["inputResponses"] = responses
        return _Incoming(ctx, params, join_key, hold)

    async def _begin(self, call: _Incoming) -> Task | Json:
        name = call.params["name"]
        seconds, needs_approval = self.rules.seconds_inline(name), self.rules.needs_approval(name)
        if self.rules.confirm and not needs_approval:
            await self._refuse_if_mistyped(call.ctx)
        if needs_approval or not seconds:
            goes_on = not needs_approval and call.params.keys() & {"requestState", "inputResponses"}
            try:
                return await self._store(call, upstream_state(call.params.get("requestState")) if goes_on else None)
            except LimitExceeded as error:
                raise MCPError(INVALID_PARAMS, str(error)) from None
        flight = self.tools.send(call.params)
        try:
            while (result := await self._wait_inline(call, flight, seconds)) is None:
                if task := await self._take_over(call, flight):
                    return task
                seconds += STORE_AGAIN_SECONDS
        except anyio.get_cancelled_exc_class():
            with anyio.CancelScope(shield=True):
                if _was_cancelled(call.ctx) or not await self._take_over(call, flight):
                    flight.outcome.cancel()
            raise
        if result.get("resultType") == "input_required" and (state := result.get("requestState")) is not None:
            return result | {"requestState": RoundState(resolvers=state).dump()}
        return result

    async def _refuse_if_mistyped(self, ctx: RequestContext) -> None:
        """A pattern that matches nothing was meant for some tool, and this may be the one."""
        session = await self.upstreams.of(modern_client=requester.is_modern(ctx)).session()
        if pattern := self.rules.unmatched_confirmation(session.tools):
            raise MCPError(
                INVALID_PARAMS,
                f"Nothing was run: longcall wrap's --confirm {pattern!r} matches none of the server's tools "
                f"({', '.join(session.tools):.500}). Correct it.",
            )

    async def _wait_inline(self, call: _Incoming, flight: Flight, seconds: float) -> Json | None:
        """The result, or None when the call needs a task."""
        is_late, loop = False, asyncio.get_running_loop()
        timer: asyncio.TimerHandle

        def time_is_up() -> None:
            nonlocal is_late, timer
            if (left := seconds - flight.age) > 0:
                timer = loop.call_later(min(left, seconds) + 0.001, time_is_up)
            else:
                is_late = True
                flight.news.set()

        timer = loop.call_later(seconds, time_is_up)
        try:
            while True:
                flight.news.clear()
                while flight.notices and not is_late:
                    method, params = flight.notices.popleft()
                    if await pass_on(call.ctx, method, params) and method == PROGRESS:
                        call.progress_sent = params["progress"]
                if flight.outcome.done() or flight.questions or is_late:
                    break
                await flight.news.wait()
        finally:
            timer.cancel()
        if not flight.outcome.done():
            return None
        result = flight.outcome.result()
        return None if result.get("resultType") == "input_required" and not requester.is_modern(call.ctx) else result

    async def _take_over(self, call: _Incoming, flight: Flight) -> Task | None:
        """Stores the running call as a task. If that fails it stays a plain call, so that its work is not lost."""
        state = self.tools.reserve(flight)
        try:
            with anyio.CancelScope(shield=True):
                task = await self._store(call, state)
        except (StoreUnavailable, LimitExceeded) as error:
            log.warning("A call of %s goes on without a task: %s", flight.name, error)
            self.tools.release(state)
            refusal = MCPError(INTERNAL_ERROR, f"The question cannot be kept: {error}")
            if flight.outcome.done() and flight.outcome.result().get("resultType") == "input_required":
                raise refusal from None
            while flight.questions:
                with suppress(asyncio.InvalidStateError):
                    flight.questions.popleft()[1].set_exception(refusal)
            return None

        def cancel_if_unclaimed(change: lifecycle.Change) -> None:
            if change.task.end or change.task.worker != task.worker:
                unwatch()
                if self.tools.release(state):  # the task was stopped before its code began
                    flight.outcome.cancel()

        unwatch = self.service().ledger.watch(task, cancel_if_unclaimed)
        return task

    async def _store(self, call: _Incoming, state: str | None) -> Task:
        service, ctx, params = self.service(), call.ctx, call.params
        is_held = not requester.follows_tasks(ctx)
        stored = Call(
            at=service.store.now(),
            arguments=json.dumps(params["arguments"], separators=(",", ":"), ensure_ascii=False),
            caller=requester.caller_of(ctx, ()),
            meta=params["_meta"],
            trace=telemetry.current_trace(),
            responses=params.get("inputResponses") if state else None,
            state=state,
        )
        new = NewTask(
            tool=self.tools[params["name"]],
            call=stored,
            arguments=params["arguments"],
            owner=requester.owner(),
            lister=requester.lister(ctx),
            join_key=call.join_key if is_held else None,
            hold=call.hold if is_held else None,
        )
        return await service.intake.start(new)

    async def _reply_with(self, ctx: RequestContext, task: Task, progress_sent: float = -math.inf) -> Json:
        if not requester.follows_tasks(ctx):
            return await self.holds.hold(ctx, task, progress_sent)
        service = self.service()
        if task.join_key:
            await service.ledger.apply(task, lifecycle.mark_delivered)
        return view(Snapshot(task, service.store.now()), {}, service.settings) | {"resultType": "task"}


def envelope(ctx: RequestContext) -> Json:
    """What the wrapped server learns of a request besides its parameters. No header is part of it."""
    meta = {key: value for key, value in requester.envelope(ctx).items() if key != "progressToken"}
    if not requester.is_modern(ctx):
        meta[LOG_LEVEL_META_KEY] = ctx.session._connection.state.get(LOG_LEVEL, "debug")
    return meta


async def pass_on(ctx: RequestContext, method: str, params: Json) -> bool:
    """Sends a request's progress or log line to its client, if that wants it."""
    outbound = ctx.session._request_outbound
    if method == PROGRESS and isinstance(params.get("progress"), int | float):
        if (token := ((ctx.params or {}).get("_meta") or {}).get("progressToken")) is not None:
            await outbound.notify(method, params | {"progressToken": token})
            return True
    elif method == "notifications/message" and str(params.get("level")) in ctx.session._allowed_log_levels:
        await outbound.notify(method, params)
        return True
    return False


def _was_cancelled(ctx: RequestContext) -> bool:
    """As opposed to left behind by a client that has gone. Over HTTP, the current protocol cancels by hanging up."""
    return ctx.session._request_outbound.cancel_requested.is_set() or (
        requester.is_modern(ctx) and ctx.request is not None
    )
