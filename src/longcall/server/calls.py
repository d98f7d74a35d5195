"""`tools/call` for a task tool: check it, store it, then hand out a handle or hold the call."""

import json
from collections.abc import Callable, Collection
from contextlib import nullcontext
from typing import Any

from mcp.server.mcpserver import Context, MCPServer
from mcp.server.mcpserver.exceptions import ToolError, UnexpectedToolError
from mcp_types import CallToolRequestParams, CallToolResult

from longcall.core import lifecycle
from longcall.core.digest import digest
from longcall.core.errors import CallConflict, LimitExceeded, QuestionRefused
from longcall.core.journal import Call
from longcall.core.protocol import Json
from longcall.core.questions import can_show, form_request
from longcall.core.status import Snapshot, clip, view
from longcall.core.task import Hold, Task
from longcall.runtime import telemetry
from longcall.runtime.intake import NewTask
from longcall.runtime.service import Service
from longcall.server import requester
from longcall.server.holds import Holds
from longcall.server.invoker import checked_requests, error_result, explain, log_tool_error
from longcall.server.plain_replies import final_reply
from longcall.server.replies import as_protocol_errors, missing_extension
from longcall.server.requester import RequestContext
from longcall.server.round_state import RoundState
from longcall.server.sdk_tool import Admitted, ServedTool
from longcall.server.task_context import input_params

_compact = json.JSONEncoder(separators=(",", ":"), ensure_ascii=False).encode


class Calls:
    def __init__(
        self, server: MCPServer[Any], service: Callable[[], Service], holds: Holds, keep_headers: Collection[str]
    ) -> None:
        self._server, self._service, self._holds, self._keep_headers = server, service, holds, keep_headers

    async def handle(
        self, tool: ServedTool, ctx: RequestContext, params: CallToolRequestParams
    ) -> CallToolResult | Json:
        service, wants_handle = self._service(), requester.follows_tasks(ctx)
        if tool.require_tasks and not wants_handle:
            raise missing_extension()
        state = RoundState.parse(params.request_state)
        responses: Json = (ctx.params or {}).get("inputResponses") or {}
        seconds = tool.inline_seconds if wants_handle else service.settings.hold_seconds
        called_at = service.store.now()
        is_held = not wants_handle or tool.inline_seconds > 0
        with as_protocol_errors(), service.joining.holding(seconds) if is_held else nullcontext() as hold:
            if state.task_id:
                task = await service.answer(state.task_id, requester.owner(), responses, via="client")
            else:
                try:
                    started = await self._start(tool, ctx, params.arguments or {}, state, responses, hold)
                except (ToolError, QuestionRefused, LimitExceeded, CallConflict) as error:
                    if isinstance(error, UnexpectedToolError):
                        log_tool_error(error, f"A call of {params.name}")
                    return error_result(explain(error))
                if not isinstance(started, Task):
                    return started
                task = started
            return await (self._hand_out(tool, ctx, task, called_at) if wants_handle else self._holds.hold(ctx, task))

    async def _start(
        self,
        tool: ServedTool,
        ctx: RequestContext,
        arguments: Json,
        state: RoundState,
        responses: Json,
        hold: Hold | None,
    ) -> Task | Json:
        service, door = self._service(), tool.door
        owner, caller = requester.owner(), requester.caller_of(ctx, self._keep_headers)
        # Two stdio servers may differ only in their environment, so a call never joins another's task.
        join_key = digest(owner, door.name, arguments, caller.headers, service.presence.home)
        # A retry joins before any resolver asks, or the person's new answer would be given the old one's work.
        if state.nonce is None and (joined := await service.joining.find(join_key)):
            return joined
        answers, problems = state.sift(responses) if state.asked else (None, {})
        context = None
        if door.resolved_params and self._can_ask_first(ctx):
            given = input_params(answers, state.resolvers)
            context = Context(
                request_context=ctx,
                mcp_server=self._server,
                input_params=given,
                subscriptions=self._server._subscriptions,
            )
        elif door.resolved_params:  # the task asks instead
            door = door.model_copy(update={"resolved_params": {}})
        admitted = await door.run(arguments, context)  # type: ignore[arg-type]
        if not isinstance(admitted, Admitted):
            requests = checked_requests(admitted, service.settings)
            return state.ask(requests, admitted.request_state, problems)

        meta = requester.envelope(ctx)
        return await service.intake.start(
            NewTask(
                tool=tool.spec,
                call=Call(
                    at=service.store.now(),
                    arguments=_compact(arguments),
                    caller=caller,
                    meta=meta,
                    trace=telemetry.current_trace(),
                    responses=answers,
                    state=state.resolvers,
                ),
                arguments=admitted.arguments,
                owner=owner,
                lister=requester.lister(ctx),
                nonce=state.nonce,
                join_key=join_key if hold else None,
                hold=hold,
            )
        )

    def _can_ask_first(self, ctx: RequestContext) -> bool:
        """Whether resolvers can ask before there is a task. An older protocol would keep no record of the answers."""
        shows_forms = can_show(form_request("", {}), requester.capabilities(ctx))
        return requester.is_modern(ctx) and shows_forms and not self._service().worker.questions_in_console

    async def _hand_out(self, tool: ServedTool, ctx: RequestContext, task: Task, called_at: float) -> Json:
        service = self._service()
        snapshot = Snapshot(task, service.store.now())
        if tool.inline_seconds:
            snapshot = await self._holds.wait_briefly(ctx, task, tool.inline_seconds)
            if snapshot.task.end:
                return final_reply(snapshot)
        elif task.join_key:
            await service.ledger.apply(task, lifecycle.mark_delivered)
        handle = view(snapshot, requester.capabilities(ctx) if snapshot.task.questions else {}, service.settings)
        handle.pop("inputRequests", None)  # only `tasks/get` carries them
        if task.call_digest and task.created_at < called_at:
            earlier = f"This is the task from {handle['createdAt']} with the same {tool.spec.dedupe_on}, not a new one"
            handle["statusMessage"] = clip(f"{earlier}. {handle['statusMessage']}", service.settings.max_status_chars)
        return handle | {"resultType": "task"}
