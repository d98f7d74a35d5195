"""The command that stands in front of another server."""

import sys

import typer

commands = typer.Typer()


def hand_over() -> None:
    """Lets a stdio server outlive its client. It goes first, while this process is still small and has one thread."""
    from longcall.core.errors import ConfigurationError
    from longcall.server import stdio_launcher

    try:
        stdio_launcher.hand_over()
    except ConfigurationError as error:
        sys.exit(f"Error: {error}")
