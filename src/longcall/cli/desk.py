"""Where a command meets a server: the connection, the saved handles, and the person who may be asked."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass

import httpx2
from mcp.client import ClientRequestContext
from mcp.client.oauth import AuthorizationRequiredError, BrowserAuth, FileOAuthStore
from mcp.client.session import ElicitationFnT
from mcp_types import ElicitRequestParams, ElicitResult

from longcall.cli.handles import SavedHandle, private_folder, saved_handles, short_id
from longcall.cli.links import open_in_browser
from longcall.cli.outcomes import Outcome
from longcall.cli.questions import Question
from longcall.cli.screen import Interrupted, Screen, styled
from longcall.cli.sign_in import TOKEN_OPTION
from longcall.cli.targets import Target
from longcall.client import HttpServer, StdioServer, Task, TaskClient
from longcall.client.credentials import hide_in_text, is_credential
from longcall.client.task import SavedTask
from longcall.client.task_client import BACKGROUND_SECONDS
from longcall.core.errors import ConfigurationError
from longcall.core.plaintext import one_line

LOG_BYTES = 1024 * 1024


@dataclass(frozen=True)
class Timeouts:
    connect_seconds: float = 30
    idle_seconds: float | None = None
    background_seconds: float = BACKGROUND_SECONDS


class Desk:
    """Enter `client` to connect.

    With `asks` false no question is shown, even to a person who is there. `script` answers when nobody is.
    """

    def __init__(
        self,
        screen: Screen,
        target: Target,
        timeouts: Timeouts | None = None,
        *,
        asks: bool = True,
        leave: bool = False,
        signs_in: bool = True,
        shell: str | None = None,
        script: ElicitationFnT | None = None,
    ) -> None:
        self.screen, self.target, self.timeouts = screen, target, timeouts or Timeouts()
        self.put_off: Callable[[Task | None], Awaitable[object]] | None = None
        """Runs on Ctrl-C in a question, which is shown again when this returns."""
        self._shell, self._signs_in = shell, signs_in and screen.attended
        self._handles: dict[Task, SavedHandle] = {}
        self._known_ids: set[str] | None = None
        private_folder("handles")  # better to fail now than with a task under way
        log = None
        if isinstance(target.server, StdioServer):
            log = private_folder("logs") / f"{target.origin.fingerprint}.log"
            if log.exists() and log.stat().st_size > LOG_BYTES:
                log.replace(log.with_suffix(".old"))
        self.server_log = log
        self.client = TaskClient(
            target.server,
            elicitation_callback=self._ask if asks and screen.attended else script,
            unattended="leave" if leave or not asks else "cancel",
            on_handle=self._save,
            connect_seconds=self.timeouts.connect_seconds,
            idle_seconds=self.timeouts.idle_seconds,
            auth=self._login(),
            server_log=log,
        )

    @property
    def server_label(self) -> str:
        """The name that the user gave comes first, since a server can call itself anything."""
        given, own = self.target.origin.server, one_line(self.client.server_name or "")[:40]
        return f"{given} ({own})" if own and own != given else given

    @staticmethod
    def saved(handle: SavedHandle) -> str:
        return SavedTask(task_id=handle.task_id, tool=handle.tool, server=handle.origin.fingerprint).model_dump_json()

    def attach(self, handle: SavedHandle) -> Task:
        task = self.client.attach(self.saved(handle))
        self._handles[task] = handle
        return task

    def short_id(self, task: Task) -> str:
        if task.local:
            return task.id
        if self._known_ids is None:
            self._known_ids = {handle.task_id for handle in saved_handles()}
        return one_line(short_id(task.id, self._known_ids | {each.id for each in self._handles}))

    def note(self, task: Task, outcome: Outcome | None = None, *, delivered: bool = False) -> None:
        """Keeps the saved status in step."""
        if handle := self._handles.get(task):
            handle.note((outcome and outcome.status) or task.status, delivered=delivered and not task.pages_unread)

    def _save(self, task: Task) -> None:
        self._handles[task] = SavedHandle(task.id, task.tool, self.target.origin, self._shell)
        try:
            self._handles[task].save()
        except (OSError, ConfigurationError) as error:
            self.screen.say(styled((f"Task {task.id} could not be saved, so keep this open: {error}", "bold red")))

    async def _ask(self, context: ClientRequestContext, params: ElicitRequestParams) -> ElicitResult:
        task = self.client.asking_task()
        about = "" if task is None else task.tool if task.local else f"{task.tool} {self.short_id(task)}"
        question = Question(self.screen, params, self.server_label, one_line(about))
        while True:
            try:
                return await question.ask()
            except Interrupted:
                if self.put_off:
                    await self.put_off(task)

    def _login(self) -> httpx2.Auth | None:
        """OAuth, if the server asks for it and the configuration brings no credentials of its own."""
        server = self.target.server
        if not isinstance(server, HttpServer) or any(map(is_credential, server.headers)):
            return None
        if hide_in_text(server.url) != server.url:
            return None
        store = FileOAuthStore(private_folder("oauth"), encryption_key=None)
        return BrowserAuth("longcall", store=store, open_url=self._open_login_page)

    async def _open_login_page(self, url: str) -> None:
        if not self._signs_in:
            raise AuthorizationRequiredError(
                f"{self.target.origin.server} wants you to sign in. Call it once in a terminal, or give a token with "
                f"{TOKEN_OPTION}."
            )
        self.client.wait_for_login()
        self.screen.say(styled(f"Sign in to {self.target.origin.server} in the browser. If none opens, go to {url}"))
        open_in_browser(url)
