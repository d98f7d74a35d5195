"""`Gateway`: a `TaskServer` whose tools are another server's."""

import re
import shutil
from collections.abc import AsyncIterator, Collection
from contextlib import asynccontextmanager
from functools import partial
from pathlib import PurePath
from typing import Any
from urllib.parse import urlsplit

from mcp.shared.exceptions import MCPError

from longcall.client.servers import HttpServer, Server, StdioServer
from longcall.core.errors import ConfigurationError
from longcall.core.protocol import Json
from longcall.dispatch.local import LocalDispatcher
from longcall.gateway.audience import Audience
from longcall.gateway.introduction import Introducer
from longcall.gateway.relay import Relay
from longcall.gateway.rules import Rules
from longcall.gateway.session import Session
from longcall.gateway.upstream import Era, Upstream, Upstreams
from longcall.gateway.wrapped_calls import WrappedCalls
from longcall.gateway.wrapped_tools import WrappedTools
from longcall.runtime.background import log
from longcall.runtime.dispatcher import Dispatcher
from longcall.runtime.tool import TaskTool
from longcall.stores import Store
from longcall.task_server import TaskServer


class _StartsHere(LocalDispatcher):
    """A call is running in this process by the time it is stored, so it cannot queue or go to another."""

    def starts_here(self, tool: TaskTool, owner: str) -> bool:
        return True


class Gateway(TaskServer[None]):
    def __init__(
        self, server: Server, rules: Rules | None = None, *, era: Era | None = None, name: str = "", **options: Any
    ) -> None:
        """Takes `TaskServer`'s options too. With `era`, that is tried first whatever the client speaks."""
        super().__init__(name or _name_of(server), lifespan=self._closing, dispatch="local", **options)
        self._wrapped, self._rules = server, rules or Rules()
        self._warned_of: set[str] = set()
        self._task_tools = {tool.name for tool in self._tool_manager.list_tools()}
        self._audience = audience = Audience(self._subscriptions)
        self._upstreams = upstreams = Upstreams(
            partial(Upstream, server, audience=audience, on_tools=self._take_tools), era
        )
        self._specs = tools = WrappedTools(upstreams, self._rules, self._holds.pass_on_log)
        calls = WrappedCalls(self._running, self._holds, tools, self._rules, upstreams, audience)
        introducer = Introducer(lambda: self._running().store.folder / f"{server.fingerprint}.json")
        self.middleware.append(Relay(upstreams, audience, calls, introducer, self._own_tools))
        self._lowlevel_server.get_tool_input_schema = self._input_schema

    def new_dispatcher(self) -> Dispatcher:
        return _StartsHere()

    def new_store(self) -> Store:
        """The same one whatever the gateway's options and the server's credentials, which change over time."""
        self._identity[:] = [self._wrapped.fingerprint, "stdio" if self._is_stdio else "http"]
        return super().new_store()

    async def _check_start(self) -> None:
        await super()._check_start()
        self._audience.is_one_client = self._is_stdio
        if isinstance(self._wrapped, StdioServer) and not shutil.which(self._wrapped.command):
            raise ConfigurationError(f"There is no program {self._wrapped.command!r} that can be run.")
        if not self._is_stdio:  # over stdio it waits for the client, so as to tell the server what that can do
            try:
                await self._upstreams.of(modern_client=True).session()
            except MCPError as error:
                await self._upstreams.close()
                raise ConfigurationError(error.message) from None

    @asynccontextmanager
    async def _closing(self, _: object) -> AsyncIterator[None]:
        try:
            yield
        finally:
            await self._upstreams.close()

    def _own_tools(self) -> Collection[str]:
        """The task tools, less those whose names the wrapped server uses for something else."""
        own = self._task_tools
        for session in self._upstreams.sessions:
            if not own <= session.tools.keys():  # with all three it is another longcall, whose tasks are followed
                own = {name for name in own if name not in session.tools}
        return own

    def _take_tools(self, session: Session) -> None:
        for name in session.tools:
            self._specs[name]  # so that the dispatcher looks for its stored tasks
        self._holds._has_task_tools = "task_wait" in self._own_tools()
        if info := session.description.info:
            self._lowlevel_server._server_info_stamp_source = info
        for pattern in self._rules.unused(session.tools) - self._warned_of:
            self._warned_of.add(pattern)
            log.warning("The pattern %r matches none of the server's tools: %s", pattern, ", ".join(session.tools))

    def _input_schema(self, name: str) -> Json | None:
        tools = (session.tools[name] for session in self._upstreams.sessions if name in session.tools)
        return next((tool.get("inputSchema") for tool in tools), None)


def _name_of(server: Server) -> str:
    """Readable, and different for each wrapped server, since servers with one name share their tasks."""
    label = str(urlsplit(server.url).hostname) if isinstance(server, HttpServer) else PurePath(server.command).stem
    return f"wrap-{re.sub(r'[^A-Za-z0-9.]+', '-', label)}-{server.fingerprint[:8]}"
