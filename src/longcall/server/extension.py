"""The Tasks extension, as the SDK takes it."""

from collections.abc import Callable, Mapping, Sequence

from mcp.server.context import CallNext, HandlerResult
from mcp.server.extension import Extension, MethodBinding
from mcp_types import CallToolRequestParams

from longcall.core.protocol import EXTENSION
from longcall.runtime.service import Service
from longcall.server import methods
from longcall.server.calls import Calls
from longcall.server.requester import RequestContext
from longcall.server.sdk_tool import ServedTool


class TasksExtension(Extension):
    identifier = EXTENSION

    def __init__(self, service: Callable[[], Service], tools: Mapping[str, ServedTool], calls: Calls) -> None:
        self._service, self._tools, self._calls = service, tools, calls

    def methods(self) -> Sequence[MethodBinding]:
        return methods.bindings(self._service)

    async def intercept_tool_call(
        self, params: CallToolRequestParams, ctx: RequestContext, call_next: CallNext
    ) -> HandlerResult:
        tool = self._tools.get(params.name)
        return await (self._calls.handle(tool, ctx, params) if tool else call_next(ctx))
