"""Serverless: QStash delivers each wake-up as a signed request, which runs one slice."""

import asyncio
import math
import os
from collections.abc import Mapping
from functools import cached_property
from typing import ClassVar

import msgspec
from qstash import AsyncQStash, Receiver
from qstash.errors import SignatureError

from longcall.core.digest import digest
from longcall.core.errors import ConfigurationError, StoreUnavailable
from longcall.core.task import Task
from longcall.runtime import janitor
from longcall.runtime.background import log
from longcall.runtime.dispatcher import DELIVERY_PATH, Dispatcher, Receipt
from longcall.runtime.slices import run_slice
from longcall.runtime.worker import Worker

LONGEST_DELAY_SECONDS = 6 * 24 * 3600  # the free plan allows 7 days
LATE_SECONDS = 10
RESEND_SECONDS = 60
SWEEP_CRON = "*/10 * * * *"
SWEEP_BATCH = 200
CALL_SECONDS = 5
_VARIABLES = ("QSTASH_TOKEN", "QSTASH_CURRENT_SIGNING_KEY", "QSTASH_NEXT_SIGNING_KEY")


class _WakeUp(msgspec.Struct, forbid_unknown_fields=True):
    """All that QStash sees. Without a task, it asks for a sweep."""

    task_id: str | None = None
    due_at: float | None = None


class QStashDispatcher(Dispatcher):
    on_demand = True
    _urls_with_a_sweep: ClassVar[set[str]] = set()

    def __init__(self, public_url: str | None) -> None:
        if missing := [name for name in _VARIABLES if not os.environ.get(name)]:
            raise ConfigurationError(f"The dispatch qstash needs {' and '.join(missing)}, from QStash's console.")
        if not public_url:
            raise ConfigurationError(
                "The dispatch qstash needs this server's address: public_url= or LONGCALL_PUBLIC_URL."
            )
        self._url = public_url.rstrip("/") + DELIVERY_PATH
        self._token, *signing_keys = (os.environ[name] for name in _VARIABLES)
        self._receiver = Receiver(*signing_keys)

    async def start(self, worker: Worker) -> None:
        self._worker, self._store = worker, worker.ledger.store

    async def close(self) -> None:
        if "_client" in vars(self):
            await self._client.http._client.aclose()

    async def schedule(self, task: Task) -> None:
        if task.due_at is not None:
            await self._publish(task, task.due_at, "due")

    async def polled(self, task: Task) -> None:
        """A wake-up that is this late may be lost. Within a minute, QStash drops the repeats."""
        now = self._store.now()
        if task.due_at is not None and now - max(task.due_at, task.updated_at) > LATE_SECONDS:
            await self._publish(task, now, f"late{now // RESEND_SECONDS:.0f}")

    async def receive(self, headers: Mapping[str, str], body: bytes) -> Receipt:
        try:
            signature = headers.get("upstash-signature", "")
            self._receiver.verify(signature=signature, body=body.decode(), url=self._url, clock_tolerance=5)
            wake_up = msgspec.json.decode(body, type=_WakeUp)
        except (SignatureError, UnicodeDecodeError):
            return Receipt(401, {})
        except msgspec.DecodeError:
            return Receipt(489, {"Upstash-NonRetryable-Error": "true"})
        try:
            done = await (self._deliver(wake_up.task_id, wake_up.due_at) if wake_up.task_id else self._sweep())
        except StoreUnavailable:
            done = False
        return Receipt(200 if done else 503, {})

    @cached_property
    def _client(self) -> AsyncQStash:
        """Made on first use, since most requests are polls that publish nothing."""
        return AsyncQStash(self._token, retry={"retries": 1, "backoff": lambda tries: 100})

    async def _deliver(self, task_id: str, due_at: float | None) -> bool:
        worker = self._worker
        before = await self._store.get(task_id)
        if before is None:
            return True
        if not worker.runs_tool(before.tool):
            return False
        await run_slice(worker, task_id, worker.settings.slice_seconds)
        task, now = await self._store.get(task_id), self._store.now()
        if task and task.worker:  # if that runner is killed, only a later delivery will notice
            return await self._publish(task, now + worker.settings.lease_seconds / 2, f"leased{now:.0f}")
        if task and task.due_at is not None and task.due_at == due_at and task.version == before.version:
            # One link of a long delay, or there was no free slot. Any other due time has a wake-up of its own.
            return await self._publish(task, max(task.due_at, now + 1), f"again{now:.0f}")
        return True

    async def _sweep(self) -> bool:
        worker = self._worker
        await janitor.recover(worker.ledger, worker.presence, worker.settings)
        for task in await self._store.overdue(self._store.now() - LATE_SECONDS, SWEEP_BATCH):
            await self.polled(task)
        await janitor.purge(self._store, worker.settings.retention_seconds)
        return True

    async def _publish(self, task: Task, at: float, occasion: str) -> bool:
        now = self._store.now()
        try:
            async with asyncio.timeout(CALL_SECONDS):
                await self._client.message.publish(
                    url=self._url,
                    body=msgspec.json.encode(_WakeUp(task.id, task.due_at)),
                    content_type="application/json",
                    delay=min(math.ceil(at - now), LONGEST_DELAY_SECONDS) if at > now else None,
                    deduplication_id=f"{task.id}-{task.version}-{occasion}",  # ids last 10 minutes, so none is reused
                )
        except Exception as error:
            log.warning("Task %s is stored, but QStash could not be told yet: %r", task.id, error)
            return False
        await self._ensure_sweep()
        return True

    async def _ensure_sweep(self) -> None:
        if self._url in self._urls_with_a_sweep:
            return
        name = f"longcall-{digest(self._url)[:16]}"
        try:
            async with asyncio.timeout(CALL_SECONDS):
                await self._client.schedule.create(destination=self._url, cron=SWEEP_CRON, body="{}", schedule_id=name)
        except Exception as error:
            log.warning("QStash did not schedule the sweep for lost wake-ups and old tasks: %r", error)
        else:
            self._urls_with_a_sweep.add(self._url)
