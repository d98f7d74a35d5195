"""All that is known of one task, for its page and for `longcall admin show`."""

import asyncio
import json
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from longcall.console import wording
from longcall.console.catalog import Found
from longcall.console.timeline import Row, rows_of
from longcall.core.errors import UnknownTask
from longcall.core.journal import Call, Crashed
from longcall.core.plaintext import plain
from longcall.core.task import Task
from longcall.runtime import operations
from longcall.runtime.janitor import log_file

WINDOW_ENTRIES = 300
LOG_TAIL_BYTES = 64 * 1024


@dataclass(kw_only=True)
class Details:
    found: Found
    call: Call
    rows: list[Row]
    window: range
    """The journal entries that the rows are made from."""
    outcome: Any
    """The result, or the JSON-RPC error."""
    traceback: str
    log: str
    retried_as: Task | None
    obstacle: str

    @property
    def outcome_text(self) -> str:
        if not isinstance(self.outcome, dict):
            return ""
        if "content" not in self.outcome:
            return wording.shown(self.outcome.get("message", self.outcome))
        blocks = [block.get("text", f"[{block.get('type')}]") for block in self.outcome["content"]]
        return wording.shown("\n".join(blocks) or self.outcome.get("structuredContent", ""))


async def details_of(
    found: Found, *, with_internals: bool, until: int | None = None, entries: int = WINDOW_ENTRIES
) -> Details:
    """A long journal is read a window at a time, which ends before the entry `until`."""
    service, store = found.service, found.service.store
    if not (stored := await store.get_with_payload(found.task.id)):
        raise UnknownTask
    task, payload = stored
    stop = min(until or task.entries, task.entries)
    window = range(max(stop - entries, 0), stop)
    journal = await store.journal(task.id, window.start, window.stop)
    crashes = [entry.traceback for entry in journal if isinstance(entry, Crashed) and with_internals]
    found = Found(service, task)
    return Details(
        found=found,
        call=await found.call(),
        rows=rows_of(task, journal, with_internals=with_internals, is_latest=stop == task.entries),
        window=window,
        outcome=payload and json.loads(payload),
        traceback=crashes[-1] if crashes else "",
        log=await asyncio.to_thread(_tail, log_file(store, task.id)),
        retried_as=await operations.retry_of(service, task) if task.end else None,
        obstacle=await obstacle(found),
    )


async def obstacle(found: Found) -> str:
    """Says so if no process would go on with the task."""
    task = found.task
    if task.end or any(worker.home == task.home for worker in await found.service.presence.living()):
        return ""
    if task.home:
        return (
            "The stdio server that had this task has gone. It goes on when a client asks a new one about it: "
            f"run `longcall attach {task.id[:8]}` if it was started from the terminal, or else have the client "
            f"call task_wait with {task.id}."
        )
    return "No server is running for this task. It goes on when one starts."


def _tail(path: Path) -> str:
    try:
        with path.open("rb") as file:
            skipped = file.seek(max(file.seek(0, os.SEEK_END) - LOG_TAIL_BYTES, 0))
            text = plain(file.read(LOG_TAIL_BYTES).decode(errors="replace"))
    except FileNotFoundError:
        return ""
    return f"[… after {skipped:,} earlier bytes]\n{text}" if skipped else text
