"""`longcall shell`: go on calling tools while tasks run."""

import math
import shlex
from collections import Counter
from contextlib import suppress

import anyio
from mcp.shared.exceptions import MCPError
from mcp_types import Tool
from prompt_toolkit import PromptSession
from rich.table import Table

from longcall.cli.arguments import find_tool, read_arguments, signature, suggestion
from longcall.cli.desk import Desk
from longcall.cli.exit_codes import ExitCode
from longcall.cli.foreground import Foreground, describe, request_cancel
from longcall.cli.handles import LOST, complete_id, saved_handles
from longcall.cli.listing import task_table
from longcall.cli.outcomes import Outcome
from longcall.cli.screen import Interrupted, styled
from longcall.cli.shell_completion import ShellCompleter
from longcall.cli.shell_sessions import ShellSession
from longcall.cli.widgets import STYLE, Escaped, choose, heading
from longcall.client import Task
from longcall.core.errors import ConfigurationError, LongcallError
from longcall.core.plaintext import one_line

COMMANDS = {
    "/tasks": "list this shell's tasks, and cancel one",
    "/cancel": "cancel the task with this id",
    "/answer": "bring back the questions put off with Ctrl-C",
    "/tools": "list the server's tools",
    "/help": "show this",
    "/exit": "leave; tasks go on (Ctrl-D too)",
}
_VERDICTS = {
    ExitCode.OK: ("✓", "finished", "green"),
    ExitCode.TOOL_ERROR: ("✗", "reported an error", "red"),
    ExitCode.FAILED: ("✗", "failed", "red"),
    ExitCode.CANCELLED: ("-", "was cancelled", "yellow"),
}


