"""The server whose tasks are in the dumps. Their journals are replayed against it, so its workflows must not change."""

import asyncio
import os
import re
import traceback
from collections import Counter, OrderedDict, defaultdict, deque
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from enum import Enum
from fractions import Fraction
from ipaddress import ip_address, ip_network
from pathlib import Path, PurePosixPath, PureWindowsPath
from typing import Annotated, Any, NamedTuple
from uuid import UUID
from zoneinfo import ZoneInfo

from mcp.server.auth.provider import AccessToken
from mcp.server.auth.settings import AuthSettings
from mcp.server.mcpserver import Context, Elicit, Resolve
from mcp.shared.exceptions import MCPError
from mcp_types import InputRequiredResult, ToolAnnotations
from pydantic import AnyHttpUrl, AnyUrl, BaseModel, HttpUrl, SecretStr

from longcall import TaskServer, Workflow, caller, idempotency_key
from longcall.runtime import operations
from longcall.runtime.service import ANYONE

RECORDING = "ARCHIVE_RECORDING" in os.environ
ISSUER = "https://login.example"
HOUR, CENTURY = 3600, 100 * 365 * 24 * 3600


class Tokens:
    async def verify_token(self, token: str) -> AccessToken:
        return AccessToken(token=token, client_id="editor", scopes=["run"], subject=token[:3], claims={"iss": ISSUER})


class Archive(TaskServer):
    def new_store(self):
        """A recording is dated 2025, so that its deadlines have passed on whatever machine opens it."""
        store = super().new_store()
        if RECORDING:
            real_now, ahead = store.now, datetime.now(UTC) - datetime(2025, 1, 1, tzinfo=UTC)
            store.now = lambda: real_now() - ahead.total_seconds()
        return store


if RECORDING:  # a stored traceback would name the folders of the machine that made it
    with_folders = traceback.format_exception
    traceback.format_exception = lambda error: [re.sub(r'File "[^"]*/', 'File "', part) for part in with_folders(error)]

server = Archive(
    "archive",
    auth=AuthSettings(issuer_url=ISSUER, resource_server_url=None),
    token_verifier=Tokens(),
    keep_headers=["X-Tenant"],
    retention_seconds=CENTURY,
    linger_seconds=0,
    retry_seconds=300,
    lease_seconds=30 if RECORDING else 3,
    max_result_bytes=6_000,
)
server.on_question(lambda question: None)


class Size(Enum):
    SMALL = "small"


class Note(BaseModel):
    text: str


@dataclass
class Parcel:
    size: Size
    note: Note


class Point(NamedTuple):
    x: int
    y: int


class Refusal(Exception):
    def __init__(self, reason: str, code: int) -> None:
        super().__init__(reason)
        self.code = code


VALUES = [
    *(
        None,
        True,
        7,
        0.5,
        "é\n'\\",
        [1],
        {"a": 1},
        float("inf"),
        2**70,
        "\ud800",
        b"\xff",
        bytearray(b"a"),
        range(1, 9, 2),
    ),
    *(datetime(2025, 3, 1, tzinfo=ZoneInfo("Europe/Paris")), date(2025, 3, 1), time(9, 30), timedelta(1, 2, 3)),
    *(Decimal("1.10"), Fraction(1, 3), 1 + 2j, UUID(int=1), Path("a/b"), PurePosixPath("a"), PureWindowsPath("a")),
    *(kind("https://example.com/") for kind in (AnyUrl, AnyHttpUrl, HttpUrl)),
    *(ip_address("192.0.2.1"), ip_address("2001:db8::1"), ip_network("192.0.2.0/24"), ip_network("2001:db8::/32")),
    *((1, 2), {1, 2}, frozenset("a"), deque([1]), {1: "a", "$": 2}, OrderedDict(a=1), Counter("aa")),
    *(defaultdict(list, a=[1]), Parcel(Size.SMALL, Note(text="a")), Point(1, 2)),
]
ERRORS = [Refusal("no", 409), FileNotFoundError(2, "Gone", "a.txt"), ExceptionGroup("both", [KeyError("a")])]


def recorded(value: Any) -> Any:
    assert RECORDING, "a recorded step ran again"
    return value


def raised(index: int) -> None:
    raise recorded(ERRORS[index])


def mended() -> str:
    if RECORDING:
        raise ConnectionError("Not yet")
    return "mended"


async def cut_off(flow: Workflow | None = None) -> str:
    """The recording ends with kill -9, while this is running."""
    if flow:
        flow.progress(1, 2, f"key {idempotency_key()}")
    await asyncio.sleep(HOUR if RECORDING else 0)
    return idempotency_key()


@server.task(dedupe_on="key")
def repeat(key: str, times: int) -> str:
    return key * times


@server.task()
def go_wrong(protocol_error: bool) -> str:
    raise MCPError(-32000, "Refused", {"why": "full"}) if protocol_error else KeyError("a")


