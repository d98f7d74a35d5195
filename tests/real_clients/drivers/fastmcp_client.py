"""Calls tools through FastMCP's client. With `--tasks`, it follows tasks."""

import asyncio
import sys

from fastmcp import Client
from fastmcp.client.elicitation import ElicitResult
from fastmcp.client.transports import StdioTransport
from lines import as_json, ask, hear, report_progress, tell

if "--tasks" in sys.argv:
    import fastmcp_tasks  # noqa: F401  (importing it is what makes clients declare the extension)


async def elicit(message, response_type, question, context):
    return ElicitResult(**await ask(question))


async def main() -> None:
    server = await hear()
    transport = server.get("url") or StdioTransport(**server, keep_alive=False)
    async with Client(transport, elicitation_handler=elicit, progress_handler=report_progress) as client:
        tell(protocol=client.protocol_version)
        while call := await hear():
            tell(result=as_json(await client.call_tool_mcp(call["tool"], call["arguments"])))


asyncio.run(main())
