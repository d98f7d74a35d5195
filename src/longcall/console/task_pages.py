"""The list of tasks, one task's page, and what can be done there."""

import re
from typing import get_args

from starlette.responses import Response

from longcall.console import inbox
from longcall.console.catalog import ID_PREFIX, Found
from longcall.console.details import details_of
from longcall.console.visit import Refusal, Visit
from longcall.core.errors import RetryRefused, UnknownTask
from longcall.core.retry import RETRYABLE, NeedsForce
from longcall.core.task import State
from longcall.runtime import operations
from longcall.runtime.background import log
from longcall.stores.base import Filter

PAGE_TASKS = 50


async def show_list(visit: Visit) -> Response:
    viewer, services = visit.signed_in(), visit.catalog.services()
    chosen = {name: visit.query.get(name, "").strip()[:200] for name in ("state", "tool", "id", "server")}
    state: State | None = next((each for each in get_args(State) if each == chosen["state"]), None)
    chosen["state"], prefix = state or "", chosen["id"].lower()
    filters = [
        Filter(lister=lister, state=state, tool=chosen["tool"] or None, id_prefix=prefix or None)
        for lister in ([None] if viewer.is_operator else viewer.owner_names)
    ]
    is_bad_id = bool(prefix) and not ID_PREFIX.fullmatch(prefix)
    cursor = visit.query.get("older", "")
    batch = await visit.catalog.search([] if is_bad_id else filters, PAGE_TASKS, cursor, chosen["server"])
    backlogs = [await service.store.backlog() for service in services if viewer.is_operator]
    return visit.page(
        "tasks.html",
        batch=batch,
        chosen=chosen,
        is_bad_id=is_bad_id,
        tools=sorted({*(name for each in services for name in each.worker.tools), *(x.task.tool for x in batch.found)}),
        queued=sum(backlog.depth for backlog in backlogs),
        queue_seconds=max((backlog.age_seconds for backlog in backlogs), default=0),
        processes=sum([len(await service.presence.living()) for service in services if viewer.is_operator]),
        badge=await inbox.badge(visit),
    )


async def show_task(visit: Visit) -> Response:
    viewer, until = visit.signed_in(), visit.query.get("until", "")
    until_entry = int(until) if re.fullmatch(r"[0-9]{1,9}", until) else None
    details = await details_of(await _visible(visit), with_internals=viewer.is_operator, until=until_entry)
    found = details.found
    return visit.page(
        "task.html",
        details=details,
        cards=[inbox.Card(found, question, details.call) for question in inbox.open_questions(found)],
        may_retry=viewer.is_operator and found.task.state in RETRYABLE and not details.retried_as,
        badge=await inbox.badge(visit),
    )


async def cancel(visit: Visit) -> Response:
    await visit.form()
    viewer, found = visit.signed_in(), await _visible(visit)
    await operations.cancel(*found, by_whom="its owner" if viewer.owns(found.task) else "an operator")
    log.info("Task %s: %r asked to cancel it in the console", found.task.id, viewer.name)
    return visit.redirect(f"/tasks/{found.task.id}")


async def retry(visit: Visit) -> Response:
    fields, viewer, found = await visit.form(), visit.signed_in(), await _visible(visit)
    if not viewer.is_operator:  # a retry passes none of the server's own checks on a call
        raise Refusal(403, "Only operators can retry", "Call the tool again instead.")
    try:
        again = await operations.retry(*found, force=fields["force"] == ["yes"])
    except NeedsForce as doubt:
        return visit.page("force.html", 409, task=found.task, doubt=str(doubt))
    except RetryRefused as refusal:
        raise Refusal(409, "It cannot be retried", str(refusal)) from None
    log.info("Task %s: %r retried it in the console, as %s", found.task.id, viewer.name, again.id)
    return visit.redirect(f"/tasks/{again.id}")


async def _visible(visit: Visit) -> Found:
    found = await visit.catalog.find(visit.params["task"])
    if not visit.signed_in().may_see(found.task):
        raise UnknownTask
    return found
