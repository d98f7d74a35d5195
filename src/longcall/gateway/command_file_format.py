"""What a command file may say, and the key and cause of anything that it says wrongly."""

import difflib
import re
import tomllib
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator, model_validator
from pydantic_core import ErrorDetails

from longcall.core.errors import ConfigurationError

Value = str | int | float | bool
ParameterName = Annotated[str, Field(pattern=r"^[A-Za-z][A-Za-z0-9_-]{0,63}$")]
ToolName = Annotated[str, Field(pattern=r"^[A-Za-z0-9_.-]{1,128}$")]

_KINDS_WITH = {
    "choices": ("string", "path", "integer", "number"),
    "pattern": ("string", "path"),
    "minimum": ("integer", "number"),
    "maximum": ("integer", "number"),
    "flag": ("boolean",),
}
_CAUSES = {
    "missing": "this key is required",
    "model_type": "this must be a table",
    "dict_type": "this must be a table",
    "string_type": "this must be text in quotes",
    "string_too_short": "this cannot be empty",
    "too_short": "this cannot be empty",
    "int_type": "this must be a whole number, without quotes",
    "float_type": "this must be a number, without quotes or a unit",
    "bool_type": "this must be true or false, without quotes",
    "string_pattern_mismatch": "a name takes ASCII letters, digits, _ and -, and a parameter's begins with a letter",
}


class Mistake(ValueError):
    def __init__(self, key: str, cause: str) -> None:
        super().__init__(cause)
        self.key = key


class _Table(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True, frozen=True, allow_inf_nan=False)


class Parameter(_Table):
    type: Literal["string", "path", "integer", "number", "boolean"] = "string"
    description: str | None = None
    default: Any = None
    optional: bool = False
    choices: list[Any] | None = Field(None, min_length=1)
    pattern: str | None = None
    minimum: float | None = None
    maximum: float | None = None
    flag: str | None = Field(None, min_length=1)

    @property
    def is_free_text(self) -> bool:
        return self.type in ("string", "path") and not self.choices

    @model_validator(mode="after")
    def _check(self) -> Self:
        for key, kinds in _KINDS_WITH.items():
            if getattr(self, key) is not None and self.type not in kinds:
                raise Mistake(key, f"this goes with the type {' or '.join(kinds)}, not {self.type}")
        if self.optional and (self.default is not None or self.flag):
            raise Mistake("optional", "a parameter with a default or a flag can be left out already")
        if self.minimum is not None and self.maximum is not None and self.minimum > self.maximum:
            raise Mistake("minimum", "this is above the maximum")
        try:
            re.compile(self.pattern or "")
        except re.error as error:
            raise Mistake("pattern", f"this is not a regular expression: {error}") from None
        return self


class Command(_Table):
    description: str = Field(min_length=1)
    argv: list[str | list[str]]
    parameters: dict[ParameterName, Parameter] = {}
    cwd: str = "."
    env: dict[str, str] = {}
    timeout: float | None = Field(None, gt=0)
    concurrency: int | None = Field(None, gt=0)
    confirm: bool | str = False

    @field_validator("argv", mode="before")
    @classmethod
    def _check_argv(cls, argv: Any) -> Any:
        if not (isinstance(argv, list) and argv and argv[0] and isinstance(argv[0], str)):
            raise ValueError('this must be a list of words that begins with the program, such as ["make", "test"]')
        for item in argv:
            for word in item if isinstance(item, list) else [item]:
                if not isinstance(word, str):
                    raise ValueError(f"every word must be text in quotes, and {word!r} is not")
        return argv

    @field_validator("confirm", mode="before")
    @classmethod
    def _check_confirm(cls, confirm: Any) -> Any:
        if not isinstance(confirm, bool | str) or (
            isinstance(confirm, str) and confirm.strip().lower() in ("", "true", "false", "yes", "no")
        ):
            raise ValueError("this must be true or false, without quotes, or the question to ask")
        return confirm


class CommandFile(_Table):
    name: str | None = Field(None, min_length=1)
    instructions: str | None = None
    tools: dict[ToolName, Command] = Field(min_length=1)


_TABLE_AT_DEPTH: dict[int, type[_Table]] = {1: CommandFile, 3: Command, 5: Parameter}


def read(path: Path) -> CommandFile:
    try:
        text = path.read_text(encoding="utf-8-sig")
        return CommandFile.model_validate(tomllib.loads(text))
    except OSError as error:
        raise ConfigurationError(f"Cannot read {path}: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise ConfigurationError(f"{path} is not UTF-8, which TOML requires. Save it as UTF-8.") from None
    except tomllib.TOMLDecodeError as error:
        raise ConfigurationError(f"{path} is not valid TOML: {error}.{_syntax_hint(text, str(error))}") from None
    except ValidationError as error:
        # A misspelt key comes first, since it explains the "missing" one.
        mistakes = sorted(error.errors(), key=lambda each: each["type"] != "extra_forbidden")
        raise ConfigurationError("\n".join(f"{path}: {_describe(each)}." for each in mistakes[:10])) from None
    except (ValueError, RecursionError):
        raise ConfigurationError(f"{path} has a number that is too long, or is nested too deeply.") from None


def _syntax_hint(text: str, error: str) -> str:
    place = re.search(r"line (\d+)", error)
    line = text.split("\n")[int(place[1]) - 1] if place else ""
    if re.search("[\u2018\u2019\u201c\u201d]", line):
        return " Use straight quotes."
    if "\\" in line:
        return " Put text that has backslashes in single quotes."
    if re.search("[\u00a0\u200b\ufeff]", line):
        return " That line has a no-break or invisible space."
    return ""


def _describe(error: ErrorDetails) -> str:
    keys = [str(key) for key in error["loc"] if key != "[key]"]
    cause = _CAUSES.get(error["type"], error["msg"].replace("Input should", "this must"))
    if error["type"] == "extra_forbidden":
        known = _TABLE_AT_DEPTH[len(keys)].model_fields
        close = difflib.get_close_matches(keys[-1].lower(), known, 1)
        cause = "there is no such key; " + (f"write {close[0]}" if close else f"the keys here are {', '.join(known)}")
    elif raised := error.get("ctx", {}).get("error"):
        cause = str(raised)
        keys += [raised.key] if isinstance(raised, Mistake) else []
    return f"{'.'.join(key if key.isprintable() else repr(key) for key in keys)}: {cause}"
