"""`tasks/get`, `tasks/update` and `tasks/cancel`."""

from collections.abc import Awaitable, Callable
from typing import Any

from mcp import Method
from mcp.server.extension import MethodBinding
from mcp_types import RequestParams
from mcp_types.version import MODERN_PROTOCOL_VERSIONS
from pydantic import BaseModel

from longcall.core.protocol import Json
from longcall.runtime.service import Service
from longcall.server import requester
from longcall.server.replies import as_protocol_errors, detailed_task, missing_extension
from longcall.server.requester import RequestContext


class TaskParams(RequestParams):
    task_id: str


class UpdateParams(TaskParams):
    input_responses: dict[str, Json]


class Reply(BaseModel):
    """Stands for a reply in a declaration. The real ones are dicts, which keep `ttlMs: null`."""


def bindings(service: Callable[[], Service]) -> list[MethodBinding]:
    async def get(ctx: RequestContext, params: TaskParams) -> Json:
        return detailed_task(ctx, await service().get(params.task_id, requester.owner()), service().settings)

    async def update(ctx: RequestContext, params: UpdateParams) -> Json:
        await service().answer(params.task_id, requester.owner(), params.input_responses, via="client")
        return {}

    async def cancel(ctx: RequestContext, params: TaskParams) -> Json:
        await service().cancel(params.task_id, requester.owner())
        return {}

    return [
        _binding("tasks/get", TaskParams, get),
        _binding("tasks/update", UpdateParams, update),
        _binding("tasks/cancel", TaskParams, cancel),
    ]


def _binding(name: str, params_type: type[TaskParams], handler: Callable[..., Awaitable[Json]]) -> MethodBinding:
    async def guarded(ctx: RequestContext, params: TaskParams) -> Any:
        if not requester.follows_tasks(ctx):
            raise missing_extension()
        with as_protocol_errors():
            return await handler(ctx, params)

    method = Method(name, params_type, Reply, name_param="taskId")
    return method.server_binding(guarded, protocol_versions=frozenset(MODERN_PROTOCOL_VERSIONS))
