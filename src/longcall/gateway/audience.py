"""The gateway's clients, for what the wrapped server sends outside any call."""

import asyncio
from collections.abc import Sequence

from mcp.server.connection import Connection
from mcp.server.subscriptions import SubscriptionBus
from mcp.shared.subscriptions import SUBSCRIPTION_ID_META_KEY, ResourceUpdated, event_from_wire
from mcp_types import CLIENT_CAPABILITIES_META_KEY, CLIENT_INFO_META_KEY

from longcall.core.protocol import Json
from longcall.core.questions import LIST_ROOTS
from longcall.gateway.peer import Listener, Peer
from longcall.gateway.session import without_tasks
from longcall.runtime.background import Background
from longcall.server import requester

ROOTS_REQUEST: Json = {"method": LIST_ROOTS, "params": {}}
ROOTS_CHANGED = "notifications/roots/list_changed"
ROOTS_SETTLE_SECONDS = 0.2  # a server takes its roots in beside its other work, and does not say when it has


class Audience:
    def __init__(self, bus: SubscriptionBus) -> None:
        self.is_one_client = False
        self.capabilities: Json = {"elicitation": {"form": {}, "url": {}}, "sampling": {}, "roots": {}}
        """What a server of the older era is told once, for all calls: the one client's own, or else these."""
        self.client_info: Json | None = None
        self.sessions: dict[Connection, set[str]] = {}
        """The clients of the older era, each with the resources that it subscribed to."""
        self.wants_roots = False
        self._bus, self._background = bus, Background()
        self._is_introduced = False
        self._roots: Json = {}
        self._roots_given = asyncio.Event()
        self._roots_waiters = 0

    @property
    def direct_line(self) -> Connection | None:
        """The one client, if it can be asked outside any call."""
        return next(iter(self.sessions), None) if self.is_one_client else None

    def introduce(self, ctx: requester.RequestContext) -> None:
        """Takes note of a client's first request."""
        params = ctx.params or {}
        if ctx.method == "initialize":
            connection = ctx.session._connection
            self.sessions.setdefault(connection, set())
            connection.exit_stack.callback(self.sessions.pop, connection, None)
            declared, info = params.get("capabilities"), params.get("clientInfo")
        elif requester.is_modern(ctx):
            declared, info = map(params.get("_meta", {}).get, (CLIENT_CAPABILITIES_META_KEY, CLIENT_INFO_META_KEY))
            if isinstance(declared, dict) and "roots" in declared:
                declared = declared | {"roots": {"listChanged": True}}
        else:
            return
        if self.is_one_client and not self._is_introduced and isinstance(declared, dict):
            self._is_introduced, self.capabilities, self.client_info = True, without_tasks(declared), info

    def notice(self, method: str, params: Json) -> None:
        if method.startswith("notifications/tasks"):  # the server's own, which the gateway follows
            return
        if event := event_from_wire(method, params):
            self._background.spawn(self._bus.publish(event))
        if SUBSCRIPTION_ID_META_KEY in params.get("_meta", {}):
            params = {key: value for key, value in params.items() if key != "_meta"}
        for connection, uris in self.sessions.items():
            # A server may report a part of the resource that was subscribed to.
            is_unwanted = isinstance(event, ResourceUpdated) and not event.uri.startswith(tuple(uris))
            if connection.initialized.is_set() and not is_unwanted:
                self._background.spawn(connection.notify(method, params or None))

    async def ask_directly(self, request: Json) -> Json:
        connection = self.direct_line
        assert connection is not None
        await connection.initialized.wait()
        return await connection.send_raw_request(request["method"], request["params"] or None)

    async def roots(self, running: Sequence[Listener]) -> Json:
        """The one client's. On the current protocol it can be asked only in reply to a call, which may have to come."""
        if self.direct_line:
            return await self.ask_directly(ROOTS_REQUEST)
        if running and not self._roots_given.is_set():
            return await running[-1].ask(ROOTS_REQUEST)
        self.wants_roots = not self._roots_given.is_set()
        self._roots_waiters += 1
        try:
            await self._roots_given.wait()
        finally:
            self._roots_waiters -= 1
        return self._roots

    async def give_roots(self, response: Json | None, peer: Peer) -> None:
        self.wants_roots = False
        self._roots = response if response and "roots" in response else {"roots": []}
        if not self._roots_waiters:  # the server gave up waiting
            peer.notify(ROOTS_CHANGED)
        self._roots_given.set()
        await asyncio.sleep(ROOTS_SETTLE_SECONDS)
