"""Tasks and longcall's errors, as MCP replies."""

from collections.abc import Iterator
from contextlib import contextmanager

import msgspec
from mcp.shared.exceptions import MCPError
from mcp_types import INTERNAL_ERROR, INVALID_PARAMS, MISSING_REQUIRED_CLIENT_CAPABILITY

from longcall.core.errors import StoreUnavailable, UnknownTask
from longcall.core.protocol import EXTENSION, Json
from longcall.core.settings import Settings
from longcall.core.status import Snapshot, view
from longcall.server import requester


def detailed_task(ctx: requester.RequestContext, snapshot: Snapshot, settings: Settings) -> Json:
    """The task as `tasks/get` and `notifications/tasks` carry it."""
    task = snapshot.task
    fields = view(snapshot, requester.capabilities(ctx) if task.questions else {}, settings)
    if snapshot.payload is not None:
        fields["result" if task.end == "completed" else "error"] = msgspec.json.decode(snapshot.payload)
    return fields


def missing_extension() -> MCPError:
    required: Json = {"requiredCapabilities": {"extensions": {EXTENSION: {}}}}
    return MCPError(MISSING_REQUIRED_CLIENT_CAPABILITY, f"This needs a client that declares {EXTENSION}.", required)


@contextmanager
def as_protocol_errors() -> Iterator[None]:
    try:
        yield
    except UnknownTask as error:
        raise MCPError(INVALID_PARAMS, str(error)) from None
    except StoreUnavailable as error:
        raise MCPError(INTERNAL_ERROR, str(error), {"retryable": True}) from error
