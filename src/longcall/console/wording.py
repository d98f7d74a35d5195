"""Stored facts in words, for the pages and for `longcall admin` alike."""

import json
from contextlib import suppress
from typing import Any

from longcall.console.catalog import Found
from longcall.core.journal import Answered, Caller
from longcall.core.questions import mode_of
from longcall.core.status import Snapshot, clip, describe
from longcall.core.task import Question, State
from longcall.runtime.vault import MASK

STATES: dict[State, str] = {
    "running": "Running",
    "queued": "Queued",
    "waiting": "Waiting",
    "asking": "Needs input",
    "approval": "Needs approval",
    "completed": "Completed",
    "error": "Error",
    "failed": "Failed",
    "cancelled": "Cancelled",
}
MAX_SHOWN_CHARS = 20_000
_PLACES = {
    "client": "in the client",
    "console": "in the console",
    "page": "on its page",
    "admin": "with longcall admin",
}
_UNITS = ((86400, "d"), (3600, "h"), (60, "min"), (1, "s"))


def duration(seconds: float) -> str:
    if seconds < 1:
        return f"{max(seconds, 0) * 1000:.0f} ms"
    if seconds < 10:
        return f"{seconds:.1f} s"
    parts, left = list[str](), int(seconds)
    for size, unit in _UNITS:
        if parts or left >= size:
            parts.append(f"{left // size} {unit}")
            left %= size
    return " ".join(part for part in parts[:2] if not part.startswith("0"))


def roughly(seconds: float) -> str:
    return next((f"{seconds // size:.0f} {unit}" for size, unit in _UNITS if seconds >= size), "0 s")


def person(account: str) -> str:
    """An account's subject, or client."""
    with suppress(ValueError):
        kind, _, name = json.loads(account)
        return str(name) if kind == "user" else f"client {name}"
    return account.removeprefix("operator:")


def caller_name(caller: Caller) -> str:
    known_as = caller.claims.get("email") or caller.claims.get("preferred_username") or caller.subject
    return str(known_as or (f"client {caller.client_id}" if caller.client_id else ""))


def question_text(question: Question) -> str:
    request = question.request
    return str(request["params"]["message"]) if mode_of(request) else f"The client is asked for {request['method']}"


def summary(found: Found) -> str:
    """One line on where the task stands."""
    task = found.task
    if task.questions:
        question = task.questions[0]
        return clip((f"{question.audience}: " if question.audience else "") + question_text(question), 300)
    if task.state == "completed":
        return (
            f"{task.report.steps} {'step' if task.report.steps == 1 else 'steps'} done" if task.report.steps else "Done"
        )
    return describe(Snapshot(task, found.service.store.now()), asking=False)


def verdict(answer: Answered) -> str:
    if answer.response is None:
        return "Timed out"
    content = answer.response.get("content")
    if answer.response.get("action") == "accept" and isinstance(content, dict) and list(content) == ["ok"]:
        return "Approved" if content["ok"] is True else "Rejected" if content["ok"] is False else "Answered"
    action = str(answer.response.get("action"))
    return {"decline": "Declined", "cancel": "Dismissed"}.get(
        action, "Submitted" if answer.via == "page" else "Answered"
    )


def who_answered(answer: Answered) -> str:
    """Such as "Approved by dana in the console"."""
    if answer.response is None:
        return verdict(answer)
    name = answer.by_name or person(answer.by) or "the caller"
    return f"{verdict(answer)} by {name} {_PLACES.get(answer.via, f'through {answer.via}')}"


def readable(stored: Any) -> Any:
    """A journal's value as plain JSON, without loading its classes or its secrets."""
    if isinstance(stored, list):
        return [readable(item) for item in stored]
    if not isinstance(stored, dict):
        return stored
    match stored.get("$"):
        case None:
            return {key: readable(item) for key, item in stored.items()}
        case "secret":
            return MASK
        case "spliced":
            return "".join(MASK if odd % 2 else part for odd, part in enumerate(readable(stored["v"])))
        case "str" | "Path" if isinstance(stored["v"], str):
            return json.loads(stored["v"])
    content = readable(stored["v"])
    return content[0] if stored["$"] in ("object", "datetime") and isinstance(content, list) else content


def shown(value: Any, limit: int = MAX_SHOWN_CHARS) -> str:
    """Text as it is and anything else as JSON, saying so where it is cut."""
    text = value if isinstance(value, str) else json.dumps(value, indent=2, ensure_ascii=False)
    return text if len(text) <= limit else f"{text[:limit]}\n[… and {len(text) - limit:,} more characters]"
