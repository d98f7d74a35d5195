"""Tools whose effects a test can count and whose pace it sets. `job` is a folder: see `tests.server.support.Job`."""

import asyncio
import os
import subprocess
import sys
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Annotated, Any

import anyio.from_thread
from mcp.server.auth.middleware.auth_context import get_access_token
from mcp.server.auth.provider import AccessToken
from mcp.server.auth.settings import AuthSettings
from mcp.server.mcpserver import Context, Elicit, Resolve
from mcp.shared.exceptions import MCPError
from mcp_types import InputRequiredResult, SamplingMessage, TextContent, ToolAnnotations
from pydantic import BaseModel, field_validator

import longcall

ISSUER = "https://login.example"


class Tokens:
    """Takes `ISSUER.SUBJECT.CLIENT.ANYTHING`, and repeats the token in its claims as some verifiers do."""

    async def verify_token(self, token: str) -> AccessToken | None:
        if token.count(".") != 3:
            return None
        issuer, subject, client, _ = token.split(".")
        claims = {"iss": issuer, "team": "ops", "raw": token, "sent": f"Bearer {token}", "upstream": {"value": token}}
        return AccessToken(token=token, client_id=client, scopes=["use"], subject=subject or None, claims=claims)


@asynccontextmanager
async def lifespan(server: Any) -> AsyncIterator[str]:
    yield os.environ.get("LAB_STAGE", "test")


accounts = {"auth": AuthSettings(issuer_url=ISSUER, resource_server_url=None), "token_verifier": Tokens()}
server = longcall.TaskServer(
    os.environ.get("LAB_NAME", "lab"),
    lifespan=lifespan,
    keep_headers=["X-Tenant"],
    task_tools="LAB_NO_TASK_TOOLS" not in os.environ,
    **(accounts if "LAB_ACCOUNTS" in os.environ else {}),
)
REPEATABLE = ToolAnnotations(idempotent_hint=True)


class Approval(BaseModel):
    ok: bool


class Note(BaseModel):
    text: str


class Pair(BaseModel):
    size: int

    @field_validator("size")
    @classmethod
    def is_even(cls, size: int) -> int:
        if size % 2:
            raise ValueError("must be even")
        return size


class Login(BaseModel):
    api_key: str


def effect(job: Path, name: str) -> None:
    with (job / "effects").open("a") as file:
        print(name, file=file)


async def released(job: Path) -> None:
    while not (job / "go").exists():
        await asyncio.sleep(0.01)


def verdict(answer: Any) -> str:
    return answer.data.model_dump_json() if answer.action == "accept" else answer.action


@server.task()
async def echo(text: str) -> str:
    return text


async def work(job: Path, ctx: Context, tag: str | None = None) -> str:
    effect(job, "start")
    await ctx.report_progress(1, 2, "halfway")
    try:
        await released(job)
    except asyncio.CancelledError:
        effect(job, "clean up")
        raise
    effect(job, "end")
    return f"done on {ctx.request_context.lifespan_context}"


server.task(os.environ.get("LAB_WORK_NAME", "work"))(work)
server.task("repeatable", annotations=REPEATABLE)(work)
server.task("read_only", annotations=ToolAnnotations(read_only_hint=True))(work)
server.task("single", concurrency=1)(work)
server.task("limited", run_timeout=0.5)(work)
server.task("inline", inline_seconds=60)(work)
server.task("briefly_inline", inline_seconds=0.2)(work)
server.task("tasks_only", require_tasks=True)(work)
server.task("deduped", dedupe_on="tag")(work)
server.task("in_lane", one_per="tag")(work)


@server.task()
def in_thread(job: Path, heed: bool = True) -> str:
    effect(job, "start")
    while not ((job / "go").exists() or (heed and longcall.stopping())):
        time.sleep(0.01)
    effect(job, "end")
    return "done"


@server.task()
async def blocks_the_loop(job: Path, seconds: float) -> str:
    effect(job, "start")
    time.sleep(seconds)
    return "done"


@server.task()
async def ignores_cancel(job: Path) -> str:
    effect(job, "start")
    try:
        await asyncio.Future()
    except asyncio.CancelledError:
        await released(job)
    return "done anyway"


@server.task(annotations=REPEATABLE)
async def kills_the_server(job: Path) -> str:
    effect(job, "start")
    await released(job)
    os._exit(9)


@server.task()
async def progress(job: Path, reports: list[tuple[float, float | None, str | None]], ctx: Context) -> str:
    for report in reports:
        await ctx.report_progress(*report)
    await released(job)
    return "done"


@server.task()
async def chatter(job: Path, ctx: Context) -> str:
    count = 0
    while not (job / "go").exists():
        await ctx.report_progress(count := count + 1, None, "x" * 900)
        await asyncio.sleep(0.02)
    return "done"


@server.task()
async def logs(job: Path, ctx: Context) -> str:
    await ctx.log("debug", "small talk")
    await ctx.log("warning", "disk nearly full")
    await released(job)
    return "done"


