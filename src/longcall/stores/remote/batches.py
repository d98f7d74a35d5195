"""Requests that arrive while one is under way share the next round trip, and so the database's next fsync."""

import asyncio
from collections import deque
from collections.abc import Awaitable, Callable, Sequence
from contextvars import Context
from typing import Generic, TypeVar

from longcall.core.errors import StoreUnavailable

Request = TypeVar("Request")
Reply = TypeVar("Reply")
MOST_REQUESTS = 100
MOST_BYTES = 512 * 1024


class Batches(Generic[Request, Reply]):
    def __init__(self, send: Callable[[list[Request]], Awaitable[Sequence[Reply]]]) -> None:
        self._send = send
        self._waiting: deque[tuple[Request, int, asyncio.Future[Reply]]] = deque()
        self._sender: asyncio.Task[None] | None = None

    def submit(self, request: Request, size: int = 0) -> asyncio.Future[Reply]:
        loop = asyncio.get_running_loop()
        done: asyncio.Future[Reply] = loop.create_future()
        self._waiting.append((request, size, done))
        if self._sender is None:
            self._sender = loop.create_task(self._send_all(), context=Context())
        return done

    async def finish(self, seconds: float) -> None:
        if sender := self._sender:
            await asyncio.wait([sender], timeout=seconds)
            await stop(sender)

    async def _send_all(self) -> None:
        replies: list[asyncio.Future[Reply]] = []
        try:
            while self._waiting:
                requests, replies = self._take()
                try:
                    for done, reply in zip(replies, await self._send(requests), strict=True):
                        if not done.done():
                            done.set_result(reply)
                except Exception as error:
                    _fail(replies, error)
                    if isinstance(error.__cause__, TimeoutError):  # or each batch in line would wait one out in turn
                        _fail([done for *_, done in self._waiting], StoreUnavailable(*error.args))
                        self._waiting.clear()
        finally:
            self._sender = None
            for done in (*replies, *(done for *_, done in self._waiting)):
                done.cancel()

    def _take(self) -> tuple[list[Request], list[asyncio.Future[Reply]]]:
        requests: list[Request] = []
        replies, room = [], MOST_BYTES
        while self._waiting and len(requests) < MOST_REQUESTS and (not requests or self._waiting[0][1] <= room):
            request, size, done = self._waiting.popleft()
            requests.append(request)
            replies.append(done)
            room -= size
        return requests, replies


async def stop(task: asyncio.Task[None]) -> None:
    """Before Python 3.12, `asyncio.wait_for`, which the drivers use, can swallow a cancellation."""
    while task.cancel():
        await asyncio.wait([task], timeout=0.05)


def _fail(replies: Sequence[asyncio.Future[Reply]], error: Exception) -> None:
    for done in replies:
        if not done.done():
            done.set_exception(error)
