"""Whether an answer fits its form."""

import json
import math
import re
from collections.abc import Mapping
from functools import lru_cache
from typing import Any
from urllib.parse import urlsplit

from jsonschema import Draft202012Validator, FormatChecker, SchemaError, ValidationError
from jsonschema.exceptions import UnknownType
from referencing import Registry

from longcall.core.protocol import Json

_FORMATS = FormatChecker(["email", "date"])
_DATE_TIME = re.compile(r"(\d{4}-\d\d-\d\d)[Tt ]([01]\d|2[0-3]):[0-5]\d(:[0-5]\d(\.\d+)?)?([Zz]|[+-]\d\d:\d\d)?")
_KINDS = {
    "boolean": "true or false",
    "string": "text",
    "integer": "a whole number",
    "number": "a number",
    "array": "a list",
}
_RULES = {
    "minimum": "must be at least {}",
    "maximum": "must be at most {}",
    "exclusiveMinimum": "must be more than {}",
    "exclusiveMaximum": "must be less than {}",
    "minLength": "needs at least {} characters",
    "maxLength": "takes at most {} characters",
    "minItems": "needs at least {} choices",
    "maxItems": "takes at most {} choices",
    "format": "must be a valid {}",
    "pattern": "must match {}",
    "enum": "must be one of the choices",
    "oneOf": "must be one of the choices",
    "anyOf": "must be one of the choices",
}


@_FORMATS.checks("uri", raises=ValueError)
def _is_uri(value: object) -> bool:
    return not isinstance(value, str) or bool(urlsplit(value).scheme)


@_FORMATS.checks("date-time")
def _is_date_time(value: object) -> bool:
    if not isinstance(value, str):
        return True
    match = _DATE_TIME.fullmatch(value)
    return match is not None and _FORMATS.conforms(match[1], "date")


def schema_problem(schema: Json) -> str | None:
    """Why answers to this form could not be checked; None if they can."""
    return _schema_problem(json.dumps(schema))


@lru_cache(maxsize=512)
def _schema_problem(text: str) -> str | None:
    schema = json.loads(text)
    try:
        Draft202012Validator.check_schema(schema, format_checker=Draft202012Validator.FORMAT_CHECKER)
    except SchemaError as error:
        return f"{error.json_path}: {error.message:.200}"
    except (RecursionError, OverflowError):
        return "it is nested too deeply, or a pattern is too large"
    fields = schema.get("properties", {}).values()
    if not all(isinstance(field, dict) for field in fields) or re.search(
        r'"\$(?:dynamicR|r)ef": ', json.dumps([*fields])
    ):
        return "each field must be written out as an object, with no $ref"
    return None


def known_fields(schema: Json, content: Mapping[str, Any]) -> Json:
    """The answer without fields that the form lacks, and without blanks sent as null."""
    fields = schema.get("properties", {})
    return {name: value for name, value in content.items() if name in fields and value is not None}


def form_problem(schema: Json, content: Mapping[str, Any]) -> str | None:
    """Why the content does not fit the form, in words that never quote the answer; None if it fits."""
    for name in schema.get("required", ()):
        if content.get(name) is None:
            return f"'{name}' is required"
    for name, value in known_fields(schema, content).items():
        if problem := field_problem(schema["properties"][name], value):
            return f"'{name}' {problem}"
    return None


def field_problem(field: Json, value: object) -> str | None:
    """Why the value does not fit one field of a form, such as "must be at least 1"; None if it fits."""
    if isinstance(value, float) and not math.isfinite(value):
        return "must be a finite number"
    if isinstance(value, str) and value.encode(errors="replace").decode() != value:
        return "must be text in UTF-8"
    try:
        error = next(_validator(json.dumps(field)).iter_errors(value), None)
    except (re.error, UnknownType):  # another server's form, such as with a JavaScript pattern: that server judges
        return None
    return None if error is None else _explain(error)


@lru_cache(maxsize=512)
def _validator(field: str) -> Draft202012Validator:
    # The empty registry keeps a `$ref` in a form from being fetched.
    return Draft202012Validator(json.loads(field), format_checker=_FORMATS, registry=Registry())


def _explain(error: ValidationError) -> str:
    if error.validator == "type":
        return f"must be {_KINDS.get(str(error.validator_value), error.validator_value)}"
    return _RULES.get(str(error.validator), "does not fit the form").format(error.validator_value)
