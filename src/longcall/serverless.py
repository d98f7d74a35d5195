"""An ASGI app for hosts that freeze or end a process as soon as it has responded."""

from typing import Any

from starlette.types import ASGIApp, Message, Receive, Scope, Send

from longcall.core.errors import ConfigurationError
from longcall.task_server import TaskServer


def serverless_app(server: TaskServer[Any]) -> ASGIApp:
    """Starts the server for each request, and has stopped it by the time that the response ends."""
    if not server.new_dispatcher().on_demand:
        raise ConfigurationError("A function cannot run tasks in the background. Set LONGCALL_DISPATCH=qstash.")
    server.new_store()  # so that a missing store or key is refused at start-up

    def new_app() -> Any:
        return server.streamable_http_app(host="0.0.0.0", stateless_http=True)

    new_app()  # so that a server without auth is refused at start-up

    async def app(scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return
        held: list[Message] = []

        async def flush() -> None:
            while held:
                await send(held.pop(0))

        async def send_all_but_last(message: Message) -> None:
            held.append(message)
            if message.get("more_body"):  # headers are held too: with no body, they are the whole response
                await flush()

        inner = new_app()
        async with inner.router.lifespan_context(inner):
            await inner(scope, receive, send_all_but_last)
        await flush()

    return app
