"""A longcall server that takes only a bearer token, and whose results can be too large for one reply."""

import os
from pathlib import Path

from mcp.server.auth.provider import AccessToken
from mcp.server.auth.settings import AuthSettings
from mcp.shared.exceptions import MCPError
from mcp_types import INVALID_PARAMS, CallToolResult, TextContent

from longcall import TaskServer, Workflow


class OneToken:
    async def verify_token(self, token: str) -> AccessToken | None:
        return AccessToken(token=token, client_id="tests", scopes=[], subject="ann") if token == "sesame" else None


async def withhold_a_page(ctx, call_next):
    if ctx.method == "resources/read" and ctx.params["uri"].endswith("/2") and Path("withhold").exists():
        raise MCPError(INVALID_PARAMS, "not today")
    return await call_next(ctx)


auth = AuthSettings(issuer_url=os.environ["ISSUER"], resource_server_url=os.environ.get("RESOURCE"))
server = TaskServer("guarded", auth=auth, token_verifier=OneToken(), middleware=[withhold_a_page])


@server.task()
async def repeat(text: str, times: int, fail: bool = False) -> CallToolResult:
    content = [TextContent(type="text", text=text * times)]
    return CallToolResult(content=content, structured_content={"times": times}, is_error=fail)


@server.task(inline_seconds=60)
async def inline() -> str:
    return "x" * 20_000


@server.tool()
def echo_plainly(result: dict) -> CallToolResult:
    return CallToolResult.model_validate(result)


@server.task()
async def echo(result: dict) -> CallToolResult:
    return CallToolResult.model_validate(result)


@server.workflow()
async def ask_first(flow: Workflow) -> str:
    return "x" * 20_000 if await flow.confirm("Go on?") else ""
