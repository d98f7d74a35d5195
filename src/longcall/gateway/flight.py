"""One tool call on its way to the wrapped server and back.

It belongs to no request and no task. The request that began it reads its news at first, and a task may take over.
"""

import asyncio
import math
import time
from collections import deque

from mcp.shared.exceptions import MCPError
from mcp_types import CLIENT_CAPABILITIES_META_KEY, INVALID_REQUEST, PROTOCOL_VERSION_META_KEY

from longcall.core.protocol import Json
from longcall.core.questions import ELICIT, can_show
from longcall.gateway import upstream_tasks
from longcall.gateway.peer import PROGRESS
from longcall.gateway.upstream import Upstreams
from longcall.gateway.upstream_tasks import STATUS
from longcall.runtime.background import Background

MAX_UNREAD_NOTICES = 1000
UNCOUNTED_START_SECONDS = 15
WAITING_TO_RUN_ALONE = "Waiting for the server's other calls to end: it cannot say which call a question is from"
_background = Background()


class Flight:
    def __init__(self, upstreams: Upstreams, params: Json, *, isolated: bool) -> None:
        self.name: str = params["name"]
        self.notices: deque[tuple[str, Json]] = deque(maxlen=MAX_UNREAD_NOTICES)
        self.last_status: tuple[str, Json] | None = None
        self.questions: deque[tuple[Json, asyncio.Future[Json]]] = deque()
        """Those that nobody has taken up yet."""
        self.news = asyncio.Event()
        self._began_at = time.monotonic()
        self._connected_at: float | None = None
        self._params, self._unanswered = params, set[asyncio.Future[Json]]()
        self._upstream = upstreams.of(modern_client=PROTOCOL_VERSION_META_KEY in params["_meta"])
        self.outcome = _background.spawn(self._fly_alone() if isolated else self._fly())
        self.outcome.add_done_callback(self._landed)

    @property
    def age(self) -> float:
        """In seconds. Waiting for the server to start does not make a quick call a slow one, up to a point."""
        return time.monotonic() - min(self._connected_at or math.inf, self._began_at + UNCOUNTED_START_SECONDS)

    def notice(self, method: str, params: Json) -> None:
        if method in (PROGRESS, STATUS):
            self.last_status = method, params
        self.notices.append((method, params))
        self.news.set()

    async def ask(self, request: Json) -> Json:
        # A person can answer in the console what their client cannot show. Nobody can stand in for its model or roots.
        declared = self._params["_meta"].get(CLIENT_CAPABILITIES_META_KEY) or {}
        if request["method"] != ELICIT and not can_show(request, declared):
            raise MCPError(INVALID_REQUEST, f"The client does not support {request['method']}.")
        if self.outcome.done():
            raise _call_ended()
        answer = asyncio.Future[Json]()
        params = {key: value for key, value in request["params"].items() if key not in ("_meta", "task")}
        self.questions.append(({"method": request["method"], "params": params}, answer))
        self._unanswered.add(answer)
        answer.add_done_callback(self._unanswered.discard)
        self.news.set()
        return await answer

    async def _fly(self) -> Json:
        upstream = self._upstream
        session = await upstream.session()
        self._connected_at = time.monotonic()
        while self.name in upstream.attribution.asking_tools and not session.peer.is_clear:
            self.notice(STATUS, {"message": WAITING_TO_RUN_ALONE})
            await session.peer.clear()
            self.notice(STATUS, {"message": ""})
            session = await upstream.session()
        try:
            with session.peer.calling():
                result = await upstream_tasks.call_tool(session, upstream.request, self._params, self)
        except MCPError as error:
            upstream.attribution.learn_from(self, error)
            raise
        upstream.attribution.learn_from(self, result)
        return result

    async def _fly_alone(self) -> Json:
        async with self._upstream.own_session() as session:
            self._connected_at = time.monotonic()
            return await upstream_tasks.call_tool(session, session.request, self._params, self)

    def _landed(self, outcome: asyncio.Future[Json]) -> None:
        if not outcome.cancelled():
            outcome.exception()  # its reader may have left
        for answer in list(self._unanswered):
            if not answer.done():
                answer.set_exception(_call_ended())
        self.news.set()


def _call_ended() -> MCPError:
    """An error, since a tool might take a dismissal as leave to go on."""
    return MCPError(INVALID_REQUEST, "The call that asked has ended.")