class Shell:
    def __init__(self, desk: Desk, session: ShellSession) -> None:
        self._desk, self._screen, self._session = desk, desk.screen, session
        self._name = "mcp"
        self._foreground: Foreground | None = None
        self._tools: list[Tool] = []
        self._tasks: list[Task] = []
        self._put_off: list[tuple[Task | None, anyio.Event]] = []
        self._prompt = PromptSession[str](
            history=session.history,
            completer=ShellCompleter(COMMANDS, lambda: self._tools, self._live_ids),
            complete_while_typing=False,
            reserve_space_for_menu=4,
            bottom_toolbar=self._toolbar,
            style=STYLE,
            erase_when_done=True,
            interrupt_exception=Interrupted,
            input=self._screen.keyboard,
            output=self._screen.output,
        )
        desk.put_off = self._hold_question

    async def run(self) -> ExitCode:
        async with self._desk.client as client:
            self._tools = await client.list_tools()
            self._name = one_line(client.server_name or self._name)[:20]
            self._prompt.message = [("class:current", f"{self._name}> ")]
            about = f" · {len(self._tools)} tools · shell {self._session.id} · Tab completes, /help explains"
            self._screen.say(styled((self._desk.server_label, "bold"), (about, "dim")))
            async with anyio.create_task_group() as self._background:
                self._resume()
                while await self._take_a_line():
                    pass
                going_on = [task for task in self._live if not task.local]
                self._background.cancel_scope.cancel()
        if going_on:
            command = shlex.join(["longcall", "shell", self._desk.target.origin.server, "--resume"])
            self._screen.say(styled(f"Tasks that go on: {len(going_on)}. To come back to them: ", (command, "bold")))
        return ExitCode.OK

    @property
    def _live(self) -> list[Task]:
        return [task for task in self._tasks if not task.done]

    def _live_ids(self) -> dict[str, str]:
        return {self._desk.short_id(task): task.tool for task in self._live}

    def _resume(self) -> None:
        for handle in saved_handles():
            if handle.shell == self._session.id and not handle.delivered:
                task = self._desk.attach(handle)
                self._screen.say(styled("Picked up ", self._label(task)))
                self._keep_an_eye_on(task)

    async def _take_a_line(self) -> bool:
        """False when it is time to leave."""
        try:
            line = await self._screen.read_line(self._prompt)
        except Interrupted:
            return True
        except EOFError:
            line = "/exit"
        self._screen.say(styled((f"{self._name}> ", "bold cyan"), line))
        try:
            match _split(line):
                case ["/exit" | "/quit"]:
                    return not await self._may_leave()
                case [command, *words] if command.startswith("/"):
                    await self._obey(command, words)
                case [tool, *words]:
                    await self._call(tool, words)
        except (LongcallError, MCPError) as error:
            self._screen.say(styled((Outcome.of_error(error).text, "red")))
        return True

    async def _obey(self, command: str, words: list[str]) -> None:
        match command, words:
            case "/tasks", []:
                await self._list_tasks()
            case "/cancel", [prefix]:
                await self._cancel(self._find(prefix))
            case "/answer", [] | [_]:
                self._bring_back(self._find(words[0]) if words else None)
            case "/tools", []:
                self._tools = await self._desk.client.list_tools()
                self._show_pairs(
                    {signature(each): (each.description or "").strip().split("\n")[0] for each in self._tools}
                )
            case "/help", _:
                self._show_pairs({"TOOL name=value …": "call a tool; its result arrives when it is ready"} | COMMANDS)
            case _ if command in COMMANDS:
                raise ConfigurationError(f"Use it like this: {command}{' ID' * (command in ('/cancel', '/answer'))}")
            case _:
                raise ConfigurationError(f"The shell has no command {command}. {suggestion(command, COMMANDS)}")

    async def _call(self, name: str, words: list[str]) -> None:
        if all(tool.name != name for tool in self._tools):
            self._tools = await self._desk.client.list_tools()
        task = self._desk.client.submit(name, read_arguments(find_tool(name, self._tools), words))
        patience = self._desk.timeouts.background_seconds or math.inf
        self._foreground = Foreground(self._desk, task, keeps_local_jobs=True)
        await self._foreground.wait(lambda: not task.local, patience)
        self._foreground = None
        if task.local and task.done:
            outcome = await Outcome.of(task)
            self._screen.say(styled((outcome.text, "red" if outcome.code else "")))
            return
        note = " It is a local job, which ends with this shell." if task.local else ""
        self._screen.say(styled("Started ", self._label(task), (note and f".{note}", "yellow")))
        self._keep_an_eye_on(task)

    def _keep_an_eye_on(self, task: Task) -> None:
        async def deliver() -> None:
            async for _ in task:
                self._desk.note(task)
                self._prompt.app.invalidate()
            outcome = await Outcome.of(task)
            mark, verdict, style = _VERDICTS.get(outcome.code, ("✗", "has no result", "red"))
            detail = (task.state.status_message or "") if outcome.code == ExitCode.CANCELLED else outcome.text
            await self._screen.tell(
                styled((f"{mark} ", style), self._label(task), (f" {verdict}", style), detail and f"\n{detail}")
            )
            self._desk.note(task, outcome, delivered=task.state.ended or outcome.status == LOST)

        self._tasks.append(task)
        self._background.start_soon(deliver)

    async def _list_tasks(self) -> None:
        if not self._tasks:
            self._screen.say(styled("This shell has no tasks."))
            return
        rows = [(self._desk.short_id(task), task.status, task.tool, _note(task)) for task in self._tasks]
        self._screen.say(task_table(("ID", "STATUS", "TOOL", "NOTE"), rows))
        if live := self._live:
            labels = ["Back to the prompt", *(f"Cancel {self._label(task)[0]}" for task in live)]
            if row := await self._choose("Cancel a task?", labels):
                await self._cancel(live[row - 1])

    async def _cancel(self, task: Task) -> None:
        if task.done:
            raise ConfigurationError(f"{self._label(task)[0]} has already ended.")
        await request_cancel(self._desk, task)

    async def _hold_question(self, task: Task | None) -> None:
        if (foreground := self._foreground) and foreground.task is task:  # there is no prompt to go back to
            await foreground.offer_to_leave()
            if not foreground.left:
                return
        held = task, anyio.Event()
        self._put_off.append(held)
        self._screen.say(styled(("  Put off. /answer brings the question back.", "yellow")))
        try:
            await held[1].wait()
        finally:
            self._put_off.remove(held)

    def _bring_back(self, only: Task | None) -> None:
        wanted = [event for task, event in self._put_off if only in (None, task)]
        if not wanted:
            raise ConfigurationError("No question has been put off.")
        for event in wanted:
            event.set()

    async def _may_leave(self) -> bool:
        jobs = ", ".join(task.tool for task in self._live if task.local)
        return not jobs or bool(await self._choose(f"Local jobs end with this shell: {jobs}", ["Stay", "Leave anyway"]))

    async def _choose(self, title: str, labels: list[str]) -> int:
        with suppress(Escaped, Interrupted):
            async with self._screen.dialog():
                return await choose(self._screen, heading(title), labels, escape="back")
        return 0

    def _find(self, prefix: str) -> Task:
        by_id = {task.id: task for task in self._tasks}
        return by_id[complete_id(prefix, by_id, "/tasks lists them.")]

    def _label(self, task: Task) -> tuple[str, str]:
        return f"{one_line(task.tool)} {self._desk.short_id(task)}", "bold"

    def _show_pairs(self, pairs: dict[str, str]) -> None:
        table = Table.grid(padding=(0, 3))
        for left, right in pairs.items():
            table.add_row(styled((left, "bold")), styled(right))
        self._screen.say(table)

    def _toolbar(self) -> str:
        if self._screen.dialogs_waiting:
            return "A question is waiting. It opens when you send or clear this line."
        if not (live := self._live):
            return "No tasks are running."
        counts = Counter("waiting for an answer" if task.status == "input_required" else "running" for task in live)
        summary = ", ".join(f"{count} {state}" for state, count in sorted(counts.items()))
        return one_line(f"{summary}{' (/answer)' * bool(self._put_off)} · {live[-1].tool}: {describe(live[-1])}")


def _note(task: Task) -> str:
    return "" if task.done else describe(task) + " (ends with this shell)" * task.local


def _split(line: str) -> list[str]:
    """As a POSIX shell would, except that a JSON object after the tool's name needs no quotes around it."""
    name, _, rest = line.strip().partition(" ")
    if rest.lstrip().startswith("{"):
        return [name, rest]
    try:
        words = shlex.split(line)
    except ValueError as error:
        raise ConfigurationError(f"Cannot read this line: {error}.") from error
    if "@-" in words:
        raise ConfigurationError("The shell reads arguments from a file (@FILE), not from its own input.")
    return words
