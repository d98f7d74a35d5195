"""Waits on one task in front of the person: its progress on the status line, and a choice on Ctrl-C."""

import math
from collections.abc import Callable
from contextlib import suppress

import anyio
from mcp.shared.exceptions import MCPError

from longcall.cli.desk import Desk
from longcall.cli.screen import Interrupted, on_ctrl_c, styled
from longcall.cli.widgets import Escaped, choose, heading
from longcall.client import Task
from longcall.core.errors import LongcallError

CANCEL_SECONDS = 15


def describe(task: Task) -> str:
    if task.outage:
        return f"The server does not answer; trying again ({task.outage.splitlines()[0].rstrip('.')})"
    usual = {"working": "Working", "input_required": "Waiting for an answer"}
    return task.state.status_message or usual.get(task.status, task.status.capitalize())


async def show_progress(desk: Desk, task: Task, enough: Callable[[], object] = lambda: False) -> None:
    try:
        async for _ in task:
            desk.note(task)
            if task.done or enough():
                return
            if desk.screen.console.is_interactive or task.state.status_message or task.outage:
                desk.screen.status(describe(task))
    finally:
        desk.screen.status("")


async def request_cancel(desk: Desk, task: Task) -> bool:
    with anyio.move_on_after(CANCEL_SECONDS):
        await task.cancel()
        return True
    desk.screen.say(styled(("The server does not answer, so the task has not been cancelled.", "red")))
    return False


class Foreground:
    """`keeps_local_jobs` is for the shell, whose process goes on, and with it a plain call."""

    def __init__(self, desk: Desk, task: Task, *, keeps_local_jobs: bool = False) -> None:
        self._desk, self.task, self._keeps_local_jobs = desk, task, keeps_local_jobs
        self._waiting = anyio.CancelScope()
        self._offering = False

    async def wait(self, enough: Callable[[], object], seconds: float = math.inf) -> bool:
        """Waits until the task is done, `enough()` holds or the time is up. False if the person left first."""
        with self._waiting:
            async with anyio.create_task_group() as group:
                with on_ctrl_c(lambda: group.start_soon(self.offer_to_leave)), anyio.move_on_after(seconds):
                    await show_progress(self._desk, self.task, enough)
                group.cancel_scope.cancel()
        return not self.left

    @property
    def left(self) -> bool:
        return self._waiting.cancel_called

    async def offer_to_leave(self) -> None:
        task, screen = self.task, self._desk.screen
        if self._offering or not screen.attended:
            self._waiting.cancel()
            return
        can_stay = self._keeps_local_jobs or not task.local
        detach = "Detach: it goes on in the background" if task.local else "Detach: it goes on without this terminal"
        labels = [*([detach] if can_stay else []), "Cancel it", "Keep waiting"]
        self._offering = True
        try:
            async with screen.dialog():
                choice = labels[-1]
                with suppress(Escaped):
                    header = heading(f"{task.tool} is not finished.")
                    choice = labels[await choose(screen, header, labels, escape="keep waiting")]
            if choice == "Cancel it" and await request_cancel(self._desk, task):
                screen.say(styled(("Asked the server to cancel.", "dim")))
        except Interrupted:
            choice = detach
        except (LongcallError, MCPError) as refusal:
            screen.say(styled((f"The server did not take the cancel: {refusal}", "red")))
        finally:
            self._offering = False
        if choice == detach:
            self._waiting.cancel()
