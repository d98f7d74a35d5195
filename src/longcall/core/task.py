"""The record of one task: small, immutable, and replaced whole by compare-and-set on `version`."""

from typing import Literal

from msgspec import Struct

from longcall.core.protocol import Json, Status

URGENT = 0.0
"""The due time of work that goes first and needs no slot: clean-up after a stop, and passing on a lane."""


State = Literal["queued", "running", "waiting", "asking", "approval", "completed", "error", "failed", "cancelled"]
"""What an operator filters by. "approval" waits for a group; "error" is a completed task with `isError`."""
LIVE_STATES: tuple[State, ...] = ("running", "queued", "waiting", "asking", "approval")


class Page(Struct, frozen=True, omit_defaults=True):
    """One of longcall's own pages. The client's accept is only consent to open it."""

    kind: Literal["secret", "authorize"]
    target: str = ""
    """The third party's authorization address."""


class Question(Struct, frozen=True, omit_defaults=True):
    key: str
    request: Json
    deadline: float | None = None
    audience: str | None = None
    """The group that must answer; None for the caller."""
    in_console: bool = False
    """Whether clients neither see nor answer it."""
    page: Page | None = None
    consented: bool = False


class Report(Struct, frozen=True, omit_defaults=True):
    """What the runner last said of the work."""

    done: float | None = None
    total: float | None = None
    message: str = ""
    activity: str = ""
    steps: int = 0
    last_step: str = ""


class Stop(Struct, frozen=True):
    """A request to stop. The task ends once its code has really exited."""

    status: Literal["cancelled", "failed"]
    reason: str


class Hold(Struct, frozen=True):
    """The plain call that started a task, while it still waits for the result."""

    worker: str
    until: float


class Task(Struct, frozen=True, kw_only=True, omit_defaults=True):
    id: str
    tool: str
    created_at: float
    updated_at: float
    version: int = 1
    entries: int = 1
    """The length of the journal, which begins with the call."""

    owner: str = ""
    """The account; empty on a server without accounts."""
    lister: str | None = None
    """Who may find the task without knowing its id."""
    home: str = ""
    """Which servers may run it: all that share the store (empty), or one stdio process."""

    is_workflow: bool = False
    resumable: bool = False
    """Whether running it again after a crash is safe."""
    worker: str | None = None
    lease: int = 0
    """Counts the claims. A runner's writes carry the number of its own."""
    due_at: float | None = None
    crashes: int = 0
    """Workers lost in a row without journal progress."""
    run_seconds: float = 0

    report: Report = Report()
    questions: tuple[Question, ...] = ()
    questions_asked: int = 0
    answered_at: float = 0
    stop: Stop | None = None
    secrets: dict[str, str] = {}
    """Encrypted, by name. They are kept here and not in the journal, so that the end can erase them."""
    callbacks: dict[str, str] = {}
    """The event name for the digest of each unused callback token."""
    retry_of: str | None = None
    origin: str | None = None
    """The first of a chain of retries, whose idempotency keys they all use."""

    lane: str | None = None
    """Tasks with the same lane live one at a time, oldest first."""
    blocked: bool = False
    unique_key: str | None = None
    """No two tasks have the same one: a repeated call gets this task."""
    call_digest: str | None = None
    join_key: str | None = None
    """Set while a plain call's result is undelivered, so that its retry finds this task."""
    hold: Hold | None = None

    end: Status | None = None
    end_reason: str = ""
    ended_at: float | None = None

    @property
    def state(self) -> State:
        match self.end:
            case "completed":
                return "error" if self.end_reason else "completed"
            case "failed" | "cancelled":
                return self.end
        if self.questions:
            return "approval" if any(question.audience for question in self.questions) else "asking"
        if self.worker:
            return "running"
        return "queued" if self.blocked or (self.due_at is not None and self.due_at <= self.updated_at) else "waiting"
