"""The tools that the conformance suite's tasks scenarios call, written with longcall's public API alone."""

import asyncio
from typing import Annotated

from mcp import MCPError
from mcp.server.mcpserver import Context, Elicit, Resolve
from mcp.server.mcpserver.exceptions import ToolError
from mcp_types import INTERNAL_ERROR
from pydantic import BaseModel

from longcall import TaskServer

server = TaskServer("conformance")


class Name(BaseModel):
    name: str


class Confirmation(BaseModel):
    confirm: bool


@server.tool()
def greet(name: str) -> str:
    return f"Hello, {name}!"


@server.task()
async def slow_compute(seconds: float, label: str = "unnamed") -> str:
    await asyncio.sleep(seconds)
    return f"Computed {label}"


@server.task(require_tasks=True)
async def failing_job() -> str:
    raise ToolError("This job always fails")


@server.task()
async def protocol_error_job() -> str:
    raise MCPError(INTERNAL_ERROR, "This job always ends in a protocol error")


@server.task()
async def confirm_delete(filename: str, ctx: Context) -> str:
    answer = await ctx.elicit(f"Delete {filename}?", Confirmation)
    return f"Deleted {filename}" if answer.action == "accept" and answer.data.confirm else f"Kept {filename}"


@server.task()
async def multi_input(ctx: Context) -> str:
    name, confirmation = await asyncio.gather(ctx.elicit("Your name?", Name), ctx.elicit("Go on?", Confirmation))
    return f"Name: {name.action}. Confirmation: {confirmation.action}."


def ask_for_name() -> Elicit[Name]:
    return Elicit("Your name?", Name)


@server.task(require_tasks=True)
async def test_tool_with_task(user: Annotated[Name, Resolve(ask_for_name)]) -> str:
    return f"Hello, {user.name}!"
