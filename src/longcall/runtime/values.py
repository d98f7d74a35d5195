"""Python values as JSON that remembers their types. Nothing here imports a module or runs a constructor by name.

Plain JSON stands for itself. Anything else is `{"$": tag, "v": ...}`, with `"t"` naming a user's class.
"""

import base64
import builtins
import dataclasses
import json
import math
from collections import Counter, OrderedDict, defaultdict, deque
from collections.abc import Callable
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from fractions import Fraction
from functools import partial
from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network
from pathlib import Path, PurePosixPath, PureWindowsPath
from typing import Any
from uuid import UUID
from zoneinfo import ZoneInfo

import msgspec
from pydantic import AnyHttpUrl, AnyUrl, HttpUrl, SecretStr

from longcall.core.digest import digest
from longcall.core.errors import UnstorableValue
from longcall.runtime.steady_sets import STEADY, steadied
from longcall.runtime.user_classes import UnknownClass, class_name, find_class, parts_of, rebuild
from longcall.runtime.vault import Vault

MAX_DEPTH = 128  # fixed, so that what could be stored can be read back whatever the depth of the stack


def _base64(data: bytes) -> str:
    return base64.b64encode(data).decode()


def _store_moment(value: datetime | time) -> list[Any]:
    return [value.isoformat(), value.tzinfo.key if isinstance(value.tzinfo, ZoneInfo) else None, value.fold]


def _load_moment(kind: type[datetime | time], parts: list[Any]) -> datetime | time:
    value = kind.fromisoformat(parts[0]).replace(fold=parts[2])
    return value.replace(tzinfo=ZoneInfo(parts[1])) if parts[1] else value


_AS_TEXT = (Decimal, Fraction, complex, UUID, PurePosixPath, PureWindowsPath, AnyUrl, AnyHttpUrl, HttpUrl)
_ADDRESSES = (IPv4Address, IPv6Address, IPv4Network, IPv6Network)
_SCALARS: dict[type, tuple[str, Callable[[Any], Any], Callable[[Any], Any]]] = {
    float: ("float", repr, float),
    int: ("int", hex, lambda text: int(text, 16)),
    str: ("str", json.dumps, json.loads),
    bytes: ("bytes", _base64, base64.b64decode),
    bytearray: ("bytearray", _base64, lambda text: bytearray(base64.b64decode(text))),
    datetime: ("datetime", _store_moment, partial(_load_moment, datetime)),
    date: ("date", date.isoformat, date.fromisoformat),
    time: ("time", _store_moment, partial(_load_moment, time)),
    timedelta: ("timedelta", lambda span: [span.days, span.seconds, span.microseconds], lambda v: timedelta(*v)),
    range: ("range", lambda span: [span.start, span.stop, span.step], lambda parts: range(*parts)),
    type(Path()): ("Path", lambda path: json.dumps(str(path)), lambda text: Path(json.loads(text))),
    **{kind: (kind.__name__, str, kind) for kind in (*_AS_TEXT, *_ADDRESSES)},
}
_LOADERS = {tag: load for tag, _, load in _SCALARS.values()}
_COLLECTIONS: dict[str, type] = {kind.__name__: kind for kind in (tuple, set, frozenset, deque)}
_FACTORIES = {kind: kind.__name__ for kind in (list, set, dict, int, float, str)}
_MAPPINGS: dict[str, type] = {kind.__name__: kind for kind in (dict, OrderedDict, Counter)}


def to_stored(value: Any, vault: Vault | None = None, secrets_name: str = "") -> Any:
    """Raises `UnstorableValue`. Secrets become references; a new `SecretStr` is kept under `secrets_name`."""
    try:
        return _Storer(vault, secrets_name).store(value)
    except RecursionError:
        raise UnstorableValue("it contains itself, or is nested too deeply") from None
    except (AttributeError, TypeError, ValueError) as error:
        raise UnstorableValue(f"reading it raised {type(error).__name__}") from error


def stored_json(value: Any, max_bytes: int, vault: Vault | None = None, secrets_name: str = "") -> bytes:
    text = msgspec.json.encode(to_stored(value, vault, secrets_name))
    if len(text) > max_bytes:
        raise UnstorableValue(f"it takes {len(text):,} bytes; the limit (max_step_result_bytes) is {max_bytes:,}")
    return text


def fingerprint(value: Any, vault: Vault | None = None) -> str:
    """Equal for equal values in any process.

    What cannot be stored counts by its text. With a vault, as for a step's arguments, which may hold a connection,
    it counts by its type alone.
    """
    try:
        return digest(_Storer(vault, "", for_digest=True).store(value))
    except (RecursionError, AttributeError, TypeError, ValueError):
        return digest(repr(value) if vault is None else type(value).__qualname__)


