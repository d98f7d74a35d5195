"""The `.mcp.json` entries that `longcall install` writes."""

import os
import shlex
import shutil
import sys
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

from longcall.client.mcp_json import McpJson, UnsetVariable
from longcall.client.servers import HttpServer
from longcall.core.errors import ConfigurationError
from longcall.core.protocol import Json
from longcall.gateway import command_file
from longcall.gateway.install import ConfigFile

_SIGN_IN_KEYS = ("oauth", "headersHelper")


@dataclass(frozen=True)
class Launcher:
    """How a client starts longcall."""

    words: Sequence[str]
    is_portable: bool

    @classmethod
    def chosen(cls, given: str | None) -> "Launcher":
        """By default this very installation, since a client's PATH seldom has the virtual environment."""
        if given is None:
            script = shutil.which("longcall", path=os.path.dirname(sys.executable))
            return cls([script] if script else [sys.executable, "-P", "-m", "longcall"], is_portable=False)
        try:
            words = shlex.split(given)
        except ValueError as error:
            raise ConfigurationError(f"Cannot read --launcher as a command: {error}.") from None
        if not words:
            raise ConfigurationError("--launcher needs a command, such as 'uv run longcall'.")
        return cls(words, is_portable=True)

    def entry(self, *arguments: str) -> Json:
        return {"type": "stdio", "command": self.words[0], "args": [*self.words[1:], *arguments]}


def serving(target: str, config: ConfigFile, launcher: Launcher) -> tuple[str, Json]:
    """A name and an entry for a URL, a command file, or a Python file, which is not run."""
    if "://" in target:
        return urlsplit(HttpServer(target).url).hostname or "server", {"type": "http", "url": target}
    file, colon, variable = target.rpartition(":") if ".py:" in target else (target, "", "")
    path = Path(os.path.abspath(os.path.expanduser(file)))
    if not os.path.isfile(path):
        raise ConfigurationError(f"There is no file {file}. For a server that is in {config.path.name}, use --wrap.")
    if path.suffix.lower() not in (".py", ".toml"):
        raise ConfigurationError(f"{file} is neither a Python file nor a .toml command file.")
    name = variable or path.stem if path.suffix.lower() == ".py" else command_file.load(path).name
    project = config.path.absolute().parent
    shown = f"./{path.relative_to(project)}" if launcher.is_portable and path.is_relative_to(project) else path
    return name, launcher.entry("serve", f"{shown}{colon}{variable}", "--stdio")


def wrapping(name: str, config: ConfigFile, launcher: Launcher, confirm: Sequence[str]) -> Json:
    """The entry of that name behind `longcall wrap`. Its `${VAR}`s stay as written, so no secret enters the file."""
    if not _has_variable_address(config.entries.get(name)):
        with warnings.catch_warnings(action="ignore", category=UnsetVariable):
            McpJson(config.path).server(name)
    entry: Json = dict(config.entries[name])
    options = [f"--confirm={pattern}" for pattern in confirm]
    if str(entry.pop("type", "stdio")).strip().lower() == "stdio":
        upstream = ["--", entry.pop("command"), *entry.pop("args", [])]
    else:
        if key := next((key for key in _SIGN_IN_KEYS if key in entry), None):
            raise ConfigurationError(f'{name} signs in through its client ("{key}"), which wrap cannot do for it.')
        upstream = [entry.pop("url").strip()]
        for number, (header, value) in enumerate(entry.pop("headers", {}).items(), 1):
            variable = f"LONGCALL_HEADER_SECRET_{number}"  # other users can read a process's arguments
            entry["env"] = entry.get("env", {}) | {variable: value}
            upstream.insert(-1, f"--header={header}: env:{variable}")
    return entry | launcher.entry("wrap", *options, *upstream)


def _has_variable_address(entry: object) -> bool:
    """The client may have a variable that this shell lacks, so such an address cannot be checked here."""
    match entry:
        case {"type": "http" | "streamable-http" | "sse", "url": str(url), **rest}:
            return "${" in url and isinstance(rest.get("headers", {}), dict)
    return False
