"""The commands that run a server."""

from typing import Annotated

import typer

commands = typer.Typer()


@commands.command()
def serve(
    file: Annotated[str, typer.Argument(help="A Python file with a TaskServer; FILE:NAME picks one of several.")],
    port: Annotated[int | None, typer.Option(min=1, max=65535, help="Serve HTTP on this port. [default: 8000]")] = None,
    stdio: Annotated[bool, typer.Option("--stdio", help="Serve standard input and output instead.")] = False,
    host: Annotated[str, typer.Option(help="The address to listen on.")] = "127.0.0.1",
    store: Annotated[str | None, typer.Option(help="Where tasks are kept, such as sqlite:///tasks.db.")] = None,
    dispatch: Annotated[str | None, typer.Option(help="What runs the tasks. [default: local]")] = None,
    allowed_host: Annotated[list[str] | None, typer.Option(help="A name by which clients reach the server.")] = None,
    allow_anonymous: Annotated[
        bool, typer.Option("--allow-anonymous", help="Listen beyond loopback although the server has no auth.")
    ] = False,
) -> None:
    """Serve a file's TaskServer at http://127.0.0.1:PORT/mcp, or over stdio."""
    from longcall.cli import serving

    if stdio and port is not None:
        raise typer.BadParameter("Choose one of --port and --stdio.")
    with serving.clear_errors():
        server = serving.load_server(file)
        serving.configure(server, store, dispatch, allowed_host or [], allow_anonymous)
        serving.run(server, None if stdio else (host, port or 8000))
