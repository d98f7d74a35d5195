"""Ordinary tools with which a model follows tasks. None of them shows or takes an answer."""

from collections.abc import Callable
from typing import Any

from mcp.server.mcpserver import Context, MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp.shared.exceptions import MCPError
from mcp_types import CallToolResult, InputRequiredResult, ToolAnnotations

from longcall.core.errors import LongcallError
from longcall.core.status import Snapshot, view
from longcall.runtime.service import Service
from longcall.server import requester
from longcall.server.holds import Holds
from longcall.server.round_state import RoundState

LISTED_TASKS = 20


def add_task_tools(server: MCPServer[Any], service: Callable[[], Service], holds: Holds) -> None:
    def line(ctx: Context[Any, Any], snapshot: Snapshot) -> str:
        task = view(snapshot, requester.capabilities(ctx.request_context), service().settings)
        summary = " ".join(task["statusMessage"].split())
        return f"{task['taskId']} {snapshot.task.tool}, started {task['createdAt']}, {task['status']}: {summary}"

    async def task_wait(task_id: str, ctx: Context[Any, Any]) -> CallToolResult | InputRequiredResult:
        """Waits for a task that an earlier tool call left running, and returns that call's result.
        If it replies NOT FINISHED YET, call it again."""
        request = ctx.request_context
        # Only a reply to questions that this very tool sent, for this task, can carry answers.
        was_asked = RoundState.parse(ctx.request_state).task_id == task_id
        responses = (request.params or {}).get("inputResponses") if was_asked else None
        try:
            task = await service().answer(task_id, requester.owner(), responses or {}, via="client")
            reply = await holds.hold(request, task)
        except LongcallError as error:
            raise ToolError(str(error)) from error
        except MCPError as error:
            raise ToolError(f"The task failed: {error.message}") from error
        return (InputRequiredResult if "requestState" in reply else CallToolResult).model_validate(reply)

    async def task_cancel(task_id: str, ctx: Context[Any, Any]) -> str:
        """Stops a task that an earlier tool call left running. What it has already done is not undone."""
        try:
            had_ended = (await service().get(task_id, requester.owner())).task.end
            task = await service().cancel(task_id, requester.owner())
        except LongcallError as error:
            raise ToolError(str(error)) from error
        verdict = "The task is being stopped." if task.stop and not had_ended else "The task had already ended."
        return f"{verdict}\n{line(ctx, Snapshot(task, service().store.now()))}"

    async def task_list(ctx: Context[Any, Any]) -> str:
        """Lists your recent tasks, newest first, with the task_id that task_wait and task_cancel take."""
        if (lister := requester.lister(ctx.request_context)) is None:
            return (
                "This server has no accounts, so it cannot tell your tasks from other callers' and lists none. "
                "To find an unfinished task again, repeat the call that started it with exactly the same arguments."
            )
        return "\n".join(line(ctx, each) for each in await service().recent(lister, LISTED_TASKS)) or "No tasks."

    reading = ToolAnnotations(read_only_hint=True)
    server.add_tool(task_wait, annotations=reading, structured_output=False)
    server.add_tool(task_cancel, annotations=ToolAnnotations(idempotent_hint=True), structured_output=False)
    server.add_tool(task_list, annotations=reading, structured_output=False)
