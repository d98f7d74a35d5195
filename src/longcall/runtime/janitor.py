"""Chores that any process may do for all: freeing dead workers' tasks, and removing old ones."""

import asyncio
import time
from functools import partial
from pathlib import Path

from longcall.core import lifecycle
from longcall.core.settings import Settings
from longcall.runtime.background import log
from longcall.runtime.ledger import Ledger
from longcall.runtime.presence import Presence
from longcall.stores import Store

PURGE_BATCH = 200


def log_file(store: Store, task_id: str) -> Path:
    """Where the output of a task's commands is kept."""
    return store.folder / f"{task_id}.log"


async def recover(ledger: Ledger, presence: Presence, settings: Settings) -> None:
    store = ledger.store
    holders = await store.leaseholders()  # read first: a worker is listed before it takes a lease
    workers = await store.workers()
    living = {presence.id, *(worker.id for worker in workers if presence.is_alive(worker))}
    for dead in (holders | {worker.id for worker in workers}) - living:
        if tasks := await store.leased_to(dead):
            log.warning("Worker %s is gone; recovering its %d tasks", dead, len(tasks))
        lose = partial(lifecycle.lose, worker=dead, max_crashes=settings.max_crashes)
        await asyncio.gather(*(ledger.apply(task, lose) for task in tasks))
        await presence.forget(dead)


async def purge_orphaned_logs(store: Store, older_than_seconds: float) -> None:
    """Another machine may have removed the task, while its log is here."""
    cutoff = time.time() - older_than_seconds
    logs = await asyncio.to_thread(lambda: [log for log in store.folder.glob("*.log") if log.stat().st_mtime < cutoff])
    for log_path in logs:
        if await store.get(log_path.stem) is None:
            log_path.unlink(missing_ok=True)


async def purge(store: Store, older_than_seconds: float, *, share_of_time: float = 1) -> int:
    count, began = 0, time.monotonic()
    while removed := await store.purge(store.now() - older_than_seconds, PURGE_BATCH):
        count += len(removed)
        for task_id in removed:
            log_file(store, task_id).unlink(missing_ok=True)
        await asyncio.sleep((time.monotonic() - began) * (1 / share_of_time - 1))
        began = time.monotonic()
    return count
