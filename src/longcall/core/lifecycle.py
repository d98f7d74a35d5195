"""Every change to a task, as a pure function `(task, now, ...) -> Change`.

A live task is either leased (`worker` is set) or free. A free task runs at `due_at`, or waits for a wake-up if it
has none. An ended task changes only in bookkeeping that no client sees.
"""

from collections.abc import Callable, Collection, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import msgspec
from msgspec.structs import replace

from longcall.core.errors import LeaseLost, LimitExceeded, TaskEnded, UnknownTask
from longcall.core.journal import Answered, Asked, Entry, EventSent, Round, StepStarted
from longcall.core.protocol import INTERNAL_ERROR, Json, Status
from longcall.core.task import URGENT, Question, Report, Stop, Task

CANCEL = Stop("cancelled", "Cancelled")
CUT_OFF = "The server stopped while this task was running. It may have had effects, and was not run again"


class Outcome(NamedTuple):
    status: Status
    payload: bytes | None
    """The JSON of the result, or of the JSON-RPC error."""
    reason: str = ""


class Change(NamedTuple):
    """What one atomic write stores. A task whose version did not move needs no write."""

    task: Task
    entries: tuple[Entry, ...] = ()
    payload: bytes | None = None

    def then(self, transition: "Transition", now: float) -> "Change":
        task, entries, payload = transition(self.task, now)
        return Change(task, self.entries + entries, payload or self.payload)


Transition = Callable[[Task, float], Change]


def noting_effect(transition: Transition, effects: list[bool]) -> Transition:
    """Appends whether it changed anything. A write may be tried several times; the last note is the one that held."""

    def noted(task: Task, now: float) -> Change:
        change = transition(task, now)
        effects.append(change.task is not task)
        return change

    return noted


def failure(reason: str) -> Outcome:
    return Outcome("failed", msgspec.json.encode({"code": INTERNAL_ERROR, "message": reason}), reason)


# What callers do.


def answer(task: Task, now: float, responses: Mapping[str, Json], by: str, via: str, audience: str | None) -> Change:
    """Takes the responses to questions that are open to this answerer, and ignores the rest."""
    change = Change(task)
    for question in task.questions:
        response = responses.get(question.key)
        if response is None or not _may_answer(task, question, now, by, via, audience):
            continue
        if question.page and response.get("action") == "accept":
            change = change.then(partial(_consent, key=question.key), now)
            continue
        if question.page:  # only `submit_page` can accept
            response = {"action": "decline" if response.get("action") == "decline" else "cancel"}
        entry = Answered(at=now, key=question.key, response=response, by=by, via=via)
        change = change.then(partial(_settle, entry=entry), now)
    return change


def answer_or_time_out(task: Task, now: float, responses: Mapping[str, Json], by: str, via: str) -> Change:
    """A client's late answer is acknowledged too. So it stores the timeout, or a clock set back would reopen it."""
    change = answer(task, now, responses, by, via, audience=None)
    for question in task.questions:
        if question.key in responses and not is_in_time(question, now):
            change = change.then(partial(_settle, entry=Answered(at=now, key=question.key, response=None)), now)
    return change


def submit_page(task: Task, now: float, key: str, content: Json, sealed: Mapping[str, str], by: str) -> Change:
    if not any(each.key == key and each.page and is_in_time(each, now) for each in task.questions):
        return Change(task)
    entry = Answered(at=now, key=key, response={"action": "accept", "content": content}, by=by, via="page")
    return _settle(replace(task, secrets={**task.secrets, **sealed}), now, entry)


def use_callback(task: Task, now: float, token_digest: str, value: object, max_entries: int) -> Change:
    callbacks = dict(task.callbacks)
    if (name := callbacks.pop(token_digest, None)) is None:
        raise UnknownTask
    return send_event(replace(task, callbacks=callbacks), now, name, value, max_entries)


def send_event(task: Task, now: float, name: str, value: object, max_entries: int) -> Change:
    if task.end or task.stop:
        raise TaskEnded("The task has ended or is stopping, so it takes no more events.")
    if task.entries >= max_entries:
        raise LimitExceeded(
            f"The task's journal is full ({max_entries:,} entries; the setting is max_journal_entries)."
        )
    return _change(task, [EventSent(at=now, name=name, value=value)], updated_at=now, **_woken(task, now))


