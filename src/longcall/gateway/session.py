"""One process of the wrapped server, or one HTTP session with it, in whichever protocol era it speaks."""

import asyncio
from collections.abc import Collection
from contextlib import suppress
from importlib.metadata import version as installed_version

import msgspec
from mcp.shared.exceptions import MCPError
from mcp.shared.inbound import encode_header_value, mcp_param_headers, x_mcp_header_map
from mcp_types import (
    CLIENT_CAPABILITIES_META_KEY,
    CLIENT_INFO_META_KEY,
    INTERNAL_ERROR,
    LOG_LEVEL_META_KEY,
    PROTOCOL_VERSION_META_KEY,
    SERVER_INFO_META_KEY,
)
from mcp_types.version import LATEST_HANDSHAKE_VERSION

from longcall.client.servers import HttpServer, Server
from longcall.client.transports import http_transport
from longcall.core.protocol import EXTENSION, PROTOCOL_VERSION, Json
from longcall.gateway.peer import Listener, Peer, UpstreamLost
from longcall.gateway.upstream_process import UpstreamEnded, process_transport

CONNECT_SECONDS = 30
PROBE_SECONDS = 5  # an older server may ignore a request that comes before `initialize`
MAX_TOOL_PAGES = 100
OWN_INFO = {"name": "longcall-wrap", "version": installed_version("longcall")}
_ENVELOPE = {PROTOCOL_VERSION_META_KEY, CLIENT_INFO_META_KEY, CLIENT_CAPABILITIES_META_KEY, LOG_LEVEL_META_KEY}
_NAMED_BY = {"tools/call": "name", "prompts/get": "name", "resources/read": "uri"} | dict.fromkeys(
    ("tasks/get", "tasks/update", "tasks/cancel"), "taskId"
)


class Description(msgspec.Struct):
    info: Json = {}
    capabilities: Json = {}
    instructions: str | None = None


