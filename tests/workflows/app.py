"""Workflows for the tests that kill real processes. Their effects are lines in the working folder's `effects`."""

import asyncio
import os
import time
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from mcp.server.mcpserver import Context
from pydantic import BaseModel

import longcall
from longcall import StepInterrupted, TaskServer, Workflow


@asynccontextmanager
async def lifespan(_):
    yield {"pid": os.getpid()}


server = TaskServer("app", lifespan=lifespan, keep_headers=["x-tenant"])


def effect(line):
    with open("effects", "a") as effects:
        effects.write(f"{line}\n")


async def held(line):
    """Has its effect, and returns once the file `go` exists."""
    effect(line)
    while not Path("go").exists():
        await asyncio.sleep(0.01)
    return os.getpid()


@server.workflow()
async def campaign(flow: Workflow) -> str:
    sent = 0
    for number in range(1, 51):
        with suppress(StepInterrupted):
            await flow.step("mail", held if number == 25 else effect, f"mail {number}", at_most_once=True)
            sent += 1
    return f"{sent} sent for certain"


@server.workflow()
async def deploy(flow: Workflow) -> str:
    for gate in ("staging", "production"):
        if not await flow.confirm(f"Deploy to {gate}?"):
            return "not deployed"
        await flow.step(gate, effect, gate)
    return "deployed"


@server.workflow()
async def build(flow: Workflow) -> str:
    await flow.step("before", effect, "before")
    builder = await flow.step("build", lambda: held(f"build {longcall.idempotency_key()}"))
    await flow.step("after", effect, "after")
    return str(builder)


@server.workflow()
async def blocker(seconds: float, flow: Workflow) -> None:
    async def block():
        effect("block")
        time.sleep(seconds)

    await flow.step("block", block)


@server.workflow()
async def poison(flow: Workflow) -> None:
    async def kill_the_server():
        await held("poison")
        await asyncio.sleep(0.1)
        os._exit(1)

    await flow.step("poison", kill_the_server)


@server.workflow()
async def neighbour(flow: Workflow) -> None:
    await flow.step("work", asyncio.sleep, 0.5)


@dataclass
class Stamp:
    at: datetime


class Receipt(BaseModel):
    stamp: Stamp
    body: bytes


class Bounced(Exception):
    pass


def bounce():
    raise Bounced("no such mailbox")


@server.workflow()
async def remembers(ctx: Context, flow: Workflow) -> str:
    receipt = await flow.step("receipt", lambda: Receipt(stamp=Stamp(datetime(2030, 1, 2)), body=b"\xff"))
    with suppress(Bounced):
        await flow.step("bounce", bounce)
    word = await flow.event("word")
    own_lifespan = ctx.request_context.lifespan_context["pid"] == os.getpid()
    return f"{receipt!r} {word} {longcall.caller().headers['x-tenant']} {own_lifespan}"


@server.task()
async def echo(text: str) -> str:
    return text