def request_stop(task: Task, now: float, stop: Stop) -> Change:
    if task.end or task.stop:
        return Change(task)
    join_key = None if stop.status == "cancelled" else task.join_key  # after a cancel, the same call starts afresh
    task = _change(task, stop=stop, questions=(), join_key=join_key, answered_at=now, updated_at=now).task
    return Change(task) if task.worker else _free(task, now, URGENT)


def abandon(task: Task, now: float) -> Change:
    """Ends a stopping workflow that nobody can clean up."""
    if task.end or task.worker or not task.stop:
        return Change(task)
    return _end(task, now, stopped(Stop(task.stop.status, f"{task.stop.reason} without running its clean-up")))


def adopt(task: Task, now: float, home: str) -> Change:
    return Change(task) if task.home == home else _change(task, home=home)


def end_hold(task: Task, now: float) -> Change:
    return _change(task, hold=None) if task.hold else Change(task)


def mark_delivered(task: Task, now: float) -> Change:
    return _change(task, join_key=None, hold=None) if task.join_key else Change(task)


# What workers do.


def claim(task: Task, now: float, worker: str, home: str) -> Change:
    if task.end or task.worker or task.home != home or task.due_at is None or task.due_at > now:
        return Change(task)
    return _change(task, worker=worker, lease=task.lease + 1, due_at=None, blocked=False, updated_at=now)


def postpone(task: Task, now: float, seconds: float) -> Change:
    return Change(task) if task.due_at is None else _change(task, due_at=now + seconds)


def block(task: Task, now: float, seen_version: int) -> Change:
    """Queues the task behind its lane, unless it changed (as by `unblock`) since the lane was looked at."""
    return _change(task, blocked=True, due_at=None, updated_at=now) if task.version == seen_version else Change(task)


def unblock(task: Task, now: float) -> Change:
    return Change(task) if task.end or task.lease else _change(task, blocked=False, due_at=now, updated_at=now)


def lane_passed(task: Task, now: float) -> Change:
    return _change(task, due_at=None) if task.end and task.due_at is not None else Change(task)


def lose(task: Task, now: float, worker: str, max_crashes: int) -> Change:
    """The task's worker died."""
    if task.worker != worker:
        return Change(task)
    crashes = task.crashes + (not task.questions)
    if task.resumable and crashes >= max_crashes:
        return _end(task, now, failure(f"The server died {crashes} times in a row while running this task"))
    return release(replace(task, crashes=crashes), now)


# What the runner does. Each of its writes begins with `record`, which checks the lease.


def record(task: Task, now: float, lease: int, report: Report, run_seconds: float, entries: Sequence[Entry]) -> Change:
    if not holds_lease(task, lease):
        raise LeaseLost(f"Task {task.id} is no longer leased to this runner.")
    progressed = any(not isinstance(entry, StepStarted) for entry in entries)
    return _change(
        task,
        entries,
        report=report,
        run_seconds=run_seconds,
        crashes=0 if progressed else task.crashes,
        updated_at=task.updated_at if report == task.report else now,
    )


def keep_secrets(task: Task, now: float, sealed: Mapping[str, str]) -> Change:
    return _change(task, secrets={**task.secrets, **sealed})


def open_callback(task: Task, now: float, token_digest: str, name: str) -> Change:
    return _change(task, callbacks={**task.callbacks, token_digest: name})


def ask(task: Task, now: float, question: Question, asked: Asked, max_open: int) -> Change:
    """Opens a question, unless the task is stopping or has no room for one more."""
    if task.stop or len(task.questions) >= max_open:
        return Change(task)
    questions, count = (*task.questions, question), task.questions_asked + 1
    return _change(task, [asked], questions=questions, questions_asked=count, crashes=0, updated_at=now)


def withdraw(task: Task, now: float, keys: Collection[str]) -> Change:
    questions = _without(task, keys)
    return Change(task) if questions == task.questions else _change(task, questions=questions, updated_at=now)


