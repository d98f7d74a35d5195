"""A task's journal, indexed for replay."""

from collections import OrderedDict, defaultdict
from collections.abc import Iterable, Sequence

from longcall.core.journal import (
    Announced,
    Answered,
    Asked,
    Call,
    CallbackOpened,
    Entry,
    EventSent,
    Interrupted,
    Passed,
    Round,
    Slot,
    StepEnded,
    StepStarted,
    Waiting,
)


class History:
    """What earlier slices recorded, and what callers have sent. Replay removes each step as it matches it."""

    call: Call

    def __init__(self) -> None:
        self.length = 0
        self.round: Round | None = None
        self.steps: OrderedDict[Slot, StepStarted | StepEnded] = OrderedDict()
        self.unmatched_at_most_once: dict[Slot, str] = {}
        self.asked: dict[Slot, Asked] = {}
        self.waiting: dict[Slot, Waiting] = {}
        self.passed: dict[Slot, Passed] = {}
        self.interrupted: dict[Slot, Interrupted] = {}
        self.announced: dict[str, Announced] = {}
        self.callbacks: dict[Slot, CallbackOpened] = {}
        self.branches: set[str] = set()
        self.answers: dict[str, Answered] = {}
        self.events: defaultdict[str, list[EventSent]] = defaultdict(list)

    def load(self, entries: Sequence[Entry]) -> None:
        """Indexes what earlier slices left. A later entry for a slot supersedes an earlier one."""
        for entry in entries:
            match entry:
                case Call():
                    self.call = entry
                case Round():
                    self.round = entry
                case StepStarted():
                    self.steps[entry.slot] = entry
                    self.unmatched_at_most_once[entry.slot] = entry.digest
                case StepEnded():
                    self.steps[entry.slot] = entry
                    self.steps.move_to_end(entry.slot)
                case Asked():
                    self.asked[entry.slot] = entry
                case Announced():
                    self.announced[entry.key] = entry
                case CallbackOpened():
                    self.callbacks[entry.slot] = entry
                case Waiting():
                    self.waiting[entry.slot] = entry
                case Passed():
                    self.passed[entry.slot] = entry
                case Interrupted():
                    self.interrupted[entry.slot] = entry
            if slot := getattr(entry, "slot", None):
                self.branches.add(slot[0])
        self.extend(0, entries)

    def extend(self, start: int, entries: Iterable[Entry]) -> None:
        """Takes entries from position `start` on. This slice's own are not kept: it will not replay them."""
        for position, entry in enumerate(entries, start):
            if position != self.length:
                continue
            self.length += 1
            if isinstance(entry, Answered):
                self.answers[entry.key] = entry
            elif isinstance(entry, EventSent):
                self.events[entry.name].append(entry)

    def take_step(self, slot: Slot) -> StepStarted | StepEnded | None:
        self.unmatched_at_most_once.pop(slot, None)
        return self.steps.pop(slot, None)
