"""Every error that longcall raises on purpose. Their messages are safe to show to a client."""


class LongcallError(Exception):
    """The base of longcall's errors."""


class ConfigurationError(LongcallError, ValueError):
    """A server, tool or step was set up in a way that cannot work."""


class LimitExceeded(LongcallError):
    """A request or a value is past one of the server's limits."""


class UnknownTask(LongcallError):
    """No such task, or not the asker's: the two must look the same."""

    def __init__(self) -> None:
        super().__init__("Task not found. The id is wrong, or the task ended long ago and was removed.")


class TaskEnded(LongcallError):
    """The task has ended and takes nothing more."""


class CallConflict(LongcallError):
    """A call reused the `dedupe_on` value of an earlier call that had other arguments."""


class RetryRefused(LongcallError):
    """The task cannot be retried, or not without force."""


class LeaseLost(LongcallError):
    """The task is no longer this runner's, so its write was refused."""


class StoreError(LongcallError):
    """The store cannot be opened or used as it is."""


class StoreUnavailable(StoreError):
    """The store did not take a request just now. Trying again is safe."""


class WriteInDoubt(StoreUnavailable):
    """The write was sent and got no reply. Repeating the very same write is safe, and tells how it went."""


class QuestionRefused(LongcallError):
    """A tool tried to ask something that must not be sent to a client."""


class NoAnswer(LongcallError):
    """A question ended without an accepted answer."""


class Declined(NoAnswer):
    """The person said no."""


class Dismissed(NoAnswer):
    """The question was closed without a choice, or got too many invalid answers."""


class AnswerTimeout(NoAnswer):
    """Nobody answered in time."""


class EventTimeout(LongcallError, TimeoutError):
    """The event did not arrive in time."""


class StepError(LongcallError):
    """A step did not give a result that the workflow can use."""


class StepTimeout(StepError, TimeoutError):
    """A step ran past its `timeout`."""


class StepInterrupted(StepError):
    """An `at_most_once` step was cut off midway, so it may or may not have had its effect."""


class UnstorableValue(StepError):
    """A value is of a kind, or of a size, that the journal cannot keep."""


class ReplayMismatch(LongcallError):
    """The workflow's code no longer fits what its journal recorded."""
