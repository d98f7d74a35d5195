"""A store across a network: batched reads and writes, the database's clock, and news of other processes' writes.

A reply can be lost, so every write can be repeated. A new task is known by its id. A change leaves its receipt, a
number, in the task under its writer's name, where later writers leave it alone.
"""

import asyncio
import itertools
import math
import secrets
import threading
import time
from abc import abstractmethod
from collections.abc import Sequence
from contextlib import suppress
from contextvars import Context
from functools import partial
from typing import Generic, NamedTuple

from longcall.core.digest import digest
from longcall.core.errors import StoreError, StoreUnavailable, WriteInDoubt
from longcall.core.home import state_folder
from longcall.core.lifecycle import Change
from longcall.core.task import Task
from longcall.stores.base import Store, WorkerRecord, decode_task, encode
from longcall.stores.remote.batches import Batches, stop
from longcall.stores.remote.connections import C, Connections, Driver

BACKSTOP_SECONDS = 1
POLL_SECONDS = 0.1  # while no announcements come
RECONNECT_SECONDS = 0.5
KEEP_ALIVE_SECONDS = 10
LONGEST_NAME = 100


class Write(NamedTuple):
    task: Task
    expected_version: int
    """0 for a new task."""
    receipt: int
    record: bytes
    entries: list[bytes]
    payload: bytes | None


class Wanted(NamedTuple):
    task_id: str
    with_payload: bool


Row = tuple[bytes | None, bytes | None]
"""A task's record, if it exists, and its payload."""


def indexable(text: str) -> str:
    """The text itself, or a digest of one that is too long for an index or holds characters that part its keys."""
    is_plain = len(text) <= LONGEST_NAME and text.isprintable() and not text.startswith("#")
    return text if is_plain else f"#{digest(text)}"


