"""Asks the servers how saved tasks stand. It only looks: it answers nothing, cancels nothing and signs nobody in."""

from collections import defaultdict
from collections.abc import Sequence

import anyio
from mcp.shared.exceptions import MCPError

from longcall.cli.desk import Desk, Timeouts
from longcall.cli.handles import LOST, SavedHandle
from longcall.cli.screen import Screen
from longcall.cli.sign_in import TOKEN_OPTION, explain
from longcall.cli.targets import resolve_saved
from longcall.client import TaskLost
from longcall.core.errors import LongcallError

REFRESH_SECONDS = 20


async def refresh(screen: Screen, handles: Sequence[SavedHandle]) -> dict[SavedHandle, str]:
    """Brings each handle's status up to date, and returns a note on each."""
    notes = dict.fromkeys(handles, "As last seen. The server does not answer.")
    by_server = defaultdict(list)
    for handle in handles:
        by_server[handle.origin.fingerprint, handle.origin.environment].append(handle)
    if screen.console.is_interactive:
        screen.status("Asking the servers")
    async with anyio.create_task_group() as group:
        for its_handles in by_server.values():
            group.start_soon(_ask_one_server, screen, its_handles, notes)
    screen.status("")
    return notes


async def _ask_one_server(screen: Screen, handles: list[SavedHandle], notes: dict[SavedHandle, str]) -> None:
    async def look_at(handle: SavedHandle) -> None:
        try:
            state = await desk.client.peek(desk.saved(handle))
        except TaskLost:
            handle.note(LOST)
            notes[handle] = "The server no longer knows it."
        except (LongcallError, MCPError) as error:
            notes[handle] = _as_last_seen(error)
        else:
            handle.note(state.status)
            notes[handle] = "" if state.status == "completed" else state.status_message or ""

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
        notes.update(dict.fromkeys(handles, _as_last_seen(error)))


def _as_last_seen(error: Exception) -> str:
    return f"As last seen. {explain(error, f'`longcall attach` takes a token: {TOKEN_OPTION}.')}"
