"""A server whose work ends when the test creates a file."""

import asyncio
import os
import subprocess
import sys
import threading
import time
from contextlib import asynccontextmanager
from pathlib import Path

from mcp.server.mcpserver import Context
from mcp_types import ToolAnnotations
from pydantic import BaseModel

from longcall import TaskServer, Workflow

print("printed while loading")
CHATTY_BUILD = "while [ ! -e go ]; do echo out; echo err >&2; sleep 0.05; done; echo last words"


@asynccontextmanager
async def lifespan(server):
    yield
    Path(f"closed-{os.getpid()}").touch()


options = {"outlive_client": False} if os.environ.get("OFF_IN_CODE") else {}
server = TaskServer("builder", lifespan=lifespan, **options)


class Name(BaseModel):
    name: str


@server.tool()
def pid() -> str:
    print("stray print")
    os.write(1, b"stray write\n")
    return str(os.getpid()) + sys.stdin.read()


@server.tool()
def echo(text: str) -> str:
    return text


@server.task()
def build() -> str:
    with open("builds", "a") as builds:
        builds.write("started\n")
    subprocess.run(["sh", "-c", f"echo $$ > shell; {CHATTY_BUILD}"], check=True)
    print("a print after the build")
    return "built"


@server.task()
async def interview(ctx: Context) -> str:
    return (await ctx.elicit("Who?", Name)).data.name


@server.task(annotations=ToolAnnotations(read_only_hint=True))
async def survey(ctx: Context) -> str:
    return (await ctx.elicit("Who?", Name)).data.name


@server.workflow()
async def approve(flow: Workflow, timeout: float | None = None) -> str:
    return str(await flow.confirm("Go?", timeout=timeout))


@server.workflow()
async def nap(flow: Workflow, seconds: float) -> str:
    await flow.gather(flow.sleep(seconds), flow.confirm("Meanwhile?", timeout=seconds / 2))
    await flow.step("wake", Path("woke").touch)
    return "rested"


@server.workflow()
async def listen(flow: Workflow) -> str:
    return await flow.event("news")


@server.workflow()
async def log_in(flow: Workflow) -> str:
    return str(len(await flow.secret("Your key?")))


@server.workflow()
async def call_back(flow: Workflow) -> str:
    url = await flow.callback_url("done")
    await flow.step("hand out", Path("url").write_text, url)
    return str(await flow.event("done"))


async def until_go() -> None:
    while not Path("go").exists():
        await asyncio.sleep(0.02)


@server.workflow(one_per="target")
async def release(flow: Workflow, target: str, ask: bool = True) -> str:
    await flow.step("build", until_go)
    return str(not ask or await flow.confirm("Ship?"))


if __name__ == "__main__":
    if os.environ.get("EARLY_THREAD"):
        threading.Thread(target=time.sleep, args=[600], daemon=True).start()
    server.run()
