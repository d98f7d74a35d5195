"""The wrapped server's description of itself, in the gateway's reply to `initialize` and `server/discover`.

Claude Code gives `server/discover` a few seconds, and then falls back to a protocol without tasks. So a server that is
slow to start, as with `npx`, is introduced as it described itself the last time.
"""

import asyncio
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import msgspec
from mcp.shared.exceptions import MCPError
from mcp_types import SERVER_INFO_META_KEY

from longcall.core.protocol import EXTENSION, Json
from longcall.gateway.session import Description, without_tasks
from longcall.gateway.upstream import Upstream

PATIENCE_SECONDS = 1.5


class Introducer:
    def __init__(self, file: Callable[[], Path]) -> None:
        self._file = file
        self._first_asked_at: float | None = None

    async def for_initialize(self, own: Json, upstream: Upstream) -> Json:
        description = await self._fresh(upstream)
        return _described(own, description) | ({"serverInfo": description.info} if description.info else {})

    async def for_discover(self, own: Json, upstream: Upstream) -> Json:
        self._first_asked_at = self._first_asked_at or time.monotonic()
        fresh = asyncio.ensure_future(self._fresh(upstream))
        fresh.add_done_callback(lambda done: done.cancelled() or done.exception())
        await asyncio.wait([fresh], timeout=max(self._first_asked_at + PATIENCE_SECONDS - time.monotonic(), 0.01))
        try:
            description = (not fresh.done() and self._remembered()) or await fresh
        except MCPError:  # a client would take the error for an old protocol; its next request gets the real cause
            return own
        result = _described(own, description)
        result["capabilities"]["extensions"] = result["capabilities"].get("extensions", {}) | {EXTENSION: {}}
        return result | ({"_meta": {SERVER_INFO_META_KEY: description.info}} if description.info else {})

    async def _fresh(self, upstream: Upstream) -> Description:
        description = (await upstream.session()).description
        if description != self._remembered():
            with suppress(OSError):
                self._file().write_bytes(msgspec.json.encode(description))
        return description

    def _remembered(self) -> Description | None:
        with suppress(OSError, msgspec.DecodeError):
            return msgspec.json.decode(self._file().read_bytes(), type=Description)
        return None


def _described(own: Json, description: Description) -> Json:
    result = own | {"capabilities": {"tools": {}, **without_tasks(description.capabilities)}}
    return result if description.instructions is None else result | {"instructions": description.instructions}
