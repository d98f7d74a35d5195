"""What a tool's code can learn of the task that it runs in."""

from contextvars import ContextVar
from dataclasses import dataclass
from typing import TYPE_CHECKING

from longcall.core.digest import digest
from longcall.core.errors import ConfigurationError
from longcall.core.journal import Caller, Slot

if TYPE_CHECKING:
    from longcall.runtime.run import Run


@dataclass(slots=True)
class Scope:
    """One stretch of a tool's code: its body, or one attempt of a step."""

    run: "Run"
    step: Slot | None = None
    stopping: bool = False


scope_var: ContextVar[Scope] = ContextVar("longcall scope")


def current_scope(feature: str) -> Scope:
    if (scope := scope_var.get(None)) is None:
        raise ConfigurationError(f"{feature} works only inside a @server.task() or @server.workflow() tool.")
    return scope


def caller() -> Caller:
    """Who started the task: the same in every process and after any restart."""
    return current_scope("longcall.caller()").run.history.call.caller


def stopping() -> bool:
    """Whether this code should return now. A thread cannot be interrupted, so a long sync body or step asks."""
    scope = scope_var.get(None)
    return scope is not None and scope.stopping


def idempotency_key() -> str:
    """A key that is the same on every attempt of this step (outside a step, of this task), and no other's."""
    scope = current_scope("longcall.idempotency_key()")
    return digest(scope.run.task.origin or scope.run.task.id, scope.step)
