"""Names and bounds of the Tasks extension that servers and clients share."""

from typing import Any, Literal

Json = dict[str, Any]
Status = Literal["working", "input_required", "completed", "failed", "cancelled"]

EXTENSION = "io.modelcontextprotocol/tasks"
PROTOCOL_VERSION = "2026-07-28"
ENDED: frozenset[Status] = frozenset({"completed", "failed", "cancelled"})

MIN_POLL_MS = 250
MAX_POLL_MS = 30_000

INTERNAL_ERROR = -32603
