"""All that a run of the rig saw. Times are `time.monotonic()`, which the processes of one machine share."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

from longcall.core.journal import Entry
from longcall.core.task import Task

Json = dict[str, Any]

PRIVATE_WORD = "zanzibar"
"""Is in every question and answer, and so must be in no status, result or log."""
TOKEN_WORD = "made-up-bearer"


class Effect(NamedTuple):
    """One run of a step or of a plain task's body, as it reported itself before doing anything else."""

    job: str
    task: str
    step: str
    once: bool
    key: str
    lease: int
    receipt: str
    """What this very run returns."""
    after: str | None
    """The receipt that the workflow was given for the step before."""
    at: float


class Exchange(NamedTuple):
    """A request. Without a reply or an error, it may or may not have arrived."""

    method: str
    params: Json
    sent_at: float
    reply: Json | None = None
    error: Json | None = None


@dataclass
class Job:
    """One client's dealings with one task. Each request was sent after the one before had ended."""

    name: str
    tool: str
    arguments: Json
    held: bool = False
    """Whether its client lacks the extension."""
    exchanges: list[Exchange] = field(default_factory=list)
    intrusions: list[tuple[Exchange, Exchange]] = field(default_factory=list)
    """Another user's request about the task, and the same about an id that does not exist."""
    finished: bool = False

    def replies(self, method: str) -> list[Json]:
        return [each.reply for each in self.exchanges if each.method == method and each.reply is not None]

    def sent(self, method: str) -> list[Exchange]:
        return [each for each in self.exchanges if each.method == method]

    @property
    def task_ids(self) -> list[str]:
        return list(dict.fromkeys(reply["taskId"] for reply in self.replies("tools/call") if "taskId" in reply))

    @property
    def questions(self) -> dict[str, str]:
        """The message of each key that it was shown."""
        polls = self.replies("tasks/get")
        return {key: each["params"]["message"] for poll in polls for key, each in poll.get("inputRequests", {}).items()}


@dataclass
class History:
    jobs: list[Job]
    effects: list[Effect]
    tasks: dict[str, Task]
    journals: dict[str, list[Entry]]
    logs: str
    exits: list[str]
    """Processes that ended though no fault had ended them."""
    faults: list[str]
    full_disks: list[tuple[float, float]] = field(default_factory=list)
    """From when to when the disk was full, each time that the store complained of it."""
