"""A server in this process, on a store of its own, that comes back after a crash."""

import asyncio
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

from mcp import Client
from mcp.client.extension import ClientExtension, ResultClaim
from mcp.client.session import ElicitationFnT
from mcp.shared.exceptions import MCPError
from mcp_types import CallToolResult

from longcall.client.wire import Handle, TaskState
from longcall.core.errors import LeaseLost
from longcall.core.protocol import EXTENSION
from longcall.task_server import TaskServer
from longcall.testing.store import SandboxStore

T = TypeVar("T")


class Started(CallToolResult):
    """Carries a handle out through `Client.call_tool`, which would otherwise wait for the task's end."""

    task_id: str
    is_error: bool = True  # so that the client does not check it against the tool's output schema


class _TakeHandles(ClientExtension):
    identifier = EXTENSION

    def claims(self) -> list[ResultClaim[Any]]:
        async def resolve(handle: Handle, context: object) -> CallToolResult:
            return Started(content=[], task_id=TaskState.from_handle(handle).task_id)

        return [ResultClaim(result_type="task", model=Handle, resolve=resolve)]


class Host:
    def __init__(self, server: TaskServer[Any], path: Path, elicit: ElicitationFnT) -> None:
        self.server = server
        self.store = SandboxStore(path, server.name, self._freeze)
        self._elicit = elicit
        self._turn = asyncio.Lock()
        self._life: asyncio.Task[None] | None = None

    async def use(self, request: Callable[[Client], Awaitable[T]]) -> T:
        """Makes the request to a running server, and again if a crash refused it."""
        async with self._turn:
            while True:
                if self.store.dead or self._life is None:
                    await self._end_life()
                    await self._begin_life()
                try:
                    return await request(self._client)
                except (MCPError, LeaseLost):
                    if not self.store.dead:
                        raise

    async def stop(self, successor: TaskServer[Any] | None = None) -> None:
        async with self._turn:
            if self._life:
                self.store.die()
            await self._end_life()
            self.server = successor or self.server

    def _freeze(self) -> None:
        """As in a real crash, nothing that running code does from now on counts."""
        worker = self.server._running().worker
        worker.only_tools = ()
        for run in list(worker.runs):
            run.seal(None)

    async def _begin_life(self) -> None:
        self.store.dead = False
        self._ending = asyncio.Event()
        ready: asyncio.Future[Client] = asyncio.Future()
        life = asyncio.create_task(self._live(ready))
        either: list[asyncio.Future[Any]] = [ready, life]
        await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
        if life.done():
            life.result()
        self._life, self._client = life, ready.result()

    async def _end_life(self) -> None:
        if life := self._life:
            self._life = None
            self._ending.set()
            await life

    async def _live(self, ready: asyncio.Future[Client]) -> None:
        """Has a task of its own, since a client must be closed by the task that opened it."""
        with self._rigged():
            async with Client(self.server, extensions=[_TakeHandles()], elicitation_callback=self._elicit) as client:
                ready.set_result(client)
                await self._ending.wait()

    @contextmanager
    def _rigged(self) -> Iterator[None]:
        server = self.server
        if server._service is not None:
            raise RuntimeError(f"The server {server.name!r} is already running, so it cannot be put in a sandbox.")
        before, served = (server.store, server.dispatch, server.task_settings), dict(server._served)
        server.store, server.dispatch = self.store, "local"
        server.task_settings = replace(server.task_settings, linger_seconds=0)
        server._served.update({name: replace(tool, inline_seconds=0) for name, tool in served.items()})
        try:
            yield
        finally:
            server.store, server.dispatch, server.task_settings = before
            server._served.update({name: tool for name, tool in served.items() if name in server._served})
