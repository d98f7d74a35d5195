"""The wrapped server as the rest of the gateway sees it: connected when needed, and again after it has died."""

import asyncio
import dataclasses
from collections import Counter
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from typing import Literal

from mcp.shared.exceptions import MCPError, SessionNotFoundError
from mcp_types import INTERNAL_ERROR

from longcall.client.servers import HttpServer, Server
from longcall.core.protocol import Json
from longcall.gateway.attribution import Attribution
from longcall.gateway.audience import Audience
from longcall.gateway.peer import Listener, Peer, UpstreamLost
from longcall.gateway.session import Session
from longcall.runtime.background import Background, log

Era = Literal["current", "2025"]
START_SECONDS = 120  # `npx` and `uvx` may have to download the server first
LIST_SECONDS = 10
ACKNOWLEDGE_SECONDS = 2
STOP_SECONDS = 8


class Upstream:
    """One shared session at a time, in the era that is preferred if the server has it."""

    def __init__(self, server: Server, era: Era, audience: Audience, on_tools: Callable[[Session], None]) -> None:
        self.era, self._server, self._audience, self._on_tools = era, server, audience, on_tools
        self.attribution = Attribution(audience)
        self.latest: Session | None = None
        self._is_closed = False
        self._connecting: asyncio.Task[Session] | None = None
        self._sessions: dict[Session, asyncio.Task[None]] = {}
        self._uris: Counter[str] = Counter()
        self._acknowledged = asyncio.Event()
        self._background = Background()

    async def session(self) -> Session:
        if self.latest and not self.latest.peer.ending:
            return self.latest
        if self._connecting is None or self._connecting.done():
            self._connecting = self._background.spawn(self._connect_shared())
            self._connecting.add_done_callback(lambda done: done.cancelled() or done.exception())
        return await asyncio.shield(self._connecting)

    async def request(self, method: str, params: Json, listener: Listener | None = None) -> Json:
        session = await self.session()
        try:
            return await session.request(method, params, listener)
        except SessionNotFoundError:  # it was turned away unread, so this is no repeat
            session.close()
            return await (await self.session()).request(method, params, listener)

    @asynccontextmanager
    async def own_session(self) -> AsyncIterator[Session]:
        session = await self._connect()
        try:
            yield session
        finally:
            session.close()

    async def subscribe(self, uri: str) -> None:
        session = await self.session()
        if not session.is_modern:
            await self.request("resources/subscribe", {"uri": uri})
        self._uris[uri] += 1
        if session.is_modern and self._uris[uri] == 1:
            await self._listen(session)

    def unsubscribe(self, uri: str) -> None:
        self._uris -= Counter([uri])
        if uri not in self._uris and (session := self.latest) and not session.peer.ending:
            leave = self._listen(session) if session.is_modern else _try(session, "resources/unsubscribe", uri)
            self._background.spawn(leave)

    async def close(self) -> None:
        self._is_closed = True
        for session in self._sessions:
            session.close()
        if self._sessions:
            await asyncio.wait(self._sessions.values(), timeout=STOP_SECONDS)
        await self._background.finish(0)

    async def _connect_shared(self) -> Session:
        if self.latest:
            log.warning("%s\nConnecting to it again.", self.latest.peer.ending)
            if not isinstance(self._server, HttpServer) and (stopping := self._sessions.get(self.latest)):
                await asyncio.wait([stopping], timeout=STOP_SECONDS)  # it may hold a port or a lock
        session = await self._connect()
        if session.is_modern:
            await self._listen(session)
        else:
            for uri in list(self._uris):
                await _try(session, "resources/subscribe", uri)
        self.latest = session
        self._on_tools(session)
        return session

    async def _connect(self) -> Session:
        server, modern_first = self._server, self.era == "current"
        try:
            return await self._open(server, modern_first)
        except TimeoutError:
            raise UpstreamLost(INTERNAL_ERROR, f"The wrapped server did not start within {START_SECONDS} s.") from None
        except MCPError as error:
            is_lost = isinstance(error, UpstreamLost)
            with suppress(MCPError, TimeoutError):
                if isinstance(server, HttpServer) and not is_lost:
                    return await self._open(dataclasses.replace(server, sse=True), False)
                if modern_first and not isinstance(server, HttpServer):  # some old servers crash on an unknown request
                    return await self._open(server, False)
            if is_lost:
                raise
            raise UpstreamLost(INTERNAL_ERROR, f"{server} does not answer as an MCP server: {error.message}") from None

    async def _open(self, server: Server, modern_first: bool) -> Session:
        if self._is_closed:
            raise UpstreamLost(INTERNAL_ERROR, "The gateway is shutting down.")
        session = Session(server, Peer(self._take_notice, self.attribution.answer))
        self._sessions[session] = running = self._background.spawn(session.run())
        running.add_done_callback(lambda _: self._sessions.pop(session))
        try:
            async with asyncio.timeout(START_SECONDS):
                await session.greet(modern_first, self._audience.capabilities, self._audience.client_info)
            await self._load_tools(session)
        except BaseException:
            session.close()
            raise
        if not session.is_modern:
            self._server, self.era = server, "2025"
        return session

    async def _load_tools(self, session: Session) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(LIST_SECONDS):
                await session.load_tools(self._audience.capabilities)
        if session is self.latest:
            self._on_tools(session)

    async def _listen(self, session: Session) -> None:
        """Opens a stream for the present subscriptions before it closes the last, so that no change is missed."""
        earlier, self._acknowledged = session.listening, (acknowledged := asyncio.Event())
        session.listening = self._background.spawn(session.listen(list(self._uris), acknowledged))
        try:
            with suppress(TimeoutError):
                await asyncio.wait_for(acknowledged.wait(), ACKNOWLEDGE_SECONDS)
        finally:
            if earlier:
                earlier.cancel()

    def _take_notice(self, method: str, params: Json) -> None:
        if method == "notifications/subscriptions/acknowledged":
            self._acknowledged.set()
            return
        if method == "notifications/tools/list_changed":
            for session in self._sessions:
                self._background.spawn(self._load_tools(session))
        self._audience.notice(method, params)


class Upstreams:
    """A client reaches the server in its own era where the server has it, so tools behave as they do unwrapped."""

    def __init__(self, make: Callable[[Era], Upstream], era: Era | None) -> None:
        self._make, self._forced = make, era
        self._made: dict[Era, Upstream] = {}

    @property
    def sessions(self) -> list[Session]:
        return [upstream.latest for upstream in self._made.values() if upstream.latest]

    def of(self, *, modern_client: bool) -> Upstream:
        era = self._forced or ("current" if modern_client else "2025")
        for upstream in self._made.values():
            if upstream.era == era:
                return upstream
        if era not in self._made:
            self._made[era] = self._make(era)
        return self._made[era]

    async def close(self) -> None:
        await asyncio.gather(*(upstream.close() for upstream in self._made.values()))


async def _try(session: Session, method: str, uri: str) -> None:
    with suppress(MCPError):
        await session.request(method, {"uri": uri})
