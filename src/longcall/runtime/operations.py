"""What the console and `longcall admin` do beyond what a client can. Their callers decide who may."""

import secrets
from collections.abc import Mapping
from functools import partial

import msgspec
from msgspec.structs import replace

from longcall.core import lifecycle
from longcall.core.digest import digest
from longcall.core.errors import UnknownTask, UnstorableValue
from longcall.core.journal import Asked, Call, StepEnded
from longcall.core.lifecycle import Change
from longcall.core.protocol import Json
from longcall.core.retry import entries_to_keep
from longcall.core.task import Report, Task
from longcall.runtime.service import ANYONE, Service
from longcall.runtime.values import stored_json
from longcall.runtime.vault import seal


async def send_event(service: Service, task_id: str, name: str, value: object) -> None:
    task = (await service.get(task_id, ANYONE)).task
    await service.ledger.apply(task, partial(lifecycle.send_event, name=name, **_event(service, value)))


async def deliver_callback(service: Service, task_id: str, token: str, value: object) -> None:
    """Sends the one event that a `flow.callback_url` stands for. A wrong or used token is an `UnknownTask`."""
    task = (await service.get(task_id, ANYONE)).task
    if digest(token) not in task.callbacks:
        raise UnknownTask
    await service.ledger.apply(
        task, partial(lifecycle.use_callback, token_digest=digest(token), **_event(service, value))
    )


async def answer(
    service: Service, task: Task, key: str, response: Json, *, by: str, via: str, audience: str | None
) -> bool:
    """Answers as the task's owner, or as a member of the group `audience`. False if it came too late, or is refused."""
    transition = partial(lifecycle.answer, responses={key: response}, by=by, via=via, audience=audience)
    return await service.ledger.attempt(task, transition) is not None


async def submit_page(
    service: Service, task: Task, key: str, *, secret: Mapping[str, str], plain: Mapping[str, str], by: str
) -> bool:
    """Settles a secret's or an authorization's question. False if it is no longer open."""
    journal = await service.store.journal(task.id)
    slot = next((entry.slot for entry in journal if isinstance(entry, Asked) and entry.key == key), None)
    names = {field: digest(slot, field) for field in secret}  # the same in a retry, whose kept steps refer to them
    sealed = {names[field]: seal(task.id, value) for field, value in secret.items()}
    transition = partial(lifecycle.submit_page, key=key, content={**plain, **names}, sealed=sealed, by=by)
    return await service.ledger.attempt(task, transition) is not None


async def retry(service: Service, task: Task, *, force: bool = False) -> Task:
    """A new task that goes on from the failed step. Retrying one task twice gives the same new task."""
    call, *entries = entries_to_keep(task, await service.store.journal(task.id), force=force)
    assert isinstance(call, Call)
    now = service.store.now()
    again = Task(
        id=secrets.token_hex(16),
        tool=task.tool,
        created_at=now,
        updated_at=now,
        due_at=now,
        entries=1 + len(entries),
        owner=task.owner,
        lister=task.lister,
        home=task.home,
        is_workflow=task.is_workflow,
        resumable=task.is_workflow,
        lane=task.lane,
        unique_key=digest("retry", task.id),
        retry_of=task.id,
        origin=task.origin or task.id,
        report=Report(steps=sum(isinstance(entry, StepEnded) and entry.error is None for entry in entries)),
    )
    fresh_call = replace(call, at=now, responses=None, state=None)
    return await service.ledger.create(Change(again, (fresh_call, *entries))) or again


def _event(service: Service, value: object) -> Json:
    try:
        stored = stored_json(value, service.settings.max_step_result_bytes)
    except UnstorableValue as problem:
        raise UnstorableValue(f"The event's value cannot be stored: {problem}.") from None
    return {"value": msgspec.json.decode(stored), "max_entries": service.settings.max_journal_entries}
