"""`longcall tasks` and `longcall cancel`."""

import json
import time
from collections import defaultdict
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime

import anyio
from mcp.shared.exceptions import MCPError
from rich.console import Console
from rich.table import Table
from rich.text import Text

from longcall.cli.desk import Desk, Timeouts
from longcall.cli.exit_codes import ExitCode
from longcall.cli.foreground import request_cancel
from longcall.cli.handles import LOST, SavedHandle, short_id
from longcall.cli.outcomes import Outcome
from longcall.cli.screen import Screen, styled
from longcall.cli.targets import resolve_saved
from longcall.client import TaskLost
from longcall.core.errors import LongcallError
from longcall.core.plaintext import one_line

REFRESH_SECONDS = 20
STOP_SECONDS = 10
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


async def list_tasks(screen: Screen, handles: list[SavedHandle], *, refresh: bool, as_json: bool) -> ExitCode:
    notes: dict[int, str] = {}
    by_server = defaultdict(list)
    for handle in handles:
        if refresh and not handle.ended:
            by_server[handle.origin.fingerprint, handle.origin.environment].append(handle)
    if screen.console.is_interactive:
        screen.status("Asking the servers" if by_server else "")
    async with anyio.create_task_group() as group:
        for its_handles in by_server.values():
            group.start_soon(_refresh, screen, its_handles, notes)
    screen.status("")
    if as_json:
        print(json.dumps([_as_json(handle, notes.get(id(handle))) for handle in handles]))
        return ExitCode.OK
    ids = [handle.task_id for handle in handles]
    rows = (
        (short_id(each.task_id, ids), each.status, _age(each), each.tool, each.origin.server, notes.get(id(each), ""))
        for each in handles
    )
    console = Console()
    if not console.is_terminal:
        console.width = 10_000  # one line a task, for grep
    with console.capture() as table:
        console.print(task_table(("ID", "STATUS", "AGE", "TOOL", "SERVER", "NOTE"), rows))
    print(*(line.rstrip() for line in table.get().splitlines()), sep="\n")
    return ExitCode.OK


async def _refresh(screen: Screen, handles: list[SavedHandle], notes: dict[int, str]) -> None:
    """Only looks: it answers nothing, cancels nothing and sends nobody to sign in."""

    async def look_at(handle: SavedHandle) -> None:
        try:
            state = await desk.client.peek(desk.saved(handle))
        except TaskLost:
            handle.note(LOST)
            notes[id(handle)] = "The server no longer knows it."
        except (LongcallError, MCPError) as error:
            notes[id(handle)] = f"As last seen. {error}"
        else:
            handle.note(state.status)
            notes[id(handle)] = "" if state.status == "completed" else state.status_message or ""

    notes.update((id(handle), "As last seen. The server does not answer.") for handle in handles)
    try:
        target = resolve_saved(handles[-1].origin)
        if target.origin.environment != handles[-1].origin.environment:
            # A server that is asked about an orphaned task takes it up, and would run it with these variables.
            raise LongcallError("It began with other environment variables; `longcall attach` asks its server.")
        desk = Desk(screen, target, Timeouts(REFRESH_SECONDS), asks=False, signs_in=False)
        with anyio.move_on_after(REFRESH_SECONDS):
            async with desk.client, anyio.create_task_group() as group:
                for handle in handles:
                    group.start_soon(look_at, handle)
    except LongcallError as error:
        notes.update((id(handle), f"As last seen. {error}") for handle in handles)


async def cancel(desk: Desk, handle: SavedHandle) -> ExitCode:
    async with desk.client:
        task = desk.attach(handle)
        try:
            if not await request_cancel(desk, task):
                return ExitCode.NO_OUTCOME
        except (TaskLost, MCPError):
            # Some servers refuse to cancel a task that has ended. Its state tells whether that was why.
            with anyio.move_on_after(STOP_SECONDS):
                await task.wait()
            if not task.state.ended:
                raise
        with anyio.move_on_after(STOP_SECONDS):
            await task.wait()
        outcome = await Outcome.of(task) if task.done else None
        desk.note(task, outcome)
        name, detail = f"Task {desk.short_id(task)}", task.state.status_message or ""
        if outcome and outcome.error and not task.state.ended:
            raise outcome.error
        if task.status == "cancelled":
            desk.screen.say(styled(f"{name} is cancelled. ", (detail, "dim")))
        elif task.done:
            desk.screen.say(styled((f"{name} had already {task.status}, so nothing was cancelled.", "yellow")))
        else:
            desk.screen.say(styled(f"{name} was asked to stop, and has not yet. ", (detail, "dim")))
        return ExitCode.OK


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
