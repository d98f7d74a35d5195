"""The commands that run a server."""

from typing import Annotated

import typer

from longcall.cli.refusals import clear_errors
from longcall.cli.wrap_commands import hand_over

commands = typer.Typer()

ServerFile = Annotated[
    str, typer.Argument(help="A Python file with a TaskServer (FILE:NAME picks one), or a .toml file.")
]
StoreUrl = Annotated[str | None, typer.Option(help="Where tasks are kept, such as sqlite:///tasks.db.")]
PublicUrl = Annotated[str | None, typer.Option(help="The address at which browsers reach the server.")]
DispatchUrl = Annotated[str | None, typer.Option(help="What decides where tasks run. [default: local]")]


@commands.command()
def serve(
    file: ServerFile,
    port: Annotated[int | None, typer.Option(min=1, max=65535, help="Serve HTTP on this port. [default: 8000]")] = None,
    stdio: Annotated[bool, typer.Option("--stdio", help="Serve standard input and output instead.")] = False,
    host: Annotated[str, typer.Option(help="The address to listen on.")] = "127.0.0.1",
    store: StoreUrl = None,
    dispatch: DispatchUrl = None,
    public_url: PublicUrl = None,
    worker: Annotated[bool, typer.Option(help="Run tasks too, or leave them to `longcall worker`.")] = True,
    allowed_host: Annotated[list[str] | None, typer.Option(help="A name by which clients reach the server.")] = None,
    allow_anonymous: Annotated[
        bool, typer.Option("--allow-anonymous", help="Listen beyond loopback although the server has no auth.")
    ] = False,
) -> None:
    """Serve a file's TaskServer at http://127.0.0.1:PORT/mcp, or over stdio."""
    if stdio and port is not None:
        raise typer.BadParameter("Choose one of --port and --stdio.")
    if stdio:
        hand_over()
    from longcall.cli import serving

    with clear_errors():
        server = serving.load_server(file)
        serving.configure(
            server, store, dispatch, public_url, None if worker else (), allowed_host or (), allow_anonymous
        )
        if stdio:
            serving.run(server, "stdio")
        else:
            serving.run(server, "streamable-http", host=host, port=port or 8000)


@commands.command()
def worker(
    file: ServerFile,
    store: StoreUrl = None,
    dispatch: DispatchUrl = None,
    public_url: PublicUrl = None,
    tool: Annotated[list[str] | None, typer.Option(help="Run only this tool's tasks; may be repeated.")] = None,
) -> None:
    """Run a file's tasks without serving clients."""
    from longcall.cli import serving

    with clear_errors():
        server = serving.load_server(file)
        serving.configure(server, store, dispatch, public_url, tool)
        serving.run(server, "worker")
