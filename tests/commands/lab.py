"""A server that runs whatever command a test names. A bearer token is simply the user's name."""

import asyncio
import os
import time
from functools import partial
from typing import Any

from mcp.server.auth.provider import AccessToken
from mcp.server.auth.settings import AuthSettings
from pydantic import SecretStr

from longcall import CommandResult, TaskServer, Workflow, run_command


class Names:
    async def verify_token(self, token: str) -> AccessToken:
        return AccessToken(token=token, client_id="tests", scopes=[], subject=token)


accounts = AuthSettings(issuer_url="https://login.example", resource_server_url=None)
server = TaskServer("commands", auth=accounts, token_verifier=Names())


@server.task()
async def run(argv: Any, options: dict[str, Any] | None = None) -> CommandResult:
    return await run_command(argv, **options or {})


@server.task()
async def run_each(commands: list[list[str]]) -> list[CommandResult]:
    return [await run_command(argv) for argv in commands]


@server.task()
async def run_with_secret(argv: list[str], secret: str) -> CommandResult:
    return await run_command(argv, env={"TOKEN": SecretStr(secret)})


@server.task()
async def secret_as_argument() -> CommandResult:
    return await run_command(["echo", SecretStr("hunter22")])


@server.task(run_timeout=1)
async def run_limited(argv: list[str]) -> CommandResult:
    return await run_command(argv)


@server.workflow()
async def as_step(argv: list[str], flow: Workflow, retries: int = 0, timeout: float | None = None) -> CommandResult:
    return await flow.step("build", partial(run_command, check=True), argv, retries=retries, timeout=timeout)


@server.workflow()
async def inside_step(argv: list[str], flow: Workflow) -> str:
    async def twice() -> list[CommandResult]:
        return await asyncio.gather(run_command(argv), run_command(argv))

    results = await flow.step("twice", twice)
    await flow.confirm("Go on?")
    return " ".join(result.tail for result in results if result.ok)


@server.workflow()
async def outside_step(argv: list[str], flow: Workflow) -> CommandResult:
    return await run_command(argv)


@server.tool()
async def not_a_task() -> CommandResult:
    return await run_command(["true"])


@server.tool()
async def fork() -> int:
    """As multiprocessing does: the copy holds every pipe of the server."""
    if pid := os.fork():
        return pid
    time.sleep(120)
    os._exit(0)
