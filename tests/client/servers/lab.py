"""A longcall server whose tasks move only when a test lets them."""

import os
from pathlib import Path

import anyio
from mcp.server.mcpserver import Context
from mcp.server.mcpserver.exceptions import ToolError
from mcp.shared.exceptions import MCPError

from longcall import TaskServer, Workflow

server = TaskServer("lab")


def note(line: str) -> None:
    with Path("effects").open("a") as effects:
        print(line, file=effects)


@server.task()
async def add(a: int, b: int) -> int:
    """Adds two numbers."""
    return a + b


@server.task()
async def until(file: str, ctx: Context) -> str:
    """Returns once the file exists."""
    await ctx.report_progress(1, 2, f"Looking for {file}")
    while not Path(file).exists():
        await anyio.sleep(0.02)
    return f"found {file}"


@server.task()
async def broken() -> None:
    raise ToolError("the disk is full")


@server.task()
async def refuse() -> None:
    raise MCPError(-32000, "no quota")


@server.workflow()
async def ship(flow: Workflow) -> str:
    """Builds, and ships if a person agrees."""
    await flow.step("build", note, "build")
    if not await flow.confirm("Ship it?"):
        return "not shipped"
    await flow.step("ship", note, "ship")
    return "shipped"


@server.tool()
def pid() -> int:
    return os.getpid()
