"""Which workers are alive. A task's lease lasts as long as its worker is present.

A worker holds a lock file, which the system frees the moment its process dies, and renews a record in the store,
which shows a frozen process or a lost machine.
"""

import asyncio
import math
import os
import secrets
import threading
import time
from collections.abc import Collection
from contextlib import suppress

from filelock import FileLock, Timeout

from longcall.core.errors import StoreError
from longcall.runtime.background import log
from longcall.stores.base import Store, WorkerRecord


class Presence:
    def __init__(self, store: Store, lease_seconds: float, *, private: bool, short_lived: bool) -> None:
        self._short_lived = short_lived
        self.id = secrets.token_hex(8)
        self.home = self.id if private else ""
        self.site_url = ""
        self.only_tools: Collection[str] | None = None
        self._store, self._lease_seconds = store, lease_seconds
        self._leaving = threading.Event()
        self._overdue: dict[str, tuple[float, float]] = {}
        self._beaten_at = self._steady_since = -math.inf
        self._heart = threading.Thread(target=self._beat_forever, name="longcall heartbeat", daemon=True)

    async def arrive(self) -> None:
        self._own_lock = self._lock(self.id)
        self._own_lock.acquire()
        await asyncio.to_thread(self._beat)
        self._heart.start()

    async def leave(self, *, code_still_runs: bool) -> None:
        if not self._heart.is_alive():  # it never arrived
            return
        self._leaving.set()
        await asyncio.to_thread(self._heart.join, 5)
        if code_still_runs:  # its tasks must not start elsewhere before this process is gone
            _held_until_exit.append(self._own_lock)
            return
        self._own_lock.release()
        with suppress(StoreError):
            await self.forget(self.id)

    async def living(self) -> list[WorkerRecord]:
        return [worker for worker in await self._store.workers() if self.is_alive(worker)]

    def is_alive(self, worker: WorkerRecord) -> bool:
        return worker.id == self.id or not (self._has_exited(worker) or self._is_silent(worker))

    async def forget(self, worker_id: str) -> None:
        await self._store.forget_worker(worker_id)
        self._overdue.pop(worker_id, None)
        with suppress(OSError):
            os.unlink(self._lock(worker_id).lock_file)

    def _lock(self, worker_id: str) -> FileLock:
        return FileLock(self._store.folder / f"worker-{worker_id}.lock", blocking=False, thread_local=False)

    def _has_exited(self, worker: WorkerRecord) -> bool:
        lock = self._lock(worker.id)
        if not os.path.exists(lock.lock_file):  # it runs on another machine
            return False
        try:
            with lock:
                return True
        except (Timeout, OSError):
            return False

    def _is_silent(self, worker: WorkerRecord) -> bool:
        """Overdue, and still so after time for a beat: a laptop's sleep or a clock jump makes everyone look late."""
        if worker.expires_at > self._store.now():
            return False
        if self._short_lived:  # this process will not be here to look again
            return self._store.now() - worker.expires_at > self._lease_seconds / 3
        expiry, since = self._overdue.get(worker.id, (None, 0.0))
        if expiry != worker.expires_at:
            self._overdue[worker.id] = (worker.expires_at, time.monotonic())
            return False
        # While the store takes no beat from this worker either, the other's silence says nothing.
        return self._is_steady() and time.monotonic() - max(since, self._steady_since) > self._lease_seconds / 3

    def _is_steady(self) -> bool:
        return time.monotonic() - self._beaten_at < self._lease_seconds / 2

    def _beat(self) -> None:
        tools = None if self.only_tools is None else tuple(self.only_tools)
        expires_at = self._store.now() + self._lease_seconds
        self._store.beat(WorkerRecord(self.id, self.home, os.getpid(), expires_at, self.site_url, tools))
        if not self._is_steady():
            self._steady_since = time.monotonic()
        self._beaten_at = time.monotonic()

    def _beat_forever(self) -> None:
        while not self._leaving.wait(self._lease_seconds / 6):
            try:
                self._beat()
            except StoreError as error:
                log.warning("Could not renew this worker's leases: %s", error)


_held_until_exit: list[FileLock] = []
