"""The `ctx` of a tool that runs in the background: its progress, logs and questions go to the task."""

import logging
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from functools import partial
from types import SimpleNamespace
from typing import Any

import anyio
from mcp.server._lifespan import split_state
from mcp.server.connection import Connection
from mcp.server.context import ServerRequestContext
from mcp.server.elicitation import (
    AcceptedElicitation,
    CancelledElicitation,
    DeclinedElicitation,
    ElicitationResult,
    ElicitSchemaModelT,
)
from mcp.server.mcpserver import Context, MCPServer
from mcp.server.session import ServerSession
from mcp.shared.dispatcher import CallOptions
from mcp.shared.transport_context import TransportContext
from mcp_types import (
    CLIENT_CAPABILITIES_META_KEY,
    CLIENT_INFO_META_KEY,
    LOG_LEVEL_META_KEY,
    CreateMessageResultWithTools,
    ElicitResult,
    InputResponseRequestParams,
    ListRootsResult,
    RequestParams,
)
from pydantic import BaseModel, ValidationError
from starlette.datastructures import Headers

from longcall.core.protocol import PROTOCOL_VERSION, Json
from longcall.core.questions import ELICIT, LIST_ROOTS, SAMPLE, form_request
from longcall.core.task import Task
from longcall.runtime.asking import ask_unnamed
from longcall.runtime.branch import branch_var
from longcall.runtime.janitor import log_file
from longcall.runtime.model_forms import form_schema, model_problem
from longcall.runtime.run import Run

LogSink = Callable[[Task, Json], Awaitable[None]]
tool_log = logging.getLogger("longcall.tool")
_LEVELS = {"debug": logging.DEBUG, "info": logging.INFO, "notice": logging.INFO, "warning": logging.WARNING}
_ALL_LOGS: Any = {LOG_LEVEL_META_KEY: "debug"}
_RESPONSES: dict[str, type[BaseModel]] = {
    ELICIT: ElicitResult,
    SAMPLE: CreateMessageResultWithTools,
    LIST_ROOTS: ListRootsResult,
}
_TRANSPORT = TransportContext(kind="task", can_send_request=True)


def response_problem(request: Json, response: Json) -> str | None:
    """Whether the SDK would take this as the response, which matters most for sampling and roots."""
    try:
        _RESPONSES[request["method"]].model_validate(response, by_name=False)
    except ValidationError:
        return "it is not a response to this kind of request"
    return None


class TaskChannel:
    """Stands where the SDK expects the connection that a request came in on."""

    transport = _TRANSPORT
    can_send_request = True
    message_metadata = None

    def __init__(self, run: Run, on_log: LogSink) -> None:
        self.run, self._on_log = run, on_log
        self.request_id = run.task.id
        self.cancel_requested = anyio.Event()

    async def send_raw_request(
        self, method: str, params: Mapping[str, Any] | None, opts: CallOptions | None = None
    ) -> Json:
        if method == "ping":
            return {}
        request: Json = {"method": method, "params": dict(params or {})}
        if method == ELICIT:  # the current protocol has no such id, and a fresh one would make each replay differ
            request["params"].pop("elicitationId", None)
        return await ask_unnamed(self.run, branch_var.get(), request, partial(response_problem, request))

    async def notify(self, method: str, params: Mapping[str, Any] | None, opts: CallOptions | None = None) -> None:
        if params and method == "notifications/message":
            await self._log(self.run.secrets.mask_json(dict(params)) | {"level": params["level"]})
        elif params and method == "notifications/progress":
            await self.progress(params["progress"], params.get("total"), params.get("message"))

    async def _log(self, params: Json) -> None:
        line = f"{params['level']}: {params.get('data')}"
        tool_log.log(_LEVELS.get(params["level"], logging.ERROR), "Task %s %s", self.request_id, line)
        path = log_file(self.run.worker.ledger.store, self.request_id)
        with suppress(OSError), path.open("a", encoding="utf-8", errors="replace") as file:
            print(line, file=file)
        await self._on_log(self.run.task, params)

    async def progress(self, progress: float, total: float | None = None, message: str | None = None) -> None:
        self.run.report_progress(progress, total, message)
        await anyio.lowlevel.checkpoint()  # as on a real connection, so a busy loop can be polled and cancelled


class TaskContext(Context[Any, Any]):
    async def elicit(self, message: str, schema: type[ElicitSchemaModelT]) -> ElicitationResult[ElicitSchemaModelT]:
        """As the SDK's, but an answer that the model's own validators refuse is asked for again."""
        request = form_request(message, form_schema(schema))
        run: Run = self.session._request_outbound.run
        response = await ask_unnamed(run, branch_var.get(), request, partial(model_problem, schema))
        if response["action"] == "accept":
            return AcceptedElicitation(data=schema.model_validate(response["content"]))
        return DeclinedElicitation() if response["action"] == "decline" else CancelledElicitation()


def context_for(
    server: MCPServer[Any],
    lifespan_state: Any,
    channel: TaskChannel,
    responses: Json | None,
    state: str | None,
    has_resolvers: bool,
) -> TaskContext:
    call = channel.run.history.call
    info, declared = call.meta.get(CLIENT_INFO_META_KEY), call.meta.get(CLIENT_CAPABILITIES_META_KEY)
    if has_resolvers:  # they refuse to ask a client without forms, but a task's question can be answered elsewhere
        declared = {**(declared or {}), "elicitation": {**((declared or {}).get("elicitation") or {}), "form": {}}}
    connection = Connection.from_envelope(PROTOCOL_VERSION, info, declared, outbound=channel)
    lifespan_context, extension_states = split_state(lifespan_state)
    request_context: ServerRequestContext[Any, Any] = ServerRequestContext(
        session=ServerSession(channel, connection, request_meta=_ALL_LOGS),
        lifespan_context=lifespan_context,
        _extension_states=extension_states,
        protocol_version=PROTOCOL_VERSION,
        method="tools/call",
        request_id=channel.request_id,
        meta=RequestParams.model_validate({"_meta": call.meta}, by_name=False).meta,
        request=SimpleNamespace(headers=Headers(call.caller.headers)) if call.caller.headers else None,
    )
    return TaskContext(  # type: ignore[call-arg]
        request_context=request_context,
        mcp_server=server,
        input_params=input_params(responses, state),
        subscriptions=server._subscriptions,
    )


def input_params(responses: Json | None, state: str | None) -> InputResponseRequestParams | None:
    if responses is None and state is None:
        return None
    return InputResponseRequestParams.model_validate({"inputResponses": responses, "requestState": state})
