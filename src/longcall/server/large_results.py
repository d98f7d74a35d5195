"""A result too large for a client to take is kept whole, in pages that its owner can read as resources."""

import json

from mcp.server.mcpserver.exceptions import ResourceNotFoundError
from mcp_types import CallToolResult, ContentBlock, ResourceLink, TextContent

from longcall.core.errors import UnknownTask
from longcall.core.journal import ResultPage
from longcall.core.lifecycle import Change
from longcall.core.task import Task
from longcall.runtime.run import Run
from longcall.runtime.service import Service
from longcall.server import requester

PAGE_URI = "longcall://tasks/{task_id}/result/{page}"
PAGE_CHARS = 1024 * 1024
ENVELOPE_SHARE = 0.999  # of the limit: the rest is for the reply around the result


async def fit_for_reply(run: Run, payload: bytes) -> bytes:
    limit = run.settings.max_result_bytes * ENVELOPE_SHARE
    if len(payload) * 3 <= limit or _bytes_on_the_wire(payload) <= limit:
        return payload
    text, now = payload.decode(), run.now()
    size = max(1, min(PAGE_CHARS, int(limit) // 13))  # a character can take 12 bytes on the wire
    pages = [ResultPage(at=now, text=text[start : start + size]) for start in range(0, len(text), size)]
    first = 0

    def note_position(task: Task, now: float) -> Change:
        nonlocal first
        first = task.entries - len(pages)
        return Change(task)

    await run.write(*pages, then=note_position)
    # longcall's client knows this reply by these words, in stored results too.
    notice = (
        f"The tool finished; do not run it again. Its result ({len(payload):,} bytes) is too large for one reply. "
        "It is kept whole: the linked resources, joined in order, are its JSON."
    )
    content: list[ContentBlock] = [TextContent(type="text", text=notice)]
    for number in range(len(pages)):
        uri = PAGE_URI.format(task_id=run.task.id, page=first + number)
        content.append(ResourceLink(type="resource_link", uri=uri, name=f"part {number + 1} of {len(pages)}"))
    # An inline reply comes without a handle, so only this tells a client whose pages they are.
    meta = {"longcall/pagedResultOf": {"taskId": run.task.id, "tool": run.task.tool}}
    reply = CallToolResult(content=content, is_error=True, _meta=meta)
    return reply.model_dump_json(by_alias=True, exclude_none=True).encode()


async def read_page(service: Service, task_id: str, page: int) -> str:
    try:
        task = (await service.get(task_id, requester.owner())).task
    except UnknownTask as error:
        raise ResourceNotFoundError(str(error)) from None
    for entry in await service.store.journal(task.id, page, page + 1) if 0 < page < task.entries else ():
        if isinstance(entry, ResultPage):
            return entry.text
    raise ResourceNotFoundError("The task's result has no such page.")


def _bytes_on_the_wire(payload: bytes) -> int:
    """Over HTTP the SDK escapes all that is not ASCII, which can triple it."""
    return len(payload) if payload.isascii() else len(json.dumps(json.loads(payload), separators=(",", ":")))
