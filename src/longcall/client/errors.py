"""What can go wrong between a call and its result. Messages may quote a server, so treat them as its text."""

from collections.abc import Mapping

from mcp.shared.exceptions import MCPError
from mcp_types import ElicitRequest, InputRequest

from longcall.core.errors import LongcallError


class TaskFailed(MCPError, LongcallError):
    """The task ended in a JSON-RPC error. It is the `MCPError` that the plain call would have raised."""


class TaskCancelled(LongcallError):
    """The task was cancelled before it had a result."""


class InputNeeded(LongcallError):
    """The server asked something, and there was nobody to ask."""

    def __init__(self, question: str, consequence: str) -> None:
        super().__init__(f"The server asked {question}, and there is nobody to ask. {consequence}")

    @classmethod
    def about(cls, requests: Mapping[str, InputRequest], consequence: str) -> "InputNeeded":
        asked = (
            f'"{each.params.message}"' if isinstance(each, ElicitRequest) else f"for {each.method}"
            for each in requests.values()
        )
        return cls(" and ".join(asked), consequence)


class InvalidAnswer(LongcallError, ValueError):
    """An answer does not fit its question, and was not sent."""


class TaskLost(LongcallError):
    """The server no longer knows the task."""


class MalformedTask(LongcallError):
    """A handle or a task's state does not have the shape that the protocol gives it."""


class ServerUnreachable(LongcallError):
    """No connection could be made, so nothing was sent."""


class AccessDenied(LongcallError):
    """The server refused the credentials, or wants some."""


class CallInterrupted(LongcallError):
    """A call was sent and no reply came. The tool may have run, so the call is not repeated."""


class Detached(LongcallError):
    """The client closed while the task was still going on."""


class OtherServer(LongcallError):
    """A saved handle belongs to a server with another configuration."""


def sole_error(error: BaseException) -> BaseException:
    """The error that task groups have wrapped, if there is only one."""
    while isinstance(error, BaseExceptionGroup) and len(error.exceptions) == 1:
        error = error.exceptions[0]
    return error
