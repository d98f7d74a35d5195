"""A loopback port for the pages, in a process that serves no HTTP otherwise."""

import asyncio
import socket
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import Context

import uvicorn
from starlette.requests import Request
from starlette.responses import RedirectResponse, Response
from starlette.routing import BaseRoute, Mount, Route
from starlette.types import ASGIApp

from longcall.console.options import MOUNT


def mounted(app: ASGIApp, path: str = MOUNT) -> list[BaseRoute]:
    """The redirect is relative, since a proxy may have cut off the start of the path."""
    return [Route(path, redirect_to(f".{MOUNT}/")), Mount(path, app)]


def redirect_to(location: str) -> Callable[[Request], Awaitable[Response]]:
    async def redirect(request: Request) -> Response:
        return RedirectResponse(location)

    return redirect


class _Server(uvicorn.Server):
    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        yield  # they belong to whoever runs the process


class Listener:
    def __init__(self, app: ASGIApp, port: int) -> None:
        """Listens at once, or raises `OSError`. Port 0 is any free one."""
        self._socket = socket.create_server(("127.0.0.1", port))
        self.port: int = self._socket.getsockname()[1]
        self.url = f"http://127.0.0.1:{self.port}{MOUNT}"
        config = uvicorn.Config(
            app, lifespan="off", log_config=None, access_log=False, ws="none", timeout_graceful_shutdown=1
        )
        self._server = _Server(config)
        # An empty context, or every request would inherit that of the task that first needed a page.
        self._serving = asyncio.create_task(self._server.serve([self._socket]), context=Context())

    @classmethod
    def preferring(cls, port: int, app: ASGIApp) -> "Listener":
        with suppress(OSError, OverflowError):
            return cls(app, port)
        return cls(app, 0)

    async def close(self) -> None:
        self._server.should_exit = True
        await self._serving
        self._socket.close()