@server.task()
async def unsafe_to_repeat() -> str:
    return await cut_off()


def which_note() -> Elicit[Note]:
    return Elicit("Which note?", Note)


@server.task(annotations=ToolAnnotations(idempotent_hint=True))
async def safe_to_repeat(note: Annotated[Note, Resolve(which_note)]) -> str:
    await cut_off()
    return f"{note.text} for {caller().subject} of {caller().headers['x-tenant']}"


@server.task()
async def in_rounds(ctx: Context) -> str | InputRequiredResult:
    said = [
        *(ctx.request_state or "").split(),
        *(each.content["text"] for each in (ctx.input_responses or {}).values()),
    ]
    if len(said) == 2:
        return " ".join(said)
    schema = {"type": "object", "properties": {"text": {"type": "string"}}}
    request = {"method": "elicitation/create", "params": {"message": "A word?", "requestedSchema": schema}}
    return InputRequiredResult.model_validate({"inputRequests": {"word": request}, "requestState": " ".join(said)})


@server.workflow()
async def remember(flow: Workflow) -> str:
    """Says what came back from the journal differently than it went in."""
    values = await flow.map(lambda value: flow.step("value", recorded, value), VALUES)
    wrong = [was for was, now in zip(VALUES, values, strict=True) if not isinstance(now, type(was)) or now != was]
    steps = (flow.step("error", raised, index) for index in range(len(ERRORS)))
    errors = await flow.gather(*steps, return_exceptions=True)
    wrong += [was for was, now in zip(ERRORS, errors, strict=True) if (repr(now), vars(now)) != (repr(was), vars(was))]
    await flow.step("once", recorded, None, at_most_once=True)
    await flow.sleep(0.01)
    with suppress(TimeoutError):
        async with asyncio.timeout(0.3):
            await flow.step("interrupted", asyncio.sleep, HOUR)
    unanswered = await flow.confirm("Anyone?", timeout=0)
    event, note = await flow.event("news"), await flow.ask("Which note?", Note)
    await flow.confirm("Go on?")
    return f"{wrong} {unanswered} {event} {note.text}"


@server.workflow()
async def keep_secrets(flow: Workflow) -> str:
    typed = await flow.secret("Which key?")
    header = await flow.step("splice", lambda key: recorded(f"Key {key.get_secret_value()}"), typed)
    minted = await flow.step("mint", lambda: recorded(SecretStr("made-up-minted")))
    await flow.confirm("Go on?")
    return f"{header}, {minted.get_secret_value()}".upper()  # or they would be masked


@server.workflow(one_per="what")
async def wait_for(what: str, flow: Workflow) -> str:
    await flow.step("before", recorded, None)
    match what:
        case "an answer":
            return str(await flow.confirm("Go on?"))
        case "an answer in time":
            return str(await flow.confirm("Go on?", timeout=HOUR))
        case "an approval":
            return str(await flow.confirm("Go on?", approvers="release"))
        case "a secret":
            return (await flow.secret("Which key?")).get_secret_value().upper()
        case "an authorization":
            return (await flow.authorize("Connect", f"{ISSUER}/authorize")).code.get_secret_value().upper()
        case "a callback":
            await flow.callback_url("news")
            return str(await flow.event("news"))
        case "an event":
            return str(await flow.event("news"))
        case "a second attempt":
            return await flow.step("mend", mended, retries=1)
        case "an operator":
            return await flow.step("mend", mended)
        case "a step":
            return await flow.step("cut off", cut_off, flow)
        case "a step that runs at most once":
            return await flow.step("cut off", cut_off, flow, at_most_once=True)
    await flow.sleep(HOUR)
    return "slept"


@server.workflow(one_per="lane")
async def take_turns(lane: str, flow: Workflow) -> bool:
    return await flow.confirm("Go on?")


@server.workflow()
async def clean_up(flow: Workflow) -> None:
    try:
        await flow.sleep(CENTURY)
    finally:
        await flow.step("cut off", cut_off)
        await flow.step("tidy", Path("tidied").touch)


@server.tool()
async def operate(what: str, task_id: str) -> str:
    """What an operator does in the console, or the task's owner on one of its pages."""
    async with server.visit() as service:
        task = (await service.get(task_id, ANYONE)).task
        if what == "retry":
            return (await operations.retry(service, task)).id
        if what == "send":
            await server.send_event(task_id, "news", (1, date(2025, 3, 1)))
        elif what == "approve":
            yes, key = {"action": "accept", "content": {"ok": True}}, task.questions[0].key
            await operations.answer(service, task, key, yes, by="bob", via="console", audience="release", name="Bob")
        else:
            secret = dict.fromkeys(what.split(), "made-up-typed")
            plain = {"redirect_uri": "https://example.com/"}
            await operations.submit_page(
                service, task, task.questions[0].key, secret=secret, plain=plain, by=task.owner
            )
    return task_id
