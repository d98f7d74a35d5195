"""Passes requests on to the wrapped server. A result is changed only where the client's era needs another shape."""

import asyncio
from collections.abc import Callable, Collection
from contextlib import ExitStack, suppress
from dataclasses import dataclass

from mcp.server.context import CallNext, HandlerResult
from mcp.server.mcpserver.server import _needs_result_wrapper, _wrap_output_schema
from mcp.shared.exceptions import MCPError
from mcp_types import INTERNAL_ERROR, INVALID_PARAMS, INVALID_REQUEST, SERVER_INFO_META_KEY, methods

from longcall.core.protocol import Json
from longcall.gateway.audience import ROOTS_CHANGED, Audience
from longcall.gateway.introduction import Introducer
from longcall.gateway.session import Session, named_tools
from longcall.gateway.upstream import Upstream, Upstreams
from longcall.gateway.wrapped_calls import LOG_LEVEL, WrappedCalls, envelope, pass_on
from longcall.runtime.background import Background
from longcall.server import requester
from longcall.server.requester import RequestContext

MAX_ROUNDS = 20
OLDER_RESOURCE_NOT_FOUND = -32002
_ONLY_MODERN = ("resultType", "ttlMs", "cacheScope")
_background = Background()


@dataclass(eq=False)
class _Asker:
    """A request other than a tool call. It cannot become a task, so only the older protocols can ask during it."""

    ctx: RequestContext
    name: str = ""

    def notice(self, method: str, params: Json) -> None:
        _background.spawn(pass_on(self.ctx, method, params))

    async def ask(self, request: Json) -> Json:
        if requester.is_modern(self.ctx):
            raise MCPError(INVALID_REQUEST, "This client can be asked only during a tool call.")
        return await self.ctx.session._request_outbound.send_raw_request(request["method"], request.get("params"))


@dataclass(frozen=True)
class Relay:
    upstreams: Upstreams
    audience: Audience
    calls: WrappedCalls
    introducer: Introducer
    own_tools: Callable[[], Collection[str]]

    async def __call__(self, ctx: RequestContext, call_next: CallNext) -> HandlerResult:
        self.audience.introduce(ctx)
        if ctx.request_id is None and ctx.method == ROOTS_CHANGED:
            for session in self.upstreams.sessions:
                if not session.is_modern:
                    session.peer.notify(ROOTS_CHANGED)
        if ctx.request_id is None or self._is_own(ctx):
            return await call_next(ctx)
        upstream = self.upstreams.of(modern_client=requester.is_modern(ctx))
        match ctx.method:
            case "initialize":
                return await self.introducer.for_initialize(await _own_reply(ctx, call_next), upstream)
            case "server/discover":
                return await self.introducer.for_discover(await _own_reply(ctx, call_next), upstream)
            case "subscriptions/listen":
                return await self._listen(ctx, call_next, upstream)
            case "tools/call":
                result = await self.calls.handle(ctx)
            case "tools/list":
                result = await self._list_tools(ctx, call_next, upstream)
            case "resources/subscribe" | "resources/unsubscribe":
                result = await self._subscribe(ctx, upstream)
            case "logging/setLevel" if (await upstream.session()).is_modern:
                ctx.session._connection.state[LOG_LEVEL], result = (ctx.params or {})["level"], {}
            case _:
                result = await _forward(ctx, upstream)
        return _in_clients_era(ctx, result, upstream.latest)

    def _is_own(self, ctx: RequestContext) -> bool:
        """Whether the gateway answers, as it does for a request that it must refuse."""
        method, params = ctx.method, ctx.params or {}
        if method in methods.SPEC_CLIENT_METHODS:
            try:
                methods.validate_client_request(method, ctx.protocol_version, ctx.params)
            except KeyError:
                return True
        if method == "initialize":
            return False
        return (
            not ctx.session._connection.initialize_accepted
            or method == "ping"
            or method.startswith("tasks/")
            or (method == "tools/call" and params["name"] in self.own_tools())
            or (method == "resources/read" and params["uri"].startswith("longcall://tasks/"))
        )

    async def _list_tools(self, ctx: RequestContext, call_next: CallNext, upstream: Upstream) -> Json:
        session = await upstream.session()
        page = await _forward(ctx, upstream) if "tools" in session.description.capabilities else {"tools": []}
        session.tools |= named_tools(page)
        own = self.own_tools()
        tools = [_as_listed(ctx, tool) for name, tool in named_tools(page).items() if name not in own]
        if not page.get("nextCursor"):
            listed = await _own_reply(ctx, call_next)
            tools += [tool for tool in listed["tools"] if tool["name"] in own]
        return page | {"tools": tools}

    async def _listen(self, ctx: RequestContext, call_next: CallNext, upstream: Upstream) -> HandlerResult:
        with suppress(MCPError):  # the stream also carries the news of stored tasks
            await upstream.session()
        with ExitStack() as subscriptions:
            for uri in (ctx.params or {})["notifications"].get("resourceSubscriptions") or ():
                with suppress(MCPError):
                    await upstream.subscribe(uri)
                    subscriptions.callback(upstream.unsubscribe, uri)
            return await call_next(ctx)

    async def _subscribe(self, ctx: RequestContext, upstream: Upstream) -> Json:
        connection, uri = ctx.session._connection, (ctx.params or {})["uri"]
        uris = self.audience.sessions.get(connection, set())

        def leave() -> None:
            if uri in uris:
                uris.remove(uri)
                upstream.unsubscribe(uri)

        if ctx.method == "resources/unsubscribe":
            leave()
        elif uri not in uris:
            await upstream.subscribe(uri)
            uris.add(uri)
            connection.exit_stack.callback(leave)
        return {}


