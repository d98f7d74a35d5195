"""Requests about tasks, with each failure sorted into "try again" or "give up"."""

import math
import random
from collections.abc import Awaitable, Callable, Collection, Iterator
from contextlib import contextmanager
from typing import TypeVar

import anyio
import mcp_types as types
from mcp import ClientSession
from mcp.client.oauth import OAuthError, OAuthUnavailableError
from mcp.shared.exceptions import ConnectionClosedError, MCPError

from longcall.client.errors import AccessDenied, ServerUnreachable, TaskLost
from longcall.client.wire import Reply, TaskMethod, TaskParams
from longcall.core.protocol import Json

T = TypeVar("T")

REQUEST_SECONDS = 60
REQUESTS_AT_ONCE = 8
_REFUSALS = {
    types.INVALID_PARAMS,
    types.METHOD_NOT_FOUND,
    types.MISSING_REQUIRED_CLIENT_CAPABILITY,
    types.UNSUPPORTED_PROTOCOL_VERSION,
    types.HEADER_MISMATCH,
}


class Outage(Exception):
    """The server did not take a request just now."""


def backoff_seconds(failures: int, longest: float = 10) -> float:
    """Doubles from a quarter of a second. The jitter keeps many tasks from coming back as one."""
    return min(0.25 * 2.0 ** min(failures - 1, 16), longest) * random.uniform(1, 1.25)


async def patiently(attempt: Callable[[], Awaitable[T]], on_outage: Callable[[str], None]) -> T:
    failures = 0
    while True:
        try:
            return await attempt()
        except Outage as outage:
            failures += 1
            on_outage(str(outage))
            await anyio.sleep(backoff_seconds(failures))


class Link:
    """The way to one server. `reconnects` says whether `session` gives a new one after the last has closed."""

    def __init__(self, session: Callable[[], Awaitable[ClientSession]], *, reconnects: bool) -> None:
        self._session = session
        self._reconnects = reconnects
        self._turns = anyio.Semaphore(REQUESTS_AT_ONCE)

    async def session(self) -> ClientSession:
        with self._sorting_failures():
            return await self._session()

    async def request(self, method: TaskMethod, params: TaskParams) -> Json:
        try:
            async with self._turns:
                with self._sorting_failures():
                    session = await self._session()
                    return (await session.request(method, params, read_timeout_seconds=REQUEST_SECONDS)).root
        except MCPError as error:
            if error.code != types.INVALID_PARAMS:
                raise
            raise TaskLost(
                f"The server no longer knows task {params.task_id}. It may have expired, or been lost in a restart. "
                f"The server said: {error.message}"
            ) from error

    async def read_text(self, uri: str) -> str:
        request = types.ReadResourceRequest(params=types.ReadResourceRequestParams(uri=uri))
        async with self._turns:
            with self._sorting_failures():
                session = await self._session()
                reply = await session.send_request(
                    request, types.ReadResourceResult, request_read_timeout_seconds=REQUEST_SECONDS
                )
        return "".join(each.text for each in reply.contents if isinstance(each, types.TextResourceContents))

    async def listen(self, task_ids: Collection[str]) -> None:
        """Holds a notification stream open, until the server ends it."""
        wanted = types.SubscriptionFilter.model_validate({"taskIds": list(task_ids)})
        request = types.SubscriptionsListenRequest(params=types.SubscriptionsListenRequestParams(notifications=wanted))
        with self._sorting_failures():
            session = await self._session()
            await session.send_request(request, Reply, request_read_timeout_seconds=math.inf)

    @contextmanager
    def _sorting_failures(self) -> Iterator[None]:
        try:
            yield
        except (ServerUnreachable, OAuthUnavailableError) as error:
            raise Outage(str(error)) from error
        except OAuthError as error:
            raise AccessDenied(str(error)) from error
        except MCPError as error:
            if _is_refusal(error) or (_ends_the_session(error) and not self._reconnects):
                raise
            raise Outage(error.message or f"error {error.code}") from error


def _is_refusal(error: MCPError) -> bool:
    # The SDK reports a bare HTTP 404 as an unknown method. Proxies send one while their server restarts.
    return error.code in _REFUSALS and (error.code, error.message) != (types.METHOD_NOT_FOUND, "Not Found")


def _ends_the_session(error: MCPError) -> bool:
    # The SDK uses one class for a failed HTTP request and a closed session. Only the words differ.
    return isinstance(error, ConnectionClosedError) and error.message == "Connection closed"
