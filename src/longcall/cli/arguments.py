"""Builds a tool's arguments from the words of a command line."""

import json
import sys
from collections.abc import Iterable, Sequence
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from mcp_types import Tool

from longcall.core.errors import ConfigurationError
from longcall.core.home import expanded
from longcall.core.protocol import Json
from longcall.core.typed_values import alternatives, read_json, read_value


def find_tool(name: str, tools: Sequence[Tool]) -> Tool:
    for tool in tools:
        if tool.name == name:
            return tool
    raise ConfigurationError(f"The server has no tool {name!r}. {suggestion(name, [tool.name for tool in tools])}")


def suggestion(name: str, known: Iterable[str]) -> str:
    by_lower_case = {each.lower(): each for each in known}
    if close := get_close_matches(name.lower(), by_lower_case, n=1):
        return f"Did you mean {by_lower_case[close[0]]}?"
    return f"It has: {', '.join(by_lower_case.values()) or 'none'}."


def read_arguments(tool: Tool, words: Sequence[str]) -> Json:
    """Takes `name=value`, `name:=JSON`, a JSON object, and `@FILE` or `@-` that holds one. Pairs win over objects."""
    schema = tool.input_schema
    arguments: Json = {}
    exact: Json = {}
    typed: dict[str, list[str]] = {}
    fields = schema.get("properties", {})
    for word in words:
        name, equals, text = word.partition("=")
        if word.lstrip().startswith(("{", "@")):
            arguments |= _object(word)
        elif not equals or not name:
            raise ConfigurationError(f"{word!r} is not name=value. Put a value with spaces in quotes.")
        elif (bare := name.removesuffix(":")) in exact or (bare != name and bare in typed):
            raise ConfigurationError(f"{bare} was given more than once.")
        elif bare != name:
            exact[bare] = _json(text, bare)
        else:
            typed.setdefault(name, []).append(text)
    arguments |= exact
    # A server would ignore a misspelt name, and run the tool with that argument's default.
    if "properties" in schema and not schema.get("additionalProperties") and "patternProperties" not in schema:
        for name in (*arguments, *typed):
            if name not in fields:
                raise ConfigurationError(f"{tool.name} has no argument {name!r}. {suggestion(name, fields)}")
    for name, texts in typed.items():
        try:
            arguments[name] = _value(texts, fields.get(name, schema.get("additionalProperties")), schema)
        except ValueError as error:
            raise ConfigurationError(f"{name} {error}.") from error
    if missing := [name for name in schema.get("required", ()) if name not in arguments]:
        raise ConfigurationError(f"{tool.name} needs {' '.join(f'{name}=…' for name in missing)}")
    return arguments


def signature(tool: Tool) -> str:
    required = tool.input_schema.get("required", ())
    fields = tool.input_schema.get("properties", {})
    return " ".join([tool.name, *(f"{name}=" if name in required else f"[{name}=]" for name in fields)])


def _value(texts: list[str], field: object, root: Json) -> Any:
    """A list is written in JSON, or by giving its name once for each item."""
    as_list = next((option for option in alternatives(field, root) if option.get("type") == "array"), None)
    if len(texts) == 1:
        try:
            return read_value(texts[0], field, root)
        except ValueError:
            if as_list is None or texts[0].lstrip().startswith("["):
                raise
    if as_list is None:
        raise ValueError("was given more than once, and is not a list")
    return [read_value(text, as_list.get("items"), root) for text in texts]


def _object(word: str) -> Json:
    content: str | bytes = word
    if word.startswith("@"):
        try:
            content = sys.stdin.buffer.read() if word == "@-" else expanded(Path(word[1:])).read_bytes()
        except OSError as error:
            raise ConfigurationError(f"Cannot read {word[1:]}: {error.strerror}.") from error
    source = word[1:] if word.startswith("@") else "the arguments"
    if not isinstance(value := _json(content, source), dict):
        raise ConfigurationError(f"{source} must hold a JSON object.")
    return value


def _json(content: str | bytes, source: str) -> Any:
    try:
        return read_json(content)
    except json.JSONDecodeError as error:
        place = f"line {error.lineno}, column {error.colno}"
        raise ConfigurationError(f"Bad JSON in {source}, {place}: {error.msg}.") from error
    except ValueError as error:
        raise ConfigurationError(f"Bad JSON in {source}: {error}.") from error