class Session:
    def __init__(self, server: Server, peer: Peer) -> None:
        self.server, self.peer = server, peer
        self.is_modern = False
        self.description = Description()
        self.tools: dict[str, Json] = {}
        self.listening: asyncio.Task[None] | None = None

    @property
    def hands_out_tasks(self) -> bool:
        return self.is_modern and EXTENSION in (self.description.capabilities.get("extensions") or {})

    async def run(self) -> None:
        """Holds the transport open until either side ends it."""
        server, why = self.server, "closed the connection."
        try:
            async with (
                http_transport(server, None, CONNECT_SECONDS, lambda: None)
                if isinstance(server, HttpServer)
                else process_transport(server)
            ) as streams:
                try:
                    await self.peer.run(*streams)
                except Exception as error:  # before the transport's slow clean-up, so that no call is sent meanwhile
                    self.peer.end(f"The wrapped server {_how_it_ended(error)}")
        except Exception as error:
            why = _how_it_ended(error)
        finally:
            self.peer.end(f"The wrapped server {why}")

    def close(self) -> None:
        self.peer.end("The connection to the wrapped server was closed.")

    async def greet(self, modern_first: bool, capabilities: Json, client_info: Json | None) -> None:
        """Settles on the era that is asked for if the server has it, and else on the other."""
        hello = {"protocolVersion": LATEST_HANDSHAKE_VERSION, "capabilities": capabilities}
        probe = asyncio.ensure_future(self._discover(capabilities)) if modern_first else None
        try:
            if probe and (await asyncio.wait([probe], timeout=PROBE_SECONDS))[0] and probe.result():
                self._adopt_modern(probe.result())
                return
            try:
                welcome = await self.peer.request("initialize", hello | {"clientInfo": client_info or OWN_INFO})
            except MCPError as refusal:
                if isinstance(refusal, UpstreamLost) or not (found := await (probe or self._discover(capabilities))):
                    raise
                self._adopt_modern(found)
                return
        finally:
            if probe and not probe.cancel():
                probe.exception()
        self._adopt(welcome, welcome.get("serverInfo"), str(welcome.get("protocolVersion")))
        self.peer.notify("notifications/initialized")

    async def request(self, method: str, params: Json, listener: Listener | None = None) -> Json:
        """`params` carries the client's description of itself as the current protocol does, whatever the era."""
        meta: Json = params.get("_meta") or {}
        if self.is_modern:
            return await self._request_modern(method, params, listener)
        plain = {key: value for key, value in params.items() if key not in ("_meta", "inputResponses", "requestState")}
        if kept := {key: value for key, value in meta.items() if key not in _ENVELOPE}:
            plain["_meta"] = kept
        return await self.peer.request(method, plain, listener)

    async def load_tools(self, capabilities: Json) -> None:
        tools: dict[str, Json] = {}
        params: Json = {"_meta": {CLIENT_CAPABILITIES_META_KEY: capabilities}}
        with suppress(MCPError):
            for _ in range(MAX_TOOL_PAGES if "tools" in self.description.capabilities else 0):
                page = await self.request("tools/list", params)
                tools |= named_tools(page)
                if not (cursor := page.get("nextCursor")):
                    break
                params["cursor"] = cursor
            self.tools = tools

    async def listen(self, uris: Collection[str], given_up: asyncio.Event) -> None:
        """Keeps the current protocol's stream of change notifications open, if the server has one."""
        wanted: Json = {
            f"{kind}ListChanged": True
            for kind in ("tools", "prompts", "resources")
            if (self.description.capabilities.get(kind) or {}).get("listChanged")
        } | ({"resourceSubscriptions": list(uris)} if uris else {})
        while wanted and not self.peer.ending:
            try:
                await self.request("subscriptions/listen", {"notifications": wanted})
            except UpstreamLost:
                pass
            except MCPError:
                break
            await asyncio.sleep(1)
        given_up.set()

    async def _request_modern(self, method: str, params: Json, listener: Listener | None) -> Json:
        meta = {key: value for key, value in (params.get("_meta") or {}).items() if value is not None}
        declared = without_tasks(meta.get(CLIENT_CAPABILITIES_META_KEY) or {})
        if self.hands_out_tasks:
            declared["extensions"] = {**declared.get("extensions", {}), EXTENSION: {}}
        meta |= {PROTOCOL_VERSION_META_KEY: PROTOCOL_VERSION, CLIENT_CAPABILITIES_META_KEY: declared}
        headers = self._routing_headers(method, params) if isinstance(self.server, HttpServer) else None
        return await self.peer.request(method, params | {"_meta": meta}, listener, headers)

    def _routing_headers(self, method: str, params: Json) -> dict[str, str]:
        headers = {"mcp-protocol-version": PROTOCOL_VERSION, "mcp-method": method}
        if isinstance(name := params.get(_NAMED_BY.get(method, "")), str):
            headers["mcp-name"] = encode_header_value(name)
            if method == "tools/call" and name in self.tools:
                header_map = x_mcp_header_map(self.tools[name].get("inputSchema"))
                headers |= mcp_param_headers(header_map, params.get("arguments") or {})
        return headers

    async def _discover(self, capabilities: Json) -> Json:
        """The server's description of itself, or nothing if it does not speak the current protocol."""
        meta = {CLIENT_INFO_META_KEY: OWN_INFO, CLIENT_CAPABILITIES_META_KEY: capabilities}
        try:
            found = await self._request_modern("server/discover", {"_meta": meta}, None)
        except UpstreamLost:
            raise
        except MCPError:
            return {}
        return found if PROTOCOL_VERSION in (found.get("supportedVersions") or ()) else {}

    def _adopt_modern(self, found: Json) -> None:
        self.is_modern = True
        self._adopt(found, (found.get("_meta") or {}).get(SERVER_INFO_META_KEY), PROTOCOL_VERSION)

    def _adopt(self, welcome: Json, info: Json | None, version: str) -> None:
        if not isinstance(capabilities := welcome.get("capabilities"), dict):
            raise MCPError(INTERNAL_ERROR, "Its first reply names no capabilities.")
        self.description = Description(info or {}, capabilities, welcome.get("instructions"))
        self.peer.headers["mcp-protocol-version"] = version


def named_tools(page: Json) -> dict[str, Json]:
    return {tool["name"]: tool for tool in page.get("tools") or () if isinstance(tool, dict) and "name" in tool}


def without_tasks(capabilities: Json) -> Json:
    """Tasks, of either era, are between the gateway and each side."""
    kept = {key: value for key, value in capabilities.items() if key not in ("tasks", "extensions")}
    extensions = {key: value for key, value in (capabilities.get("extensions") or {}).items() if key != EXTENSION}
    return kept | ({"extensions": extensions} if extensions else {})


def _how_it_ended(error: BaseException) -> str:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return str(error) if isinstance(error, UpstreamEnded) else f"did not reply: {str(error) or type(error).__name__}"
