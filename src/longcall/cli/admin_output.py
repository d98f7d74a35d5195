"""What `longcall admin` prints. Stored text fills the terminal, and never steers it."""

import json
import sys
import textwrap
from collections.abc import Sequence
from datetime import datetime

from longcall.console import wording
from longcall.console.catalog import Found
from longcall.console.details import Details
from longcall.console.forms import Control, form_of
from longcall.console.timeline import Row
from longcall.core.plaintext import visible
from longcall.core.protocol import Json
from longcall.core.questions import mode_of
from longcall.core.status import clip, timestamp
from longcall.core.task import Question


def report(as_json: bool, value: object, text: str) -> None:
    if as_json or text:
        print(json.dumps(value) if as_json else visible(text), flush=True)


def note(text: str) -> None:
    print(visible(text), file=sys.stderr)


def visible_line(text: str) -> str:
    return " ".join(visible(text).split())


def table(heads: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    """One line a row, for grep."""
    lines = [[visible_line(cell) for cell in row] for row in (heads, *rows) if row] if rows else []
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    return "\n".join("  ".join(map(str.ljust, line, widths)).rstrip() for line in lines)


def task_table(tasks: Sequence[Found]) -> str:
    rows = [
        (
            found.task.id[:12],
            found.task.state,
            wording.roughly(found.service.store.now() - found.task.created_at),
            found.server,
            found.task.tool,
            wording.person(found.task.owner) or "-",
            clip(wording.summary(found), 100),
        )
        for found in tasks
    ]
    return table(("ID", "STATE", "AGE", "SERVER", "TOOL", "OWNER", "STATUS"), rows)


def task_json(found: Found) -> Json:
    task = found.task
    return {
        "taskId": task.id,
        "server": found.server,
        "tool": task.tool,
        "state": task.state,
        "status": wording.summary(found),
        "owner": wording.person(task.owner) or None,
        "createdAt": timestamp(task.created_at),
        "endedAt": task.ended_at and timestamp(task.ended_at),
        "retryOf": task.retry_of,
        "questions": [_question_json(question) for question in task.questions],
    }


def details_json(details: Details) -> Json:
    return task_json(details.found) | {
        "store": details.found.service.store.location,
        "obstacle": details.obstacle or None,
        "retriedAs": details.retried_as and details.retried_as.id,
        "arguments": json.loads(details.call.arguments),
        "timeline": [_row_json(row) for row in details.rows],
        "error" if details.found.task.end == "failed" else "result": details.outcome,
        "traceback": details.traceback or None,
        "log": details.log or None,
    }


def details_text(details: Details) -> str:
    found, task = details.found, details.found.task
    facts = {
        "Task": task.id,
        "Tool": f"{task.tool} on {found.server}",
        "State": task.state if task.questions else f"{task.state}: {wording.summary(found)}",
        "Note": details.obstacle,
        "Caller": wording.caller_name(details.call.caller),
        "Started": timestamp(task.created_at),
        "Took": task.ended_at and wording.duration(task.ended_at - task.created_at),
        "Retry of": task.retry_of,
        "Retried as": details.retried_as and details.retried_as.id,
        "Store": found.service.store.location,
    }
    sections = {
        "Open questions": "\n\n".join(question_text(task.id, question) for question in task.questions),
        "Timeline": table((), [_row_cells(row) for row in details.rows]),
        "Arguments": wording.shown(json.loads(details.call.arguments)),
        "Result" if task.state == "completed" else "Error": details.outcome_text,
        "Traceback": details.traceback,
        "Log": details.log,
    }
    parts = [f"{name}\n{textwrap.indent(visible(text).rstrip(), '  ')}" for name, text in sections.items() if text]
    return "\n\n".join([table((), [(name, str(value)) for name, value in facts.items() if value]), *parts])


def question_text(task_id: str, question: Question) -> str:
    """The question, with the command that answers it."""
    params, mode = question.request.get("params", {}), mode_of(question.request)
    lines = [(f"[for the group {question.audience}] " if question.audience else "") + wording.question_text(question)]
    command = f"$ longcall admin answer {task_id[:12]} --question {question.key}"
    if question.page:
        lines.append("Its owner opens the page from their client or the console's inbox.")
    elif mode == "url":
        lines += [visible_line(params["url"]), command]
    elif form := form_of(question):
        lines += [f"  {visible_line(each.name)}: {visible_line(_wanted(each))}" for each in form.controls]
        lines.append(f"{command} {'ok=' if form.is_confirmation else 'NAME=VALUE ...'}")  # pasted as it is, it fails
    return "\n".join(lines)


def _wanted(control: Control) -> str:
    kind = ", ".join(text for text, _ in control.labelled_options) or str(control.schema.get("type", "any value"))
    return kind if control.required else f"{kind} (optional)"


def _question_json(question: Question) -> Json:
    """Without the link to a private page: a model may be reading."""
    params = question.request.get("params", {})
    return {
        "key": question.key,
        "kind": question.page.kind if question.page else mode_of(question.request) or question.request["method"],
        "message": wording.question_text(question),
        "approvers": question.audience,
        "deadline": question.deadline and timestamp(question.deadline),
        "requestedSchema": params.get("requestedSchema"),
        "url": None if question.page else params.get("url"),
    }


def _row_json(row: Row) -> Json:
    bars = [
        {"start": timestamp(bar.start), "end": bar.end and timestamp(bar.end), "state": bar.tone, "note": bar.note}
        for bar in row.bars
    ]
    return {"kind": row.kind, "name": row.name, "kept": row.is_kept, "spans": bars, "details": dict(row.details)}


def _row_cells(row: Row) -> tuple[str, ...]:
    began = f"{datetime.fromtimestamp(row.bars[0].start):%m-%d %H:%M:%S}"
    took = "…" if row.seconds is None else wording.duration(row.seconds)
    return began, row.kind, clip(row.name, 60), took, "Kept from the earlier task" if row.is_kept else row.bars[-1].note
