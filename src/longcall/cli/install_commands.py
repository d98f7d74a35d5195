"""The command that adds a server to `.mcp.json`."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from longcall.cli.refusals import clear_errors

commands = typer.Typer()


@commands.command()
def install(
    server: Annotated[str | None, Argument(help="A Python file, a .toml command file, or a URL.")] = None,
    wrap: Annotated[str | None, Option(metavar="NAME", help="Add a copy of this entry that has tasks.")] = None,
    confirm: Annotated[
        list[str] | None, Option(metavar="PATTERN", help="With --wrap: ask a person before the matching tools.")
    ] = None,
    name: Annotated[str | None, Option(help="The new entry's name.")] = None,
    config: Annotated[Path, Option(help="The file to change.")] = Path(".mcp.json"),
    launcher: Annotated[
        str | None, Option(help="How to start longcall in a file that others share, such as 'uv run longcall'.")
    ] = None,
    replace: Annotated[bool, Option("--replace", help="Replace an entry of the same name.")] = False,
    yes: Annotated[bool, Option("--yes", "-y", help="Write without asking.")] = False,
    dry_run: Annotated[bool, Option("--dry-run", help="Only show the change.")] = False,
) -> None:
    """Add a server, a command file or a wrapped copy of an entry to .mcp.json. Shows the change first."""
    if (server is None) == (wrap is None):
        raise typer.BadParameter("Give either a SERVER or --wrap NAME.")
    if confirm and wrap is None:
        raise typer.BadParameter("--confirm goes with --wrap.")
    from longcall.cli import installing

    with clear_errors():
        change = installing.plan(config, server, wrap, confirm or [], name, launcher)
        installing.carry_out(change, replace=replace, ask=not yes, dry_run=dry_run)
