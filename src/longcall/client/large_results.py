"""Puts together a result that a longcall server found too large for one reply, and sent as links to its pages."""

import json
import re
from dataclasses import dataclass
from typing import Self

import anyio
from mcp_types import CallToolResult, ResourceLink, TextContent

from longcall.client.errors import MalformedTask
from longcall.client.link import Link, Outage, backoff_seconds
from longcall.client.wire import TaskState

ATTEMPTS = 8  # about half a minute, which a restart fits in
_NOTICE = re.compile(
    r"The tool finished; do not run it again\. Its result \((\d[\d,]{0,20}) bytes\) is too large for one reply\. "
    r"It is kept whole: the linked resources, joined in order, are its JSON\."
)


@dataclass(frozen=True)
class PagedResult:
    reply: CallToolResult
    uris: list[str]
    size: int

    @classmethod
    def of(cls, state: TaskState) -> Self | None:
        """None unless this is exactly longcall's reply, and every link is to a page of this very task."""
        reply = state.result
        if state.status != "completed" or not reply or not reply.is_error or len(reply.content) < 2:
            return None
        first, *links = reply.content
        notice = _NOTICE.fullmatch(first.text) if isinstance(first, TextContent) else None
        if not notice or reply.structured_content is not None:
            return None
        own_page = re.compile(rf"longcall://tasks/{re.escape(state.task_id)}/result/\d+")
        uris = [link.uri for link in links if isinstance(link, ResourceLink) and own_page.fullmatch(link.uri)]
        return cls(reply, uris, int(notice[1].replace(",", ""))) if len(uris) == len(links) else None

    async def read(self, link: Link) -> CallToolResult:
        text = "".join([await _read_page(link, uri) for uri in self.uris])
        if (size := len(text.encode())) != self.size:
            raise MalformedTask(f"They hold {size:,} bytes, not {self.size:,}.")
        try:
            return CallToolResult.model_validate(json.loads(text))
        except ValueError as error:
            raise MalformedTask("They do not hold a tool's result.") from error

    def with_cause(self, problem: Exception) -> CallToolResult:
        """The links as they came, and why they are all that there is."""
        cause = TextContent(type="text", text=f"The linked resources could not be read: {problem}")
        return self.reply.model_copy(update={"content": [*self.reply.content, cause]})


def task_behind(reply: CallToolResult, tool: str) -> TaskState | None:
    """The task whose pages a call's direct reply links to. With `inline_seconds` a server gives no handle."""
    match (reply.meta or {}).get("longcall/pagedResultOf"):
        case {"taskId": str(task_id), "tool": named} if task_id and named == tool:
            state = TaskState(task_id=task_id, status="completed", result=reply)
            return state if PagedResult.of(state) else None
    return None


async def _read_page(link: Link, uri: str) -> str:
    """Unlike a poll this gives up, since the links are an outcome that the caller can use."""
    for failures in range(1, ATTEMPTS):
        try:
            return await link.read_text(uri)
        except Outage:
            await anyio.sleep(backoff_seconds(failures))
    return await link.read_text(uri)
