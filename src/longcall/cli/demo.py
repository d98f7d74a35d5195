"""`longcall demo`: a real server, the real client, and kill -9 in the middle of a deploy."""

import os
import socket
import subprocess
import sys
import tempfile
from collections.abc import Callable
from contextlib import closing
from importlib.resources import files
from pathlib import Path
from typing import NamedTuple

import anyio
from mcp.client import ClientRequestContext
from mcp_types import ElicitRequestParams, ElicitResult
from rich.padding import Padding
from rich.table import Table

from longcall.cli.desk import Desk
from longcall.cli.exit_codes import ExitCode
from longcall.cli.foreground import show_progress
from longcall.cli.outcomes import Outcome
from longcall.cli.running import report
from longcall.cli.screen import Screen, styled
from longcall.cli.targets import resolve
from longcall.client import ServerUnreachable, Task

VERSION = "2.4.0"
KILL_DURING = "roll out web-2"
START_SECONDS = 60


class Effect(NamedTuple):
    step: str
    event: str
    pid: str


class DemoServer:
    def __init__(self, folder: Path) -> None:
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self._port = probe.getsockname()[1]
        self.url = f"http://127.0.0.1:{self._port}/mcp"
        self.process: subprocess.Popen[bytes] | None = None
        self._folder = folder
        (folder / "ship.py").write_bytes((files("longcall.demo") / "ship.py").read_bytes())

    async def start(self) -> int:
        command = [sys.executable, "-m", "longcall", "serve", "ship.py", "--port", str(self._port)]
        command += ["--store", f"sqlite:///{self._folder / 'tasks.db'}", "--dispatch", "local"]
        log_file = self._folder / "server.log"
        with log_file.open("w") as log:
            process = subprocess.Popen(command, cwd=self._folder, stdin=subprocess.DEVNULL, stdout=log, stderr=log)
        self.process = process
        with anyio.move_on_after(START_SECONDS):
            await _until(lambda: process.poll() is not None or self._listens())
        if not self._listens():
            raise ServerUnreachable(f"The demo's server did not start. It wrote:\n{log_file.read_text()}")
        return process.pid

    def close(self) -> None:
        """SIGKILL: the server gets no chance to tidy up."""
        if self.process:
            self.process.kill()
            self.process.wait()

    def effects(self) -> list[Effect]:
        log = self._folder / "effects.log"
        whole_lines = log.read_text().split("\n")[:-1] if log.exists() else []
        return [Effect(*line.split("\t")) for line in whole_lines]

    def _listens(self) -> bool:
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self._port)) == 0


async def show(screen: Screen) -> ExitCode:
    with tempfile.TemporaryDirectory(prefix="longcall-demo-") as folder, closing(DemoServer(Path(folder))) as server:
        os.environ.update(LONGCALL_HOME=folder, no_proxy="127.0.0.1")  # the user's own state stays untouched
        _narrate(screen, "Starting a server with one workflow, deploy.")
        _detail(screen, f"Process {await server.start()} at {server.url}, with its store in {folder}")
        desk = Desk(screen, resolve(server.url), script=lambda context, params: _approve(screen, context, params))
        desk.put_off = _give_up
        async with desk.client as client, anyio.create_task_group() as group:
            _narrate(screen, f"Calling deploy version={VERSION}.")
            task = await client.start("deploy", {"version": VERSION})
            _detail(screen, f"The handle came back: task {task.id}")
            group.start_soon(show_progress, desk, task)
            at_the_kill = await _crash_midway(screen, server, task)
            outcome = await Outcome.of(task)
        _narrate(screen, "The result:")
        if (code := report(screen, outcome, as_json=False)) or at_the_kill is None:
            return code
        return _show_effects(screen, at_the_kill, server.effects())


async def _crash_midway(screen: Screen, server: DemoServer, task: Task) -> list[Effect] | None:
    """Returns the effects up to the kill, or None if the deploy never got that far."""
    await _until(lambda: task.done or any(effect.step == KILL_DURING for effect in server.effects()))
    if task.done:
        return None
    with anyio.move_on_after(0.4):  # lets the progress of this step reach the screen
        await _until(lambda: server.effects()[-1][:2] != (KILL_DURING, "began"))
    server.close()
    at_the_kill = server.effects()
    _narrate(screen, f"kill -9 {at_the_kill[-1].pid}, in the middle of the deploy.", "bold red")
    await _until(lambda: task.outage or task.done)
    _narrate(screen, "Starting the server again. The client has only been waiting; it does not call twice.")
    _detail(screen, f"Process {await server.start()}, on the same store")
    return at_the_kill


def _show_effects(screen: Screen, at_the_kill: list[Effect], effects: list[Effect]) -> ExitCode:
    _narrate(screen, "What really ran, from the file that the steps write to:")
    table = Table("STEP", "BEGAN IN", "FINISHED IN", box=None, pad_edge=False, header_style="dim")
    runs: dict[str, dict[str, list[str]]] = {}
    for step, event, pid in effects:
        runs.setdefault(step, {"began": [], "finished": []})[event].append(pid)
    for step, pids in runs.items():
        table.add_row(step, ", ".join(pids["began"]), ", ".join(pids["finished"]))
    screen.say(Padding(table, (0, 0, 1, 2), expand=False))
    in_flight = at_the_kill[-1].step  # each step before it was recorded, or it would not have begun
    if repeated := [step for step, pids in runs.items() if len(pids["began"]) > 1 and step != in_flight]:
        screen.say(styled((f"Recorded steps ran twice: {', '.join(repeated)}. That is a fault.", "bold red")))
        return ExitCode.FAILED
    screen.say(styled(("No recorded step ran twice.", "bold green")))
    if len(runs[in_flight]["began"]) > 1:
        screen.say(styled(f"The kill cut off '{in_flight}' before it was recorded, so that step alone began again."))
    return ExitCode.OK


async def _approve(screen: Screen, context: ClientRequestContext, params: ElicitRequestParams) -> ElicitResult:
    _narrate(screen, f"The workflow asks: {params.message}")
    _detail(screen, "There is no terminal to ask in, so the demo's script answers yes.")
    return ElicitResult(action="accept", content={"ok": True})


async def _give_up(task: Task | None) -> None:
    if task:
        await task.cancel()


async def _until(condition: Callable[[], object]) -> None:
    while not condition():
        await anyio.sleep(0.02)


def _narrate(screen: Screen, words: str, style: str = "bold") -> None:
    screen.say(styled("\n", (words, style)))


def _detail(screen: Screen, words: str) -> None:
    screen.say(styled((f"  {words}", "dim")))
