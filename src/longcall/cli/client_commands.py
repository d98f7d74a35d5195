"""The commands that call servers."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from longcall.cli.exit_codes import ExitCode

if TYPE_CHECKING:
    from longcall.cli.screen import Screen

commands = typer.Typer()

ID_MAY_START_WITH_A_DASH = {"ignore_unknown_options": True}

Server = Annotated[
    str, Argument(metavar="SERVER", help="A URL, a Python file, a name from .mcp.json, or a command in quotes.")
]
TaskId = Annotated[str, Argument(metavar="ID", help="The task's id, or enough of its start.")]
ServerAgain = Annotated[
    str | None, Option("--server", help="The task's server, needed if it was named with a credential in it.")
]
Config = Annotated[Path | None, Option(help="The file that names the server, in place of the nearest .mcp.json.")]
Headers = Annotated[
    list[str] | None, Option("--header", "-H", metavar="'NAME: VALUE'", help="Send this with each HTTP request.")
]
AsJson = Annotated[bool, Option("--json", help="Print JSON.")]
Leave = Annotated[bool, Option("--leave", help="With nobody to ask, leave a task that asks waiting; do not cancel it.")]
NoInput = Annotated[bool, Option("--no-input", help="Ask nothing, even in a terminal.")]
ConnectTimeout = Annotated[float, Option(min=0.1, metavar="SECONDS", help="How long connecting may take.")]
IdleTimeout = Annotated[
    float | None,
    Option(min=0, metavar="SECONDS", help="How long a call may stay silent: 300 on HTTP, 1800 on stdio; 0 for ever."),
]


@commands.command()
def call(
    server: Server,
    tool: Annotated[str, Argument(metavar="TOOL")],
    arguments: Annotated[
        list[str] | None, Argument(metavar="ARGUMENT", help="name=value, name:=JSON, a JSON object, or @FILE.")
    ] = None,
    detach: Annotated[bool, Option("--detach", "-d", help="Print the task's id and leave it running.")] = False,
    as_json: AsJson = False,
    leave: Leave = False,
    no_input: NoInput = False,
    header: Headers = None,
    config: Config = None,
    connect_timeout: ConnectTimeout = 30,
    idle_timeout: IdleTimeout = None,
) -> None:
    """Call a tool, follow its task, and print the result.

    Exit codes: 0 done, 1 the tool reported an error, 2 bad usage, 3 failed, 4 cancelled, 5 needs input,
    6 no outcome (unreachable, refused or lost), 130 left with Ctrl-C.
    """
    from longcall.cli import calling
    from longcall.cli.desk import Desk, Timeouts
    from longcall.cli.running import run
    from longcall.cli.targets import resolve

    timeouts = Timeouts(connect_timeout, idle_timeout)
    run(
        lambda screen: calling.call(
            Desk(screen, resolve(server, config, header or ()), timeouts, leave=leave or detach),
            tool,
            arguments or (),
            detach=detach,
            as_json=as_json,
        ),
        as_json=as_json,
        no_input=no_input,
    )


@commands.command()
def tasks(
    offline: Annotated[bool, Option("--offline", help="Show each status as last seen; ask no server.")] = False,
    forget: Annotated[
        str | None, Option(metavar="ID", help="Drop a task from the list, without cancelling it.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """List the tasks that you started."""
    from longcall.cli.handles import find_handle, saved_handles
    from longcall.core.errors import ConfigurationError
    from longcall.core.plaintext import plain

    if forget is not None:
        try:
            find_handle(forget, None).path.unlink()
        except ConfigurationError as error:
            raise typer.BadParameter(plain(error), param_hint="--forget") from error
        return
    if not (handles := saved_handles()):
        print("[]" if as_json else "No tasks. `longcall call` starts one.")
        return
    from longcall.cli.listing import list_tasks

    if offline or not (unfinished := [handle for handle in handles if not handle.ended]):
        list_tasks(handles, {}, as_json=as_json)
        return
    from longcall.cli.refreshing import refresh
    from longcall.cli.running import run

    async def command(screen: "Screen") -> ExitCode:
        list_tasks(handles, await refresh(screen, unfinished), as_json=as_json)
        return ExitCode.OK

    run(command)


@commands.command(context_settings=ID_MAY_START_WITH_A_DASH)
def attach(
    task_id: TaskId,
    as_json: AsJson = False,
    leave: Leave = False,
    no_input: NoInput = False,
    server: ServerAgain = None,
    header: Headers = None,
    config: Config = None,
    connect_timeout: ConnectTimeout = 30,
) -> None:
    """Follow a task again, answer it, and print its result.

    The exit codes are those of `longcall call`.
    """
    from longcall.cli import calling
    from longcall.cli.desk import Desk, Timeouts
    from longcall.cli.retried_handles import inherit_handle
    from longcall.cli.running import run
    from longcall.cli.targets import find_task

    async def command(screen: "Screen") -> ExitCode:
        await inherit_handle(task_id)
        handle, target = find_task(task_id, server, config, header or ())
        desk = Desk(screen, target, Timeouts(connect_timeout), leave=leave)
        return await calling.attach(desk, handle, as_json=as_json)

    run(command, as_json=as_json, no_input=no_input)


@commands.command(context_settings=ID_MAY_START_WITH_A_DASH)
def cancel(
    task_id: TaskId,
    server: ServerAgain = None,
    header: Headers = None,
    config: Config = None,
    connect_timeout: ConnectTimeout = 30,
) -> None:
    """Ask a task's server to stop it."""
    from longcall.cli import calling
    from longcall.cli.desk import Desk, Timeouts
    from longcall.cli.running import run
    from longcall.cli.targets import find_task

    async def command(screen: "Screen") -> ExitCode:
        handle, target = find_task(task_id, server, config, header or ())
        return await calling.cancel(Desk(screen, target, Timeouts(connect_timeout), asks=False), handle)

    run(command)


@commands.command()
def shell(
    server: Server,
    resume: Annotated[bool, Option("--resume", help="Go on with this server's last shell and its tasks.")] = False,
    fork: Annotated[bool, Option("--fork", help="Start from the last shell's history, without its tasks.")] = False,
    shell_id: Annotated[str | None, Option("--id", help="The shell to resume or fork, if not the last.")] = None,
    background_after: Annotated[
        float, Option(min=0, metavar="SECONDS", help="When a plain call becomes a local job; 0 for never.")
    ] = 120,
    header: Headers = None,
    config: Config = None,
    connect_timeout: ConnectTimeout = 30,
    idle_timeout: IdleTimeout = None,
) -> None:
    """Go on calling tools while tasks run."""
    from longcall.cli.desk import Desk, Timeouts
    from longcall.cli.running import run
    from longcall.cli.shell import Shell
    from longcall.cli.shell_sessions import open_session
    from longcall.cli.targets import resolve
    from longcall.core.errors import ConfigurationError

    async def command(screen: "Screen") -> ExitCode:
        if not screen.attended:
            raise ConfigurationError("The shell needs a terminal. In a script, use `longcall call`.")
        target = resolve(server, config, header or ())
        timeouts = Timeouts(connect_timeout, idle_timeout, background_after)
        with open_session(target.origin, resume=resume, fork=fork, chosen=shell_id) as session:
            return await Shell(Desk(screen, target, timeouts, shell=session.id), session).run()

    run(command)


@commands.command()
def demo() -> None:
    """Watch a deploy ask for approval and outlive kill -9."""
    from longcall.cli.demo import show
    from longcall.cli.running import run

    run(show)