@dataclasses.dataclass(slots=True)
class _Storer:
    vault: Vault | None
    secrets_name: str
    for_digest: bool = False
    new_secrets: int = 0
    depth: int = 0

    def store(self, value: Any) -> Any:
        if self.depth >= MAX_DEPTH:
            raise RecursionError
        self.depth += 1
        stored = self._store(value)
        self.depth -= 1
        return stored

    def _store(self, value: Any) -> Any:
        kind, store = type(value), self.store
        if self.vault and kind in (str, bytes) and (spliced := self._spliced(self.vault, value)):
            return spliced
        if _is_plain(value, kind):
            return value
        if kind is list:
            return [store(item) for item in value]
        if kind is dict and all(type(key) is str and key != "$" and store(key) is key for key in value):
            return {key: store(item) for key, item in value.items()}
        if scalar := _SCALARS.get(kind):
            return {"$": scalar[0], "v": store(scalar[1](value))}
        if kind is _COLLECTIONS.get(kind.__name__) or kind in STEADY.values():
            items = [store(item) for item in value]
            return {"$": kind.__name__, "v": sorted(items, key=repr) if isinstance(value, set | frozenset) else items}
        if kind is _MAPPINGS.get(kind.__name__):
            pairs = [[store(key), store(item)] for key, item in value.items()]
            return {"$": kind.__name__, "v": sorted(pairs, key=repr) if self.for_digest else pairs}
        if kind is defaultdict and (factory := _FACTORIES.get(value.default_factory)):
            return {"$": "defaultdict", "t": factory, "v": store(dict(value))}
        if kind is SecretStr and self.vault is not None and self.secrets_name:
            self.new_secrets += 1
            return {
                "$": "secret",
                "v": self.vault.keep(value.get_secret_value(), f"{self.secrets_name}.{self.new_secrets}"),
            }
        if (parts := parts_of(value)) is not None:
            return {"$": "object", "t": kind.__qualname__ if self.for_digest else class_name(kind), "v": store(parts)}
        if self.for_digest and self.vault is None:
            return str(value.get_secret_value() if hasattr(value, "get_secret_value") else value)
        if self.for_digest:
            return {"$": kind.__qualname__}
        name = f"{kind.__module__}.{kind.__qualname__}".removeprefix("builtins.")
        raise UnstorableValue(f"the journal cannot keep values of type {name}")

    def _spliced(self, vault: Vault, value: str | bytes) -> Any:
        if not (parts := vault.split(value if isinstance(value, str) else value.decode(errors="surrogateescape"))):
            return None
        return {"$": "spliced", "t": type(value).__name__, "v": _Storer(None, "").store(parts)}


def _is_plain(value: Any, kind: type) -> bool:
    if kind is str:
        return bool(value.isascii() or value.encode(errors="replace").decode() == value)
    if kind is int:
        return bool(abs(value) < 2**63)
    return value is None or kind is bool or (kind is float and math.isfinite(value))


def from_stored(stored: Any, vault: Vault | None = None) -> Any:
    if isinstance(stored, list):
        return [from_stored(item, vault) for item in stored]
    if not isinstance(stored, dict):
        return stored
    tag = stored.get("$")
    if tag is None:
        return {key: from_stored(item, vault) for key, item in stored.items()}
    content = from_stored(stored["v"], vault)
    if load := _LOADERS.get(tag):
        return load(content)
    if tag in _COLLECTIONS:
        return steadied(_COLLECTIONS[tag](content))
    if tag in _MAPPINGS:
        return _MAPPINGS[tag](dict(content))
    if tag == "defaultdict":
        return defaultdict(getattr(builtins, stored["t"]), content)
    if tag in ("secret", "spliced") and vault is not None:
        return _from_vault(stored, content, vault)
    try:
        return rebuild(find_class(stored["t"]), content)
    except (TypeError, ValueError, AttributeError) as error:
        raise UnknownClass(f"the class {stored['t']} no longer fits the stored value ({error})") from error


def _from_vault(stored: Any, content: Any, vault: Vault) -> Any:
    try:
        if stored["$"] == "secret":
            return SecretStr(vault[content])
        return vault.join(content) if stored["t"] == "str" else vault.join(content).encode(errors="surrogateescape")
    except KeyError:
        raise UnknownClass("it holds a secret that has been erased") from None
