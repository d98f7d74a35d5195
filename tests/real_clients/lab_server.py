"""Tools for the outside clients to call. What they do shows in `effects.log`, never in their results."""

import asyncio
import os
from pathlib import Path

from mcp.server.mcpserver import Context
from pydantic import BaseModel

from longcall import TaskServer, Workflow

FOLDER = Path(os.environ["LAB_FOLDER"])
server = TaskServer("lab")


class Nickname(BaseModel):
    nickname: str


class Loaf(BaseModel):
    kind: str
    grams: int


def record(effect: str) -> None:
    with (FOLDER / "effects.log").open("a") as log:
        print(effect, file=log)


@server.task()
async def bake(kind: str, ctx: Context) -> Loaf:
    """Runs until the test creates the file `oven-ready`."""
    record("baking")
    await ctx.report_progress(1, 2, "heating the oven")
    try:
        while not (FOLDER / "oven-ready").exists():
            await asyncio.sleep(0.05)
    except asyncio.CancelledError:
        record("interrupted")
        raise
    record("baked")
    return Loaf(kind=f"fresh {kind}", grams=750)


@server.task()
async def enrol(ctx: Context) -> str:
    """A form, then a URL question, both in the middle of a plain task."""
    record("enrolling")
    name = await ctx.elicit("What do the otters call you?", Nickname)
    record(f"nickname {name.data.nickname if name.action == 'accept' else name.action}")
    page = await ctx.elicit_url("Sign the heron register", "https://register.invalid/heron-page", "register")
    record(f"page {page.action}")
    return "enrolment over"


@server.workflow()
async def launch(flow: Workflow) -> str:
    """A gate, with a clean-up step that runs however the workflow ends."""
    await flow.step("reserve", record, "reserved")
    try:
        if not await flow.confirm("Light the walrus rocket?"):
            return "stayed on the ground"
        await flow.step("lift off", record, "lifted off")
        return "reached orbit"
    finally:
        await flow.step("release", record, "released")


@server.workflow()
async def inspect(crates: int, flow: Workflow) -> str:
    """Asks all its questions at once."""

    async def ask(crate: int) -> bool:
        return await flow.confirm(f"Is pelican crate {crate} sound?")

    return f"{sum(await flow.map(ask, range(crates), concurrency=crates))} passed inspection"


@server.workflow()
async def sign(url_length: int, flow: Workflow) -> None:
    await flow.visit("Sign the heron register", "https://register.invalid/".ljust(url_length, "x"))


@server.task(structured_output=False)
def dump(mebibytes: float) -> str:
    return "x" * int(mebibytes * 2**20)
