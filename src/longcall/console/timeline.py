"""A journal as rows of steps, questions and waits, each with its bars."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

import msgspec

from longcall.console import wording
from longcall.core.journal import (
    Announced,
    Answered,
    Asked,
    Entry,
    EventSent,
    Interrupted,
    Passed,
    Slot,
    StepEnded,
    StepStarted,
    Waiting,
)
from longcall.core.questions import mode_of
from longcall.core.task import Task

MAX_DETAIL_CHARS = 4000
Tone = Literal["done", "failed", "running", "waiting", "waited", "asking", "answered", "stopped"]


@dataclass
class Bar:
    start: float
    end: float | None
    """None while it goes on."""
    tone: Tone
    note: str = ""


@dataclass
class Row:
    kind: str
    name: str
    bars: list[Bar] = field(default_factory=list)
    details: list[tuple[str, str]] = field(default_factory=list)
    is_kept: bool = False
    """Whether it was done by the task that this one retries."""

    @property
    def seconds(self) -> float | None:
        end = self.bars[-1].end
        return None if end is None else end - self.bars[0].start

    def close(self, at: float, tone: Tone, note: str) -> None:
        bar = self.bars[-1]
        bar.end, bar.tone, bar.note = max(at, bar.start), tone, note


def rows_of(task: Task, entries: Sequence[Entry], *, with_internals: bool, is_latest: bool) -> list[Row]:
    """`with_internals` adds steps' results and errors, which the tool's caller is never sent."""
    builder = _Builder(with_internals)
    for entry in entries:
        builder.add(entry)
    rows = list(builder.rows.values())
    if is_latest:
        rows += _work_outside_the_journal(task, rows, max((entry.at for entry in entries), default=task.created_at))
    for row in rows:
        row.is_kept = row.bars[-1].start < task.created_at and task.retry_of is not None
        if row.bars[-1].end is not None:
            continue
        if not is_latest:
            row.close(entries[-1].at, "waited", "Goes on in later entries")
        elif task.ended_at is not None:
            row.close(task.ended_at, "stopped", "Cut off" if row.kind == "step" else "Given up when the task ended")
    return sorted(rows, key=lambda row: row.bars[0].start)


class _Builder:
    def __init__(self, with_internals: bool) -> None:
        self.rows: dict[object, Row] = {}
        self._with_internals = with_internals
        self._questions: dict[str, Row] = {}

    def add(self, entry: Entry) -> None:
        match entry:
            case StepStarted():
                self._row(entry.slot).bars.append(Bar(entry.at, None, "running", "Running"))
            case StepEnded():
                self._step_ended(entry)
            case Asked():
                self._asked(entry)
            case Answered() if row := self._questions.get(entry.key):
                self._answered(row, entry)
            case Announced() if entry.retry_at and (row := self._questions.get(entry.key)):
                failure = ("Notifying", f"An on_question hook has failed {entry.tries} times; see the server's log.")
                row.details = [each for each in row.details if each[0] != failure[0]] + [failure]
            case Announced() if row := self._questions.get(entry.key):
                row.details = [each for each in row.details if each[0] != "Notifying"]
            case Waiting():
                self._row(entry.slot).bars.append(Bar(entry.at, None, "waiting", "Waiting"))
            case Passed() if (row := self.rows.get(entry.slot)) and row.kind in ("sleep", "event"):
                row.close(entry.at, "waited", "Timed out" if row.kind == "event" and entry.choice is None else "")
            case Interrupted():
                row = self._row(entry.slot)
                if not row.bars or (row.kind == "step" and row.bars[-1].end is not None):
                    row.bars.append(Bar(entry.at - entry.seconds, None, "stopped"))
                if row.bars[-1].end is None:  # an answer that came first stays on record
                    row.close(entry.at, "stopped", "Interrupted")
            case EventSent():
                details = [("Value", self._detail(entry.value))] if self._with_internals else []
                bars = [Bar(entry.at, entry.at, "answered", "Received")]
                self.rows[len(self.rows)] = Row("received", entry.name, bars, details)

    def _row(self, slot: Slot) -> Row:
        kind, _, name = slot[1].partition(":")
        return self.rows.setdefault(slot, Row(kind, name or kind))

    def _step_ended(self, entry: StepEnded) -> None:
        row, note = self._row(entry.slot), ""
        if row.bars and row.bars[-1].end is None:
            row.bars.pop()
        if entry.error is not None:
            note = "Failed"
            if self._with_internals:
                kind = entry.error["classes"][0].rpartition(":")[2]
                note = f"{kind}: {wording.readable(entry.error['message'])}"[:300]
                row.details.append((f"Attempt {entry.attempt + 1}", entry.error["traceback"]))
        elif self._with_internals and (value := msgspec.json.decode(entry.value)) is not None:
            row.details.append(("Result", self._detail(value)))
        if entry.attempt:
            note = f"Attempt {entry.attempt + 1}" + (f". {note}" if note else "")
        row.bars.append(Bar(entry.started_at, entry.at, "done" if entry.error is None else "failed", note))

    def _asked(self, entry: Asked) -> None:
        row = self._questions[entry.key] = self._row(entry.slot)
        if row.bars and row.bars[-1].end is None:
            row.close(entry.at, "stopped", "Replaced")
        row.kind = row.kind if row.kind in ("secret", "authorization") else "question"
        row.name = entry.request["params"]["message"] if mode_of(entry.request) else entry.request["method"]
        note = f"Waiting for the group {entry.audience}" if entry.audience else "Waiting for the caller"
        row.bars.append(Bar(entry.at, None, "asking", note))

    def _answered(self, row: Row, entry: Answered) -> None:
        verdict = wording.verdict(entry)
        is_yes = verdict in ("Approved", "Answered", "Submitted")
        row.close(entry.at, "answered" if is_yes else "stopped", wording.who_answered(entry))
        if verdict == "Answered" and entry.response and (content := entry.response.get("content")):
            row.details.append(("Answer", wording.shown(content, MAX_DETAIL_CHARS)))

    def _detail(self, stored: object) -> str:
        return wording.shown(wording.readable(stored), MAX_DETAIL_CHARS)


def _work_outside_the_journal(task: Task, rows: list[Row], last_entry_at: float) -> list[Row]:
    """A plain task's body is not journaled, and an ordinary step only once it ends."""
    if not task.is_workflow and task.lease:
        tones: dict[str, Tone] = {"completed": "done", "error": "failed", "failed": "failed", "cancelled": "stopped"}
        return [Row("task", task.tool, [Bar(task.created_at, task.ended_at, tones.get(task.state, "running"))])]
    shows_a_running_step = any(row.bars[-1].tone == "running" for row in rows)
    if task.worker and task.report.activity.startswith("Running step") and not shows_a_running_step:
        name = task.report.activity.removeprefix("Running step ").replace("'", "")
        return [Row("step", name, [Bar(max(last_entry_at, task.created_at), None, "running", "Running")])]
    return []
