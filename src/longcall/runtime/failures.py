"""A step's exception as JSON, so that a replay raises what the first run raised."""

import traceback
from contextlib import suppress
from typing import Any

from longcall.core.errors import StepError, UnstorableValue
from longcall.core.protocol import Json
from longcall.core.status import clip
from longcall.runtime.user_classes import UnknownClass, class_name, find_class
from longcall.runtime.values import from_stored, to_stored
from longcall.runtime.vault import Vault
from longcall.stores.base import encode

MAX_PART_BYTES = 64 * 1024


def store_error(error: Exception, vault: Vault) -> Json:
    """Keeps the class, the message, and those arguments and attributes that can be stored."""
    message = type(error).__name__
    with suppress(Exception):  # its `__str__` is the author's
        message = clip(str(error), 8000)
    stored = {
        "classes": [class_name(kind) for kind in type(error).__mro__ if issubclass(kind, Exception)],
        "message": to_stored(message, vault),
        "arguments": _storable(list(error.__reduce__()[1]) if isinstance(error, OSError) else list(error.args), vault),
        "attributes": {name: part[0] for name, value in vars(error).items() if (part := _storable([value], vault))},
        "traceback": format_traceback(error, vault),
    }
    if isinstance(error, ExceptionGroup):
        stored |= {
            "arguments": [clip(vault.mask(error.message), 1000)],
            "members": [store_error(e, vault) for e in error.exceptions[:20]],
        }
    return stored


def format_traceback(error: BaseException, vault: Vault) -> str:
    text = vault.mask("".join(traceback.format_exception(error)))
    return clip(text[-16_000:], 16_000)


def load_error(stored: Json, vault: Vault) -> Exception:
    """The exception again; if its class cannot be rebuilt with the same message, its nearest base that can."""
    kind = find_class(stored["classes"][0])
    if not issubclass(kind, Exception):
        raise UnknownClass(f"the class {stored['classes'][0]} is no longer an exception")
    attributes = {name: from_stored(value, vault) for name, value in stored["attributes"].items()}
    arguments, message = from_stored(stored["arguments"], vault), from_stored(stored["message"], vault)
    if "members" in stored:
        arguments.append([load_error(member, vault) for member in stored["members"]])
    bases = [base for base in kind.__mro__ if issubclass(base, Exception) and base is not Exception]
    for base, values in [(kind, arguments), *((base, [message]) for base in bases)]:
        with suppress(Exception):
            error = _build(base, values)
            vars(error).update(attributes)
            if clip(str(error), 8000) == message or "members" in stored:
                return error
    # As httpx's errors do, a class may print a part that was not kept. Catching it matters more than its wording.
    with suppress(Exception):
        str(error := _build(kind, [message]))
        return error
    return StepError(message)


def _build(kind: type[Exception], arguments: list[Any]) -> Exception:
    """Runs only the built-in base's constructor: a subclass's own may want more than `args` holds."""
    error = kind.__new__(kind, *arguments)
    builtin: Any = next(base for base in kind.__mro__ if base.__module__ == "builtins")
    builtin.__init__(error, *arguments)
    return error


def _storable(values: list[Any], vault: Vault) -> list[Any] | None:
    try:
        stored: list[Any] = to_stored(values, vault)
    except UnstorableValue:
        return None
    return stored if len(encode(stored)) <= MAX_PART_BYTES else None
