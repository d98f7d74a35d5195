"""A client that starts calls and follows them all in the background."""

import math
from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack
from functools import partial
from pathlib import Path
from types import TracebackType
from typing import Any, Self

import anyio
import httpx2
from mcp import Client, ClientSession
from mcp.client import ClaimContext, ClientRequestContext
from mcp.client.oauth import OAuthError
from mcp.client.session import ElicitationFnT
from mcp_types import INVALID_REQUEST, CallToolResult, ElicitRequestParams, ElicitResult, ErrorData, Tool

from longcall.client.answers import with_defaults
from longcall.client.call import Call, HandleArrived, Line, current_call
from longcall.client.connection import LOGIN_SECONDS, Connection
from longcall.client.errors import AccessDenied, Detached, InputNeeded, ServerUnreachable
from longcall.client.extension import BaseExtension
from longcall.client.follower import Unattended, checked_unattended
from longcall.client.link import Link, Outage
from longcall.client.push import Pushes
from longcall.client.servers import HttpServer, Server, StdioServer
from longcall.client.task import SavedTask, Task
from longcall.client.transports import http_transport, stdio_transport
from longcall.client.wire import GET, Handle, TaskParams, TaskState
from longcall.core.protocol import Json

HTTP_IDLE_SECONDS = 5 * 60
STDIO_IDLE_SECONDS = 30 * 60
BACKGROUND_SECONDS = 2 * 60
_NOBODY = ErrorData(code=INVALID_REQUEST, message="There is nobody to ask.")


class _HandOver(BaseExtension):
    """Gives each handle back to its `Call`, where `TasksExtension` would wait for the result."""

    def __init__(self, pushes: Pushes) -> None:
        self._pushes = pushes

    def pushes_of(self, session: ClientSession) -> Pushes:
        return self._pushes

    async def resolve(self, handle: Handle, context: ClaimContext) -> CallToolResult:
        raise HandleArrived(handle)


