"""Errors for requests that cannot be read at all. The SDK's own do not name the cause."""

import json
import re

import pydantic_core
from mcp_types import INVALID_REQUEST, PARSE_ERROR

ENDS_BYTES = 500
PARSER_DEPTH = 200
_ID = rb'"id"\s*:\s*(-?\d+|"[ !#-\[\]-~]*")'
# Only outside any nested object, where it cannot be an argument of that name.
_ID_AT_START, _ID_AT_END = re.compile(rb"^\s*\{[^{]*?" + _ID), re.compile(_ID + rb"[^{}]*\}\s*$")


def too_large(request: bytes | bytearray, limit: int) -> str:
    """`request` need have only its ends."""
    cause = f"The request is too large; the limit (max_argument_bytes, and 1 MiB for the rest) is {limit:,} bytes."
    return _error(request, INVALID_REQUEST, cause)


def if_too_deep(request: bytes | bytearray) -> str | None:
    if request.count(b"[") + request.count(b"{") < PARSER_DEPTH:
        return None
    try:
        pydantic_core.from_json(request)
    except ValueError as error:
        if "recursion" in str(error):
            return _error(
                request, PARSE_ERROR, f"The request is nested too deeply; the limit is {PARSER_DEPTH} levels."
            )
    return None


def _error(request: bytes | bytearray, code: int, cause: str) -> str:
    """A response's id is ours, so the error for one names none."""
    start, end = bytes(request[:ENDS_BYTES]), bytes(request[-ENDS_BYTES:])
    found = b'"method"' in start + end and (_ID_AT_START.search(start) or _ID_AT_END.search(end))
    error = json.dumps({"code": code, "message": cause})
    return f'{{"jsonrpc":"2.0","id":{found[1].decode() if found else "null"},"error":{error}}}\n'
