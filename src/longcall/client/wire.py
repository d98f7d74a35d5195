"""The messages of the Tasks extension, as a client sends and reads them."""

from typing import Any, Literal, Self

from mcp import Method
from mcp_types import CallToolResult, ErrorData, InputRequest, RequestParams, Result
from pydantic import BaseModel, ConfigDict, Field, RootModel, ValidationError
from pydantic.alias_generators import to_camel

from longcall.client.errors import MalformedTask
from longcall.core.protocol import ENDED, MAX_POLL_MS, MIN_POLL_MS, Json, Status

DEFAULT_POLL_MS = 2_000
TASK_NOTIFICATION = "notifications/tasks"


class TaskState(BaseModel):
    """A task as its server last described it."""

    model_config = ConfigDict(alias_generator=to_camel, populate_by_name=True, frozen=True)

    task_id: str = Field(min_length=1)
    status: Status
    status_message: str | None = None
    created_at: str | None = None
    last_updated_at: str | None = None
    ttl_ms: float | None = None
    poll_interval_ms: float | None = Field(default=None, allow_inf_nan=False)
    input_requests: dict[str, InputRequest] | None = None
    result: CallToolResult | None = None
    error: ErrorData | None = None

    @property
    def ended(self) -> bool:
        return self.status in ENDED

    @property
    def questions(self) -> dict[str, InputRequest]:
        return {} if self.ended else self.input_requests or {}

    @property
    def poll_seconds(self) -> float:
        wanted = DEFAULT_POLL_MS if self.poll_interval_ms is None else self.poll_interval_ms
        return min(max(wanted, MIN_POLL_MS), MAX_POLL_MS) / 1000

    def without_outcome(self) -> Self:
        return self.model_copy(update={"status": "working", "result": None, "input_requests": None})

    @classmethod
    def from_handle(cls, handle: "Handle") -> Self:
        """A handle may say that the task has ended and hold no outcome. Then a poll has to fetch that."""
        state = cls._parse(handle.model_extra or {}, "task handle")
        return state.without_outcome() if state._missing_outcome() else state

    @classmethod
    def from_report(cls, report: Json, task_id: str) -> Self:
        """Reads the reply to `tasks/get`, or a notification."""
        state = cls._parse(report, f"state for task {task_id}")
        if state.task_id != task_id:
            raise MalformedTask(f"The server was asked about task {task_id} and described another.")
        if missing := state._missing_outcome():
            raise MalformedTask(f"The server says that task {task_id} is {state.status}, and sent no {missing}.")
        return state

    @classmethod
    def _parse(cls, fields: Json, what: str) -> Self:
        try:
            return cls.model_validate(fields)
        except ValidationError as error:
            first = error.errors()[0]
            place = ".".join(map(str, first["loc"][:2]))
            raise MalformedTask(f"The server sent a malformed {what}: {place}: {first['msg']}.") from error

    def _missing_outcome(self) -> str | None:
        if self.status == "completed" and self.result is None:
            return "result"
        return "error" if self.status == "failed" and self.error is None else None


class Handle(Result):
    """Takes any fields, so that a bad handle gets `TaskState`'s message and not a union's page of errors."""

    model_config = ConfigDict(extra="allow")

    result_type: Literal["task"]


class TaskParams(RequestParams):
    task_id: str
    input_responses: dict[str, Json] | None = None


Reply = RootModel[dict[str, Any]]
TaskMethod = Method[TaskParams, Reply]

GET: TaskMethod = Method("tasks/get", TaskParams, Reply, name_param="taskId")
UPDATE: TaskMethod = Method("tasks/update", TaskParams, Reply, name_param="taskId")
CANCEL: TaskMethod = Method("tasks/cancel", TaskParams, Reply, name_param="taskId")
