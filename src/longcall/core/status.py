"""How a task looks to a client: its status, the words for it, and how soon to look again."""

from datetime import UTC, datetime
from functools import lru_cache
from typing import NamedTuple

from msgspec.structs import replace

from longcall.core.lifecycle import is_in_time
from longcall.core.protocol import MAX_POLL_MS, MIN_POLL_MS, Json, Status
from longcall.core.questions import can_show, with_url
from longcall.core.settings import Settings
from longcall.core.task import Question, Report, Task

QUESTIONS_ALL_CLIENTS_SHOW = 16  # Claude Code ignores a task's later ones until it is restarted


class Snapshot(NamedTuple):
    """A task as read at one moment."""

    task: Task
    now: float
    payload: bytes | None = None
    obstacle: str = ""
    """What keeps it from running, as far as this server can tell."""
    site_url: str = ""


def shown_questions(snapshot: Snapshot, capabilities: Json) -> list[Question]:
    """The open questions that this client may be sent."""
    return [
        replace(each, request=with_url(each.request, snapshot.site_url + each.request["params"]["url"]))
        if each.page
        else each
        for each in snapshot.task.questions
        if not (each.in_console or each.consented) and is_in_time(each, snapshot.now)
        if can_show(each.request, capabilities) and (snapshot.site_url or not each.page)
    ]


def view(snapshot: Snapshot, capabilities: Json, settings: Settings) -> Json:
    """The task's fields on the wire, without its result or error."""
    task = snapshot.task
    shown = shown_questions(snapshot, capabilities) if task.questions else []
    status: Status = task.end or ("input_required" if shown else "working")
    kept_seconds = None if task.ended_at is None else task.ended_at - task.created_at + settings.retention_seconds
    fields: Json = {
        "taskId": task.id,
        "status": status,
        "statusMessage": clip(describe(snapshot, asking=bool(shown)), settings.max_status_chars),
        "createdAt": timestamp(task.created_at),
        "lastUpdatedAt": timestamp(task.updated_at),
        "ttlMs": None if kept_seconds is None else max(0, int(kept_seconds * 1000)),
        "pollIntervalMs": poll_interval_ms(task, task.ended_at or snapshot.now),
    }
    if shown:
        fields["inputRequests"] = {question.key: question.request for question in shown}
    return fields


def poll_interval_ms(task: Task, now: float) -> int:
    """A tenth of the time since the task began or was last answered, so polling adds at most a tenth to a wait."""
    return int(min(max((now - max(task.created_at, task.answered_at)) * 100, MIN_POLL_MS), MAX_POLL_MS))


def describe(snapshot: Snapshot, *, asking: bool) -> str:
    """The status message. It holds no question and no answer, since a model may read it."""
    task, report = snapshot.task, snapshot.task.report
    state, progress = _state(snapshot, asking), progress_text(report)
    if not state and not report.steps:
        return progress or "Running"
    parts = [state or "Running"]
    if report.steps:
        parts.append(f"{report.steps} {'step' if report.steps == 1 else 'steps'} done")
    if report.last_step and (task.end_reason or task.stop):
        parts.append(f"last step begun: '{report.last_step}'")
    if progress:
        parts.append(f"last progress: {progress}" if task.end else progress)
    return "; ".join(parts)


def progress_text(report: Report) -> str:
    if report.done is None:
        return report.message
    numbers = f"{report.done:.10g}" if report.total is None else f"{report.done:.10g}/{report.total:.10g}"
    return f"{report.message} ({numbers})" if report.message else numbers


def _state(snapshot: Snapshot, asking: bool) -> str:
    task = snapshot.task
    if task.end:
        return task.end_reason.rstrip(".") or ("Completed before it could be stopped" if task.stop else "Completed")
    if task.stop:
        return f"Stopping ({task.stop.reason}): {snapshot.obstacle or task.report.activity or 'waiting for its code'}"
    if asking and task.questions_asked > QUESTIONS_ALL_CLIENTS_SHOW:
        return "Waiting for an answer. If no form appears, answer in the console or restart the client"
    if asking:
        return "Waiting for an answer"
    if snapshot.obstacle:
        return f"Queued: {snapshot.obstacle}"
    if task.due_at is not None and task.due_at <= snapshot.now:
        return "Queued to go on" if task.lease else "Queued: waiting for a free slot"
    if question := next((each for each in task.questions if is_in_time(each, snapshot.now)), None):
        return _whom_it_waits_for(question, snapshot.site_url)
    return task.report.activity


def _whom_it_waits_for(question: Question, site_url: str) -> str:
    console = f"the console at {site_url}" if site_url else "the console (`longcall console`)"
    if question.audience:
        return f"Waiting for an answer from the group '{question.audience}' in {console}"
    if question.consented:
        return f"Waiting for the page to be submitted; it can be opened again from {console}"
    if question.in_console:
        return f"Waiting for an answer in {console}"
    return f"Waiting for an answer that this client cannot ask for: a person must answer elsewhere, in {console}"


def clip(text: str, limit: int) -> str:
    """Text that fits the limit and is safe to encode: a file name can carry lone surrogates."""
    text = text if len(text) <= limit else text[: limit - 1] + "…"
    return text.encode(errors="replace").decode()


@lru_cache(maxsize=1024)
def timestamp(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")
