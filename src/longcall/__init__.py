"""Durable MCP tasks and workflows that can ask a person something halfway."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from longcall.core.errors import (
    AnswerTimeout,
    ConfigurationError,
    Declined,
    Dismissed,
    EventTimeout,
    LimitExceeded,
    LongcallError,
    NoAnswer,
    QuestionRefused,
    StepError,
    StepInterrupted,
    StepTimeout,
    StoreError,
    StoreUnavailable,
    TaskEnded,
    UnknownTask,
    UnstorableValue,
)

if TYPE_CHECKING:
    from longcall.console.options import SignIn
    from longcall.core.journal import Caller
    from longcall.runtime.command import CommandFailed, CommandResult, run_command
    from longcall.runtime.hooks import OpenQuestion
    from longcall.runtime.pages import Authorization, secret
    from longcall.runtime.scope import caller, idempotency_key, stopping
    from longcall.runtime.workflow import Workflow
    from longcall.serverless import serverless_app
    from longcall.task_server import TaskServer

# Imported on first use: the SDK takes half a second, which most commands need not pay.
_LAZY = {
    "Authorization": "runtime.pages",
    "OpenQuestion": "runtime.hooks",
    "secret": "runtime.pages",
    "CommandFailed": "runtime.command",
    "CommandResult": "runtime.command",
    "run_command": "runtime.command",
    "serverless_app": "serverless",
    "SignIn": "console.options",
    "Caller": "core.journal",
    "TaskServer": "task_server",
    "Workflow": "runtime.workflow",
    "caller": "runtime.scope",
    "idempotency_key": "runtime.scope",
    "stopping": "runtime.scope",
}

__all__ = [
    "AnswerTimeout",
    "Authorization",
    "Caller",
    "CommandFailed",
    "CommandResult",
    "ConfigurationError",
    "Declined",
    "Dismissed",
    "EventTimeout",
    "LimitExceeded",
    "LongcallError",
    "NoAnswer",
    "OpenQuestion",
    "QuestionRefused",
    "SignIn",
    "StepError",
    "StepInterrupted",
    "StepTimeout",
    "StoreError",
    "StoreUnavailable",
    "TaskEnded",
    "TaskServer",
    "UnknownTask",
    "UnstorableValue",
    "Workflow",
    "caller",
    "idempotency_key",
    "run_command",
    "secret",
    "serverless_app",
    "stopping",
]


def __getattr__(name: str) -> Any:
    if name not in _LAZY:
        raise AttributeError(f"module 'longcall' has no attribute {name!r}")
    globals()[name] = value = getattr(import_module(f"longcall.{_LAZY[name]}"), name)
    return value
