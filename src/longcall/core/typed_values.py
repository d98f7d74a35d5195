"""Reads what a person typed as a value of a JSON Schema, for tools' arguments and forms' fields alike."""

import json
import math
import re
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from longcall.core.protocol import Json

_TRUTH = dict.fromkeys(("true", "yes", "y", "on", "1"), True) | dict.fromkeys(("false", "no", "n", "off", "0"), False)
_WANTED = {
    "null": "null",
    "integer": "a whole number",
    "number": "a number, with a point for decimals",
    "boolean": "true or false",
    "array": "a list in JSON",
    "object": "an object in JSON",
}


def alternatives(schema: object, root: Json, depth: int = 0) -> list[Json]:
    """The schema as a flat list of options, each with one type at most and its `$ref` followed."""
    if not isinstance(schema, dict) or depth > 10:
        return [{}]
    if isinstance(reference := schema.get("$ref"), str):
        target: Any = root
        for step in reference.split("/")[1:]:
            target = target.get(step) if isinstance(target, dict) else None
        return alternatives(target, root, depth + 1)
    if options := schema.get("anyOf") or schema.get("oneOf") or schema.get("allOf"):
        return [each for option in options for each in alternatives(option, root, depth + 1)]
    if isinstance(schema.get("type"), list):
        return [schema | {"type": kind} for kind in schema["type"]]
    return [schema]


def choices(schema: object, root: Json) -> list[tuple[Any, str]]:
    """The only values that the schema allows, each with its label. Empty if it takes others too."""
    found: list[tuple[Any, str]] = []
    for option in alternatives(schema, root):
        if "const" in option:
            found.append((option["const"], str(option.get("title", as_typed(option["const"])))))
        elif "enum" in option:
            labels = dict(enumerate(option.get("enumNames", ())))
            found += [(value, str(labels.get(n, as_typed(value)))) for n, value in enumerate(option["enum"])]
        elif option.get("type") != "null":
            return []
    return found


def as_typed(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def read_value(text: str, schema: object, root: Json) -> Any:
    """Raises a `ValueError` that says what was wanted, such as "must be a whole number"."""
    kinds = {option.get("type") for option in alternatives(schema, root)}
    if text == "null" and "null" in kinds:
        return None
    if allowed := [value for value, _ in choices(schema, root)]:
        exact = [value for value in allowed if as_typed(value) == text]
        matches = exact or [value for value in allowed if as_typed(value).casefold() == text.strip().casefold()]
        if exact or len(matches) == 1:
            return matches[0]
        raise ValueError(f"must be one of: {', '.join(map(as_typed, allowed))}")
    for kind, read in _READERS.items():
        if kind in kinds:
            with suppress(ValueError, KeyError):
                value = read(text.strip())
                if "string" not in kinds or isinstance(value, list | dict) or as_typed(value) == text:
                    return value  # where text would do too, "007" and "no" stay text
    if None in kinds:
        with suppress(ValueError):
            return read_json(text)
    if kinds & {"string", None}:
        return text
    raise ValueError(f"must be {' or '.join(wanted for kind, wanted in _WANTED.items() if kind in kinds)}")


def read_json(text: str | bytes) -> Any:
    try:
        return json.loads(text, parse_constant=_finite, parse_float=_finite)
    except RecursionError:
        raise ValueError("it is nested too deeply") from None


def _finite(text: str) -> float:
    if not math.isfinite(number := float(text)):
        raise ValueError(f"{text} is not a number that JSON can hold")
    return number


def _number(text: str) -> float:
    return int(text) if re.fullmatch(r"[+-]?\d+", text) else _finite(text)


def _json_of(kind: type) -> Callable[[str], Any]:
    def read(text: str) -> Any:
        if not isinstance(value := read_json(text), kind):
            raise ValueError(text)
        return value

    return read


_READERS: dict[str, Callable[[str], Any]] = {
    "integer": int,
    "number": _number,
    "boolean": lambda text: _TRUTH[text.lower()],
    "array": _json_of(list),
    "object": _json_of(dict),
}