class RemoteStore(Store, Generic[C]):
    spans_machines = True

    def __init__(self, driver: Driver[C], namespace: str) -> None:
        self._driver, self.namespace, self.location = driver, namespace, driver.address.location
        self.folder = state_folder() / "stores" / f"{digest(self.location, namespace)[:12]}.files"
        self._clock_offset = -math.inf
        self._receipts = itertools.count(1)
        self._receipts_in_doubt: dict[tuple[str, int, int], int] = {}

    @abstractmethod
    async def _prepare(self, connection: C) -> None:
        """Checks the database, and brings its format up to date."""

    @abstractmethod
    async def _write(self, connection: C, writes: list[Write]) -> Sequence[bool]:
        """Whether each write is stored, now or by an earlier try."""

    @abstractmethod
    async def _fetch(self, connection: C, wanted: list[Wanted]) -> Sequence[Row]: ...

    @abstractmethod
    async def _pulse(self, connection: C) -> tuple[float, int]:
        """The database's time, and the number of the latest batch that was not written under `_voice`."""

    @abstractmethod
    async def _listen(self, connection: C) -> None:
        """Sets `_listening`, and passes announcements to `_hear` until the connection fails. Returns if it cannot."""

    @abstractmethod
    async def _beat(self, connection: C, worker: WorkerRecord) -> None: ...

    async def open(self) -> None:
        self._writer = self._voice = secrets.token_hex(6)
        self._listening = False
        self._connections, self._beat_connections = Connections(self._driver), Connections(self._driver)
        self._beat_loop: asyncio.AbstractEventLoop | None = None
        self._beat_lock = threading.Lock()
        self._writes, self._fetches = Batches(self._send_writes), Batches(self._send_fetches)
        try:
            self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        except OSError as error:
            raise StoreError(f"Cannot make {self.folder}: {error.strerror}. Set LONGCALL_HOME to a folder.") from error
        try:
            await self._connections.run(self._prepare)
            seen = await self._connections.run(self._take_pulse)
        except StoreUnavailable as error:
            await self._connections.close()
            cause = self._driver.address.without_password(str(error.__cause__)) or "no answer in time"
            raise StoreUnavailable(f"The store {self.location} cannot be used: {cause}") from None
        watches = (self._keep_polling(seen), self._keep_listening())
        self._watchers = [asyncio.get_running_loop().create_task(each, context=Context()) for each in watches]

    async def close(self) -> None:
        await asyncio.gather(self._writes.finish(2), self._fetches.finish(2), *map(stop, self._watchers))
        await self._connections.close()
        if self._beat_loop:
            await asyncio.to_thread(self._close_beat_loop)

    def now(self) -> float:
        return time.monotonic() + self._clock_offset

    async def create(self, change: Change) -> Task | None:
        record = encode(change.task)
        while not await self._submit(change, record, 0, 0):
            if holder := await self.with_unique_key(change.task.unique_key or ""):  # or else it has just been freed
                return holder
        return None

    async def replace(self, expected_version: int, change: Change) -> bool:
        record = encode(change.task)
        same_write = (change.task.id, expected_version, hash(record))
        earlier_receipt = self._receipts_in_doubt.pop(same_write, None)
        receipt = earlier_receipt or next(self._receipts)
        try:
            return await self._submit(change, record, expected_version, receipt)
        except StoreUnavailable as error:
            if earlier_receipt or isinstance(error, WriteInDoubt):
                self._receipts_in_doubt[same_write] = receipt
            raise

    async def get(self, task_id: str) -> Task | None:
        record, _ = await self._fetches.submit(Wanted(indexable(task_id), False))
        return decode_task(record) if record else None

    async def get_with_payload(self, task_id: str) -> tuple[Task, bytes | None] | None:
        record, payload = await self._fetches.submit(Wanted(indexable(task_id), True))
        return (decode_task(record), payload) if record else None

    def beat(self, worker: WorkerRecord) -> None:
        with self._beat_lock:
            self._beat_loop = self._beat_loop or asyncio.new_event_loop()
            self._beat_loop.run_until_complete(self._beat_connections.run(partial(self._beat, worker=worker)))

    def _refusal(self, cause: str) -> StoreError:
        return StoreError(f"The store {self.location} {cause}")

    def _check_format(self, found: int, newest: int) -> None:
        if found > newest:
            raise self._refusal(
                f"has format {found}, from a newer longcall; this one reads up to {newest}. It was left as it is."
            )

    def _hear(self, announcement: str) -> None:
        voice, *task_ids = announcement.split()
        if voice != self._voice:
            for task_id in task_ids:
                self.on_change(task_id)

    def _submit(self, change: Change, record: bytes, expected_version: int, receipt: int) -> asyncio.Future[bool]:
        entries = [encode(entry) for entry in change.entries]
        write = Write(change.task, expected_version, receipt, record, entries, change.payload)
        return self._writes.submit(write, len(record) + sum(map(len, entries)) + len(change.payload or b""))

    async def _send_writes(self, writes: list[Write]) -> Sequence[bool]:
        try:
            return await self._connections.run(partial(self._write, writes=writes), is_write=True)
        except WriteInDoubt:
            self._voice = secrets.token_hex(6)  # if they arrive after all, they must be news to this process too
            raise

    async def _send_fetches(self, wanted: list[Wanted]) -> Sequence[Row]:
        return await self._connections.run(partial(self._fetch, wanted=wanted))

    async def _take_pulse(self, connection: C) -> int:
        asked_at = time.monotonic()
        database_time, others_latest = await self._pulse(connection)
        # The clock was read between asking and hearing. Moving no further than that requires keeps `now` steady.
        earliest, latest = database_time - time.monotonic(), database_time - asked_at
        self._clock_offset = min(max(self._clock_offset, earliest), latest)
        return others_latest

    async def _keep_polling(self, seen: int) -> None:
        pause = POLL_SECONDS
        while True:
            await asyncio.sleep(pause)
            try:
                latest = await self._connections.run(self._take_pulse)
            except StoreUnavailable:
                pause = RECONNECT_SECONDS
                continue
            pause = BACKSTOP_SECONDS if self._listening else POLL_SECONDS
            if latest != seen:
                seen = latest
                self.on_change(None)

    async def _keep_listening(self) -> None:
        driver = self._driver
        while True:
            with suppress(*driver.errors):
                async with asyncio.timeout(driver.address.timeout_seconds):
                    connection = await driver.connect()
                try:
                    return await self._listen(connection)
                finally:
                    self._listening = False
                    await driver.disconnect(connection)
            await asyncio.sleep(RECONNECT_SECONDS)

    def _close_beat_loop(self) -> None:
        with self._beat_lock:
            if loop := self._beat_loop:
                loop.run_until_complete(self._beat_connections.close())
                loop.close()
                self._beat_loop = None
