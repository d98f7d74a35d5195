"""What the `longcall admin` commands do."""

import asyncio
import re
import sys
from collections import defaultdict
from collections.abc import Awaitable, Callable
from typing import get_args

import typer

from longcall.cli import admin_output as output
from longcall.cli.admin_stores import Stores, Where
from longcall.cli.refusals import clear_errors
from longcall.console import inbox, wording
from longcall.console.catalog import ID_PREFIX, Catalog, Found
from longcall.console.details import details_of, obstacle
from longcall.console.forms import Form, form_of
from longcall.console.viewer import Viewer, local_user
from longcall.core.errors import LongcallError, UnknownTask
from longcall.core.protocol import Json
from longcall.core.questions import mode_of
from longcall.core.retry import NeedsForce
from longcall.core.task import Question, State
from longcall.core.typed_values import read_json
from longcall.runtime import janitor, operations
from longcall.stores.base import Filter

__all__ = ["Where", "run"]

_AGE = re.compile(r"(\d+(?:\.\d+)?) *([smhdw])|0")
_UNIT_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400, "w": 7 * 86400}


def run(where: Where, action: Callable[[Catalog], Awaitable[None]]) -> None:
    async def main(stores: Stores) -> None:
        async with stores:
            if where.server and not stores.catalog.services():
                raise LongcallError(f"No server named {where.server!r} has tasks there.")
            await action(stores.catalog)

    with clear_errors():
        asyncio.run(main(Stores(where)))


async def list_tasks(
    catalog: Catalog, as_json: bool, state: str | None, tool: str | None, limit: int, older: str
) -> None:
    states: tuple[State, ...] = get_args(State)
    wanted = next((each for each in states if each == (state or "").lower()), None)
    if state and not wanted:
        raise LongcallError(f"--state takes one of: {', '.join(states)}.")
    batch = await catalog.search([Filter(state=wanted, tool=tool)], limit, older)
    tasks = {"tasks": [output.task_json(found) for found in batch.found], "older": batch.older or None}
    output.report(as_json, tasks, output.task_table(batch.found))
    if not as_json and (batch.older or not batch.found):
        output.note(f"There are more: add --older {batch.older}" if batch.older else "No tasks.")


async def show(catalog: Catalog, as_json: bool, task_id: str) -> None:
    found = await _find(catalog, task_id)
    details = await details_of(found, with_internals=True, entries=found.service.settings.max_journal_entries)
    output.report(as_json, output.details_json(details), output.details_text(details))


async def answer(
    catalog: Catalog, as_json: bool, task_id: str, words: list[str] | None, key: str | None, decline: bool
) -> None:
    found = await _find(catalog, task_id)
    question, words = await _chosen_question(found, key), words or []
    if decline and words:
        raise LongcallError("Give fields or --decline, not both.")
    response = {"action": "decline"} if decline else _acceptance(question, words)
    if key is None:
        output.note(wording.question_text(question))
        _confirm(f"Send {' '.join(words) or response['action']}?")
    if not await inbox.record_answer(found, question, response, Viewer.key_holder(local_user()), "admin"):
        raise await _too_late(found, question.key)
    await _report(found, as_json, "Declined." if decline else "Answered.")


async def event(catalog: Catalog, as_json: bool, task_id: str, name: str, text: str) -> None:
    found = await _find(catalog, task_id)
    try:
        value = read_json(text)
    except ValueError as error:
        raise LongcallError(f"The value is not JSON ({error}). Text needs its quotes: '\"passed\"'.") from None
    if not found.task.is_workflow:
        raise LongcallError(f"{found.task.tool} is a plain task. Only a workflow waits for events.")
    await operations.send_event(found.service, found.task.id, name, value)
    await _report(found, as_json, f"Sent the event {name!r}.")


async def cancel(catalog: Catalog, as_json: bool, task_id: str, force: bool) -> None:
    found = await _find(catalog, task_id)
    task = await operations.cancel(*found, by_whom="an operator", clean_up=not force)
    if task.end:
        text = "Cancelled." if task.stop and not found.task.end else f"It had already ended: {task.state}."
    else:
        text = "Asked it to stop." + (" --force ends it without its clean-up." if await obstacle(found) else "")
    await _report(found, as_json, text)


