"""Keeps the tasks of one server covered by `subscriptions/listen` streams.

A stream's list of tasks is fixed when it opens, and each stream takes a connection. So a new stream takes over
the tasks of every stream that is no larger than itself, as in binary counting: n tasks need about log n streams.
"""

import logging
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, Protocol

import anyio
from anyio.abc import TaskGroup

from longcall.client.link import Link, Outage, backoff_seconds
from longcall.client.wire import TASK_NOTIFICATION
from longcall.core.protocol import Json

logger = logging.getLogger(__name__)

ACKNOWLEDGED = "notifications/subscriptions/acknowledged"
ACKNOWLEDGE_SECONDS = 15
BATCH_SECONDS = 0.02
PAUSE_SECONDS = 0.1
OVERLAP_SECONDS = 1  # a replaced stream may still hold a notification that its successor came too late for
STEADY_SECONDS = 5
TASKS_PER_STREAM = 500


class Watcher(Protocol):
    def pushed(self, report: Json) -> None: ...

    def covered(self, by_push: bool) -> None: ...


@dataclass(eq=False)
class _Stream:
    asked_for: set[str]
    task_ids: set[str] = field(default_factory=set)  # the live tasks that rely on this stream
    scope: anyio.CancelScope = field(default_factory=anyio.CancelScope)
    replied: anyio.Event = field(default_factory=anyio.Event)
    interrupted: bool = False


class Pushes:
    def __init__(self, link: Link) -> None:
        self._link = link
        self._watchers: dict[str, list[Watcher]] = {}
        self._uncovered: set[str] = set()
        self._stream_of: dict[str, _Stream] = {}
        self._opening: _Stream | None = None
        self._wanted = anyio.Event()
        self._turn = anyio.Lock()
        self._offered = True
        self._early_ends = 0
        self._not_before = 0.0

    @contextmanager
    def watching(self, task_id: str, watcher: Watcher) -> Iterator[None]:
        self._watchers.setdefault(task_id, []).append(watcher)
        if task_id not in self._stream_of:
            self._want(task_id)
        try:
            yield
        finally:
            self._watchers[task_id].remove(watcher)
            if not self._watchers[task_id]:
                del self._watchers[task_id]
                self._uncovered.discard(task_id)
                self._release(task_id, linger_seconds=0)

    def receive(self, method: str, params: Mapping[str, Any]) -> None:
        """Takes each notification of the session, in the order of the wire."""
        if method == TASK_NOTIFICATION:
            for watcher in self._watchers.get(str(params.get("taskId")), ()):
                watcher.pushed(dict(params))
        elif method == ACKNOWLEDGED and self._opening:
            agreed = params.get("notifications")
            # An acknowledgement of anything else belongs to a stream that the application opened.
            if isinstance(agreed, dict) and not any(value for name, value in agreed.items() if name != "taskIds"):
                self._adopt(self._opening, agreed.get("taskIds"))

    async def run(self) -> None:
        """Opens streams until it is cancelled. Of several callers one does the work, and the next takes over."""
        async with self._turn, anyio.create_task_group() as streams:
            failures = 0
            while self._offered:
                if not self._uncovered:
                    self._wanted = anyio.Event()
                    await self._wanted.wait()
                    await anyio.sleep(BATCH_SECONDS)
                    continue
                if anyio.current_time() < self._not_before:
                    await anyio.sleep_until(self._not_before)
                    continue
                failures = 0 if await self._open(streams) else failures + 1
                await anyio.sleep(backoff_seconds(failures, longest=2) if failures else PAUSE_SECONDS)

    async def _open(self, streams: TaskGroup) -> bool:
        stream = self._opening = _Stream(self._next_batch())
        streams.start_soon(self._hold, stream)
        with anyio.move_on_after(ACKNOWLEDGE_SECONDS):
            await stream.replied.wait()
        if not stream.task_ids:
            stream.scope.cancel()
        return stream.replied.is_set() and not stream.interrupted

    def _adopt(self, stream: _Stream, agreed: object) -> None:
        """Takes the server's reply to a new stream. The tasks that it left out are polled."""
        self._opening = None
        self._uncovered -= stream.asked_for
        stream.replied.set()
        if not isinstance(agreed, list):
            self._offered = bool(self._stream_of)
            return
        for task_id in stream.asked_for.intersection(map(str, agreed), self._watchers):
            self._release(task_id, linger_seconds=OVERLAP_SECONDS)
            self._stream_of[task_id] = stream
            stream.task_ids.add(task_id)
            self._tell(task_id, by_push=True)

    def _next_batch(self) -> set[str]:
        batch = set(list(self._uncovered)[:TASKS_PER_STREAM])
        for task_ids in sorted((stream.task_ids for stream in set(self._stream_of.values())), key=len):
            if len(task_ids) <= min(len(batch), TASKS_PER_STREAM - len(batch)):
                batch |= task_ids
        return batch

    async def _hold(self, stream: _Stream) -> None:
        opened_at = anyio.current_time()
        try:
            with stream.scope:
                try:
                    await self._link.listen(stream.asked_for)
                except Outage:
                    stream.interrupted = True
                except Exception as error:  # push is only a short cut: polls report whatever is wrong for good
                    logger.debug("No task notifications: %r", error)
                if not stream.replied.is_set() and not stream.interrupted:
                    self._adopt(stream, None)
                if stream.task_ids:
                    self._pause_after(anyio.current_time() - opened_at)
        finally:
            stream.replied.set()
            if self._opening is stream:
                self._opening = None
            for task_id in stream.task_ids:
                del self._stream_of[task_id]
                self._want(task_id)
                self._tell(task_id, by_push=False)
            stream.task_ids.clear()

    def _pause_after(self, lasted_seconds: float) -> None:
        """A server or proxy that keeps ending streams early gets ever fewer of them."""
        self._early_ends = self._early_ends + 1 if lasted_seconds < STEADY_SECONDS else 0
        if self._early_ends:
            self._not_before = anyio.current_time() + backoff_seconds(self._early_ends, longest=60)

    def _want(self, task_id: str) -> None:
        self._uncovered.add(task_id)
        self._wanted.set()

    def _tell(self, task_id: str, *, by_push: bool) -> None:
        for watcher in self._watchers[task_id]:
            watcher.covered(by_push)

    def _release(self, task_id: str, *, linger_seconds: float) -> None:
        if stream := self._stream_of.pop(task_id, None):
            stream.task_ids.remove(task_id)
            if not stream.task_ids:
                stream.scope.deadline = anyio.current_time() + linger_seconds
