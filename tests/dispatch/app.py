"""Tools that write each effect to a file, for tests of dispatchers."""

import asyncio
import os
import time
from pathlib import Path

from mcp.server.mcpserver import Context
from pydantic import BaseModel

from longcall import TaskServer, Workflow

server = TaskServer(Path.cwd().name)  # a name for each test, so that none polls another's queues


class Colour(BaseModel):
    colour: str


def effect(text: str, seconds: float = 0) -> None:
    with Path("effects.log").open("a") as log:
        print(text, os.getpid(), file=log)
    time.sleep(seconds)


async def until_file(name: str) -> None:
    effect(f"waiting-for-{name}")
    while not Path(name).exists():
        await asyncio.sleep(0.05)


@server.task()
async def echo(text: str) -> str:
    effect("echo")
    return text


@server.task(concurrency=1)
async def paint(ctx: Context, ask: bool = True) -> str:
    return (await ctx.elicit("Which colour?", Colour)).data.colour if ask else "white"


@server.task()
async def endless_task() -> str:
    await until_file("never")
    return "done"


@server.workflow()
async def gate(text: str, flow: Workflow) -> str:
    try:
        await flow.step("before", effect, "before")
        return text if await flow.confirm(f"Send {text}?") else "stopped"
    finally:
        await flow.step("after", effect, "after")


@server.workflow()
async def steps(count: int, seconds: float, flow: Workflow) -> int:
    for number in range(count):
        await flow.step("work", effect, f"step-{number}", seconds, at_most_once=True)
    return count


@server.workflow()
async def held_up(file: str, flow: Workflow) -> str:
    try:
        await flow.step("first", effect, "first")
        await flow.step("wait", until_file, file)
    finally:
        await flow.step("tidy", effect, "tidy")
    return "went on"


@server.workflow()
async def naps(count: int, seconds: float, flow: Workflow) -> str:
    for _ in range(count):
        await flow.sleep(seconds)
    return "rested"


@server.workflow(one_per="lane")
async def in_lane(lane: str, flow: Workflow) -> bool:
    return await flow.confirm("Go on?")
