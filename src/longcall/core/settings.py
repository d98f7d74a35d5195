"""A server's limits and timings."""

import sys
from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any, Self

from longcall.core.errors import ConfigurationError

MIB = 1024 * 1024
LONGEST_SECONDS = 100 * 365 * 24 * 3600
NOT_FOR_CHILDREN = ("LONGCALL_KEY", "LONGCALL_STORE", "LONGCALL_DISPATCH")
"""A server's own variables, with its credentials, which no program that it starts inherits."""
_MAY_BE_ZERO = {"hold_seconds", "join_seconds", "linger_seconds", "drain_seconds", "retry_seconds"}


@dataclass(frozen=True, kw_only=True)
class Settings:
    retention_seconds: float = 7 * 24 * 3600
    hold_seconds: float = 45
    join_seconds: float = 600
    lease_seconds: float = 30
    linger_seconds: float = 1
    drain_seconds: float = 10
    cleanup_seconds: float = 60
    retry_seconds: float = 1
    slice_seconds: float = 240

    max_running: int = 1_000
    max_live_tasks: int = 100_000
    max_argument_bytes: int = 4 * MIB
    max_step_result_bytes: int = MIB
    max_result_bytes: int = 16 * MIB
    max_journal_entries: int = 100_000
    max_open_questions: int = 16
    max_question_bytes: int = MIB
    max_url_chars: int = 8_000
    max_status_chars: int = 1_000
    max_crashes: int = 5

    def __post_init__(self) -> None:
        for field in fields(self):
            require_number(field.name, getattr(self, field.name), field.type, zero=field.name in _MAY_BE_ZERO)
            if getattr(self, field.name) > (most := LONGEST_SECONDS if field.type is float else 10**15):
                raise ConfigurationError(f"{field.name} must be at most {most:,}.")

    @classmethod
    def names(cls) -> set[str]:
        return {field.name for field in fields(cls)}

    @classmethod
    def load(cls, chosen: Mapping[str, Any], environment: Mapping[str, str]) -> Self:
        """The values chosen in code, then `LONGCALL_<NAME>` variables, then the defaults."""
        values = dict(chosen)
        for field in fields(cls):
            variable = f"LONGCALL_{field.name.upper()}"
            if field.name not in values and (text := environment.get(variable)):
                try:
                    values[field.name] = int(text) if field.type is int else float(text)
                except ValueError:
                    raise ConfigurationError(f"{variable} must be {_noun(field.type)}, not {text!r}.") from None
        return cls(**values)


def require_number(name: str, value: Any, kind: object = float, *, zero: bool = False) -> None:
    """Refuses anything but a finite number above zero (or from zero up)."""
    is_number = isinstance(value, int if kind is int else (int, float)) and not isinstance(value, bool)
    if not (is_number and abs(value) <= sys.float_info.max and (value > 0 or (zero and value == 0))):
        raise ConfigurationError(
            f"{name} must be {_noun(kind)} {'from 0 up' if zero else 'above 0'}, not {value!r:.40}."
        )


def _noun(kind: object) -> str:
    return "a whole number" if kind is int else "a number"
