"""What the runtime calls above itself."""

from collections.abc import Callable
from dataclasses import dataclass

from longcall.core.errors import ConfigurationError
from longcall.core.journal import Caller


class Site:
    """Where browsers and outside systems reach this server's pages. This base has none."""

    url: str = ""
    """The address without a trailing slash, if it is known and served by now."""

    async def find_url(self) -> str:
        """`url`, or for a worker that of a server on the same store."""
        return self.url

    async def ensure_url(self) -> str:
        """The address, after starting to listen if this server does not yet."""
        raise ConfigurationError("This server has no pages. Give it public_url=, and leave its console on.")


@dataclass(frozen=True)
class OpenQuestion:
    """What an `on_question` hook is told. It holds no link that authorises anything."""

    task_id: str
    tool: str
    message: str
    approvers: str | None
    caller: Caller
    deadline: float | None
    console_url: str
    """Empty if this process does not know it."""
    key: str
    """The same on every try of the hook for this question."""


QuestionHook = Callable[[OpenQuestion], object]
