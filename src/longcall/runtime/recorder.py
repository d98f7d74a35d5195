"""A runner's side of the store: its lease, its writes, and its view of the task."""

import asyncio
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from msgspec.structs import replace

from longcall.core import lifecycle
from longcall.core.journal import Entry
from longcall.core.lifecycle import Change, Transition
from longcall.core.task import Task
from longcall.runtime.background import when_available
from longcall.runtime.history import History
from longcall.runtime.ledger import Ledger
from longcall.runtime.vault import Vault

FIRST_REPORT_SECONDS = 0.02
REPORT_SECONDS = 0.1


class Recorder:
    def __init__(self, ledger: Ledger, task: Task, on_change: Callable[[], None], spent: Callable[[], float]) -> None:
        self.task, self.report = task, task.report
        self.history = History()
        self.secrets = Vault(task.id)
        self._ledger, self._on_change, self._spent = ledger, on_change, spent
        self._lease = task.lease
        self._notes: list[Entry] = []
        self._loop = asyncio.get_running_loop()
        self._report_timer: asyncio.TimerHandle | None = None
        self._report_delay = FIRST_REPORT_SECONDS
        self._reader: asyncio.Task[None] | None = None
        self._closed = False
        self._unwatch = ledger.watch(task, self._observe)

    @property
    def has_lease(self) -> bool:
        return lifecycle.holds_lease(self.task, self._lease)

    @property
    def has_notes(self) -> bool:
        return bool(self._notes)

    async def load(self, entries: Sequence[Entry] | None) -> None:
        self.history.load(entries or await when_available(lambda: self._ledger.store.journal(self.task.id)))
        self._read_missing()

    def note(self, entry: Entry) -> None:
        """Keeps an entry for the next write. Nothing with effects may run while a note is unwritten."""
        self._notes.append(entry)

    def write(self, *entries: Entry, then: Transition | None = None) -> asyncio.Future[Task]:
        """Stores the notes, the entries and the latest report under the lease, and applies `then` in the same write."""
        written, self._notes = (*self._notes, *entries), []
        lease, report, run_seconds = self._lease, self.report, self._spent()
        sealed, self.secrets.unwritten = self.secrets.unwritten, {}

        def transition(task: Task, now: float) -> Change:
            change = lifecycle.record(task, now, lease, report, run_seconds, written)
            if sealed:
                change = change.then(partial(lifecycle.keep_secrets, sealed=sealed), now)
            return change.then(then, now) if then else change

        return self._ledger.apply(self.task, transition, patient=True)

    def update_report(self, **fields: Any) -> None:
        """However often this is called, it costs at most ten writes a second."""
        self.report = replace(self.report, **fields)
        if self._report_timer is None and not self._closed:
            self._report_timer = self._loop.call_later(self._report_delay, self._write_report)

    def count_step(self) -> None:
        """Goes with the write that records the step, so the count is never ahead of the journal."""
        self.report = replace(self.report, steps=self.report.steps + 1)

    def close(self) -> None:
        self._closed = True
        self._unwatch()
        del self._unwatch, self._on_change
        for pending in (self._report_timer, self._reader):
            if pending:
                pending.cancel()
        self._report_timer = self._reader = None

    def _write_report(self) -> None:
        self._report_delay = REPORT_SECONDS
        if self.report == self.task.report:
            self._report_timer = None
        else:
            self.write().add_done_callback(self._report_written)

    def _report_written(self, written: asyncio.Future[Task]) -> None:
        self._report_timer = None
        if written.exception() is None and self.report != self.task.report:
            self.update_report()

    def _observe(self, change: Change) -> None:
        self.task = change.task
        if self.history.length:
            self.history.extend(change.task.entries - len(change.entries), change.entries)
            self._read_missing()
        self._on_change()

    def _read_missing(self) -> None:
        if self.history.length < self.task.entries and self._reader is None:
            self._reader = self._loop.create_task(self._read_tail())

    async def _read_tail(self) -> None:
        """Fetches what another process added."""
        while self.history.length < self.task.entries:
            start = self.history.length
            entries = await when_available(lambda: self._ledger.store.journal(self.task.id, start))  # noqa: B023
            if not entries:  # the task was removed
                break
            self.history.extend(start, entries)
        self._reader = None
        self._on_change()
