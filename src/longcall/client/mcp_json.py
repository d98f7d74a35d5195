"""Reads the servers of a project's `.mcp.json`."""

import json
import os
import re
import warnings
from pathlib import Path
from typing import Any

from longcall.client.servers import HttpServer, Server, StdioServer
from longcall.core.errors import ConfigurationError
from longcall.core.protocol import Json

FILE_NAME = ".mcp.json"
_VARIABLE = re.compile(r"\$\{([A-Za-z_]\w*)(?::-([^}]*))?\}")


class UnsetVariable(UserWarning):
    """A `${VAR}` has no value and no default, so it stays as written."""


def nearest_file(folder: Path) -> Path | None:
    return next((file for each in (folder, *folder.parents) if (file := each / FILE_NAME).is_file()), None)


class McpJson:
    """An entry is checked only when it is used, so one bad entry does not take the others with it."""

    def __init__(self, path: Path) -> None:
        self.path = path.absolute()
        try:
            self._content = path.read_bytes()
            document = json.loads(self._content)
        except OSError as error:
            raise ConfigurationError(f"Cannot read {path}: {error.strerror}.") from error
        except UnicodeDecodeError as error:
            line = error.object.count(b"\n", 0, error.start) + 1
            raise ConfigurationError(f"{path}, line {line}: this is not UTF-8. Save the file as UTF-8.") from error
        except json.JSONDecodeError as error:
            raise ConfigurationError(f"{path}, line {error.lineno}: {_syntax_fault(error)}.") from error
        except (ValueError, RecursionError) as error:
            raise ConfigurationError(f"{path} has a number that is too long, or is nested too deeply.") from error
        servers = document.get("mcpServers") if isinstance(document, dict) else None
        if not isinstance(servers, dict):
            raise self._fault('the file needs an object "mcpServers" that holds the servers by name.', "mcpServers")
        self._entries: Json = servers

    @property
    def names(self) -> list[str]:
        return list(self._entries)

    def server(self, name: str) -> Server:
        if name not in self._entries:
            raise ConfigurationError(f"{self.path} has no server {name!r}. It has: {', '.join(self.names) or 'none'}.")
        try:
            return self._read(name, self._entries[name])
        except _BadField as bad:
            raise self._fault(f"server {name!r}: {bad}", "mcpServers", name, bad.field) from None

    def _read(self, name: str, entry: Any) -> Server:
        if not isinstance(entry, dict):
            raise _BadField("", "its entry must be an object.")
        kind = str(entry.get("type", "stdio")).strip().lower()
        if kind == "stdio":
            if "url" in entry and "command" not in entry:
                raise _BadField("url", 'an entry with a "url" needs "type": "http" or "sse".')
            args = entry.get("args", [])
            if not isinstance(args, list):
                raise _BadField("args", '"args" must be a list of strings.')
            return StdioServer(
                self._expand(name, "command", entry.get("command") or None),
                tuple(self._expand(name, "args", each) for each in args),
                self._mapping(name, "env", entry),
                self.path.parent,
            )
        if kind not in ("http", "streamable-http", "sse"):
            raise _BadField("type", f'"type" is {entry["type"]!r}. Use "stdio", "http", "streamable-http" or "sse".')
        url, headers = self._expand(name, "url", entry.get("url")), self._mapping(name, "headers", entry)
        try:
            return HttpServer(url.strip(), {key: value.strip() for key, value in headers.items()}, sse=kind == "sse")
        except ConfigurationError as error:
            raise _BadField("", str(error)) from None

    def _mapping(self, name: str, field: str, entry: Json) -> dict[str, str]:
        values = entry.get(field, {})
        if not isinstance(values, dict):
            raise _BadField(field, f'"{field}" must be an object of strings.')
        return {key: self._expand(name, field, value) for key, value in values.items()}

    def _expand(self, name: str, field: str, text: object) -> str:
        if text is None:
            raise _BadField("", f'"{field}" lacks a value.')
        if not isinstance(text, str):
            raise _BadField(field, f'"{field}" takes only strings. Put the value in quotes.')

        def value_of(use: re.Match[str]) -> str:
            value, default = os.environ.get(use[1]), use[2]
            if value is None and default is None:
                message = f"{self.path}: server {name!r} uses {use[0]}, which is not set. It stays as written."
                warnings.warn(message, UnsetVariable, stacklevel=2)
                return use[0]
            return default if value is None else value

        return _VARIABLE.sub(value_of, text)

    def _fault(self, cause: str, *keys: str) -> ConfigurationError:
        """Names the line of the deepest of these keys that is found, each looked for after the one before."""
        text, position = self._content.decode(errors="replace"), 0
        for key in keys:
            written = re.compile(re.escape(json.dumps(key, ensure_ascii=False)) + r"\s*:")
            if found := written.search(text, position):
                position = found.start()
        line = text.count("\n", 0, position) + 1
        return ConfigurationError(f"{self.path}, line {line}: {cause}" if position else f"{self.path}: {cause}")


class _BadField(Exception):
    def __init__(self, field: str, cause: str) -> None:
        super().__init__(cause)
        self.field = field


def _syntax_fault(error: json.JSONDecodeError) -> str:
    before, after = error.doc[: error.pos].rstrip(), error.doc[error.pos :].lstrip()
    if not error.doc.strip():
        return "the file is empty"
    if after.startswith(("//", "/*", "#")):
        return "JSON does not allow comments"
    if re.match(r",\s*[}\]]", before[-1:] + after) or re.match(r",\s*[}\]]", after):
        return "JSON does not allow a comma before a closing bracket"
    if after.startswith(("'", "\u201c", "\u201d")):
        return 'JSON needs straight double quotes (")'
    return f"{error.msg.removesuffix(' at')} (column {error.colno})"
