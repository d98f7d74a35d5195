"""JSON-RPC with the wrapped server. It reads no more of a message than it must, and sends nothing twice.

What the server sends of its own accord is matched with a request of ours where that is certain: by its progress token,
or by the HTTP reply that it came in. Otherwise all that is known is which requests were running: the suspects.

A server need not confirm a cancellation, nor heed it. So a cancelled call that has not replied stays a suspect for
questions as long as the session lasts, and only a new session is rid of it.
"""

import asyncio
import itertools
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, Protocol

import anyio
from mcp.shared._error_metadata import ErrorMetadata
from mcp.shared.dispatcher import coerce_request_id
from mcp.shared.exceptions import MCPError, SessionNotFoundError
from mcp.shared.message import ClientMessageMetadata, SessionMessage
from mcp_types import (
    INTERNAL_ERROR,
    INVALID_REQUEST,
    ErrorData,
    JSONRPCError,
    JSONRPCMessage,
    JSONRPCNotification,
    JSONRPCRequest,
    JSONRPCResponse,
    RequestId,
)

from longcall.core.protocol import Json
from longcall.runtime.background import Background, log

PROGRESS, CANCELLED = "notifications/progress", "notifications/cancelled"
CANCELLED_SILENCE_SECONDS = 5
"""Nobody waits for a cancelled call once it has been silent for this long. It is abandoned."""
RESTARTED = "The wrapped server's session was ended, since a cancelled call had not replied and might still ask."
_MAY_ASK = {"tools/call", "prompts/get", "resources/read", "tasks/result"}
_sending: ContextVar[RequestId | None] = ContextVar("longcall upstream request", default=None)


class UpstreamLost(MCPError):
    """No reply came. The request may or may not have had its effect."""


class Ambiguous(MCPError):
    """The server's question is refused, because more than one call may have asked it."""


class Listener(Protocol):
    """Whoever made a request, for what the server sends before its reply."""

    name: str

    def notice(self, method: str, params: Json) -> None: ...

    async def ask(self, request: Json) -> Json: ...


Suspects = list[Listener | None]
"""Oldest first. None stands for a call that was cancelled."""


@dataclass(slots=True)
class _Pending:
    reply: asyncio.Future[Json]
    listener: Listener | None
    may_ask: bool
    silence: asyncio.TimerHandle | None = None


