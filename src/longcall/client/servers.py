"""How to reach a server, and what makes it the same server the next time."""

import hashlib
import json
import os
import shlex
import sys
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self
from urllib.parse import urlsplit

from longcall.client.credentials import hide_in_text, hide_in_words, is_credential
from longcall.core.errors import ConfigurationError


@dataclass(frozen=True)
class HttpServer:
    """A server on Streamable HTTP, or with `sse` on the older HTTP+SSE transport."""

    url: str
    headers: Mapping[str, str] = field(default_factory=dict)
    sse: bool = False

    def __post_init__(self) -> None:
        try:
            address = urlsplit(self.url)
            usable = address.scheme in ("http", "https") and address.hostname and address.port != 0
        except ValueError:
            usable = False
        if not usable or not self.url.isprintable():
            raise ConfigurationError(f"{self} is not an http:// or https:// address.")
        for name, value in self.headers.items():
            if not (name + value).isascii() or not (name + value).isprintable() or not name or " " in name:
                raise ConfigurationError(f"The header {name!r} holds a character that HTTP does not allow.")

    def __repr__(self) -> str:
        return hide_in_text(self.url)

    @property
    def fingerprint(self) -> str:
        """Equal for two configurations that differ in credentials at most."""
        headers = {name.lower(): value for name, value in self.headers.items() if not is_credential(name)}
        return _digest("sse" if self.sse else "http", hide_in_text(self.url), headers)


@dataclass(frozen=True)
class StdioServer:
    """A command that serves on its standard streams. It gets this process's environment, with `env` on top."""

    command: str
    args: tuple[str, ...] = ()
    env: Mapping[str, str] = field(default_factory=dict)
    cwd: Path = field(default_factory=Path.cwd)

    @classmethod
    def for_python_file(cls, file: Path, cwd: Path) -> Self:
        return cls(sys.executable, ("-m", "longcall", "serve", str(file.resolve()), "--stdio"), cwd=cwd)

    def __repr__(self) -> str:
        return shlex.join(hide_in_words([self.command, *self.args]))

    @property
    def fingerprint(self) -> str:
        """Equal for two configurations that differ in credentials at most."""
        command = "python" if self.command == sys.executable else self.command  # one interpreter has several names
        env = {name: hide_in_text(value) for name, value in self.env.items() if not is_credential(name)}
        return _digest("stdio", hide_in_words([command, *self.args]), env, os.path.realpath(self.cwd))


Server = HttpServer | StdioServer


def _digest(*parts: object) -> str:
    """Saved handles hold these, and `core.digest` would give others."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:32]
