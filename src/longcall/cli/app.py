"""The list of commands."""

from typing import Annotated

import typer

from longcall.cli import (
    admin_commands,
    client_commands,
    console_commands,
    install_commands,
    server_commands,
    wrap_commands,
)

app = typer.Typer(
    help="Durable MCP tasks that can ask a person something halfway.",
    no_args_is_help=True,
    rich_markup_mode=None,  # Rich takes longer to import than `--help` may take in all
    pretty_exceptions_enable=False,
)
app.add_typer(server_commands.commands)
app.add_typer(client_commands.commands)
app.add_typer(wrap_commands.commands)
app.add_typer(install_commands.commands)
app.add_typer(console_commands.commands)
app.add_typer(admin_commands.commands, name="admin")


def _show_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version  # too slow to import for every command

        print(f"longcall {version('longcall')}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version and exit.")
    ] = False,
) -> None:
    pass
