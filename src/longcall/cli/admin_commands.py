"""`longcall admin`: the console's work from a terminal, straight on the store."""

from collections.abc import Callable
from functools import partial
from inspect import Signature, signature
from typing import Annotated, Any

import typer
from typer import Argument, Option

from longcall.cli.console_commands import APP_HELP, Dispatch, ServerName, Store

commands = typer.Typer(help="Look at and change stored tasks, as their operator.", no_args_is_help=True)

App = Annotated[str | None, Option("--app", metavar="FILE", help=APP_HELP)]
AsJson = Annotated[bool, Option("--json", help="Print JSON.")]
TaskId = Annotated[str, Argument(metavar="ID", help="The task's id, or at least its first four characters.")]


def _on_stores(declared: Callable[..., None]) -> None:
    """Adds a command with the declared arguments and the shared options. Its namesake in `admin` does the work."""

    def command(
        *,
        as_json: AsJson = False,
        app: App = None,
        store: Store = None,
        dispatch: Dispatch = None,
        server: ServerName = None,
        **arguments: Any,
    ) -> None:
        from longcall.cli import admin

        action = getattr(admin, declared.__name__)
        admin.run(admin.Where(app, store, dispatch, server), partial(action, as_json=as_json, **arguments))

    own, shared = signature(declared).parameters.values(), list(signature(command).parameters.values())[:-1]
    command.__signature__ = Signature([*own, *shared])  # type: ignore[attr-defined]
    commands.command(declared.__name__.removesuffix("_tasks"), help=declared.__doc__)(command)


@_on_stores
def list_tasks(
    state: Annotated[
        str | None,
        Option(help="One of running, queued, waiting, asking, approval, completed, error, failed and cancelled."),
    ] = None,
    tool: Annotated[str | None, Option(help="Only this tool's tasks.")] = None,
    limit: Annotated[int, Option(min=1, max=10_000)] = 50,
    older: Annotated[str, Option(metavar="CURSOR", help="Go on where an earlier list ended.")] = "",
) -> None:
    """List tasks, newest first."""


@_on_stores
def show(
    task_id: TaskId,
) -> None:
    """Show a task's questions, timeline, result and log."""


@_on_stores
def answer(
    task_id: TaskId,
    words: Annotated[list[str] | None, Argument(metavar="[NAME=VALUE]...", help="ok=yes approves.")] = None,
    key: Annotated[
        str | None,
        Option("--question", metavar="KEY", help="From `show`. Without it, the question is shown for you to confirm."),
    ] = None,
    decline: Annotated[bool, Option("--decline", help="Say no to the question.")] = False,
) -> None:
    """Answer an open question."""


@_on_stores
def event(
    task_id: TaskId,
    name: Annotated[str, Argument(metavar="NAME")],
    text: Annotated[str, Argument(metavar="[JSON]", help="The value; text needs its double quotes.")] = "null",
) -> None:
    """Send a workflow the value for its flow.event(NAME)."""


@_on_stores
def cancel(
    task_id: TaskId,
    force: Annotated[bool, Option("--force", help="End a workflow that is not running without its clean-up.")] = False,
) -> None:
    """Cancel a task."""


@_on_stores
def retry(
    task_id: TaskId,
    force: Annotated[bool, Option("--force", help="Even if that may repeat an effect, or miss one.")] = False,
) -> None:
    """Go on from the failed step, as a new task. Prints its id."""


@_on_stores
def purge(
    older_than: Annotated[str, Option(metavar="AGE", help="Time since the task ended, such as 30m, 12h or 7d.")],
    yes: Annotated[bool, Option("--yes", help="Do not ask first.")] = False,
) -> None:
    """Remove ended tasks, with their journals, results and logs. Live tasks stay."""


@commands.command()
def processes(as_json: AsJson = False) -> None:
    """List the stdio servers that outlive their clients."""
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