async def _own_reply(ctx: RequestContext, call_next: CallNext) -> Json:
    reply = await call_next(ctx)
    assert isinstance(reply, dict)
    return reply


async def _forward(ctx: RequestContext, upstream: Upstream) -> Json:
    params, asker = {**(ctx.params or {}), "_meta": envelope(ctx)}, _Asker(ctx)
    for _ in range(MAX_ROUNDS):
        try:
            result = await upstream.request(ctx.method, params, asker)
        except MCPError as error:
            if error.code == OLDER_RESOURCE_NOT_FOUND and requester.is_modern(ctx):
                raise MCPError(INVALID_PARAMS, error.message, error.data) from None
            raise
        if result.get("resultType") != "input_required" or requester.is_modern(ctx):
            await asyncio.sleep(0)  # its notices go first
            return result
        answers = {key: await asker.ask(request) for key, request in (result.get("inputRequests") or {}).items()}
        params.pop("requestState", None)
        params |= {"inputResponses": answers} | {key: result[key] for key in result.keys() & {"requestState"}}
    raise MCPError(INTERNAL_ERROR, f"The wrapped server still asks for input after {MAX_ROUNDS} rounds.")


def _as_listed(ctx: RequestContext, tool: Json) -> Json:
    """Less the older era's task support, which the gateway takes care of."""
    if (tool.get("execution") or {}).get("taskSupport", "forbidden") != "forbidden":
        tool = {key: value for key, value in tool.items() if key != "execution"}
    if _needs_result_wrapper(schema := tool.get("outputSchema"), ctx.protocol_version):
        return tool | {"outputSchema": _wrap_output_schema(schema)}
    return tool


def _in_clients_era(ctx: RequestContext, result: Json, session: Session | None) -> Json:
    meta: Json = result.get("_meta") or {}
    if requester.is_modern(ctx):
        result = {"resultType": "complete", **result}
        if ctx.method in methods.CACHEABLE_METHODS and result["resultType"] == "complete":
            result = {"ttlMs": 0, "cacheScope": "private", **result}
        info = session and session.description.info
        return result | {"_meta": {SERVER_INFO_META_KEY: info, **meta}} if info else result
    result = {key: value for key, value in result.items() if key not in _ONLY_MODERN}
    if SERVER_INFO_META_KEY in meta:
        result["_meta"] = {key: value for key, value in meta.items() if key != SERVER_INFO_META_KEY}
    if ctx.method == "tools/call" and session and "structuredContent" in result:
        schema = session.tools.get((ctx.params or {})["name"], {}).get("outputSchema")
        if _needs_result_wrapper(schema, ctx.protocol_version):
            result["structuredContent"] = {"result": result["structuredContent"]}
    return result