async def retry(catalog: Catalog, as_json: bool, task_id: str, force: bool) -> None:
    found = await _find(catalog, task_id)
    if earlier := await operations.retry_of(*found):
        output.note(f"It was already retried, and that task's state is: {earlier.state}.")
    try:
        again = await operations.retry(*found, force=force)
    except NeedsForce as doubt:
        raise LongcallError(f"{doubt} Check that, then add --force.") from None
    await _report(Found(found.service, again), as_json, again.id)


async def purge(catalog: Catalog, as_json: bool, older_than: str, yes: bool) -> None:
    if not (age := _AGE.fullmatch(older_than.strip().lower())):
        raise LongcallError("--older-than takes a number and one of s, m, h, d and w, such as 7d; or 0 for all.")
    if not yes and catalog.services():
        if not sys.stdin.isatty():
            raise LongcallError("This removes tasks for good. Add --yes.")
        _confirm(f"Remove the tasks of {', '.join(catalog.server_names)} that ended over {older_than} ago?")
    seconds = float(age[1]) * _UNIT_SECONDS[age[2]] if age[1] else 0
    removed = sum([await janitor.purge(service.store, seconds) for service in catalog.services()])
    output.report(as_json, {"removed": removed}, f"Removed {removed:,} {'task' if removed == 1 else 'tasks'}.")


async def _find(catalog: Catalog, task_id: str) -> Found:
    if not ID_PREFIX.fullmatch(prefix := task_id.strip().lower()):
        raise LongcallError("A task's id has digits and the letters a to f. Give at least its first four.")
    found = (await catalog.search([Filter(id_prefix=prefix)], 2)).found
    if len(found) > 1:
        raise LongcallError(f"Several tasks begin with {prefix}. Give more of the id.")
    if not found:
        raise UnknownTask
    return found[0]


async def _chosen_question(found: Found, key: str | None) -> Question:
    """An answer counts only for a question that was seen: by its key, or here in the terminal."""
    questions = [each for each in inbox.open_questions(found) if mode_of(each.request) and key in (None, each.key)]
    if not questions:
        raise await _too_late(found, key) if key else LongcallError("The task has no open question.")
    if key is None and (len(questions) > 1 or not sys.stdin.isatty()):
        output.note("\n\n".join(output.question_text(found.task.id, each) for each in questions) + "\n")
        raise LongcallError("Say which question this answers, with --question.")
    return questions[0]


def _acceptance(question: Question, words: list[str]) -> Json:
    if question.page:
        raise LongcallError("That is answered on its own page, by the task's owner. Here it can only be declined.")
    form, typed = form_of(question) if mode_of(question.request) == "form" else Form({}), defaultdict(list)
    if form is None:
        raise LongcallError("The question's form is malformed. Here it can only be declined.")
    names = [control.name for control in form.controls]
    for name, equals, text in (word.partition("=") for word in words):
        if not equals or name not in names:
            raise LongcallError(f"{name!r} is not NAME=VALUE for a field of this form: {', '.join(names) or 'none'}.")
        typed[name].append(text)
    content = form.read(typed)
    if form.problems:
        raise LongcallError(f"{'; '.join(form.problems)}. Nothing was sent.")
    return {"action": "accept", "content": content} if mode_of(question.request) == "form" else {"action": "accept"}


async def _too_late(found: Found, key: str) -> LongcallError:
    asked, answered = await inbox.past_question(found, key)
    return LongcallError(f"Too late. {inbox.why_closed(answered)}" if asked else "The task has no such question.")


def _confirm(question: str) -> None:
    typer.confirm(output.visible_line(question), abort=True, err=True)


async def _report(found: Found, as_json: bool, text: str) -> None:
    found = Found(found.service, await found.service.store.get(found.task.id) or found.task)
    output.report(as_json, output.task_json(found), text)
    if warning := await obstacle(found):
        output.note(warning)