class Peer:
    def __init__(
        self,
        on_notice: Callable[[str, Json], None],
        on_request: Callable[[Json, Suspects, bool], Awaitable[Json]],
    ) -> None:
        """`on_request` also learns whether the transport itself named the one suspect."""
        self._on_notice, self._on_request = on_notice, on_request
        self._ids = itertools.count(1)
        self._pending: dict[RequestId | None, _Pending] = {}
        self._abandoned: set[RequestId | None] = set()
        self._calls = 0
        self._answering: dict[RequestId | None, asyncio.Task[None]] = {}
        self._outbox: asyncio.Queue[SessionMessage] = asyncio.Queue()
        self._background = Background()
        self._settled = asyncio.Event()
        self.headers: dict[str, str] = {}
        self.ending: str | None = None
        self.ended = asyncio.Event()

    @property
    def is_clear(self) -> bool:
        """Whether a call that is sent now would be the only suspect."""
        return not (self._is_busy or self._abandoned)

    @property
    def _is_busy(self) -> bool:
        return bool(self._calls or self._suspects_of(None))

    async def clear(self) -> None:
        """Waits for the running calls. If an abandoned one is left, ends the session once nothing is lost with it."""
        while not self.ending and (self._is_busy or (self._abandoned and self._pending)):
            self._settled.clear()
            await self._settled.wait()
        if self._abandoned:
            self.end(RESTARTED)

    @contextmanager
    def calling(self) -> Iterator[None]:
        """Surrounds a tool call, which has no request open at times if the server has made it a task."""
        self._calls += 1
        try:
            yield
        finally:
            self._calls -= 1
            self._settled.set()

    async def request(
        self, method: str, params: Json, listener: Listener | None = None, headers: dict[str, str] | None = None
    ) -> Json:
        """The result. Cancelling this cancels the request."""
        if self.ending:
            raise UpstreamLost(INTERNAL_ERROR, self.ending)
        number = next(self._ids)
        if listener:
            params = {**params, "_meta": {**params.get("_meta", {}), "progressToken": number}}
        self._pending[number] = pending = _Pending(asyncio.Future(), listener, method in _MAY_ASK)
        self._send(JSONRPCRequest(jsonrpc="2.0", id=number, method=method, params=params), headers)
        try:
            return await pending.reply
        except asyncio.CancelledError:
            if number in self._pending:
                pending.listener = None
                self._abandon_when_silent(number)
                if method not in ("initialize", "server/discover"):
                    self.notify(CANCELLED, {"requestId": number})
            raise

    def notify(self, method: str, params: Json | None = None) -> None:
        self._send(JSONRPCNotification(jsonrpc="2.0", method=method, params=params or {}))

    async def run(self, reading: Any, writing: Any) -> None:
        """Returns when the streams end, or once `end` was called and what was queued has been sent."""
        async with anyio.create_task_group() as group:

            async def read() -> None:
                async for item in reading:
                    if isinstance(item, SessionMessage):
                        context = getattr(reading, "last_context", None)
                        self._receive(item, context and context.get(_sending))
                group.cancel_scope.cancel()

            group.start_soon(read)
            group.start_soon(self._write, writing)
            await self.ended.wait()
            with anyio.move_on_after(1):
                await self._outbox.join()
            group.cancel_scope.cancel()

    def end(self, why: str) -> None:
        if self.ending is None:
            self.ending = why
            self._settled.set()
            self.ended.set()
            for number in list(self._pending):
                self._settle(number, UpstreamLost(INTERNAL_ERROR, why))
            for answering in self._answering.values():
                answering.cancel()

    def _send(self, message: JSONRPCMessage, headers: dict[str, str] | None = None) -> None:
        self._outbox.put_nowait(SessionMessage(message, ClientMessageMetadata(headers=self.headers | (headers or {}))))

    async def _write(self, writing: Any) -> None:
        while item := await self._outbox.get():
            # The SDK's HTTP transport reads a request's reply in a copy of the context that sent it.
            _sending.set(item.message.id if isinstance(item.message, JSONRPCRequest) else None)
            await writing.send(item)
            self._outbox.task_done()

    def _receive(self, item: SessionMessage, came_with: RequestId | None) -> None:
        match message := item.message:
            case JSONRPCResponse():
                self._settle(coerce_request_id(message.id), message.result)
            case JSONRPCError():
                self._settle(message.id and coerce_request_id(message.id), _error_of(message.error, item.metadata))
            case JSONRPCNotification():
                try:
                    self._take_notice(message.method, message.params or {}, came_with)
                except (TypeError, ValueError) as error:  # it must not end the session, with all its calls
                    log.warning("The wrapped server sent a malformed %.60s: %r", message.method, error)
            case JSONRPCRequest():
                suspects = self._suspects_of(came_with)  # now, before a later message can change them
                if came_with is None and self._abandoned:
                    suspects.insert(0, None)
                answering = self._answer(message, suspects, came_with is not None)
                self._answering[message.id] = self._background.spawn(answering)

    def _take_notice(self, method: str, params: Json, came_with: RequestId | None) -> None:
        subject = params.get("progressToken" if method == PROGRESS else "requestId")
        subject = subject if isinstance(subject, int | str) else None
        if method == CANCELLED:
            if answering := self._answering.pop(subject, None):
                answering.cancel()
        elif method == PROGRESS:
            if (pending := self._pending.get(subject)) and pending.listener:
                pending.listener.notice(method, params)
            elif pending and pending.silence:
                self._abandon_when_silent(subject)
        else:
            suspects = self._suspects_of(came_with) if method == "notifications/message" else []
            (suspects[0].notice if len(suspects) == 1 and suspects[0] else self._on_notice)(method, params)

    def _suspects_of(self, came_with: RequestId | None) -> Suspects:
        if came_with is None:
            return [pending.listener for pending in self._pending.values() if pending.may_ask]
        return [pending.listener if (pending := self._pending.get(came_with)) else None]

    async def _answer(self, message: JSONRPCRequest, suspects: Suspects, is_certain: bool) -> None:
        request = {"method": message.method, "params": message.params or {}}
        try:
            result = await self._on_request(request, suspects, is_certain)
            self._send(JSONRPCResponse(jsonrpc="2.0", id=message.id, result=result))
        except Exception as error:
            if isinstance(error, Ambiguous) and None in suspects:  # or every later question would be refused too
                self._background.spawn(self.clear())
            if not isinstance(error, MCPError):
                log.warning("A %.60s request of the wrapped server was refused: %r", message.method, error)
            refusal = error if isinstance(error, MCPError) else MCPError(INVALID_REQUEST, str(error))
            self._send(JSONRPCError(jsonrpc="2.0", id=message.id, error=refusal.error))
        finally:
            self._answering.pop(message.id, None)

    def _abandon_when_silent(self, number: RequestId | None) -> None:
        def abandon() -> None:
            if self._pending.pop(number, None) and pending.may_ask:
                self._abandoned.add(number)
            self._settled.set()

        pending = self._pending[number]
        if pending.silence:
            pending.silence.cancel()
        pending.silence = asyncio.get_running_loop().call_later(CANCELLED_SILENCE_SECONDS, abandon)

    def _settle(self, number: RequestId | None, outcome: Json | MCPError) -> None:
        pending = self._pending.pop(number, None)
        self._abandoned.discard(number)
        self._settled.set()
        if pending is None or pending.reply.done():
            return
        if isinstance(outcome, MCPError):
            pending.reply.set_exception(outcome)
        else:
            pending.reply.set_result(outcome)


def _error_of(error: ErrorData, metadata: object) -> MCPError:
    """The server's own error, or with metadata the transport's."""
    if not isinstance(metadata, ErrorMetadata):
        return MCPError.from_error_data(error)
    if metadata.error_type is SessionNotFoundError:
        return SessionNotFoundError.from_error_data(error)
    cause = str(metadata.cause or "") or error.message
    return UpstreamLost(INTERNAL_ERROR, f"The wrapped server did not reply: {cause}")
