"""Tasks on FastMCP, which has them in memory and offers no push: peer.py PORT"""

import asyncio
import sys

import uvicorn
from fastmcp import Context, FastMCP
from fastmcp.exceptions import ToolError
from fastmcp_tasks import TasksExtension
from mcp_types import ElicitRequest, ElicitRequestFormParams, InputRequiredResult

server = FastMCP("peer")
server.add_extension(TasksExtension(url="memory://"))


@server.tool(task=True)
async def add(a: int, b: int) -> int:
    return a + b


@server.tool(task=True)
async def forever() -> None:
    await asyncio.Event().wait()


@server.tool(task=True)
async def broken() -> None:
    raise ToolError("the disk is full")


@server.tool(task=True)
async def greet(ctx: Context) -> str | InputRequiredResult:
    if answers := ctx.input_responses:
        return f"Hello, {answers['who'].content['name']}!"
    form = {"type": "object", "properties": {"name": {"type": "string"}}, "required": ["name"]}
    who = ElicitRequest(params=ElicitRequestFormParams(message="Who are you?", requested_schema=form))
    return InputRequiredResult(input_requests={"who": who})


uvicorn.run(server.http_app(), host="127.0.0.1", port=int(sys.argv[1]), log_level="warning")
