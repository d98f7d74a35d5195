"""The output of a task's commands, as resources that the task's owner can read while it runs and after."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import anyio.to_thread
from mcp.server.mcpserver import MCPServer
from mcp.server.mcpserver.exceptions import ResourceNotFoundError

from longcall.core.errors import UnknownTask
from longcall.runtime.command import LOG_URI
from longcall.runtime.janitor import log_file
from longcall.runtime.service import Service
from longcall.server import requester

PAGE_BYTES = 256 * 1024


def add_log_resources(server: MCPServer[Any], running: Callable[[], Service]) -> None:
    async def read(task_id: str, page: int | None) -> str:
        service = running()
        try:
            task = (await service.get(task_id, requester.owner())).task
        except UnknownTask as error:
            raise ResourceNotFoundError(str(error)) from None
        uri = LOG_URI.format(task_id=task.id)
        try:
            return await anyio.to_thread.run_sync(_read, log_file(service.store, task.id), uri, page)
        except FileNotFoundError:
            raise ResourceNotFoundError("The task has run no command, or ran it on another machine.") from None

    @server.resource(LOG_URI, mime_type="text/plain")
    async def task_log(task_id: str) -> str:
        """What a task's commands have printed so far. Of a long log this is the end, with the address of its pages."""
        return await read(task_id, None)

    @server.resource(LOG_URI + "/{page}", mime_type="text/plain")
    async def task_log_page(task_id: str, page: int) -> str:
        """One page of a task's log, counted from 1. Joined in order, the pages are the log."""
        return await read(task_id, page)


def _read(path: Path, uri: str, page: int | None) -> str:
    size = os.path.getsize(path)
    pages = max(-(-size // PAGE_BYTES), 1)
    if page is None and pages > 1:
        heading = f"[The end of a log of {size:,} bytes. All of it: {uri}/1 to {uri}/{pages}]\n"
        return heading + _characters_from(path, size - PAGE_BYTES)
    if page is not None and not 1 <= page <= pages:
        raise ResourceNotFoundError(f"The log has pages 1 to {pages}.")
    return _characters_from(path, ((page or 1) - 1) * PAGE_BYTES)


def _characters_from(path: Path, start: int) -> str:
    """The characters that begin within a page's length of `start`, so that no page splits one."""
    with path.open("rb") as file:
        file.seek(start)
        data = file.read(PAGE_BYTES + 3)
    end = PAGE_BYTES
    while end < len(data) and data[end] & 0xC0 == 0x80:
        end += 1
    return data[:end].decode(errors="ignore")
