"""What a retry keeps of an ended task's journal."""

from collections.abc import Sequence

from longcall.core.errors import RetryRefused
from longcall.core.journal import CallbackOpened, Entry, EventSent, Interrupted, Passed, Slot, StepEnded, StepStarted
from longcall.core.task import Task

_IN_DOUBT = {"longcall.core.errors:StepInterrupted", "longcall.core.errors:StepTimeout"}


def entries_to_keep(task: Task, journal: Sequence[Entry], *, force: bool) -> list[Entry]:
    """The call, and the work that was done and not undone. No answer is kept, so every approval is asked afresh."""
    if task.state not in ("error", "failed", "cancelled"):
        raise RetryRefused("Only a task that failed, was cancelled or ended with an error can be retried.")
    if not (task.resumable or force) and task.lease and task.end != "completed":
        raise RetryRefused("The task was cut off midway and may have had effects. Check them, then retry with --force.")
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
    for slot in (entry.slot for entry in journal if isinstance(entry, StepStarted) and entry.slot not in kept_steps):
        if not force and _may_have_had_effect(steps.get(slot)):
            raise RetryRefused(
                f"The at_most_once step {slot[1].removeprefix('step:')!r} may have had its effect. "
                "Check that, then retry with --force to run it again."
            )
    return [journal[0], *(entry for entry in journal if _stands(entry, kept_steps))]


def _stands(entry: Entry, kept_steps: dict[Slot, StepEnded]) -> bool:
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
    return end.error["classes"][0] in _IN_DOUBT | {"longcall.core.errors:UnstorableValue"}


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
