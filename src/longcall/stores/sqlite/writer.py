"""Group commit: all writes that arrive during one fsync share the next.

Statements run on the event loop, where they touch only cached pages and take microseconds. On a thread each would
queue for the GIL. Only the commit, which waits for the disk, goes to a thread: unless writes come one at a time and the
disk is quick, when waking the thread and then the loop would add a third to it.
"""

import asyncio
import sqlite3
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from queue import SimpleQueue
from typing import Any, NamedTuple, TypeVar

from longcall.core.errors import StoreUnavailable

T = TypeVar("T")
LOCK_RETRY_SECONDS = 0.002
LOCK_PATIENCE_SECONDS = 5
QUICK_COMMIT_SECONDS = 0.001


class _Write(NamedTuple):
    run: Callable[[sqlite3.Connection], Any]
    done: asyncio.Future[Any]
    submitted_at: float


def unavailable(error: Exception) -> StoreUnavailable:
    refusal = StoreUnavailable(f"The task store is unavailable ({error}). Try again.")
    refusal.__cause__ = error
    return refusal


class Writer:
    def __init__(self, connection: sqlite3.Connection) -> None:
        self._connection = connection
        self._loop = asyncio.get_running_loop()
        self._waiting: list[_Write] = []
        self._active = False
        self._committing = False
        self._was_alone_and_quick = False
        self._commits: SimpleQueue[tuple[list[_Write], list[Any]] | None] = SimpleQueue()
        self._thread = threading.Thread(target=self._commit_forever, name="longcall commits", daemon=True)
        self._thread.start()

    @property
    def idle_connection(self) -> sqlite3.Connection | None:
        return None if self._committing else self._connection

    def submit(self, run: Callable[[sqlite3.Connection], T]) -> asyncio.Future[T]:
        done: asyncio.Future[T] = self._loop.create_future()
        self._waiting.append(_Write(run, done, time.monotonic()))
        if not self._active:
            self._active = True
            self._loop.call_soon(self._begin)
        return done

    async def close(self) -> None:
        while self._active:
            await asyncio.sleep(LOCK_RETRY_SECONDS)
        self._commits.put(None)
        self._thread.join()
        self._connection.close()

    def _begin(self) -> None:
        batch, self._waiting = self._waiting, []
        try:
            self._connection.execute("BEGIN IMMEDIATE")
            results = [write.run(self._connection) for write in batch]
        except Exception as error:
            self._roll_back()
            if getattr(error, "sqlite_errorcode", 0) & 0xFF == sqlite3.SQLITE_BUSY:  # another process is writing
                oldest = time.monotonic() - LOCK_PATIENCE_SECONDS
                self._waiting = [write for write in batch if write.submitted_at > oldest]
                batch = batch[: len(batch) - len(self._waiting)]
            self._settle(batch, error)
            return
        if len(batch) == 1 and self._was_alone_and_quick:
            self._settle(batch, self._commit(results))
        else:
            self._committing = True
            self._commits.put((batch, results))

    def _commit_forever(self) -> None:
        while commit := self._commits.get():
            batch, results = commit
            self._loop.call_soon_threadsafe(self._settle, batch, self._commit(results))

    def _commit(self, results: list[Any]) -> list[Any] | Exception:
        began = time.monotonic()
        try:
            self._connection.execute("COMMIT")
        except sqlite3.Error as error:
            self._roll_back()
            return error
        finally:
            self._was_alone_and_quick = len(results) == 1 and time.monotonic() - began < QUICK_COMMIT_SECONDS
        return results

    def _roll_back(self) -> None:
        with suppress(sqlite3.Error):
            self._connection.rollback()

    def _settle(self, batch: list[_Write], results: list[Any] | Exception) -> None:
        self._committing = False
        for index, write in enumerate(batch):
            if write.done.cancelled():
                continue
            if isinstance(results, Exception):
                write.done.set_exception(unavailable(results))
            else:
                write.done.set_result(results[index])
        if not self._waiting:
            self._active = False
        elif isinstance(results, Exception):
            self._loop.call_later(LOCK_RETRY_SECONDS, self._begin)
        else:
            self._loop.call_soon(self._begin)
