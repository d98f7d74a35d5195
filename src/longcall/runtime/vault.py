"""A task's secrets: encrypted in its record, referred to by name in its journal, and masked wherever they slip."""

import base64
import hashlib
import html
import json
import logging
import re
from collections.abc import Mapping
from contextlib import suppress
from functools import cache
from typing import Any
from urllib.parse import quote, quote_plus
from weakref import WeakSet

from cryptography.fernet import Fernet, InvalidToken, MultiFernet

from longcall.core.errors import ConfigurationError
from longcall.runtime.keys import keys

MASK = "[secret]"
SHORTEST_MASKED_LINE = 16
_FIELDS = {
    *("content", "structuredContent", "result", "isError", "resultType", "_meta", "code", "message", "data"),
    *("type", "text", "blob", "mimeType", "resource", "uri", "name", "annotations", "level", "logger"),
}
_open_vaults: WeakSet["Vault"] = WeakSet()


def seal(task_id: str, value: str) -> str:
    return cipher("secrets").encrypt(json.dumps([task_id, value]).encode()).decode()


def unsealed(task_id: str, sealed: str) -> str:
    with suppress(InvalidToken):
        sealed_for, value = json.loads(cipher("secrets").decrypt(sealed))
        if sealed_for == task_id:
            return str(value)
    raise ConfigurationError(
        "This process's key does not open the task's secrets. All need the same LONGCALL_KEY, and after a rotation "
        "the old key must stay listed after the new one"
    )


class Vault:
    def __init__(self, task_id: str) -> None:
        self.values: tuple[str, ...] = ()
        self.spellings: tuple[str, ...] = ()
        self.unwritten: dict[str, str] = {}
        self._task_id = task_id
        self._values: dict[str, str] = {}
        self._names: dict[str, str] = {}

    def __bool__(self) -> bool:
        return bool(self.values)

    def __getitem__(self, name: str) -> str:
        return self._values[name]

    def unseal(self, sealed: Mapping[str, str]) -> None:
        # In the record's order: of two equal secrets, every replay must refer to the same one.
        for name in [name for name in sealed if name not in self._values]:
            self._learn(name, unsealed(self._task_id, sealed[name]))

    def keep(self, value: str, new_name: str) -> str:
        """The name of this secret. One that is new gets `new_name`, and goes with the runner's next write."""
        if value not in self._names:
            self.unwritten[new_name] = seal(self._task_id, value)
            self._learn(new_name, value)
        return self._names.get(value, new_name)

    def add(self, value: str) -> None:
        """Masks a secret that the task did not ask for, such as one from the server's environment."""
        if not value or value in self.values:
            return
        lines = [line.strip() for line in value.splitlines() if len(line.strip()) >= SHORTEST_MASKED_LINE]
        spellings = {*self.spellings, value, *_spellings(value), *lines} - {""}
        self._spelled_anyhow = _any_of(spellings)
        self.values, self.spellings = (*self.values, value), tuple(spellings)
        _open_vaults.add(self)
        _mask_all_logs()

    def split(self, text: str) -> list[str] | None:
        """Text and names of secrets in turn, or None if the text holds no secret."""
        parts = self._exact.split(text) if self._names else []
        return [self._names[part] if odd % 2 else part for odd, part in enumerate(parts)] if len(parts) > 1 else None

    def join(self, parts: list[str]) -> str:
        return "".join(self[part] if odd % 2 else part for odd, part in enumerate(parts))

    def mask(self, text: str) -> str:
        return self._spelled_anyhow.sub(MASK, text) if self else text

    def mask_json(self, value: Any) -> Any:
        """The protocol's own words survive a secret that happens to be part of one."""
        if isinstance(value, dict):
            return {
                key if key in _FIELDS else self.mask(key): item if _is_tag(key, item) else self.mask_json(item)
                for key, item in value.items()
            }
        if isinstance(value, list):
            return [self.mask_json(item) for item in value]
        if isinstance(value, str):
            return self.mask(value)
        return MASK if type(value) in (int, float) and str(value) in self.values else value

    def _learn(self, name: str, value: str) -> None:
        """Each spelling gets a name too, so that a step's result never stores the secret inside a URL or JSON."""
        named = {name: value} | {f"{name}~{number}": text for number, text in enumerate(_spellings(value))}
        self._values |= named
        if not value:
            return
        for each, text in named.items():
            if text:
                self._names.setdefault(text, each)
        self._exact = _any_of(set(self._names))
        self.add(value)


def _is_tag(key: str, value: Any) -> bool:
    if key in ("type", "resultType"):
        return value in ("text", "image", "audio", "resource", "resource_link", "complete")
    return key == "code" and type(value) is int and value < 0


def _spellings(value: str) -> list[str]:
    """The value as it turns up in URLs, and in JSON and `repr` nested in each other, as an exception's text is.

    Journals refer to these by position, so the order must stay.
    """
    raw, layer = value.encode(errors="replace"), [value, value.strip()]
    spellings = [value.strip(), quote(raw), quote(raw, safe=""), quote_plus(raw), repr(raw)[2:-1], html.escape(value)]
    for _ in range(3 if len(value) < 1000 else 2):
        layer = [escaped for text in layer for escaped in _escaped(text)]
        spellings += layer
    return spellings


def _escaped(text: str) -> list[str]:
    beside_a_double_quote = repr(f'{text}"')[1:-2]  # `repr` then escapes single ones
    return [json.dumps(text)[1:-1], json.dumps(text, ensure_ascii=False)[1:-1], repr(text)[1:-1], beside_a_double_quote]


def _any_of(texts: set[str]) -> re.Pattern[str]:
    pattern = re.compile(f"({'|'.join(map(re.escape, sorted(texts, key=len, reverse=True)))})")
    re.purge()  # or the module's cache would keep the secret after its task has ended
    return pattern


def cipher(purpose: str) -> MultiFernet:
    """Seals with the first key and opens with any. What is sealed for one purpose opens for no other."""
    derived = (hashlib.sha256(f"longcall {purpose}\0{key}".encode()).digest() for key in keys())
    return MultiFernet([Fernet(base64.urlsafe_b64encode(key)) for key in derived])


@cache
def _mask_all_logs() -> None:
    """From the first secret on, every logger's records are masked, the tool's own and its libraries' included."""
    make_record = logging.getLogRecordFactory()

    def make_masked_record(*args: Any, **kwargs: Any) -> logging.LogRecord:
        record = make_record(*args, **kwargs)
        if not (vaults := list(_open_vaults)):
            return record
        try:
            text = masked = logging.Formatter().format(record)
        except Exception:  # a broken format string is for the handler to report
            return record
        for vault in vaults:
            masked = vault.mask(masked)
        if masked != text:
            record.msg = record.message = masked
            record.args, record.exc_info, record.exc_text, record.stack_info = (), None, None, None
        return record

    logging.setLogRecordFactory(make_masked_record)
