"""Calls tools through a 1.x release of the Python SDK, which knows only the protocols of 2025."""

import asyncio

from lines import as_json, ask, hear, report_progress, tell
from mcp import ClientSession, StdioServerParameters, stdio_client
from mcp.client.streamable_http import streamable_http_client
from mcp.types import ElicitResult


async def elicit(context, question):
    return ElicitResult(**await ask(question))


async def main() -> None:
    server = await hear()
    transport = (
        streamable_http_client(server["url"]) if "url" in server else stdio_client(StdioServerParameters(**server))
    )
    async with transport as (read, write, *_), ClientSession(read, write, elicitation_callback=elicit) as session:
        tell(protocol=(await session.initialize()).protocolVersion)
        while call := await hear():
            result = await session.call_tool(call["tool"], call["arguments"], progress_callback=report_progress)
            tell(result=as_json(result))


asyncio.run(main())
