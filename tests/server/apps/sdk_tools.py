"""Tools written for the SDK alone. Tests register each both ways, and compare."""

import asyncio
import datetime
import enum
import functools
import sys
import uuid
from decimal import Decimal
from pathlib import Path
from typing import Annotated, Any

import anyio
from mcp.server.mcpserver import Context, Image, Resolve
from mcp.server.mcpserver.exceptions import ToolError
from mcp.shared.exceptions import MCPError, UrlElicitationRequiredError
from mcp_types import CallToolResult, ElicitRequestURLParams, TextContent
from pydantic import BaseModel, Field, HttpUrl, SecretStr

UNDECODABLE = b"caf\xe9".decode(errors="surrogateescape")  # as os.listdir gives such a name


class Colour(enum.Enum):
    RED = "red"


class Order(BaseModel):
    item: str
    due: datetime.date
    unit_price: Decimal = Field(alias="unitPrice")
    note: str | None = None


def sync_with_default(first: int, second: int = 2) -> int:
    return first + second


async def model_in_and_out(order: Order) -> Order:
    return order


async def rich_arguments(
    colour: Colour, path: Path, key: uuid.UUID, url: HttpUrl, tags: set[int], pin: SecretStr
) -> str:
    return repr((colour, path, key, url, tags, pin.get_secret_value()))


async def aliased(source: Annotated[str, Field(alias="from")], schema: str = "x", json: int = 1) -> str:
    return f"{source} {schema} {json}"


async def odd_numbers(value: Any) -> dict[str, Any]:
    return {"value": value, "none": None, "huge": 10**30, "tiny": 5e-324, "nan": float("nan")}


async def nothing() -> None:
    return None


def mixed_content():
    return ["text", Image(data=b"\x89PNG", format="png"), {"a": 1}]


async def own_result() -> CallToolResult:
    return CallToolResult(content=[TextContent(type="text", text="no")], is_error=True, _meta={"app/why": None})


async def wrong_output() -> int:
    return "not a number"


async def expected_error() -> str:
    raise ToolError("out of stock")


def sync_crash() -> str:
    raise KeyError("private")


async def crash_in_a_task_group() -> str:
    async with anyio.create_task_group() as group:
        group.start_soon(expected_error)
    return "unreachable"


async def protocol_error() -> str:
    raise MCPError(-32001, "no", {"why": None, "list": [1]})


async def needs_a_visit() -> str:
    page = ElicitRequestURLParams(message="Sign in", url="https://login.example", elicitation_id="1")
    raise UrlElicitationRequiredError([page])


async def own_timeout() -> str:
    with anyio.move_on_after(0):
        await asyncio.Future()
    try:
        await asyncio.wait_for(asyncio.Future(), 0.001)
    except TimeoutError:
        return "timed out twice"


async def uses_its_context(ctx: Context) -> list[str]:
    (resource,) = await ctx.read_resource("notes://today")
    await ctx.notify_tools_changed()
    nested = await ctx.mcp_server.call_tool("sync_with_default", {"first": 1})
    client = ctx.session.client_params.client_info.name
    return [resource.content, ctx.request_context.lifespan_context, nested.content[0].text, client]


def sync_uses_its_context(ctx: Context) -> str:
    anyio.from_thread.run(ctx.report_progress, 1, 2)
    return ctx.request_context.meta["app/trace"]


def doubled(number: int) -> int:
    return number * 2


async def with_resolver(number: int, twice: Annotated[int, Resolve(doubled)]) -> int:
    return number + twice


def passes_through(fn):
    @functools.wraps(fn)
    async def wrapper(*args, **keywords):
        return await fn(*args, **keywords)

    return wrapper


@passes_through
async def decorated(text: str, ctx: Context) -> str:
    return text.upper()


def exits() -> str:
    sys.exit(2)


async def exits_async() -> str:
    sys.exit(2)


async def exits_in_a_thread() -> str:
    return await asyncio.to_thread(exits)


async def cancels_itself() -> str:
    raise asyncio.CancelledError


async def undecodable_file_name(ctx: Context) -> str:
    await ctx.report_progress(1, 2, UNDECODABLE)
    return UNDECODABLE


async def undecodable_in_an_error() -> str:
    raise ToolError(UNDECODABLE)


async def undecodable_in_a_protocol_error() -> str:
    raise MCPError(-32001, UNDECODABLE)


async def undecodable_in_a_question(ctx: Context) -> str:
    return (await ctx.elicit_url(UNDECODABLE, "https://a.example", "1")).action
