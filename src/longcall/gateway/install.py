"""Adds an entry to `.mcp.json` by changing only that entry's text, so all else stays byte for byte."""

import json
import os
import re
import shutil
import tempfile
from dataclasses import dataclass
from pathlib import Path

from longcall.client.mcp_json import McpJson
from longcall.core.errors import ConfigurationError
from longcall.core.protocol import Json

_EMPTY = '{\n  "mcpServers": {}\n}\n'
_GAP = re.compile(r"[\s,:]*")


@dataclass(frozen=True)
class _Member:
    name: str
    start: int
    value_start: int
    end: int


class ConfigFile:
    """The file as it was read. It need not exist yet."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._content = self._read()
        is_empty = re.fullmatch(rb"\s*(\{\s*\})?\s*", self._content)
        if not is_empty:
            McpJson(path)  # names the line of any fault
        try:
            self._text = _EMPTY if is_empty else self._content.decode()
            self.entries: Json = json.loads(self._text.removeprefix("\ufeff"))["mcpServers"]
        except ValueError:
            raise ConfigurationError(f"{path} is not UTF-8. Save it as UTF-8.") from None

    def save(self, name: str, entry: Json) -> None:
        """Writes all of it or nothing, and keeps the file's mode and any link to it."""
        content, real = with_entry(self._text, name, entry).encode(), self.path.resolve()
        if self._read() != self._content:
            raise ConfigurationError(f"{self.path} has changed meanwhile. Nothing was written; run this again.")
        try:
            with tempfile.TemporaryDirectory(dir=real.parent) as folder:
                with (draft := Path(folder, real.name)).open("wb") as file:
                    file.write(content)
                    file.flush()
                    os.fsync(file.fileno())
                if real.exists():
                    real.open("ab").close()  # a rename would override a read-only file
                    shutil.copymode(real, draft)
                draft.replace(real)
        except OSError as error:
            raise ConfigurationError(f"Cannot write {self.path}: {error.strerror}.") from error

    def _read(self) -> bytes:
        try:
            return self.path.read_bytes()
        except FileNotFoundError:
            return b""
        except OSError as error:
            raise ConfigurationError(f"Cannot read {self.path}: {error.strerror}.") from error


def with_entry(text: str, name: str, entry: Json) -> str:
    """The JSON text with this server added or replaced, in the text's own indentation and line ends."""
    holder = [each for each in _members(text, text.index("{")) if each.name == "mcpServers"][-1]
    servers = _members(text, holder.value_start)
    outer = _line_break_before(text, holder.start)
    inner = _line_break_before(text, servers[-1].start) if servers else outer + outer.lstrip("\r\n")
    step = inner.lstrip("\r\n").removeprefix(outer.lstrip("\r\n"))
    value = json.dumps(entry, indent=step if inner else None).replace("\n", inner)
    if same := [each for each in servers if each.name == name]:
        return text[: same[-1].value_start] + value + text[same[-1].end :]
    member = f"{json.dumps(name)}: {value}"
    if servers:
        return f"{text[: servers[-1].end]},{inner or ' '}{member}{text[servers[-1].end :]}"
    return f"{text[: holder.value_start]}{{{inner}{member}{outer}}}{text[holder.end :]}"


def _members(text: str, brace: int) -> list[_Member]:
    """Where the members are of the object that opens at `brace`, in text that is known to be JSON."""
    decode, members, end = json.JSONDecoder().raw_decode, [], brace + 1
    while text[start := _past_gap(text, end)] != "}":
        name, end = decode(text, start)
        _, end = decode(text, value_start := _past_gap(text, end))
        members.append(_Member(name, start, value_start, end))
    return members


def _past_gap(text: str, position: int) -> int:
    gap = _GAP.match(text, position)
    return gap.end() if gap else position


def _line_break_before(text: str, position: int) -> str:
    """With the indentation after it. Empty if `position` is in the middle of a line."""
    found = re.search(r"(\r\n|\n|\r)[ \t]*\Z", text[:position])
    return found[0] if found else ""