@server.task()
def prints() -> str:
    print("stray text", flush=True)
    subprocess.run([sys.executable, "-c", "print('more', open(0).read())"], check=True)
    return "done"


@server.task(structured_output=False)
async def repeat_text(text: str, times: int) -> str:
    return text * times


@server.task()
async def crash(job: Path) -> str:
    await released(job)
    raise RuntimeError("a private detail")


@server.task()
async def refuse() -> str:
    raise MCPError(-32050, "quota used up", {"retryAfter": 5})


@server.task(annotations=REPEATABLE)
async def whoami(job: Path, ctx: Context) -> dict[str, Any]:
    effect(job, "start")
    await released(job)
    caller, token = longcall.caller(), get_access_token()
    return {
        "caller": [caller.issuer, caller.subject, caller.client_id, *caller.scopes],
        "team": caller.claims.get("team"),
        "headers": [caller.headers, dict(ctx.headers or {})],
        "token": token and [token.subject, token.token],
        "stage": ctx.request_context.lifespan_context,
    }


async def deploy(job: Path, ctx: Context) -> str:
    effect(job, "build")
    answer = await ctx.elicit("Ship the secret project?", Approval)
    if answer.action != "accept" or not answer.data.ok:
        return f"not deployed: {verdict(answer)}"
    effect(job, "deploy")
    return "deployed"


server.task()(deploy)
server.task("limited_deploy", run_timeout=2)(deploy)
server.task("inline_deploy", inline_seconds=60)(deploy)


@server.task(concurrency=1)
async def ask_then_work(job: Path, ctx: Context) -> str:
    await ctx.elicit("Begin?", Approval)
    return await work(job, ctx)


@server.task(run_timeout=0.5)
async def limited_pair(job: Path, ctx: Context) -> list[str]:
    return await asyncio.gather(ask_then_work(job, ctx), ask_then_work(job, ctx))


async def two_questions(job: Path, ctx: Context) -> str:
    effect(job, "first")
    first = await ctx.elicit("Go on?", Note)
    effect(job, "second")
    second = await ctx.elicit("Go on?", Note)
    effect(job, "third")
    return f"{first.data.text} {second.data.text}"


server.task()(two_questions)
server.task("repeatable_questions", annotations=REPEATABLE)(two_questions)


@server.task()
async def ask_many(count: int, ctx: Context) -> str:
    answers = await asyncio.gather(*(ctx.elicit(str(number), Note) for number in range(count)))
    return ",".join(answer.data.text for answer in answers)


@server.task()
async def ask_even(ctx: Context) -> str:
    return verdict(await ctx.elicit("Size?", Pair))


@server.task()
def ask_from_thread(ctx: Context) -> str:
    return verdict(anyio.from_thread.run(ctx.elicit, "Go on?", Approval))


@server.task()
async def ask_until_released(job: Path, ctx: Context) -> str:
    try:
        async with asyncio.timeout(None) as patience:
            timer = asyncio.create_task(released(job))
            timer.add_done_callback(lambda _: patience.reschedule(0))
            return verdict(await ctx.elicit("Anyone there?", Approval))
    except TimeoutError:
        return f"gave up, then {verdict(await ctx.elicit('And now?', Approval))}"


@server.task()
async def ask_for_key(ctx: Context) -> str:
    return verdict(await ctx.elicit("Log in", Login))


@server.task()
async def visit(ctx: Context, url: str = "https://pay.example/start") -> str:
    return (await ctx.elicit_url("Pay here", url, "payment-1")).action


@server.task()
async def sample(ctx: Context) -> str:
    question = SamplingMessage(role="user", content=TextContent(type="text", text="A colour?"))
    reply = await ctx.session.create_message([question], max_tokens=5)
    return f"{reply.content.text} in {(await ctx.session.list_roots()).roots[0].uri}"


@server.task()
async def in_rounds(job: Path, ctx: Context, field: str = "text", words: int = 2) -> str | InputRequiredResult:
    said = [*(ctx.request_state or "").split(), *(each.content[field] for each in (ctx.input_responses or {}).values())]
    effect(job, f"round {len(said)}")
    if len(said) == words:
        return " ".join(said)
    schema = {"type": "object", "properties": {field: {"type": "string"}}, "required": [field]}
    request = {"method": "elicitation/create", "params": {"message": "A word?", "requestedSchema": schema}}
    return InputRequiredResult.model_validate({"inputRequests": {"word": request}, "requestState": " ".join(said)})


def ask_target() -> Elicit[Note]:
    return Elicit("Deploy where?", Note)


def ask_login() -> Elicit[Login]:
    return Elicit("Log in", Login)


@server.task()
async def resolved(job: Path, target: Annotated[Note, Resolve(ask_target)]) -> str:
    effect(job, f"deploy to {target.text}")
    await released(job)
    return f"deployed to {target.text}"


@server.task()
async def resolved_key(login: Annotated[Login, Resolve(ask_login)]) -> str:
    return "logged in"


if __name__ == "__main__":
    server.run()
