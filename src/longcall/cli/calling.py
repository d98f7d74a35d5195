"""`longcall call`, `attach` and `cancel`."""

import shlex
from collections.abc import Sequence

import anyio
from mcp.shared.exceptions import MCPError

from longcall.cli.arguments import find_tool, read_arguments
from longcall.cli.desk import Desk
from longcall.cli.exit_codes import ExitCode
from longcall.cli.foreground import Foreground, request_cancel
from longcall.cli.handles import SavedHandle
from longcall.cli.outcomes import Outcome
from longcall.cli.running import report
from longcall.cli.screen import styled
from longcall.client import Task, TaskLost
from longcall.core.plaintext import one_line

STOP_SECONDS = 10


async def call(desk: Desk, tool_name: str, words: Sequence[str], *, detach: bool, as_json: bool) -> ExitCode:
    async with desk.client as client:
        tool = find_tool(tool_name, await client.list_tools())
        task = client.submit(tool.name, read_arguments(tool, words))
        stayed = await _wait(desk, task, until_handle=True)
        if task.local:
            if detach and stayed:
                desk.screen.say(styled(("The server made no task of this call, so it was waited for.", "yellow")))
        elif detach:
            print(Outcome(ExitCode.OK, task).as_json() if as_json else one_line(task.id), flush=True)
            _say_how_to_return(desk, task)
            return ExitCode.OK
        elif stayed:
            desk.screen.say(styled(("Task ", "dim"), (desk.short_id(task), "bold"), (f" · {task.tool}", "dim")))
            stayed = await _wait(desk, task)
        return await _finish(desk, task, stayed=stayed, as_json=as_json)


async def attach(desk: Desk, handle: SavedHandle, *, as_json: bool) -> ExitCode:
    async with desk.client:
        task = desk.attach(handle)
        return await _finish(desk, task, stayed=await _wait(desk, task), as_json=as_json)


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


async def _wait(desk: Desk, task: Task, *, until_handle: bool = False) -> bool:
    foreground = Foreground(desk, task)

    async def put_off(_: Task | None) -> None:
        await foreground.offer_to_leave()
        if foreground.left:
            await anyio.sleep_forever()  # the question must not come back while the command ends

    desk.put_off = put_off
    return await foreground.wait(lambda: task.questions or (until_handle and not task.local))


async def _finish(desk: Desk, task: Task, *, stayed: bool, as_json: bool) -> ExitCode:
    outcome = await Outcome.of(task) if stayed or task.done else Outcome(ExitCode.INTERRUPTED, task)
    code = report(desk.screen, outcome, as_json=as_json)
    if desk.server_log and code in (ExitCode.TOOL_ERROR, ExitCode.FAILED) and not as_json:
        desk.screen.say(styled((f"The server's log, with any traceback, is {desk.server_log}", "dim")))
    desk.note(task, outcome, delivered=task.state.ended)
    if task.local and not task.done:
        desk.screen.say(styled(("The call had no task, and ends here. The server may have acted on it.", "yellow")))
    elif not task.done or task.pages_unread:
        _say_how_to_return(desk, task)
    elif code == ExitCode.NEEDS_INPUT and not task.local:
        desk.screen.say(styled(("To answer, use a terminal. With --leave, a task that asks is left waiting.", "dim")))
    return code


def _say_how_to_return(desk: Desk, task: Task) -> None:
    task_id = desk.short_id(task)
    command = shlex.join(["longcall", "attach", *["--"] * task_id.startswith("-"), task_id])
    advice = "has finished. To try reading its result again" if task.pages_unread else "goes on. To come back to it"
    desk.screen.say(styled(f"{task.tool} {advice}: ", (command, "bold")))
