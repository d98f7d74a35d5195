"""Opens the SDK's transport for a server's configuration."""

import os
import sys
from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from pathlib import Path
from typing import Any

import anyio
import httpx2
from mcp.client import Transport
from mcp.client.oauth import AuthorizationRequiredError
from mcp.client.sse import sse_client
from mcp.client.stdio import StdioServerParameters, stdio_client
from mcp.client.streamable_http import streamable_http_client

from longcall.client.servers import HttpServer, StdioServer


@asynccontextmanager
async def http_transport(
    server: HttpServer, auth: httpx2.Auth | None, connect_seconds: float, on_end: Callable[[], None]
) -> AsyncIterator[Any]:
    async def name_a_refusal(response: httpx2.Response) -> None:
        # The SDK would call it an internal error, which looks like an outage and is retried.
        challenge = response.status_code == 401 or "www-authenticate" in response.headers
        if response.status_code in (401, 403) and not (auth and challenge):
            raise AuthorizationRequiredError(f"{server} refused access (HTTP {response.status_code}).")

    def http_client(**_: object) -> httpx2.AsyncClient:
        return httpx2.AsyncClient(
            headers=dict(server.headers),
            auth=auth,
            timeout=httpx2.Timeout(None, connect=connect_seconds),  # each request brings its own limit
            limits=httpx2.Limits(max_connections=None, max_keepalive_connections=32, keepalive_expiry=2),
            event_hooks={"response": [name_a_refusal]},
        )

    if server.sse:
        transport = sse_client(server.url, httpx_client_factory=http_client, max_sse_event_size=None)  # type: ignore[arg-type]
        async with _watched(transport, on_end) as streams:
            yield streams
        return
    async with (
        http_client() as http,
        streamable_http_client(
            server.url, http_client=http, max_sse_event_size=None, keep_open_on_network_error=True
        ) as streams,
    ):
        yield streams


@asynccontextmanager
async def stdio_transport(server: StdioServer, log: Path | None, on_end: Callable[[], None]) -> AsyncIterator[Any]:
    launch = StdioServerParameters(
        command=server.command, args=list(server.args), env={**os.environ, **server.env}, cwd=server.cwd
    )
    async with AsyncExitStack() as stack:
        errors = stack.enter_context(log.open("a")) if log else sys.stderr
        yield await stack.enter_async_context(_watched(stdio_client(launch, errors), on_end))


@asynccontextmanager
async def _watched(transport: Transport, on_end: Callable[[], None]) -> AsyncIterator[Any]:
    """Tells when the server's side ends. The SDK would not, until a request had been lost to it."""
    onward, incoming = anyio.create_memory_object_stream[Any]()
    async with transport as (reading, writing), anyio.create_task_group() as group:

        async def relay() -> None:
            with onward, suppress(anyio.BrokenResourceError, anyio.ClosedResourceError):
                async for message in reading:
                    await onward.send(message)
            on_end()

        group.start_soon(relay)
        with incoming:
            yield incoming, writing
        group.cancel_scope.cancel()
