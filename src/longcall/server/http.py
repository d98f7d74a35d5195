"""longcall's additions to the SDK's Streamable HTTP transport."""

import asyncio
from collections.abc import Callable, Container
from typing import Any

import msgspec
from mcp.server._streamable_http_modern import handle_modern_request
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from mcp.server.transport_security import RequestBodyLimitMiddleware
from mcp_types import CLIENT_CAPABILITIES_META_KEY
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route, request_response
from starlette.types import Message, Receive, Scope, Send

from longcall.core.protocol import EXTENSION, PROTOCOL_VERSION
from longcall.runtime.dispatcher import DELIVERY_PATH
from longcall.runtime.service import Service
from longcall.server.turnstile import Turnstile

_STREAMABLE = "longcall.streamable"
_TASK_METHODS = {b"tasks/get", b"tasks/update", b"tasks/cancel"}
_VERSION = PROTOCOL_VERSION.encode()


class _Capabilities(msgspec.Struct):
    extensions: dict[str, msgspec.Raw]


class _Meta(msgspec.Struct):
    capabilities: _Capabilities = msgspec.field(name=CLIENT_CAPABILITIES_META_KEY)


class _Params(msgspec.Struct):
    name: str
    meta: _Meta = msgspec.field(name="_meta")


class _Call(msgspec.Struct):
    params: _Params


_decode_call = msgspec.json.Decoder(_Call).decode


def use_json_path(manager: StreamableHTTPSessionManager, task_tools: Container[str]) -> None:
    """Sends requests that never stream down the SDK's JSON path, which is about half again as fast."""
    turnstile = Turnstile()

    def gets_a_handle(body: bytes) -> bool:
        try:
            params = _decode_call(body).params
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
            return False
        return params.name in task_tools and EXTENSION in params.meta.capabilities.extensions

    async def route(scope: Scope, receive: Receive, send: Send) -> None:
        await turnstile.enter()
        scope[_STREAMABLE] = True
        headers = dict(scope["headers"])
        method = headers.get(b"mcp-method") if headers.get(b"mcp-protocol-version") == _VERSION else None
        never_streams = method in _TASK_METHODS
        if method == b"tools/call":
            first = await receive()  # the size limit has gathered the whole body into one message
            never_streams, receive = gets_a_handle(first.get("body", b"")), _replaying(first, receive)
        if never_streams and manager._task_group is not None:
            security, state = manager.security_settings, manager._lifespan_state
            await handle_modern_request(manager.app, security, True, state, scope, receive, send)
        else:
            await manager._handle_request(scope, receive, send)

    manager.asgi_app = RequestBodyLimitMiddleware(route, manager.max_request_body_size)


async def wait_for_hang_up(request: Any) -> None:
    """Returns when the client drops this request's connection. The SDK notices that only in some of its modes."""
    if not (isinstance(request, Request) and request.scope.get(_STREAMABLE)):
        await asyncio.Future()
    while (await request.receive())["type"] != "http.disconnect":
        pass


def delivery_route(service: Callable[[], Service]) -> Route:
    """Where a dispatcher's wake-ups arrive. They are signed, so the server's auth does not apply."""

    async def deliver(request: Request) -> Response:
        status, headers = await service().dispatcher.receive(request.headers, await request.body())
        return Response(status_code=status, headers=headers)

    return Route(DELIVERY_PATH, RequestBodyLimitMiddleware(request_response(deliver), 4096), methods=["POST"])


def _replaying(first: Message, receive: Receive) -> Receive:
    unread = [first]

    async def replay() -> Message:
        return unread.pop() if unread else await receive()

    return replay
