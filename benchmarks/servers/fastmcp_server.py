"""The benchmarks' tools on FastMCP, set up for its best speed: fastmcp_server.py PORT memory://|redis://..."""

import asyncio
import sys

import uvicorn
from fastmcp import Context, FastMCP
from fastmcp_tasks import TasksExtension
from mcp_types import InputRequiredResult

FORM = {"type": "object", "properties": {"ok": {"type": "boolean"}}, "required": ["ok"]}
QUESTION = {"method": "elicitation/create", "params": {"message": "Go on?", "requestedSchema": FORM}}
port, backend = sys.argv[1:]
app = FastMCP("benchmark")
app.add_extension(TasksExtension(url=backend, concurrency=200))  # its default is 10


@app.tool(task=True)
async def echo(text: str) -> str:
    return text


@app.tool(task=True)
async def nap(seconds: float) -> str:
    await asyncio.sleep(seconds)
    return "rested"


@app.tool(task=True)
async def gate(text: str, ctx: Context) -> str | InputRequiredResult:
    return text if ctx.input_responses else InputRequiredResult.model_validate({"inputRequests": {"ok": QUESTION}})


uvicorn.run(app.http_app(json_response=True), port=int(port), log_level="warning")
