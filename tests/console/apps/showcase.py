"""The tools behind the screenshots. Their work is only sleeping."""

import asyncio
import sys
from collections import Counter
from typing import Literal

from mcp.server.mcpserver import Context
from pydantic import BaseModel, Field

from longcall import TaskServer, Workflow, run_command

server = TaskServer("ship", retry_seconds=0.4)
tries = Counter[str]()


async def work(seconds: float, result: object = None) -> object:
    await asyncio.sleep(seconds)
    return result


async def push(version: str) -> str:
    await asyncio.sleep(0.7)
    tries[version] += 1
    if tries[version] < 2:
        raise ConnectionError("the registry reset the connection")
    return f"registry.example.com/shop:{version}"


async def migrate() -> None:
    await run_command([sys.executable, "-c", "print('0041_orders_index ... ok\\n0042_refunds ... waiting for a lock')"])
    raise TimeoutError("could not lock the table refunds")


class Rollout(BaseModel):
    region: Literal["eu-west", "us-east", "ap-south"]
    percent: int = Field(10, ge=1, le=100, description="Share of the traffic that gets the new version first.")


@server.workflow()
async def deploy(version: str, target: str, flow: Workflow) -> str:
    await flow.step("build image", work, 1.6, {"layers": 14})
    await flow.gather(flow.step("unit tests", work, 1.2), flow.step("browser tests", work, 2.1))
    image = await flow.step("push image", push, version, retries=2)
    await flow.confirm(f"Run the migrations of {version}?")
    await flow.step("migrate", work, 0.8)
    await flow.sleep(1.2)
    if not await flow.confirm(f"Deploy {image} to {target}?", approvers="release", timeout=4 * 3600):
        return "not deployed"
    await flow.step("roll out", work, 0.5, at_most_once=True)
    return f"deployed {version} to {target}"


@server.workflow()
async def migrate_database(database: str, flow: Workflow) -> None:
    await flow.step("back up", work, 0.9, f"/backups/{database}.dump")
    await flow.step("migrate", migrate, retries=1)


@server.workflow()
async def canary(version: str, flow: Workflow) -> None:
    await flow.ask(f"Where should the canary of {version} start?", Rollout)


@server.workflow()
async def rotate_keys(service: str, flow: Workflow) -> None:
    await flow.secret(f"Paste the new API key for {service}.")


@server.workflow()
async def check_branch(branch: str, flow: Workflow) -> None:
    await flow.step("start build", work, 0.2)
    await flow.event("verdict")


@server.task()
async def reindex(pages: int, ctx: Context) -> str:
    for page in range(pages):
        await ctx.report_progress(page, pages, "indexing products")
        await asyncio.sleep(0.1)
    return f"indexed {pages} pages"
