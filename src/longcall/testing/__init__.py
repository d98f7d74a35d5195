"""A kit for testing your own tasks and workflows."""

from longcall.testing.sandbox import NoTask, Sandbox, crash_at_every_step
from longcall.testing.script import DECLINE, DISMISS, TIME_OUT, Question
from longcall.testing.store import Crash
from longcall.testing.task import SandboxTask

__all__ = [
    "DECLINE",
    "DISMISS",
    "TIME_OUT",
    "Crash",
    "NoTask",
    "Question",
    "Sandbox",
    "SandboxTask",
    "crash_at_every_step",
]
