"""The Tasks extension for the SDK's `Client`."""

from collections.abc import Sequence
from typing import Any

import anyio
from mcp import ClientSession
from mcp.client import ClientMiddleware, MCPMessage, NotificationFilter
from mcp.client.extension import ClaimContext, ClientExtension, ResultClaim
from mcp_types import CallToolResult

from longcall.client.errors import InputNeeded
from longcall.client.follower import Follower, Unattended, checked_unattended
from longcall.client.link import Link
from longcall.client.push import Pushes
from longcall.client.tracker import Tracker
from longcall.client.wire import Handle, TaskState
from longcall.core.protocol import EXTENSION


class BaseExtension(ClientExtension):
    """Declares tasks, and passes on each handle and each notification."""

    identifier = EXTENSION

    def claims(self) -> Sequence[ResultClaim[Any]]:
        return [ResultClaim(result_type="task", model=Handle, resolve=self.resolve)]

    def middleware_layers(self) -> Sequence[ClientMiddleware]:
        # Unlike a notification binding, a filter sees acknowledgements, keeps the order and drops nothing in a burst.
        return [NotificationFilter(self._observe)]

    async def resolve(self, handle: Handle, context: ClaimContext) -> CallToolResult:
        raise NotImplementedError

    def pushes_of(self, session: ClientSession) -> Pushes | None:
        raise NotImplementedError

    def _observe(self, message: MCPMessage[ClientSession]) -> MCPMessage[ClientSession]:
        if pushes := self.pushes_of(message.context):
            pushes.receive(message.method, message.params)
        return message


class _Shared:
    """What the calls in flight on one session have in common."""

    def __init__(self, session: ClientSession) -> None:
        async def same_session() -> ClientSession:
            return session

        self.link = Link(same_session, reconnects=False)
        self.pushes = Pushes(self.link)
        self.calls = 0


class TasksExtension(BaseExtension):
    """Makes `Client.call_tool` follow a task to its result, and put its questions to the client's callbacks.

    Cancelling the call cancels the task, as it would a plain call.

    Args:
        unattended: What becomes of a task that asks something that no callback takes: "cancel" it, or "leave" it
            waiting. Either way the call raises `InputNeeded`.
    """

    def __init__(self, *, unattended: Unattended = "cancel") -> None:
        self._unattended = checked_unattended(unattended)
        self._sessions: dict[ClientSession, _Shared] = {}

    def pushes_of(self, session: ClientSession) -> Pushes | None:
        return self._sessions[session].pushes if session in self._sessions else None

    async def resolve(self, handle: Handle, context: ClaimContext) -> CallToolResult:
        state = TaskState.from_handle(handle)
        tracker = Tracker(state.without_outcome())
        shared = self._sessions.setdefault(context.session, _Shared(context.session))
        follower = Follower(tracker, tracker.state.task_id, shared.link, shared.pushes, self._unattended)
        follower.begin(state)
        shared.calls += 1
        try:
            async with anyio.create_task_group() as work:
                work.start_soon(follower.run)
                work.start_soon(shared.pushes.run)
                await tracker.until(lambda: tracker.done or tracker.unanswered)
                work.cancel_scope.cancel()
            return await tracker.result()
        except InputNeeded:
            raise
        except BaseException:
            await follower.abandon()
            raise
        finally:
            shared.calls -= 1
            if not shared.calls:
                del self._sessions[context.session]
