"""What the person who wraps a server says about its tools."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from typing import Self

from longcall.core.errors import ConfigurationError
from longcall.core.settings import require_number

INLINE_SECONDS = 2.0


@dataclass(frozen=True)
class Rules:
    """Each pattern is a tool's name with shell wildcards, in any letter case."""

    confirm: Collection[str] = ()
    isolate: Collection[str] = ()
    inline_seconds: Mapping[str, float] = field(default_factory=dict)
    """Of the patterns that match, the last counts."""

    @classmethod
    def parse(cls, confirm: Iterable[str], isolate: Iterable[str], inline_seconds: Iterable[str]) -> Self:
        for_all: dict[str, float] = {}
        for_some: dict[str, float] = {}
        for text in inline_seconds:
            patterns, equals, number = text.rpartition("=")
            try:
                require_number("--inline-seconds", seconds := float(number), zero=True)
            except ValueError:
                problem = f"--inline-seconds takes SECONDS or PATTERN=SECONDS, from 0 up, not {text!r}."
                raise ConfigurationError(problem) from None
            if equals:
                for_some |= dict.fromkeys(_split("--inline-seconds", [patterns]), seconds)
            else:
                for_all["*"] = seconds
        return cls(_split("--confirm", confirm), _split("--isolate", isolate), for_all | for_some)

    def needs_approval(self, tool: str) -> bool:
        return any(_matches(tool, pattern) for pattern in self.confirm)

    def is_isolated(self, tool: str) -> bool:
        return any(_matches(tool, pattern) for pattern in self.isolate)

    def seconds_inline(self, tool: str) -> float:
        matching = [seconds for pattern, seconds in self.inline_seconds.items() if _matches(tool, pattern)]
        return matching[-1] if matching else INLINE_SECONDS

    def unmatched_confirmation(self, tools: Collection[str]) -> str | None:
        return next((pattern for pattern in self.confirm if not any(_matches(tool, pattern) for tool in tools)), None)

    def unused(self, tools: Collection[str]) -> set[str]:
        patterns = {*self.confirm, *self.isolate, *self.inline_seconds} - {"*"}
        return {pattern for pattern in patterns if not any(_matches(tool, pattern) for tool in tools)}


def _matches(tool: str, pattern: str) -> bool:
    # A server may be lenient about how a name is written, and that must not get a call past its approval.
    return fnmatchcase(tool.strip().casefold(), pattern.casefold())


def _split(option: str, texts: Iterable[str]) -> list[str]:
    patterns = [pattern.strip() for text in texts for pattern in text.split(",")]
    for pattern in patterns:
        if not pattern or set(pattern) & set("|^$(){}\\'\"") or pattern.startswith(".*"):
            raise ConfigurationError(
                f"{option} takes tool names with the wildcards * and ?, such as 'delete_*,deploy', not {pattern!r}."
            )
    return patterns
