"""One `tools/call`, from the request to its outcome, whether or not the server makes a task of it."""

import secrets
from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import dataclass, field

import anyio
import httpx2
from anyio.abc import TaskStatus
from mcp import Client
from mcp.client.oauth import OAuthError
from mcp.shared.exceptions import ConnectionClosedError, MCPError, SessionNotFoundError
from mcp_types import CallToolResult

from longcall.client.connection import Connection
from longcall.client.errors import AccessDenied, CallInterrupted, InputNeeded, ServerUnreachable, sole_error
from longcall.client.follower import Follower, Unattended
from longcall.client.large_results import task_behind
from longcall.client.link import Link
from longcall.client.push import Pushes
from longcall.client.tracker import Tracker
from longcall.client.wire import Handle, TaskState
from longcall.core.protocol import Json
from longcall.core.status import progress_text
from longcall.core.task import Report

# A burst of calls would otherwise open a connection each. A slow call gives up its turn after a second.
CALLS_AT_ONCE = 8
TURN_SECONDS = 1

current_call: ContextVar["Call | None"] = ContextVar("current_call", default=None)


class HandleArrived(Exception):
    """Leaves the SDK's `call_tool` with the handle, once the SDK has seen to any questions before it."""

    def __init__(self, handle: Handle) -> None:
        self.handle = handle


@dataclass
class Line:
    """What all calls of one client share."""

    connection: Connection
    link: Link
    pushes: Pushes
    unattended: Unattended
    idle_seconds: float
    turns: anyio.Semaphore = field(default_factory=lambda: anyio.Semaphore(CALLS_AT_ONCE))
    sending: set["Call"] = field(default_factory=set)


class Call:
    def __init__(self, line: Line, tool: str, task_id: str | None, on_done: Callable[[], None]) -> None:
        self.tool = tool
        self.tracker = Tracker(TaskState(task_id=task_id or f"local-{secrets.token_hex(3)}", status="working"), on_done)
        self.follower: Follower | None = None
        self.open_questions = 0
        self.refused: InputNeeded | None = None
        self._line = line
        self._request = anyio.CancelScope()
        self._active_at = anyio.current_time()
        if task_id:
            self._follow(self.tracker.state).poll_within(0)

    async def run(self, arguments: Json | None, on_handle: Callable[[], None]) -> None:
        current_call.set(self)
        if not self.follower:
            self._line.sending.add(self)
            try:
                with self._request:
                    await self._send(arguments, on_handle)
            except Exception as error:
                problem = sole_error(error)
                self.tracker.stop(self.refused or (problem if isinstance(problem, Exception) else error))
            finally:
                self._line.sending.remove(self)
        if self.follower:
            await self.follower.run()

    async def cancel(self) -> None:
        if self.follower:
            await self.follower.cancel()
        else:
            self._request.cancel()
            self._update(status="cancelled", status_message="The call was dropped; the server may have acted on it.")

    def show_life(self) -> None:
        self._active_at = anyio.current_time()

    async def _send(self, arguments: Json | None, on_handle: Callable[[], None]) -> None:
        client = await self._line.connection.client()
        async with anyio.create_task_group() as group:
            await group.start(self._watch_the_clock)
            try:
                result = await self._call_once(client, arguments)
            except HandleArrived as arrived:
                self._follow(TaskState.from_handle(arrived.handle))
                on_handle()
            else:
                if self.refused and result.is_error:
                    raise self.refused
                if state := task_behind(result, self.tool):
                    self._follow(state)
                    on_handle()
                else:
                    self._update(status="completed", status_message=None, result=result)
            group.cancel_scope.cancel()

    async def _call_once(self, client: Client, arguments: Json | None) -> CallToolResult:
        try:
            return await client.call_tool(self.tool, arguments, progress_callback=self._progress)
        except OAuthError as error:
            raise AccessDenied(str(error)) from error
        except SessionNotFoundError as error:
            self._line.connection.drop(client)
            raise CallInterrupted(f"The server has forgotten this session. Call {self.tool} again.") from error
        except ConnectionClosedError as error:
            if isinstance(error.__cause__, httpx2.ConnectError | httpx2.ConnectTimeout):
                raise ServerUnreachable(f"Cannot reach the server, so the call to {self.tool} was not sent.") from error
            raise self._interrupted("The connection broke") from error
        except MCPError as error:
            if not self.refused:
                self._update(status="failed", status_message=None, error=error.error)
            raise

    async def _watch_the_clock(self, *, task_status: TaskStatus[None]) -> None:
        async with self._line.turns:
            self.show_life()
            task_status.started()
            await anyio.sleep(min(TURN_SECONDS, self._line.idle_seconds))
        while (left := self._active_at + self._line.idle_seconds - anyio.current_time()) > 0 or self.open_questions:
            await anyio.sleep(left if left > 0 else 1)
        raise self._interrupted(f"The server sent nothing for {self._line.idle_seconds:g} s")

    async def _progress(self, progress: float, total: float | None, message: str | None) -> None:
        self.show_life()
        if not self.follower:
            self._update(status_message=progress_text(Report(done=progress, total=total, message=message or "")))

    def _follow(self, state: TaskState) -> Follower:
        self.follower = Follower(self.tracker, state.task_id, self._line.link, self._line.pushes, self._line.unattended)
        self.follower.begin(state)
        return self.follower

    def _update(self, **changes: object) -> None:
        self.tracker.report(self.tracker.state.model_copy(update=changes))

    def _interrupted(self, cause: str) -> CallInterrupted:
        return CallInterrupted(f"{cause} before {self.tool} replied. It may have run, so it was not called again.")
