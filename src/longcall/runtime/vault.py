"""A task's secrets: encrypted in its record, referred to by name in its journal, and masked wherever they slip."""

import base64
import hashlib
import json
import logging
import re
from collections.abc import Mapping
from functools import cache
from typing import Any
from urllib.parse import quote, quote_plus
from weakref import WeakSet

from cryptography.fernet import Fernet, InvalidToken, MultiFernet

from longcall.core.errors import ConfigurationError
from longcall.runtime.keys import keys

MASK = "[secret]"
SHORTEST_MASKED_LINE = 16
_STRUCTURE = {"type", "resultType", "mimeType", "code"}
_open_vaults: WeakSet["Vault"] = WeakSet()


def seal(task_id: str, value: str) -> str:
    return cipher("secrets").encrypt(json.dumps([task_id, value]).encode()).decode()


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
            try:
                task_id, value = json.loads(cipher("secrets").decrypt(sealed[name]))
            except InvalidToken:
                task_id = value = None
            if task_id != self._task_id:
                raise ConfigurationError(
                    "This server's key does not open the task's secret. All servers need the same LONGCALL_KEY, and "
                    "after a rotation the old key must stay listed after the new one"
                )
            self._learn(name, value)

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
        if isinstance(value, dict):
            return {
                self.mask(key): item if key in _STRUCTURE and self._is_tag(item) else self.mask_json(item)
                for key, item in value.items()
            }
        if isinstance(value, list):
            return [self.mask_json(item) for item in value]
        if isinstance(value, str):
            return self.mask(value)
        return MASK if type(value) in (int, float) and str(value) in self.values else value

    def _is_tag(self, value: Any) -> bool:
        """The protocol's own words must survive a secret that happens to be part of one."""
        return value in ("text", "image", "audio", "resource", "resource_link", "complete") or (
            type(value) is int and value < 0
        )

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


def _spellings(value: str) -> list[str]:
    """Journals refer to these by position, so a new one goes at the end."""
    raw = value.encode(errors="replace")
    escaped = (json.dumps(value), json.dumps(value, ensure_ascii=False), repr(value), repr(raw)[1:])
    return [value.strip(), quote(raw), quote(raw, safe=""), quote_plus(raw), *(text[1:-1] for text in escaped)]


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
