"""The server under the rig. Each step reports its run through a pipe, which no fault of the rig can block or undo."""

import asyncio
import json
import mmap
import os
import random
import secrets
import struct
import time
from contextlib import suppress
from typing import Literal

from mcp.server.auth.provider import AccessToken
from mcp.server.auth.settings import AuthSettings
from mcp.server.mcpserver.exceptions import ToolError
from mcp.shared.exceptions import MCPError
from mcp_types import ToolAnnotations

import longcall
from longcall import StepInterrupted, TaskEnded, TaskServer, Workflow
from longcall.runtime.scope import scope_var
from tests.faults.breakages import BREAKAGES
from tests.faults.history import PRIVATE_WORD, Effect


def obey_the_rigs_clock() -> None:
    with open(os.environ["RIG_CLOCK"], "rb") as file:
        shift = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    true_time = time.time
    time.time = lambda: true_time() + struct.unpack("d", shift)[0]


class Tokens:
    async def verify_token(self, token: str) -> AccessToken:
        return AccessToken(token=token, client_id="rig", scopes=[], subject=token.partition(".")[0])


obey_the_rigs_clock()
if breakage := os.environ.get("RIG_BREAK"):
    BREAKAGES[breakage]()
effects = os.open("effects", os.O_WRONLY)
server = TaskServer(
    os.environ["RIG_NAME"],
    auth=AuthSettings(issuer_url="https://issuer.test", resource_server_url=None),
    token_verifier=Tokens(),
)


async def act(job: str, step: str, after: str | None = None, once: bool = False) -> str:
    run, receipt = scope_var.get().run, secrets.token_hex(6)
    key, lease = longcall.idempotency_key(), run.recorder._lease
    effect = Effect(job, run.task.id, step, once, key, lease, receipt, after, time.monotonic())
    os.write(effects, f"{json.dumps(effect)}\n".encode())
    await asyncio.sleep(random.uniform(0, 0.3))
    if step == "build" and random.random() < 0.3:
        raise ConnectionError("a flaky build")
    return receipt


async def once(flow: Workflow, job: str, step: str, after: str) -> str:
    with suppress(StepInterrupted):
        return await flow.step(step, act, job, step, after, True, at_most_once=True)
    return after


@server.workflow(dedupe_on="job")
async def release(job: str, patience: float | None, flow: Workflow) -> str:
    try:
        last = await flow.step("lock", act, job, "lock")
        last = await flow.step("build", act, job, "build", last, retries=50)
        for gate in ("staging", "production"):
            if not await flow.confirm(f"Release {PRIVATE_WORD} to {gate}?", timeout=patience):
                return f"stopped before {gate}"
            last = await once(flow, job, gate, last)
            await flow.sleep(0.3)
        return "released"
    finally:
        await flow.step("unlock", act, job, "unlock")


@server.workflow(dedupe_on="job")
async def campaign(job: str, flow: Workflow) -> str:
    async def mail(number: int) -> str:
        draft = await flow.step("draft", act, job, f"draft {number}")
        return await once(flow, job, f"mail {number}", draft)

    return f"{len(await flow.map(mail, range(6), concurrency=3))} mails"


@server.workflow(dedupe_on="job", one_per="table")
async def migration(job: str, table: int, flow: Workflow) -> str:
    copy = await flow.step("copy", act, job, "copy")
    await flow.sleep(0.3)
    await flow.step("swap", act, job, "swap", copy)
    return "migrated"


@server.workflow(dedupe_on="job")
async def order(job: str, flow: Workflow) -> str:
    reserved, payer = await flow.gather(flow.step("reserve", act, job, "reserve"), flow.event("paid"))
    await once(flow, job, "dispatch", reserved)
    return f"paid by {payer}"


@server.tool()
async def pay(task_id: str, payer: str) -> str:
    with suppress(TaskEnded):
        await server.send_event(task_id, "paid", payer)
    return "paid"


@server.task(dedupe_on="job")
async def charge(job: str, ending: Literal["result", "tool error", "protocol error"]) -> str:
    await act(job, "charge", once=True)
    if ending == "tool error":
        raise ToolError("refused")
    if ending == "protocol error":
        raise MCPError(-32001, "refused")
    return "charged"


@server.task(dedupe_on="job", annotations=ToolAnnotations(idempotent_hint=True))
async def refresh(job: str) -> str:
    await act(job, "refresh")
    return "refreshed"
