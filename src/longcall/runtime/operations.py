"""What the console and `longcall admin` do beyond what a client can. Their callers decide who may."""

from collections.abc import Mapping
from functools import partial

import msgspec
from msgspec.structs import replace

from longcall.core import lifecycle
from longcall.core.digest import digest
from longcall.core.errors import UnknownTask, UnstorableValue
from longcall.core.journal import Answered, Asked, Call, StepEnded
from longcall.core.lifecycle import Change, Transition
from longcall.core.protocol import Json
from longcall.core.retry import entries_to_keep, retry_id
from longcall.core.task import Report, Stop, Task
from longcall.runtime.service import ANYONE, Service
from longcall.runtime.values import stored_json
from longcall.runtime.vault import seal, unsealed


async def send_event(service: Service, task_id: str, name: str, value: object) -> None:
    task = (await service.get(task_id, ANYONE)).task
    await service.ledger.apply(task, partial(lifecycle.send_event, name=name, **_event(service, value)))


async def deliver_callback(service: Service, task_id: str, token: str, value: object) -> None:
    """Sends the one event that a `flow.callback_url` stands for. A wrong or used token is an `UnknownTask`."""
    task = (await service.get(task_id, ANYONE)).task
    while task.end and (again := await retry_of(service, task)):  # a retry inherits the addresses handed out
        task = again
    if digest(token) not in task.callbacks:
        raise UnknownTask
    await service.ledger.apply(
        task, partial(lifecycle.use_callback, token_digest=digest(token), **_event(service, value))
    )


async def answer(
    service: Service, task: Task, key: str, response: Json, *, by: str, via: str, audience: str | None, name: str = ""
) -> bool:
    """Answers as the task's owner, or as a member of the group `audience`. False if it came too late, or is refused."""
    transition = partial(lifecycle.answer, responses={key: response}, by=by, via=via, audience=audience)
    return await service.ledger.attempt(task, _signed(transition, name)) is not None


async def cancel(service: Service, task: Task, *, by_whom: str, clean_up: bool = True) -> Task:
    """Without `clean_up`, a workflow that no server is running ends at once."""
    stop = Stop("cancelled", f"Cancelled by {by_whom}")
    task = await service.ledger.apply(task, partial(lifecycle.request_stop, stop=stop))
    return task if clean_up else await service.ledger.apply(task, lifecycle.abandon)


def check_key(task: Task) -> None:
    """Raises `ConfigurationError` if the task's server could not open what this process would seal."""
    for sealed in task.secrets.values():
        unsealed(task.id, sealed)


async def submit_page(
    service: Service,
    task: Task,
    key: str,
    *,
    secret: Mapping[str, str],
    plain: Mapping[str, str],
    by: str,
    name: str = "",
) -> bool:
    """Settles a secret's or an authorization's question. False if it is no longer open."""
    check_key(task)
    journal = await service.store.journal(task.id)
    slot = next((entry.slot for entry in journal if isinstance(entry, Asked) and entry.key == key), None)
    names = {field: digest(slot, field) for field in secret}  # the same in a retry, whose kept steps refer to them
    sealed = {names[field]: seal(task.id, value) for field, value in secret.items()}
    transition = partial(lifecycle.submit_page, key=key, content={**plain, **names}, sealed=sealed, by=by)
    return await service.ledger.attempt(task, _signed(transition, name)) is not None


async def retry_of(service: Service, task: Task) -> Task | None:
    return await service.store.get(retry_id(task.id))


async def retry(service: Service, task: Task, *, force: bool = False) -> Task:
    """A new task that goes on from the failed step. Retrying one task twice gives the same new task."""
    if earlier := await retry_of(service, task):
        return earlier
    call, *entries = entries_to_keep(task, await service.store.journal(task.id), force=force)
    assert isinstance(call, Call)
    now = service.store.now()
    again = Task(
        id=retry_id(task.id),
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
        unique_key=retry_id(task.id),
        callbacks=task.callbacks,
        retry_of=task.id,
        origin=task.origin or task.id,
        report=Report(steps=sum(isinstance(entry, StepEnded) and entry.error is None for entry in entries)),
    )
    fresh_call = replace(call, at=now, responses=None, state=None)
    return await service.ledger.create(Change(again, (fresh_call, *entries))) or again


def _signed(transition: Transition, name: str) -> Transition:
    """Puts a name that people know beside the account in each answer's record."""

    def signed(task: Task, now: float) -> Change:
        change = transition(task, now)
        entries = (replace(each, by_name=name) if isinstance(each, Answered) else each for each in change.entries)
        return change._replace(entries=tuple(entries))

    return signed


def _event(service: Service, value: object) -> Json:
    try:
        stored = stored_json(value, service.settings.max_step_result_bytes)
    except UnstorableValue as problem:
        raise UnstorableValue(f"The event's value cannot be stored: {problem}.") from None
    return {"value": msgspec.json.decode(stored), "max_entries": service.settings.max_journal_entries}
