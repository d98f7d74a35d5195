"""What the runtime knows of a tool."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

from longcall.core.lifecycle import Outcome
from longcall.core.protocol import Json

if TYPE_CHECKING:
    from longcall.runtime.run import Run


class NeedsInput(NamedTuple):
    """The tool returned requests for the client, to be called again with the responses and this state."""

    requests: Json
    state: str | None


Invoke = Callable[["Run", Json | None, str | None], Awaitable[Outcome | NeedsInput]]
"""Calls the tool's code once, with the last round's responses and state."""


@dataclass(frozen=True, kw_only=True)
class TaskTool:
    name: str
    invoke: Invoke
    check_response: Callable[[Json, Json], str | None]
    """Says why the response to a request is not one that the tool's code could be given."""
    is_workflow: bool = False
    resumable: bool = False
    concurrency: int | None = None
    run_timeout: float | None = None
    dedupe_on: str | None = None
    one_per: str | None = None
