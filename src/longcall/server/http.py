"""longcall's additions to the SDK's Streamable HTTP transport."""

import asyncio
from collections.abc import Callable, Container
from functools import partial
from typing import Any

import msgspec
from mcp.server._streamable_http_modern import handle_modern_request
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from mcp.server.transport_security import RequestBodyLimitMiddleware
from mcp_types import CLIENT_CAPABILITIES_META_KEY
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route, request_response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from longcall.core.protocol import EXTENSION, PROTOCOL_VERSION
from longcall.runtime.dispatcher import DELIVERY_PATH
from longcall.runtime.service import Service
from longcall.server import refusals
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


def mcp_endpoint(manager: StreamableHTTPSessionManager, task_tools: Container[str]) -> ASGIApp:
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
        first = await receive()  # the size limit has gathered the whole body into one message
        body, receive = first.get("body", b""), _replaying(first, receive)
        if refusal := refusals.if_too_deep(body):
            await _refusal(refusal, 400)(scope, receive, send)
            return
        never_streams = method in _TASK_METHODS or (method == b"tools/call" and gets_a_handle(body))
        if never_streams and manager._task_group is not None:
            security, state = manager.security_settings, manager._lifespan_state
            await handle_modern_request(manager.app, security, True, state, scope, receive, send)
        else:
            await manager._handle_request(scope, receive, send)

    return partial(_within_size_limit, route, manager.max_request_body_size)


async def _within_size_limit(app: ASGIApp, limit: int, scope: Scope, receive: Receive, send: Send) -> None:
    async def name_the_cause(message: Message) -> None:
        if message["type"] == "http.response.start":
            await _refusal(refusals.too_large(b"", limit), 413)(scope, receive, send)

    limited = RequestBodyLimitMiddleware(lambda scope, receive, _: app(scope, receive, send), limit)
    await limited(scope, receive, name_the_cause)


def _refusal(error: str, status: int) -> Response:
    return Response(error, status, media_type="application/json")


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
