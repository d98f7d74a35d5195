"""uvicorn, as longcall runs it."""

import asyncio
import socket
from collections.abc import Awaitable, Callable
from contextlib import ExitStack, suppress
from functools import partial
from typing import Any

import uvicorn
from starlette.types import ASGIApp
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from longcall.runtime.background import Background


class WebServer(uvicorn.Server):
    def __init__(
        self, app: ASGIApp, host: str, port: int, on_bound: Callable[[], None], drain: Callable[[], Awaitable[None]]
    ) -> None:
        # No access log: it would be mostly polls. Listen streams never end by themselves, hence the timeout.
        config = uvicorn.Config(
            app,
            host=host,
            port=port,
            http=_Protocol,
            ws="none",
            log_config=None,
            access_log=False,
            timeout_graceful_shutdown=1,
        )
        super().__init__(config)
        self._on_bound, self._drain = on_bound, drain
        self._accepting, self._greetings = ExitStack(), Background()

    async def startup(self, sockets: Any = None) -> None:
        await super().startup(sockets)
        self._on_bound()
        if isinstance(loop := asyncio.get_running_loop(), asyncio.BaseEventLoop):  # not uvloop
            return
        for listening in (each for server in self.servers for each in server.sockets):
            twin = self._accepting.enter_context(socket.fromfd(listening.fileno(), listening.family, listening.type))
            twin.setblocking(False)
            loop.add_reader(twin, self._accept_all, twin)
            self._accepting.callback(loop.remove_reader, twin)

    async def shutdown(self, sockets: Any = None) -> None:
        """Goes on answering while tasks drain, so that those who wait still get their results."""
        await self._drain()
        self._accepting.close()
        await super().shutdown(sockets)

    def _accept_all(self, listening: socket.socket) -> None:
        """uvloop takes one connection in each turn of the loop, so on a busy server a crowd would wait for seconds."""
        protocol = partial(_Protocol, self.config, self.server_state, self.lifespan.state)
        with suppress(OSError):  # none is left, or no descriptor, which uvloop deals with
            while True:
                connection, _ = listening.accept()
                self._greetings.spawn(asyncio.get_running_loop().connect_accepted_socket(protocol, connection))


class _Protocol(HttpToolsProtocol):
    def connection_made(self, transport: Any) -> None:
        super().connection_made(_WholeReplies(transport))  # type: ignore[arg-type]


class _WholeReplies:
    """Sends a reply's head together with its body. uvicorn writes each alone, which wakes the client twice."""

    def __init__(self, transport: asyncio.Transport) -> None:
        self._transport, self._head = transport, b""
        self._call_soon = asyncio.get_running_loop().call_soon

    def __getattr__(self, name: str) -> Any:
        setattr(self, name, found := getattr(self._transport, name))
        return found

    def write(self, data: bytes) -> None:
        if self._head:
            head, self._head = self._head, b""
            self._transport.write(head + data)
        elif data[:9] == b"HTTP/1.1 ":
            self._head = data
            self._call_soon(self._send_head)  # a stream's body may be long in coming
        else:
            self._transport.write(data)

    def close(self) -> None:
        self._send_head()
        self._transport.close()

    def _send_head(self) -> None:
        if self._head and not self._transport.is_closing():
            self.write(b"")
