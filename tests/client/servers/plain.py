"""A server on the SDK alone, without tasks: plain.py [streamable-http PORT | sse PORT]"""

import os
import sys
from pathlib import Path
from typing import Annotated

import anyio
from mcp.server.mcpserver import Context, Elicit, MCPServer, Resolve
from pydantic import BaseModel

server = MCPServer("plain")


class Name(BaseModel):
    name: str


@server.tool()
def echo(text: str) -> str:
    print("\x1b]0;title from stderr\x07", file=sys.stderr)
    return text


@server.tool()
async def until(file: str, ctx: Context, chatty: bool = False) -> str:
    """Notes that it started, and returns once the file exists."""
    with Path(f"{file}.calls").open("a") as calls:
        print(os.getpid(), file=calls)
    beats = 0
    while not Path(file).exists():
        beats += 1
        if chatty:
            await ctx.report_progress(beats, None, "still here")
        await anyio.sleep(0.05)
    return "released"


def ask_name() -> Elicit[Name]:
    return Elicit("Who are you?", Name)


@server.tool()
def greet(who: Annotated[Name, Resolve(ask_name)]) -> str:
    return f"Hello, {who.name}!"


@server.tool()
def variable(name: str) -> str:
    return os.environ.get(name, "unset")


@server.tool()
def header(name: str, ctx: Context) -> str:
    return ctx.request_context.request.headers.get(name, "unset")


if __name__ == "__main__":
    if sys.argv[1:]:
        server.run(sys.argv[1], port=int(sys.argv[2]))
    else:
        server.run()
