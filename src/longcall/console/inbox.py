"""Open questions as forms, and the answers to them."""

from dataclasses import dataclass
from functools import cached_property

from pydantic import AnyHttpUrl
from starlette.responses import Response

from longcall.console import wording
from longcall.console.catalog import Catalog, Found
from longcall.console.details import obstacle
from longcall.console.forms import Form, form_of
from longcall.console.viewer import Viewer
from longcall.console.visit import Refusal, Visit
from longcall.core.errors import UnknownTask
from longcall.core.journal import Answered, Asked, Call
from longcall.core.lifecycle import is_in_time
from longcall.core.protocol import Json
from longcall.core.questions import mode_of
from longcall.core.status import timestamp
from longcall.core.task import Question
from longcall.runtime import operations
from longcall.stores.base import Filter

PAGE_TASKS = 20
SEARCH_TASKS = 250
SEARCHES = 8


@dataclass
class Card:
    """One open question."""

    found: Found
    question: Question
    call: Call

    @cached_property
    def form(self) -> Form | None:
        return form_of(self.question)

    @cached_property
    def url(self) -> str:
        return str(self.question.request["params"]["url"]) if mode_of(self.question.request) == "url" else ""

    @property
    def link(self) -> AnyHttpUrl | None:
        return web_address(self.url)


def web_address(url: str) -> AnyHttpUrl | None:
    """As a browser reads it, unlike `urlsplit`. Its host is in ASCII, so that look-alike letters show."""
    try:
        return AnyHttpUrl(url)
    except ValueError:
        return None


def open_questions(found: Found) -> list[Question]:
    return [each for each in found.task.questions if is_in_time(each, found.service.store.now())]


async def waiting_for(catalog: Catalog, viewer: Viewer, cursor: str = "") -> tuple[list[Card], str]:
    """A page of the viewer's questions, and the cursor of the next. It looks at a bounded number of others' tasks."""
    own = [None] if viewer.holds_key else viewer.owner_names
    filters = [Filter(state="asking", lister=each) for each in own]
    filters += [Filter(state="approval", lister=each) for each in ([None] if viewer.groups else own)]
    cards: list[Card] = []
    for size in (PAGE_TASKS, *[SEARCH_TASKS] * SEARCHES):
        batch = await catalog.search(filters, size, cursor)
        for count, found in enumerate(batch.found, 1):
            cards += await _cards(found, viewer)
            if len(cards) >= PAGE_TASKS and count < len(batch.found):
                return cards, (await catalog.search(filters, count, cursor)).older
        cursor = batch.older
        if not cursor or len(cards) >= PAGE_TASKS:
            break
    return cards, cursor


async def badge(visit: Visit) -> str:
    return _count(*await waiting_for(visit.catalog, visit.signed_in()))


async def show(visit: Visit) -> Response:
    viewer = visit.signed_in()
    cards, older = await waiting_for(visit.catalog, viewer, visit.query.get("older", ""))
    count = await badge(visit) if "older" in visit.query else _count(cards, older)
    return visit.page("inbox.html", cards=cards, older=older, badge=count, receipt=await _receipt(visit))


async def answer(visit: Visit) -> Response:
    fields, viewer, key = await visit.form(), visit.signed_in(), visit.params["key"]
    found = await visit.catalog.find(visit.params["task"])
    question = next((each for each in open_questions(found) if each.key == key), None)
    if question is None:
        raise await _too_late(found, key, viewer)
    card = Card(found, question, await found.call())
    if not viewer.may_answer(found.task, question, card.call.caller):
        if not (viewer.may_see(found.task) or viewer.is_asked(found.task, question)):
            raise UnknownTask
        is_own = question.audience and viewer.made_request(found.task, card.call.caller)
        reason = "Nobody can approve their own request." if is_own else "This question was put to somebody else."
        raise Refusal(403, "You cannot answer this", reason)
    action = "".join(fields["action"]) or "accept"
    can_be_accepted = (card.form or card.url) and not question.page
    if not (action == "decline" or (action == "accept" and can_be_accepted)):
        raise Refusal(400, "Nothing was done", "That is not an answer to this question.")
    response: Json = {"action": action}
    if card.form and action == "accept":
        response["content"] = card.form.read({each.name: fields[f"field.{each.name}"] for each in card.form.controls})
        if card.form.problems:
            return visit.page("question.html", 422, card=card, badge=await badge(visit))
    if not await record_answer(found, question, response, viewer, "console"):
        raise await _too_late(found, key, viewer)
    if "".join(fields["from"]) == "task" and viewer.may_see(found.task):
        return visit.redirect(f"/tasks/{found.task.id}")
    return visit.redirect("/inbox", answered=f"{found.task.id}-{key}")


async def record_answer(found: Found, question: Question, response: Json, viewer: Viewer, via: str) -> bool:
    """False if another answer, the deadline or the task's end came first."""
    return await operations.answer(
        *found, question.key, response, by=viewer.account, name=viewer.name, via=via, audience=question.audience
    )


async def past_question(found: Found, key: str) -> tuple[Asked | None, Answered | None]:
    journal = await found.service.store.journal(found.task.id)
    asked = next((entry for entry in journal if isinstance(entry, Asked) and entry.key == key), None)
    return asked, next((entry for entry in journal if isinstance(entry, Answered) and entry.key == key), None)


def why_closed(answered: Answered | None) -> str:
    if answered is None:
        return "The question has timed out or was withdrawn."
    return f"{wording.who_answered(answered)}, at {timestamp(answered.at)}."


async def _too_late(found: Found, key: str, viewer: Viewer) -> Exception:
    asked, answered = await past_question(found, key)
    if asked is None or not (viewer.may_see(found.task) or asked.audience in viewer.groups):
        return UnknownTask()
    return Refusal(409, "Your answer came too late", why_closed(answered))


async def _cards(found: Found, viewer: Viewer) -> list[Card]:
    if not (questions := [each for each in open_questions(found) if viewer.is_asked(found.task, each)]):
        return []
    call = await found.call()
    return [Card(found, each, call) for each in questions if viewer.may_answer(found.task, each, call.caller)]


async def _receipt(visit: Visit) -> str:
    """What the viewer has just answered, read back from the record."""
    task_id, _, key = visit.query.get("answered", "").partition("-")
    if not key or visit.is_poll:
        return ""
    try:
        asked, answered = await past_question(found := await visit.catalog.find(task_id), key)
    except UnknownTask:
        return ""
    if not (asked and answered and answered.by == visit.signed_in().account):
        return ""
    return f"{wording.verdict(answered)}: {asked.request['params']['message'][:300]} {await obstacle(found)}".rstrip()


def _count(cards: list[Card], older: str) -> str:
    return f"{len(cards)}{'+' if older else ''}" if cards else ""