def expire(task: Task, now: float, key: str) -> Change:
    if not is_open(task, key):
        return Change(task)
    return _change(task, [Answered(at=now, key=key, response=None)], questions=_without(task, [key]), updated_at=now)


def end_round(task: Task, now: float, round: Round) -> Change:
    """Between two rounds no code is running, so even a plain task can be resumed."""
    return _change(task, [round], resumable=True, crashes=0)


def begin_round(task: Task, now: float, resumable: bool) -> Change:
    return _change(task, resumable=resumable)


def park(task: Task, now: float, until: float | None, seen_entries: int) -> Change:
    """Frees the task until `until`, or only for an instant if something arrived that the runner has not seen."""
    return _free(replace(task, crashes=0), now, now if task.entries > seen_entries else until)


def release(task: Task, now: float) -> Change:
    """The runner was cut off midway."""
    return _free(task, now, now) if task.resumable or task.stop else _end(task, now, failure(CUT_OFF))


def finish(task: Task, now: float, outcome: Outcome | None) -> Change:
    """Ends the task with its code's outcome, or, if the code was stopped, as the stop request says."""
    return _end(task, now, outcome or stopped(task.stop or CANCEL))


def holds_lease(task: Task, lease: int) -> bool:
    return task.worker is not None and task.lease == lease


def is_open(task: Task, key: str) -> bool:
    return any(question.key == key for question in task.questions)


def is_in_time(question: Question, now: float) -> bool:
    return question.deadline is None or now < question.deadline


def _change(task: Task, entries: Sequence[Entry] = (), /, **fields: Any) -> Change:
    return Change(replace(task, version=task.version + 1, entries=task.entries + len(entries), **fields), (*entries,))


def _without(task: Task, keys: Collection[str]) -> tuple[Question, ...]:
    return tuple(question for question in task.questions if question.key not in keys)


def _may_answer(task: Task, question: Question, now: float, by: str, via: str, audience: str | None) -> bool:
    is_own_request = audience is not None and by == task.owner
    is_hidden = question.in_console and via == "client"
    return question.audience == audience and is_in_time(question, now) and not (is_own_request or is_hidden)


def _consent(task: Task, now: float, key: str) -> Change:
    questions = tuple(replace(each, consented=True) if each.key == key else each for each in task.questions)
    return (
        Change(task)
        if questions == task.questions
        else _change(task, questions=questions, answered_at=now, updated_at=now)
    )


def _settle(task: Task, now: float, entry: Answered) -> Change:
    questions = _without(task, [entry.key])
    return _change(task, [entry], questions=questions, answered_at=now, updated_at=now, **_woken(task, now))


def _woken(task: Task, now: float) -> Json:
    if task.worker or task.blocked:
        return {}
    return {"due_at": now if task.due_at is None else min(task.due_at, now)}


def _free(task: Task, now: float, due_at: float | None) -> Change:
    if task.stop and not (task.is_workflow and task.lease):  # nothing to clean up
        return finish(task, now, None)
    return _change(task, worker=None, due_at=URGENT if task.stop else due_at, updated_at=now)


def stopped(stop: Stop) -> Outcome:
    return failure(stop.reason) if stop.status == "failed" else Outcome("cancelled", None, stop.reason)


def _end(task: Task, now: float, outcome: Outcome) -> Change:
    did_nothing = outcome.status != "completed" and not task.lease
    no_step_ran = task.is_workflow and not task.report.steps and not task.report.last_step
    ended = _change(
        task,
        end=outcome.status,
        end_reason=outcome.reason,
        ended_at=now,
        updated_at=now,
        worker=None,
        questions=(),
        secrets={},
        blocked=False,
        # Stays due until the next in the lane has been woken, so a crash in between strands nobody.
        due_at=URGENT if task.lane else None,
        # Only a `dedupe_on` key (the kind that comes with a digest) is freed, for a fresh try.
        unique_key=None if task.call_digest and (did_nothing or no_step_ran) else task.unique_key,
    )
    return Change(ended.task, payload=outcome.payload)
