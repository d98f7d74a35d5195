"""The handle that a program holds on a call."""

from collections.abc import AsyncIterator, Callable, Mapping

from mcp_types import CallToolResult, ElicitRequest, ElicitResult, InputRequest, InputResponse
from pydantic import BaseModel, ValidationError

from longcall.client.answers import checked, with_defaults
from longcall.client.call import Call
from longcall.client.errors import InvalidAnswer, MalformedTask, OtherServer
from longcall.client.wire import TaskState
from longcall.core.errors import LongcallError
from longcall.core.protocol import Status


class SavedTask(BaseModel):
    """All that it takes to find a task again. It holds no argument, answer or credential."""

    task_id: str
    tool: str
    server: str  # the fingerprint of its configuration

    @classmethod
    def read(cls, text: str, server: str) -> "SavedTask":
        try:
            saved = cls.model_validate_json(text)
        except ValidationError as error:
            raise MalformedTask("This is not a handle that Task.save() wrote.") from error
        if saved.server != server:
            raise OtherServer(f"Task {saved.task_id} was started on a server with another configuration.")
        return saved


class Task:
    """A call under way. Its client follows it in the background, whether or not anybody waits."""

    def __init__(self, call: Call, server: str, on_collected: Callable[[], object]) -> None:
        self._call, self._tracker, self._server, self._on_collected = call, call.tracker, server, on_collected

    def __repr__(self) -> str:
        return f"<Task {self.id} {self.tool} {self.status}>"

    @property
    def id(self) -> str:
        return self.state.task_id

    @property
    def tool(self) -> str:
        return self._call.tool

    @property
    def local(self) -> bool:
        """True while the server has given no handle: the job is then a plain call, which ends with this process."""
        return self._call.follower is None

    @property
    def state(self) -> TaskState:
        return self._tracker.state

    @property
    def status(self) -> Status:
        return self.state.status

    @property
    def done(self) -> bool:
        """Whether the task has ended, or cannot be followed further."""
        return self._tracker.done

    @property
    def outage(self) -> str | None:
        """Why the server does not answer at present, if it does not."""
        return self._tracker.outage

    @property
    def pages_unread(self) -> bool:
        """True if the result was too large for one reply and could not be read, so that `result` gives only links."""
        return self._tracker.pages_unread

    @property
    def questions(self) -> Mapping[str, InputRequest]:
        """The open questions that no callback took, by key. Only with `unattended="leave"` are there any."""
        return dict(self._tracker.unanswered)

    async def result(self) -> CallToolResult:
        """Waits for what the plain call would have given. A tool's own error is a result with `is_error`.

        Raises:
            TaskFailed, TaskCancelled: The task ended so.
            InputNeeded: It asked, and there was nobody to ask. If it was left waiting, answer and wait again.
            TaskLost, MalformedTask, CallInterrupted, ServerUnreachable, AccessDenied, Detached: There is no outcome.
        """
        try:
            return await self._tracker.result()
        finally:
            self._on_collected()

    async def wait(self) -> None:
        """Waits until the task is done, however it ends and whoever answers its questions."""
        await self._tracker.until(lambda: self.done)

    async def __aiter__(self) -> AsyncIterator[TaskState]:
        """Yields the state now and after each change, the last included. A slow reader skips to the latest."""
        seen = None
        while True:
            changed, done = self._tracker.changed, self.done
            news = (self.id, self.status, self.state.status_message, self.outage, set(self.questions), done)
            if news != seen:
                seen = news
                yield self.state
            if done:
                return
            await changed.wait()

    async def answer(self, key: str, response: InputResponse) -> None:
        """Answers an open question, and returns when the server has taken the answer.

        Raises:
            InvalidAnswer: No such question is open, or the answer does not fit its form. Nothing was sent.
        """
        request = self.state.questions.get(key)
        if request is None or self._call.follower is None or self.done:
            raise InvalidAnswer(f"Task {self.id} has no open question {key!r}.")
        if isinstance(request, ElicitRequest) and isinstance(response, ElicitResult):
            response = checked(request.params, with_defaults(request.params, response))
        await self._call.follower.answer(key, response)

    async def cancel(self) -> None:
        """Asks the server to stop the task, and returns when it has taken the request. The work may still finish."""
        if not self.state.ended:
            await self._call.cancel()

    def save(self) -> str:
        """A line of JSON for `TaskClient.attach`, in this process or another."""
        if self.local:
            raise LongcallError(f"{self.tool} runs as a plain call, which ends with this process and cannot be saved.")
        return SavedTask(task_id=self.id, tool=self.tool, server=self._server).model_dump_json()
