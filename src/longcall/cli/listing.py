"""Lists tasks. Keep the SDK out of this module: `longcall tasks` needs it only to ask a server."""

import json
import time
from collections.abc import Iterable, Mapping, Sequence
from datetime import UTC, datetime

from rich.console import Console
from rich.table import Table
from rich.text import Text

from longcall.cli.handles import LOST, SavedHandle, short_id
from longcall.core.plaintext import one_line

_STYLES = {"working": "cyan", "input_required": "bold yellow", "completed": "green", "failed": "red", LOST: "red"}


def task_table(columns: Sequence[str], rows: Iterable[Sequence[str]]) -> Table:
    """The id comes first and is never cut, the status second, and the last column takes the width that is left."""
    table = Table(box=None, pad_edge=False, header_style="dim")
    for name in columns:
        table.add_column(name, overflow="fold", no_wrap=name in ("ID", "STATUS", "AGE"))
    for task_id, status, *rest in rows:
        shown_status = Text(status.replace("input_required", "needs input"), style=_STYLES.get(status, ""))
        table.add_row(Text(one_line(task_id), style="bold"), shown_status, *(Text(one_line(cell)) for cell in rest))
    return table


def list_tasks(handles: Sequence[SavedHandle], notes: Mapping[SavedHandle, str], *, as_json: bool) -> None:
    if as_json:
        print(json.dumps([_as_json(handle, notes.get(handle)) for handle in handles]))
        return
    ids = [handle.task_id for handle in handles]
    rows = (
        (short_id(each.task_id, ids), each.status, _age(each), each.tool, each.origin.server, notes.get(each, ""))
        for each in handles
    )
    console = Console()
    if not console.is_terminal:
        console.width = 10_000  # one line a task, for grep
    with console.capture() as table:
        console.print(task_table(("ID", "STATUS", "AGE", "TOOL", "SERVER", "NOTE"), rows))
    print(*(line.rstrip() for line in table.get().splitlines()), sep="\n")


def _as_json(handle: SavedHandle, note: str | None) -> dict[str, str | None]:
    return {
        "taskId": handle.task_id,
        "status": handle.status,
        "tool": handle.tool,
        "server": handle.origin.server,
        "startedAt": datetime.fromtimestamp(handle.started_at, UTC).isoformat(timespec="seconds"),
        "note": note or None,
    }


def _age(handle: SavedHandle) -> str:
    seconds = max(time.time() - handle.started_at, 0)
    units = ((86400, "d"), (3600, "h"), (60, "m"))
    return next((f"{seconds // size:.0f}{unit}" for size, unit in units if seconds >= size), f"{seconds:.0f}s")
