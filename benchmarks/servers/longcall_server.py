"""The benchmarks' tools on longcall. BENCHMARK_AUTH=1 turns accounts on: a token is its own subject."""

import asyncio
import os

from mcp.server.auth.provider import AccessToken
from mcp.server.auth.settings import AuthSettings
from mcp.server.mcpserver import Context

from longcall import TaskServer, Workflow


class AnyToken:
    async def verify_token(self, token: str) -> AccessToken:
        return AccessToken(token=token, client_id="benchmark", scopes=[], subject=token[::-1])


auth = AuthSettings(issuer_url="http://127.0.0.1", resource_server_url=None)
server = TaskServer(
    "benchmark", **({"auth": auth, "token_verifier": AnyToken()} if os.getenv("BENCHMARK_AUTH") else {})
)


@server.task()
async def echo(text: str) -> str:
    return text


@server.task()
async def nap(seconds: float) -> str:
    await asyncio.sleep(seconds)
    return "rested"


@server.workflow()
async def gate(text: str, flow: Workflow) -> str:
    return text if await flow.confirm("Go on?") else "stopped"


@server.task()
def sync_echo(text: str) -> str:
    return text


@server.task(structured_output=False)
async def blob(size: int) -> str:
    return "x" * size


@server.task()
async def chatter(calls: int, ctx: Context) -> str:
    for done in range(calls):
        await ctx.report_progress(done, calls, "counting")
    return "counted"