class TaskClient:
    """Use it with `async with`. Leaving the block cancels no task on the server; it ends plain calls.

    Args:
        server: A URL, an `HttpServer` or a `StdioServer`.
        elicitation_callback: The SDK's callback. It gets each question once, and is cancelled if that is withdrawn.
        unattended: What becomes of a task that asks something that no callback takes: "cancel" or "leave" it.
        on_handle: Called with each task as its handle arrives, before anything else happens to it. Save it here.
        background_seconds: How long `start` waits on a plain call before that becomes a local job; 0 for ever.
        connect_seconds: How long connecting may take.
        idle_seconds: How long a call may go without a reply or progress. A task has no limit.
        auth: One of `mcp.client.oauth`'s classes, or any `httpx2.Auth`.
        server_log: A file for the standard error of a stdio server, which otherwise shares this process's.
        client_options: More arguments for the SDK's `Client`, such as `sampling_callback`.
    """

    def __init__(
        self,
        server: Server | str,
        *,
        elicitation_callback: ElicitationFnT | None = None,
        unattended: Unattended = "cancel",
        on_handle: Callable[[Task], None] = lambda task: None,
        background_seconds: float = BACKGROUND_SECONDS,
        connect_seconds: float = 30,
        idle_seconds: float | None = None,
        auth: httpx2.Auth | None = None,
        server_log: Path | None = None,
        **client_options: Any,
    ) -> None:
        self.server = HttpServer(server) if isinstance(server, str) else server
        self.server_name: str | None = None
        """What the server calls itself."""
        self._fingerprint = self.server.fingerprint
        self._callback, self._unattended = elicitation_callback, checked_unattended(unattended)
        self._on_handle = on_handle
        self._background_seconds, self._connect_seconds = background_seconds or math.inf, connect_seconds
        usual_idle_seconds = STDIO_IDLE_SECONDS if isinstance(self.server, StdioServer) else HTTP_IDLE_SECONDS
        self._idle_seconds = usual_idle_seconds if idle_seconds is None else idle_seconds or math.inf
        self._auth, self._server_log, self._client_options = auth, server_log, client_options
        self._running: dict[Call, Task] = {}
        self._finished: dict[Call, Task] = {}

    async def __aenter__(self) -> Self:
        self._group = await anyio.create_task_group().__aenter__()
        connection = Connection(self.server, self._build, self._group, self._connect_seconds, self._server_log)
        link = Link(self._session, reconnects=True)
        self._line = Line(connection, link, Pushes(link), self._unattended, self._idle_seconds)
        self._one_finished = anyio.Event()
        async with AsyncExitStack() as on_failure:
            on_failure.push_async_exit(self)
            info = (await connection.client()).server_info
            on_failure.pop_all()
        self.server_name = info.name if info else None
        self._group.start_soon(self._line.pushes.run)
        return self

    async def __aexit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        self._line.connection.closed = True
        for call, task in list(self._running.items()):
            fate = "and ended it" if task.local else f"as task {task.id}, which goes on"
            call.tracker.stop(Detached(f"The client closed while {task.tool} ran {fate}."))
        self._group.cancel_scope.cancel()
        await self._group.__aexit__(None, None, None)  # not given the error, which it would wrap in a group

    async def call(self, tool: str, arguments: Json | None = None) -> CallToolResult:
        """Calls a tool and waits for its result; see `Task.result`. Cancelling the wait cancels the task."""
        call, task = self._launch(tool, arguments, listed=False)
        try:
            return await task.result()
        except anyio.get_cancelled_exc_class():
            await (call.follower.abandon() if call.follower else call.cancel())
            raise

    async def start(self, tool: str, arguments: Json | None = None) -> Task:
        """Calls a tool, and returns when there is a handle, an outcome, or `background_seconds` of neither."""
        call, task = self._launch(tool, arguments)
        try:
            with anyio.move_on_after(self._background_seconds):
                await call.tracker.until(lambda: task.done or not task.local)
        except anyio.get_cancelled_exc_class():
            if task.local:
                await call.cancel()
            raise
        if task.local and call.tracker.problem:
            await task.result()
        return task

    def submit(self, tool: str, arguments: Json | None = None) -> Task:
        """As `start`, without waiting at all. The task is `local` until its handle arrives, and then changes its id."""
        return self._launch(tool, arguments)[1]

    def attach(self, saved: str) -> Task:
        """Follows a task that `Task.save` wrote down. Raises `OtherServer`, sending nothing, if it is another's."""
        handle = SavedTask.read(saved, self._fingerprint)
        followed = (task for task in self._running.values() if task.id == handle.task_id)
        return next(followed, None) or self._launch(handle.tool, None, handle.task_id)[1]

    async def peek(self, saved: str) -> TaskState:
        """Asks once for the state of a saved task, without following it."""
        task_id = SavedTask.read(saved, self._fingerprint).task_id
        try:
            return TaskState.from_report(await self._line.link.request(GET, TaskParams(task_id=task_id)), task_id)
        except Outage as outage:
            raise ServerUnreachable(f"The server does not answer: {outage}") from outage

    @property
    def running(self) -> list[Task]:
        return list(self._running.values())

    def finished(self) -> list[Task]:
        """The tasks that are done and that neither this, `as_completed` nor `Task.result` has handed over yet."""
        finished, self._finished = self._finished, {}
        return list(finished.values())

    async def as_completed(self) -> AsyncIterator[Task]:
        """Yields each task as it finishes, also those started meanwhile, until none is left."""
        while self._finished or self._running:
            if self._finished:
                yield self._finished.pop(next(iter(self._finished)))
            else:
                await self._one_finished.wait()

    def asking_task(self) -> Task | None:
        """Inside a callback: the task that asks. None if a server of the older protocol leaves that unclear."""
        calls = self._asking_calls()
        return self._running.get(calls[0]) if len(calls) == 1 else None

    async def list_tools(self) -> list[Tool]:
        client = await self._line.connection.client()
        tools: list[Tool] = []
        cursor = None
        with anyio.move_on_after(self._connect_seconds + LOGIN_SECONDS * bool(self._auth)):
            while True:
                try:
                    page = await client.list_tools(cursor=cursor)
                except OAuthError as error:
                    raise AccessDenied(str(error)) from error
                tools += page.tools
                if not (cursor := page.next_cursor):
                    return tools
        raise ServerUnreachable(f"{self.server} did not list its tools in time.")

    def wait_for_login(self) -> None:
        """Call this when `auth` sends a person to a browser, so that `connect_seconds` does not run out on them."""
        self._line.connection.wait_for_login()

    def _launch(
        self, tool: str, arguments: Json | None, task_id: str | None = None, *, listed: bool = True
    ) -> tuple[Call, Task]:
        self._line.connection.require_open()

        def on_done() -> None:
            del self._running[call]
            if listed:
                self._finished[call] = task
            one_finished, self._one_finished = self._one_finished, anyio.Event()
            one_finished.set()

        call = Call(self._line, tool, task_id, on_done)
        task = self._running[call] = Task(call, self._fingerprint, lambda: self._finished.pop(call, None))
        self._group.start_soon(call.run, arguments, partial(self._on_handle, task))
        return call, task

    async def _session(self) -> ClientSession:
        return (await self._line.connection.client()).session

    def _build(self, on_end: Callable[[], None]) -> Client:
        current_call.set(None)  # the connection outlives the call that happened to open it
        if isinstance(self.server, StdioServer):
            transport = stdio_transport(self.server, self._server_log, on_end)
        else:
            transport = http_transport(self.server, self._auth, self._connect_seconds, on_end)
        # Checking a result against its schema takes a request that can fail, and would lose the result then.
        options: Json = {"validate_tool_results": False, "input_required_max_rounds": 100, **self._client_options}
        options["extensions"] = [_HandOver(self._line.pushes), *self._client_options.get("extensions", ())]
        return Client(transport, elicitation_callback=self._elicit, **options)

    def _asking_calls(self) -> list[Call]:
        call = current_call.get()
        return [call] if call else list(self._line.sending)

    async def _elicit(self, context: ClientRequestContext, params: ElicitRequestParams) -> ElicitResult | ErrorData:
        """Always declared, even with nobody to ask: a server would otherwise hide why its task waits."""
        calls = self._asking_calls()
        for call in calls:
            call.open_questions += 1
        try:
            answer = await self._callback(context, params) if self._callback else _NOBODY
        finally:
            for call in calls:
                call.open_questions -= 1
                call.show_life()
        if isinstance(answer, ElicitResult):
            return with_defaults(params, answer)
        if len(calls) == 1 and not calls[0].follower:
            calls[0].refused = InputNeeded(
                f'"{params.message}"', "The call ended there, without a task to come back to."
            )
        return answer
