"""The server that the console's tests share. With ISSUER it has accounts, and a bearer token is a user's name."""

import asyncio
import hashlib
import json
import logging
import os
import sys
from datetime import date
from pathlib import Path
from typing import Literal
from urllib.parse import quote

from mcp.server.auth.provider import AccessToken
from mcp.server.auth.settings import AuthSettings
from mcp.server.mcpserver import Context
from mcp.server.mcpserver.exceptions import ToolError
from pydantic import BaseModel, Field, SecretStr, create_model

import longcall
from longcall import NoAnswer, OpenQuestion, SignIn, TaskServer, Workflow


class Names:
    async def verify_token(self, token: str) -> AccessToken:
        """A name that ends in "!" stands for a verifier that does not pass on the issuer."""
        claims = {} if token.endswith("!") else {"iss": os.environ["ISSUER"]}
        return AccessToken(token=token, client_id="tests", scopes=[], subject=token.removesuffix("!"), claims=claims)


options = json.loads(os.environ.get("OPTIONS", "{}"))
if issuer := os.environ.get("ISSUER"):
    options |= {"token_verifier": Names(), "auth": AuthSettings(issuer_url=issuer, resource_server_url=None)}
    groups = {"release": ["erin", "Frank@example.com", "grace@example.com"]}
    options.setdefault("sign_in", SignIn(client_id="console", client_secret="x", groups=groups, operators="oncall"))
server = TaskServer(os.environ.get("NAME", "desk"), **options)


def note(folder: str, line: str) -> str:
    with Path(folder, "effects").open("a") as effects:
        print(line, longcall.idempotency_key(), file=effects)
    if Path(folder, f"break {line}").exists():
        raise OSError(f"{line} is broken")
    return line


async def hang(folder: str, line: str) -> None:
    note(folder, line)
    while Path(folder, f"hang {line}").exists():
        await asyncio.sleep(0.02)


def fingerprint(secret: SecretStr) -> str:
    return hashlib.sha256(secret.get_secret_value().encode()).hexdigest()


@server.on_question
def notify(question: OpenQuestion) -> None:
    if question.message.startswith("Notify "):
        folder = Path(question.message.removeprefix("Notify "))
        with (folder / "notified").open("a") as file:
            print(json.dumps([question.key, question.approvers, question.console_url]), file=file)
        if (folder / "break hook").exists():
            sys.exit("the chat is down")


@server.task()
async def echo(text: str) -> str:
    return text


@server.task()
async def plain_secret() -> str:
    return fingerprint(await longcall.secret("Your key?"))


@server.workflow()
async def log_in(flow: Workflow, message: str = "Your password?", pause: bool = False, times: int = 1) -> str:
    try:
        secrets = [await flow.secret(message) for _ in range(times)]
    except NoAnswer as refusal:
        return type(refusal).__name__
    first = await flow.step("use", fingerprint, secrets[-1])
    if pause:
        await flow.event("go")
    return await flow.step("use again", fingerprint, secrets[-1]) if first else ""


@server.workflow()
async def careless(ending: Literal["result", "error", "crash"], flow: Workflow, ctx: Context) -> str:
    """Lets its secret slip everywhere."""
    value = (await flow.secret("Your password?")).get_secret_value()
    spelled = [value, value.strip(), quote(value), json.dumps(value), repr(value)]

    def fail() -> None:
        raise ValueError(f"refused {spelled}", value)

    flow.progress(1, 2, f"trying {spelled}")
    await ctx.info(f"trying {spelled}")
    logging.getLogger("some.library").warning("trying %s", spelled)
    returned = await flow.step("return it", lambda: {"url": f"https://x/?p={quote(value)}", "all": spelled})
    await flow.step("print it", longcall.run_command, [sys.executable, "-c", "import sys; print(sys.argv)", value])
    try:
        await flow.step("raise it", fail)
    except ValueError:
        await flow.confirm(f"Go on with {value}?")
    assert returned["all"] == spelled
    if ending == "result":
        return f"used {spelled}"
    raise (ToolError if ending == "error" else RuntimeError)(f"refused {spelled}")


@server.workflow()
async def confirm(flow: Workflow, message: str = "Ship it?", group: str = "", timeout: float | None = None) -> str:
    return "yes" if await flow.confirm(message, approvers=group or None, timeout=timeout) else "no"


class Order(BaseModel):
    name: str = Field(min_length=2, description="Who it is for")
    count: int = Field(ge=1, le=9)
    weight: float = 1.5
    size: Literal["small", "large"]
    colour: Literal["red", "orange", "yellow", "green", "blue", "violet"] = "green"
    extras: list[Literal["bag", "card", "bow"]] = Field(default=["bag"])
    gift: bool
    day: date | None = None
    remark: str = "none"


@server.workflow()
async def order(flow: Workflow) -> str:
    try:
        return (await flow.ask("What shall it be?", Order)).model_dump_json()
    except NoAnswer as refusal:
        return type(refusal).__name__


@server.workflow()
async def visit(url: str, flow: Workflow) -> bool:
    return await flow.visit("Have a look", url)


@server.workflow()
async def connect(url: str, flow: Workflow) -> str:
    try:
        return (await flow.authorize("Connect", url)).redirect_uri
    except NoAnswer as refusal:
        return type(refusal).__name__


@server.workflow()
async def release(folder: str, flow: Workflow) -> str:
    await flow.step("build", note, folder, "build")
    if not await flow.confirm("Release?"):
        return "not released"
    await flow.step("upload", note, folder, "upload", retries=1)
    await flow.step("charge", hang, folder, "charge", at_most_once=True)
    return "released"


@server.workflow()
async def migrate(folder: str, flow: Workflow) -> str:
    await flow.step("lock", note, folder, "lock")
    try:
        await flow.step("migrate", note, folder, "migrate")
        await flow.event("go")
    finally:
        await flow.step("unlock", note, folder, "unlock")
    return "migrated"


@server.workflow()
async def hook(folder: str, flow: Workflow) -> str:
    url = await flow.callback_url("done")
    await flow.step("hand out", Path(folder, "url").write_text, url)
    await flow.step("prepare", note, folder, "prepare")
    return json.dumps(await flow.event("done"))


@server.workflow()
async def many_steps(count: int, flow: Workflow) -> None:
    for number in range(count):
        await flow.step(f"number {number}", int, number)


@server.workflow(name="hostile")
async def everywhere(text: str, extra: dict[str, str], flow: Workflow) -> str:
    """Puts its argument into every field that a page shows."""
    field = Field(title=text, description=text, default=text)
    form = create_model("Form", **{text: (str, field), "pick": (Literal[text, "other"], field)})

    def fail() -> None:
        raise ValueError(text)

    flow.progress(1, 2, text)
    await flow.step(text, str, text)
    await flow.step("print", longcall.run_command, [sys.executable, "-c", "import sys; print(sys.argv[1])", text])
    await flow.gather(
        flow.ask(text, form),
        flow.confirm(text, approvers=text),
        flow.secret(text),
        flow.visit(text, f"file:{text}"),
    )
    await flow.event(text)
    await flow.step("fail", fail)
    return text


@server.task()
async def raw_form(field: dict, ctx: Context) -> str:
    answer = await ctx.session.elicit_form("Fill in", {"type": "object", "properties": {"x": field}})
    return answer.content["x"] if answer.content else answer.action


@server.task()
async def refuse(text: str) -> str:
    raise ToolError(text)
