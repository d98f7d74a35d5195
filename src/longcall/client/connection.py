"""One SDK `Client` at a time, replaced when its server's process or session has gone."""

import logging
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import anyio
from anyio.abc import TaskGroup, TaskStatus
from mcp import Client
from mcp.client.oauth import OAuthError, OAuthUnavailableError

from longcall.client.errors import AccessDenied, Detached, ServerUnreachable, sole_error
from longcall.client.servers import Server

logger = logging.getLogger(__name__)

LOGIN_SECONDS = 300
LOG_TAIL_LINES = 12


class Connection:
    """`build` makes a client, and is given what to call when that client's transport ends."""

    def __init__(
        self,
        server: Server,
        build: Callable[[Callable[[], None]], Client],
        group: TaskGroup,
        connect_seconds: float,
        server_log: Path | None,
    ) -> None:
        self._server, self._build, self._group = server, build, group
        self._connect_seconds, self._server_log = connect_seconds, server_log
        self.closed = False
        self._connecting = anyio.Lock()
        self._client: Client | None = None
        self._ended = anyio.Event()
        self._attempt = anyio.CancelScope()
        self._failure: tuple[float, Exception] | None = None

    def require_open(self) -> None:
        if self.closed:
            raise Detached("The client is closed.")

    async def client(self) -> Client:
        self.require_open()
        if self._client and not self._ended.is_set():
            return self._client
        asked_at = anyio.current_time()
        async with self._connecting:
            if self._failure and self._failure[0] >= asked_at:
                raise self._failure[1]  # one attempt answers for all who waited on it
            if self._client is None or self._ended.is_set():
                self._client = await self._connect()
            return self._client

    def drop(self, client: Client) -> None:
        if client is self._client:
            self._ended.set()

    def wait_for_login(self) -> None:
        """A person is signing in, which the time to connect does not count."""
        self._attempt.deadline += LOGIN_SECONDS

    async def _connect(self) -> Client:
        self._client, self._ended = None, anyio.Event()
        log_start = self._server_log.stat().st_size if self._server_log and self._server_log.exists() else 0
        try:
            with anyio.move_on_after(self._connect_seconds) as self._attempt:
                client: Client = await self._group.start(self._hold, self._ended)
                return client
            raise TimeoutError(f"no reply within {self._connect_seconds:g} s")
        except Exception as error:
            cause = sole_error(error)
            failure: Exception
            if isinstance(cause, OAuthError) and not isinstance(cause, OAuthUnavailableError):
                failure = AccessDenied(str(cause))
            else:
                failure = ServerUnreachable(f"Cannot reach {self._server}: {_why(cause)}.{self._log_tail(log_start)}")
            self._failure = anyio.current_time(), failure
            raise failure from cause

    async def _hold(self, ended: anyio.Event, *, task_status: TaskStatus[Client]) -> None:
        """A client has to be entered and left in one task, whichever task first needed it."""
        connected = False
        try:
            async with self._build(ended.set) as client:
                connected = True
                task_status.started(client)
                await ended.wait()
        except Exception:
            if not connected:
                raise
            logger.debug("The connection to %s broke", self._server, exc_info=True)
        finally:
            ended.set()

    def _log_tail(self, start: int) -> str:
        if self._server_log:
            with suppress(OSError), self._server_log.open("rb") as log:
                log.seek(start)
                if lines := log.read().decode(errors="replace").strip().splitlines()[-LOG_TAIL_LINES:]:
                    return "\nThe server wrote:" + "".join(f"\n  {line}" for line in lines)
        return ""


def _why(error: BaseException) -> str:
    reason = error.__cause__ or error
    if isinstance(reason, OSError) and reason.strerror:
        return reason.strerror
    return (str(reason) or str(error) or type(error).__name__).rstrip(".")
