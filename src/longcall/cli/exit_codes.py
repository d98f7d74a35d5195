from enum import IntEnum


class ExitCode(IntEnum):
    OK = 0
    TOOL_ERROR = 1
    USAGE = 2
    FAILED = 3
    CANCELLED = 4
    NEEDS_INPUT = 5
    NO_OUTCOME = 6
    INTERRUPTED = 130
