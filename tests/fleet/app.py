"""Jobs that write down each effect and its process, and wait at a gate until a file opens it."""

import asyncio
import os
from pathlib import Path

from mcp.server.mcpserver import Context
from mcp_types import InputRequiredResult

from longcall import TaskServer, Workflow

server = TaskServer(os.environ["FLEET_NAME"])


async def act(job: str, effect: str, gated: bool = False) -> None:
    with open(f"{job}.effects", "a") as effects:
        effects.write(f"{effect} {os.getpid()}\n")
    while gated and not Path(f"{job}.open").exists():
        await asyncio.sleep(0.02)


@server.task()
async def plain(job: str, gated: bool = False) -> str:
    await act(job, "begin", gated)
    await act(job, "end")
    return f"{job} done"


@server.task(dedupe_on="job")
async def keyed(job: str) -> str:
    return await plain(job)


@server.task(one_per="lane")
async def in_lane(lane: str, job: str) -> str:
    await act(lane, f"{job}-begin", gated=True)
    await act(lane, f"{job}-end")
    return f"{job} done"


@server.workflow()
async def steps(job: str, flow: Workflow, gated: bool = False, ask: bool = False) -> str:
    await flow.step("first", act, job, "first")
    if ask and not await flow.confirm("Go on?"):
        return f"{job} stopped"
    await flow.step("second", act, job, "second", gated)
    await flow.sleep(0.05)
    await flow.step("third", act, job, "third", at_most_once=True)
    return f"{job} done"


@server.tool()
async def two_rounds(ctx: Context) -> str | InputRequiredResult:
    return ctx.request_state or InputRequiredResult(request_state="kept from the first round")
