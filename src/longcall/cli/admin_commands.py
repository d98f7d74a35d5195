"""`longcall admin`: the console's work from a terminal, straight on the store."""

from typing import Annotated, Any

import typer
from typer import Argument, Option

from longcall.cli.console_commands import APP_HELP, Dispatch, ServerName, Store

commands = typer.Typer(help="Look at and change stored tasks, as their operator.", no_args_is_help=True)

App = Annotated[str | None, Option("--app", metavar="FILE", help=APP_HELP)]
AsJson = Annotated[bool, Option("--json", help="Print JSON.")]
TaskId = Annotated[str, Argument(metavar="ID", help="The task's id, or at least its first four characters.")]


def _run(action: str, app: App, store: Store, dispatch: Dispatch, server: ServerName, *arguments: Any) -> None:
    from longcall.cli import admin

    admin.run(admin.Where(app, store, dispatch, server), getattr(admin, action), *arguments)


@commands.command("list")
def list_tasks(
    state: Annotated[
        str | None,
        Option(help="One of running, queued, waiting, asking, approval, completed, error, failed and cancelled."),
    ] = None,
    tool: Annotated[str | None, Option(help="Only this tool's tasks.")] = None,
    limit: Annotated[int, Option(min=1, max=10_000)] = 50,
    older: Annotated[str, Option(metavar="CURSOR", help="Go on where an earlier list ended.")] = "",
    as_json: AsJson = False,
    app: App = None,
    store: Store = None,
    dispatch: Dispatch = None,
    server: ServerName = None,
) -> None:
    """List tasks, newest first."""
    _run("list_tasks", app, store, dispatch, server, as_json, state, tool, limit, older)


@commands.command()
def show(
    task: TaskId,
    as_json: AsJson = False,
    app: App = None,
    store: Store = None,
    dispatch: Dispatch = None,
    server: ServerName = None,
) -> None:
    """Show a task's questions, timeline, arguments, result, traceback and log."""
    _run("show", app, store, dispatch, server, as_json, task)


@commands.command()
def answer(
    task: TaskId,
    fields: Annotated[list[str] | None, Argument(metavar="[NAME=VALUE]...", help="ok=yes approves.")] = None,
    question: Annotated[
        str | None, Option(metavar="KEY", help="From `show`. Without it, the question is shown for you to confirm.")
    ] = None,
    decline: Annotated[bool, Option("--decline", help="Say no to the question.")] = False,
    as_json: AsJson = False,
    app: App = None,
    store: Store = None,
    dispatch: Dispatch = None,
    server: ServerName = None,
) -> None:
    """Answer an open question."""
    _run("answer", app, store, dispatch, server, as_json, task, fields or [], question, decline)


@commands.command()
def event(
    task: TaskId,
    name: Annotated[str, Argument(metavar="NAME")],
    value: Annotated[str, Argument(metavar="[JSON]", help="The value; text needs its double quotes.")] = "null",
    as_json: AsJson = False,
    app: App = None,
    store: Store = None,
    dispatch: Dispatch = None,
    server: ServerName = None,
) -> None:
    """Send a workflow the value for its flow.event(NAME)."""
    _run("event", app, store, dispatch, server, as_json, task, name, value)


@commands.command()
def cancel(
    task: TaskId,
    force: Annotated[bool, Option("--force", help="End a workflow that is not running without its clean-up.")] = False,
    as_json: AsJson = False,
    app: App = None,
    store: Store = None,
    dispatch: Dispatch = None,
    server: ServerName = None,
) -> None:
    """Cancel a task."""
    _run("cancel", app, store, dispatch, server, as_json, task, force)


@commands.command()
def retry(
    task: TaskId,
    force: Annotated[bool, Option("--force", help="Even if that may repeat an effect, or miss one.")] = False,
    as_json: AsJson = False,
    app: App = None,
    store: Store = None,
    dispatch: Dispatch = None,
    server: ServerName = None,
) -> None:
    """Go on from the failed step as a new task, and print its id."""
    _run("retry", app, store, dispatch, server, as_json, task, force)


@commands.command()
def purge(
    older_than: Annotated[str, Option(metavar="AGE", help="Time since the task ended, such as 30m, 12h or 7d.")],
    yes: Annotated[bool, Option("--yes", help="Do not ask first.")] = False,
    as_json: AsJson = False,
    app: App = None,
    store: Store = None,
    dispatch: Dispatch = None,
    server: ServerName = None,
) -> None:
    """Remove ended tasks, with their journals, results and logs. Live tasks stay."""
    _run("purge", app, store, dispatch, server, as_json, older_than, yes)


@commands.command()
def processes(as_json: AsJson = False) -> None:
    """List the stdio servers that stayed behind to finish their work after their clients left."""
    from longcall.cli import admin_processes

    admin_processes.show(as_json)


@commands.command()
def stop(
    pids: Annotated[list[int] | None, Argument(metavar="[PID]...", help="From `processes`.")] = None,
    every: Annotated[bool, Option("--all", help="Every one that `processes` lists.")] = False,
    as_json: AsJson = False,
) -> None:
    """Stop stdio servers that stayed behind. Their workflows can go on later; their plain tasks are cut off."""
    from longcall.cli import admin_processes

    if bool(pids) == every:
        raise typer.BadParameter("Give process ids, or --all.")
    admin_processes.stop(pids or [], as_json)
