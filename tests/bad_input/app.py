"""A server that takes anything, and passes it on to each part of longcall that stores or shows a value."""

import json
from pathlib import Path
from typing import Annotated, Any, Literal

import anyio
from mcp.server.mcpserver import Context, Elicit, Resolve
from mcp.shared.exceptions import MCPError
from mcp_types import CallToolResult
from pydantic import BaseModel, Field

from longcall import NoAnswer, TaskServer, Workflow

server = TaskServer("target", linger_seconds=0, max_live_tasks=200, max_running=50, max_journal_entries=300)
WRAPPERS = {"list": lambda inner: [inner], "dict": lambda inner: {"a": inner}, "tuple": lambda inner: (inner,)}


class Order(BaseModel):
    note: str = Field(max_length=100)
    count: int = Field(1, ge=1, le=9)
    weight: float = 1
    size: Literal["S", "M"] = "S"


def nested(depth: int, kind: str) -> Any:
    value = None
    for _ in range(depth):
        value = WRAPPERS[kind](value)
    return value


def depth_of(value: Any) -> int:
    depth = 0
    while value and isinstance(value, list | dict | tuple):
        value, depth = next(iter(value.values() if isinstance(value, dict) else value)), depth + 1
    return depth


async def replayed(flow: Workflow) -> None:
    """The workflow leaves memory here, so whatever follows has been read back from the store."""
    await flow.sleep(0.03)


@server.task()
async def echo(value: Any, ctx: Context) -> dict[str, Any]:
    return {"value": value}


@server.workflow(dedupe_on="value", one_per="value")
async def keep(value: Any, flow: Workflow, ctx: Context) -> int:
    kept = await flow.step("keep", lambda same: same, value)
    await replayed(flow)
    return depth_of(kept)


@server.workflow()
async def step_value(depth: int, kind: str, flow: Workflow) -> int:
    value = await flow.step("nest", nested, depth, kind)
    await replayed(flow)
    return depth_of(value)


@server.workflow()
async def step_error(depth: int, flow: Workflow) -> str:
    def fail() -> None:
        raise LookupError(nested(depth, "list"))

    try:
        await flow.step("fail", fail)
    except LookupError:
        await replayed(flow)
    return "caught"


@server.task()
async def deep_outcome(depth: int, is_error: bool) -> CallToolResult:
    if is_error:
        raise MCPError(-32000, "deep", nested(depth, "dict"))
    return CallToolResult(content=[], structured_content=nested(depth, "dict"))


@server.workflow()
async def order(flow: Workflow) -> str:
    try:
        answer = await flow.ask("Which order?", Order)
    except NoAnswer:
        return "no order"
    await replayed(flow)
    return answer.model_dump_json()


@server.workflow()
async def approve(flow: Workflow) -> str:
    return "approved" if await flow.confirm("Approve?") else "refused"


@server.task()
async def roots(ctx: Context) -> int:
    return len((await ctx.session.list_roots()).roots)


async def which_order() -> Elicit[Order]:
    return Elicit("Which order?", Order)


@server.task()
async def resolved(chosen: Annotated[Order, Resolve(which_order)]) -> str:
    return chosen.note


@server.task()
async def form(message: str, schema_text: str, ctx: Context) -> str:
    """As a gateway does, it passes on a form that it did not write."""
    return (await ctx.session.elicit_form(message, json.loads(schema_text))).action


@server.workflow()
async def hook(flow: Workflow) -> int:
    await flow.step("tell", Path(flow.task_id).write_text, await flow.callback_url("done"))
    value = await flow.event("done")
    await replayed(flow)
    return depth_of(value)


@server.workflow()
async def secret(flow: Workflow) -> int:
    return len((await flow.secret("Which key?")).get_secret_value())


@server.workflow()
async def overdo(what: str, amount: int, flow: Workflow) -> str:
    match what:
        case "step result":
            await flow.step("large", lambda: "x" * amount)
        case "steps":
            await flow.map(lambda item: flow.step("one", int, item), range(amount))
        case "questions":
            await flow.map(lambda item: flow.confirm(f"{item}?"), range(amount), concurrency=amount)
        case "url":
            await flow.visit("Open this", "https://example.com/" + "x" * amount)
        case "status":
            await flow.progress(1, 2, "long " * (amount // 5))
            await anyio.sleep_forever()
        case "result":
            return "x" * amount
    return "done"
