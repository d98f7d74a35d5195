"""What a retry keeps of an ended task's journal."""

from collections.abc import Sequence

from longcall.core.digest import digest
from longcall.core.errors import RetryRefused
from longcall.core.journal import CallbackOpened, Entry, EventSent, Interrupted, Passed, Slot, StepEnded, StepStarted
from longcall.core.task import Task

RETRYABLE = ("error", "failed", "cancelled")
_IN_DOUBT = {f"longcall.core.errors:{name}" for name in ("StepInterrupted", "StepTimeout", "UnstorableValue")}
_Steps = dict[Slot, StepEnded]


class NeedsForce(RetryRefused):
    """Only a person who has checked the effects can say whether the retry is safe."""


def retry_id(task_id: str) -> str:
    """The id that a task's retry has, if there is one. So the old task, which is final, needs no pointer to it."""
    return digest("retry", task_id)


def entries_to_keep(task: Task, journal: Sequence[Entry], *, force: bool) -> list[Entry]:
    """The call, and the work that was done and not undone. No answer is kept, so every approval is asked afresh."""
    if task.state not in RETRYABLE:
        raise RetryRefused("Only a task that failed, was cancelled or ended with an error can be retried.")
    steps = {entry.slot: entry for entry in journal if isinstance(entry, StepEnded)}
    interrupted = {entry.slot for entry in journal if isinstance(entry, Interrupted)}
    went_on = _last_ordinary_steps(journal)
    kept_steps = {
        entry.slot: entry
        for position, entry in enumerate(journal)
        if isinstance(entry, StepEnded) and steps[entry.slot] is entry and entry.retry_at is None
        if not entry.has_own_secrets and entry.slot not in interrupted
        # A failure, and what ran to handle it, stand only if the workflow went on after them.
        if (entry.error is None and not entry.in_handler) or _went_on(entry.slot[0], position, went_on)
    }
    if not force and (doubt := _doubt(task, journal, steps, kept_steps)):
        raise NeedsForce(doubt)
    return [journal[0], *(entry for entry in journal if _stands(entry, kept_steps))]


def _doubt(task: Task, journal: Sequence[Entry], steps: _Steps, kept_steps: _Steps) -> str | None:
    """Why a retry might repeat an effect, or count on one that is gone."""
    if not task.resumable and task.lease and task.end != "completed":
        return "The task was cut off midway and may have had effects, and a retry runs it again from its top."
    for slot in (entry.slot for entry in journal if isinstance(entry, StepStarted) and entry.slot not in kept_steps):
        if _may_have_had_effect(steps.get(slot)):
            return f"The at_most_once step {_name(slot)!r} may have had its effect, and a retry runs it again."
    clean_up = next((slot for slot, end in steps.items() if end.in_handler and slot not in kept_steps), None)
    if clean_up and kept_steps:
        return f"The clean-up step {_name(clean_up)!r} may have undone earlier steps, which a retry does not repeat."
    return None


def _name(slot: Slot) -> str:
    return slot[1].removeprefix("step:")


def _stands(entry: Entry, kept_steps: _Steps) -> bool:
    match entry:
        case StepEnded():
            return kept_steps.get(entry.slot) is entry
        case StepStarted():
            return entry.slot in kept_steps
        case Passed():
            return entry.slot[1] == "sleep" or (entry.slot[1].startswith("event:") and entry.choice is not None)
    return isinstance(entry, EventSent | CallbackOpened)


def _may_have_had_effect(end: StepEnded | None) -> bool:
    if end is None:
        return True
    if end.error is None:
        return not end.in_handler
    return end.error["classes"][0] in _IN_DOUBT


def _last_ordinary_steps(journal: Sequence[Entry]) -> dict[str, int]:
    return {
        entry.slot[0]: position
        for position, entry in enumerate(journal)
        if isinstance(entry, StepEnded) and not entry.in_handler
    }


def _went_on(path: str, position: int, last_steps: dict[str, int]) -> bool:
    """Whether an ordinary step ran later in this branch, one that it started, or one that it belongs to."""
    ancestors = [path[: index + 1] for index, char in enumerate(path) if char == "/"]
    return any(last_steps.get(each, -1) > position for each in ancestors) or any(
        last > position and other.startswith(path) for other, last in last_steps.items()
    )
