"""Calls a stored task's tool through the SDK, and turns what happens into the outcome that a plain call would have."""

import json
from typing import Any

import msgspec
from mcp.server.auth.middleware.auth_context import auth_context_var
from mcp.server.auth.middleware.bearer_auth import AuthenticatedUser
from mcp.server.auth.provider import AccessToken
from mcp.server.mcpserver import MCPServer
from mcp.server.mcpserver.exceptions import ToolError, UnexpectedToolError
from mcp.server.mcpserver.tools import Tool
from mcp.shared.exceptions import MCPError
from mcp_types import CallToolResult, ErrorData, InputRequiredResult, TextContent
from pydantic import BaseModel, ValidationError
from pydantic_core import PydanticSerializationError

from longcall.core.errors import LongcallError, QuestionRefused, ReplayMismatch
from longcall.core.journal import Caller, Crashed
from longcall.core.lifecycle import Outcome, failure
from longcall.core.nesting import MAX_JSON_DEPTH, is_too_deep
from longcall.core.protocol import Json
from longcall.core.questions import check_request
from longcall.core.settings import Settings
from longcall.core.status import clip
from longcall.runtime.background import log
from longcall.runtime.failures import format_traceback
from longcall.runtime.run import Run
from longcall.runtime.tool import NeedsInput
from longcall.server.large_results import fit_for_reply
from longcall.server.task_context import LogSink, TaskChannel, context_for


class Invoker:
    def __init__(self, server: MCPServer[Any], on_log: LogSink) -> None:
        self.lifespan_states: list[Any] = []
        """One for each time that the server's lifespan is open: in-process clients each enter it."""
        self._server, self._on_log = server, on_log

    async def invoke(self, body: Tool, run: Run, responses: Json | None, state: str | None) -> Outcome | NeedsInput:
        call, context = run.history.call, None
        if call.caller.client_id is not None:
            auth_context_var.set(_user(call.caller))
        if body.context_kwarg or body.resolved_params:
            channel = TaskChannel(run, self._on_log)
            context = context_for(
                self._server, self.lifespan_states[0], channel, responses, state, bool(body.resolved_params)
            )
        try:
            result = await body.run(json.loads(call.arguments), context, convert_result=True)  # type: ignore[arg-type]
            if isinstance(result, InputRequiredResult):
                return NeedsInput(checked_requests(result, run.settings), result.request_state)
        except MCPError as error:
            return await _outcome(run, error.error)
        except (ToolError, QuestionRefused) as error:
            if not isinstance(error, UnexpectedToolError) and isinstance(invalid := error.__cause__, ValidationError):
                fields = ", ".join(sorted({str(each["loc"][0]) for each in invalid.errors() if each["loc"]}))
                await run.fail(
                    ReplayMismatch(f"The tool's code changed: it no longer takes this call's arguments ({fields})")
                )
            if not (run.sealed or run.was_interrupted):
                log_tool_error(error, f"Task {run.task.id} ({body.name}, owner {run.task.owner or 'anonymous'})")
                run.recorder.note(
                    Crashed(at=run.now(), traceback=format_traceback(error.__cause__ or error, run.secrets))
                )
            result = error_result(explain(error, run.failed_step))
        return await _outcome(run, result)


async def _outcome(run: Run, reply: CallToolResult | ErrorData) -> Outcome:
    try:
        payload = _masked_json(reply, run)
    except PydanticSerializationError as error:
        return failure(clip(run.secrets.mask(f"The tool ran, but its outcome cannot be sent as JSON: {error}"), 500))
    if payload.count(b"[") + payload.count(b"{") > MAX_JSON_DEPTH and is_too_deep(json.loads(payload)):
        return failure(f"The tool ran, but its outcome cannot be sent as JSON: it is over {MAX_JSON_DEPTH} levels deep")
    if isinstance(reply, ErrorData):
        return Outcome("failed", payload, clip(run.secrets.mask(f"Failed: {reply.message}"), 500))
    return Outcome("completed", await fit_for_reply(run, payload), "Ended with an error" if reply.is_error else "")


def checked_requests(result: InputRequiredResult, settings: Settings) -> Json:
    requests: Json = result.model_dump(mode="json", by_alias=True, exclude_none=True).get("inputRequests", {})
    for request in requests.values():
        check_request(request, settings)
    return requests


def error_result(text: str) -> CallToolResult:
    return CallToolResult(content=[TextContent(type="text", text=text)], is_error=True)


def explain(error: Exception, failed_step: tuple[str, Exception] | None = None) -> str:
    """The SDK hides what a crash said. longcall's own errors are written for the client, so they come through."""
    cause = error.__cause__ if isinstance(error, UnexpectedToolError) else None
    while isinstance(cause, ExceptionGroup):
        cause = cause.exceptions[0]
    if isinstance(cause, LongcallError):
        return f"{error}: {cause}"
    if failed_step and failed_step[1] is cause:
        return f"{error}: its step {failed_step[0]!r} raised {type(cause).__name__}"
    return str(error)


def log_tool_error(error: Exception, subject: str) -> None:
    if isinstance(error, UnexpectedToolError):
        log.error("%s raised", subject, exc_info=error.__cause__)
    else:
        log.info("%s ended with an error: %.500r", subject, str(error))


def _masked_json(model: BaseModel, run: Run) -> bytes:
    payload = model.model_dump_json(by_alias=True, exclude_none=True).encode()
    return msgspec.json.encode(run.secrets.mask_json(json.loads(payload))) if run.secrets else payload


def _user(caller: Caller) -> AuthenticatedUser:
    """What `get_access_token()` gives in a task: all that the token said, without the token."""
    return AuthenticatedUser(
        AccessToken(
            token="",
            client_id=caller.client_id or "",
            scopes=list(caller.scopes),
            subject=caller.subject,
            claims=caller.claims,
        )
    )
