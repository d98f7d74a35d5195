"""The command that stands in front of another server."""

from typing import Annotated, Literal

import typer

from longcall.cli.refusals import clear_errors

commands = typer.Typer()


def hand_over() -> None:
    """Lets a stdio server outlive its client. It goes first, while this process is still small and has one thread."""
    from longcall.server import stdio_launcher

    with clear_errors():
        stdio_launcher.hand_over()


@commands.command()
def wrap(
    target: Annotated[list[str], typer.Argument(metavar="URL | -- COMMAND...", help="The MCP server to wrap.")],
    confirm: Annotated[
        list[str] | None, typer.Option(metavar="PATTERN", help="Ask a person before these tools run, as in 'delete_*'.")
    ] = None,
    inline_seconds: Annotated[
        list[str] | None,
        typer.Option(metavar="[PATTERN=]SECONDS", help="How long a call may take before it is a task. [default: 2]"),
    ] = None,
    isolate: Annotated[
        list[str] | None, typer.Option(metavar="PATTERN", help="Give each call of these tools a server of its own.")
    ] = None,
    header: Annotated[
        list[str] | None, typer.Option(metavar="'NAME: VALUE'", help="Send this to the URL; ${VARIABLE} is filled in.")
    ] = None,
    era: Annotated[
        Literal["current", "2025"] | None, typer.Option(help="The protocol to try first. [default: the client's]")
    ] = None,
    port: Annotated[int | None, typer.Option(min=1, max=65535, help="Serve HTTP on this port, not stdio.")] = None,
    host: Annotated[str, typer.Option(help="The address to listen on.")] = "127.0.0.1",
    store: Annotated[str | None, typer.Option(help="Where tasks are kept, such as sqlite:///tasks.db.")] = None,
    allowed_host: Annotated[list[str] | None, typer.Option(help="A name by which clients reach the gateway.")] = None,
    allow_anonymous: Annotated[bool, typer.Option("--allow-anonymous", help="Listen beyond loopback.")] = False,
) -> None:
    """Stand in front of any MCP server, and make its slow calls tasks."""
    if port is None:
        hand_over()
    from longcall.cli import serving, wrap_target
    from longcall.gateway.rules import Rules
    from longcall.gateway.wrap import Gateway

    with clear_errors():
        rules = Rules.parse(confirm or (), isolate or (), inline_seconds or ())
        serving.start_logging()
        wrap_target.keep_its_address_out_of_logs()
        gateway = Gateway(wrap_target.server_of(target, header or ()), rules, era=era)
        serving.configure(gateway, store, None, allowed_hosts=allowed_host or (), allow_anonymous=allow_anonymous)
        if port is None:
            serving.run(gateway, "stdio")
        else:
            serving.run(gateway, "streamable-http", host=host, port=port)
