"""The entries of a task's append-only journal."""

from typing import Any

import msgspec
from msgspec import Struct

from longcall.core.protocol import Json

Slot = tuple[str, str, int]
"""Names one operation of a run: its branch, its name, and how often that branch used the name before."""


class Caller(Struct, frozen=True, omit_defaults=True):
    """Who started a task. Without accounts, only `headers` is filled."""

    subject: str | None = None
    issuer: str | None = None
    client_id: str | None = None
    scopes: tuple[str, ...] = ()
    claims: Json = {}
    headers: dict[str, str] = {}


class _Entry(Struct, frozen=True, kw_only=True, omit_defaults=True, tag=True):
    at: float


class Call(_Entry, frozen=True):
    """The first entry: all that is needed to make the call again in another process."""

    arguments: str
    """JSON text, kept as it came."""
    caller: Caller = Caller()
    meta: Json = {}
    trace: dict[str, str] = {}
    responses: Json | None = None
    state: str | None = None


class Round(_Entry, frozen=True):
    """The tool returned questions, to be called again with their answers."""

    number: int
    requests: Json
    state: Any = None


class StepStarted(_Entry, frozen=True):
    """Written before an `at_most_once` step only."""

    slot: Slot
    digest: str


class StepEnded(_Entry, frozen=True):
    """One attempt's result or exception. With `retry_at`, another attempt follows."""

    slot: Slot
    digest: str
    started_at: float
    value: msgspec.Raw = msgspec.Raw(b"null")
    error: Json | None = None
    attempt: int = 0
    retry_at: float | None = None
    in_handler: bool = False
    """Whether it ran while an exception was being handled, as a rollback does."""
    has_own_secrets: bool = False


class Asked(_Entry, frozen=True):
    slot: Slot
    digest: str
    key: str
    request: Json
    deadline: float | None = None
    audience: str | None = None
    invalid_answers: int = 0
    reworded: bool = False


class Answered(_Entry, frozen=True):
    key: str
    response: Json | None
    """None when the question timed out."""
    by: str = ""
    by_name: str = ""
    via: str = ""


class Announced(_Entry, frozen=True):
    """The `on_question` hooks were tried. With `retry_at`, some are not `done`."""

    key: str
    done: tuple[int, ...] = ()
    tries: int = 0
    retry_at: float | None = None


class CallbackOpened(_Entry, frozen=True):
    slot: Slot
    url: str


class Crashed(_Entry, frozen=True):
    """The tool's code raised. This is for operators; a client never sees it."""

    traceback: str


class Waiting(_Entry, frozen=True):
    """A sleep, or a wait for an event, began."""

    slot: Slot
    until: float | None


class EventSent(_Entry, frozen=True):
    name: str
    value: Any


class Passed(_Entry, frozen=True):
    """The code went on past this wait. `choice` pins what timing decided: the event taken, or a map's item count."""

    slot: Slot
    choice: int | None = None


class Interrupted(_Entry, frozen=True):
    """The operation was cancelled after `seconds`, and the code went on without its result."""

    slot: Slot
    seconds: float


class ResultPage(_Entry, frozen=True):
    """A piece of a result that is too large for one reply."""

    text: str


Entry = (
    Call
    | Round
    | StepStarted
    | StepEnded
    | Asked
    | Answered
    | Announced
    | CallbackOpened
    | Crashed
    | Waiting
    | EventSent
    | Passed
    | Interrupted
    | ResultPage
)
