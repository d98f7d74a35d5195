"""`longcall console`."""

from typing import Annotated

import typer
from typer import Argument, Option

from longcall.cli.refusals import clear_errors

commands = typer.Typer()

APP_HELP = "A Python file with a TaskServer, for its store and settings."
Store = Annotated[str | None, Option(help="The store. [default: LONGCALL_STORE, else all of your default stores]")]
Dispatch = Annotated[str | None, Option(help="The servers' dispatch, if it is not local. [default: LONGCALL_DISPATCH]")]
ServerName = Annotated[str | None, Option("--server", metavar="NAME", help="Only the server of this name.")]


@commands.command()
def console(
    file: Annotated[str | None, Argument(metavar="[FILE]", help=APP_HELP)] = None,
    store: Store = None,
    dispatch: Dispatch = None,
    server: ServerName = None,
    port: Annotated[int | None, Option(min=1, max=65535, help="[default: 8765, or a free one]")] = None,
    url: Annotated[
        str | None, Option(help="Only print a sign-in link for the console at this address. It needs the same key.")
    ] = None,
) -> None:
    """Show tasks and open questions in the browser. Prints a link that signs you in as the operator."""
    from longcall.cli import console_serving
    from longcall.cli.admin_stores import Where

    with clear_errors():
        if url:
            console_serving.print_link(url)
        else:
            console_serving.serve(Where(file, store, dispatch, server), port)
