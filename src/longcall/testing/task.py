"""One task, as a test drives and sees it."""

from typing import TYPE_CHECKING, Any, Self

from mcp import Client
from mcp_types import CallToolResult, ElicitRequest, TextContent

from longcall.client.wire import CANCEL, GET, UPDATE, TaskMethod, TaskParams, TaskState
from longcall.core.journal import StepEnded
from longcall.core.protocol import Json, Status
from longcall.core.task import Task
from longcall.testing.script import TIME_OUT, Answer, Question, Script
from longcall.testing.store import step_name

if TYPE_CHECKING:
    from longcall.testing.sandbox import Sandbox


class SandboxTask:
    """Its attributes are as of the last call on it or on its sandbox."""

    _state: TaskState
    record: Task

    def __init__(self, sandbox: "Sandbox", task_id: str, script: Script) -> None:
        self.id = task_id
        self.steps: list[str] = []
        """The name of every recorded attempt of a step, in order."""
        self._sandbox, self._script = sandbox, script
        self._shown: dict[str, str] = {}
        self._left_to_time_out: set[str] = set()
        self._entries_read = 0

    def __repr__(self) -> str:
        return f"<{self.record.tool} {self.status}: {self.message}; steps {self.steps}; text {self.text!r}>"

    @property
    def status(self) -> Status:
        return self._state.status

    @property
    def message(self) -> str:
        return self._state.status_message or ""

    @property
    def result(self) -> CallToolResult | None:
        return self._state.result

    @property
    def text(self) -> str | None:
        """The result's text, or a failed task's error message."""
        if self.result is None:
            return self._state.error.message if self._state.error else None
        return "\n".join(block.text for block in self.result.content if isinstance(block, TextContent))

    @property
    def questions(self) -> list[Question]:
        requests = self._state.questions.items()
        return [Question.of(key, request.params) for key, request in requests if isinstance(request, ElicitRequest)]

    @property
    def asked(self) -> list[str]:
        """The message of every question seen so far."""
        return list(self._shown.values())

    async def wait(self) -> Self:
        """Until it has ended, or waits for an answer, an event, a time or its turn."""
        await self._sandbox.settle()
        return self

    async def answer(self, answer: Answer, to: str = "") -> Self:
        """Answers the one open question, or the one with the words `to`, and waits."""
        await self.wait()
        fitting = [question for question in self.questions if to in question.message]
        if len(fitting) != 1:
            raise AssertionError(f"{len(fitting)} open questions of {self!r} fit {to!r}: {self.questions}")
        await self._respond(fitting[0], answer)
        return await self.wait()

    async def send_event(self, name: str, value: Any = None) -> Self:
        host = self._sandbox.host
        await host.use(lambda _: host.server.send_event(self.id, name, value))
        return await self.wait()

    async def cancel(self) -> Self:
        """Cancels at once, wherever the task is, and waits."""
        await self._send(CANCEL)
        return await self.wait()

    async def finish(self) -> Self:
        """Gives the scripted answers, and moves the clock over every sleep, until the task ends."""
        while not (await self.wait())._state.ended:
            if question := next((each for each in self.questions if each.key not in self._left_to_time_out), None):
                if (answer := self._script.answer_to(question)) is TIME_OUT:
                    self._left_to_time_out.add(question.key)
                else:
                    await self._respond(question, answer)
            elif self.record.due_at is not None and (seconds := self.record.due_at - self._sandbox.now) > 0:
                await self._sandbox.advance(seconds)
            elif self._left_to_time_out and self.record.worker and not self.record.is_workflow:
                raise AssertionError(f"The clock cannot time out a plain task's question: {self!r}.")
            elif not self._sandbox.is_busy(self.record) and not self.record.end:
                raise AssertionError(f"Neither an answer nor time will move {self!r}.")
        return self

    async def refresh(self) -> Self:
        """Looks at the task without waiting for it."""
        await self._sandbox.host.use(self._read)
        return self

    async def _read(self, client: Client) -> None:
        store = self._sandbox.host.store
        if (record := await store.get(self.id)) is None:  # the clock was moved past its retention
            return
        reply = await client.session.request(GET, TaskParams(task_id=self.id))
        self.record, self._state = record, TaskState.from_report(reply.root, self.id)
        self._shown |= {question.key: question.message for question in self.questions}
        entries = await store.journal(self.id, self._entries_read)
        self._entries_read += len(entries)
        self.steps += [step_name(entry.slot) for entry in entries if isinstance(entry, StepEnded)]

    async def _respond(self, question: Question, answer: Answer) -> None:
        await self._send(UPDATE, {question.key: question.response(answer)})

    async def _send(self, method: TaskMethod, responses: dict[str, Json] | None = None) -> None:
        params = TaskParams(task_id=self.id, input_responses=responses)
        await self._sandbox.host.use(lambda client: client.session.request(method, params))
