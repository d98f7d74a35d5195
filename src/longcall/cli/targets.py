"""Turns the SERVER of a command line into a server's configuration, and finds it again for a saved handle."""

import os
import re
import shlex
import shutil
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from longcall.cli.handles import Origin, SavedHandle, find_handle
from longcall.client import HttpServer, McpJson, OtherServer, StdioServer
from longcall.client.credentials import hide_in_text, hide_in_words
from longcall.client.mcp_json import nearest_file
from longcall.client.servers import Server
from longcall.core.errors import ConfigurationError

_SET_BY_THE_SHELL = {"_", "PWD", "OLDPWD", "SHLVL", "COLUMNS", "LINES"}


@dataclass(frozen=True)
class Target:
    server: Server
    origin: Origin


def resolve(named: str, config: Path | None = None, headers: Sequence[str] = (), cwd: Path | None = None) -> Target:
    """In this order: a URL, a Python file, a name in `.mcp.json`, a command."""
    cwd, file = cwd or Path.cwd(), None
    server: Server
    if re.match(r"\w+://", named):
        server, saved = HttpServer(named), hide_in_text(named)
    elif named.endswith((".py", ".toml")) and (path := cwd / os.path.expanduser(named)).is_file():
        server, saved = StdioServer.for_python_file(path, cwd), named
    elif (file := _config_for(named, config, cwd)) and (config or named in file.names):
        server, saved = file.server(named), named
    else:
        server, file = _command(named, cwd, file), None
        words = [server.command, *server.args]
        saved = named if hide_in_words(words) == words else repr(server)
    given = dict(map(parse_header, headers))
    if given:
        if not isinstance(server, HttpServer):
            raise ConfigurationError("--header is for servers on HTTP, and this one is a command.")
        kept = {name: value for name, value in server.headers.items() if name.lower() not in given}
        server = replace(server, headers=kept | given)
    source = str(file.path) if file else None
    inherited = _inherited_environment() if isinstance(server, StdioServer) else ""
    return Target(server, Origin(saved, str(cwd), server.fingerprint, source, saved == named, inherited, sorted(given)))


def resolve_saved(origin: Origin, headers: Sequence[str] = ()) -> Target:
    if not origin.complete:
        raise ConfigurationError(f"The credentials in {origin.server} were not saved. Give it again with --server.")
    config = Path(origin.config) if origin.config else None
    return _unchanged(resolve(origin.server, config, headers, Path(origin.cwd)), origin)


def find_task(
    prefix: str, named: str | None, config: Path | None, headers: Sequence[str]
) -> tuple[SavedHandle, Target]:
    if named is None:
        handle = find_handle(prefix, None)
        return handle, resolve_saved(replace(handle.origin, config=str(config)) if config else handle.origin, headers)
    target = resolve(named, config, headers)
    handle = find_handle(prefix, target.origin.fingerprint)
    return handle, _unchanged(target, handle.origin)


def _unchanged(target: Target, origin: Origin) -> Target:
    if target.origin.fingerprint == origin.fingerprint:
        return target
    place = f"from {origin.config}" if origin.config else f"in {origin.cwd}"
    headers = f", with --header for {', '.join(origin.header_names)}" if origin.header_names else ""
    raise OtherServer(
        f"The task was started on {origin.server} ({place}{headers}), and the configuration is now another. "
        "Its id was not sent. Only credentials may differ."
    )


def _inherited_environment() -> str:
    lasting = {name: value for name, value in os.environ.items() if name not in _SET_BY_THE_SHELL}
    return StdioServer("", env=lasting, cwd=Path(os.sep)).fingerprint


def _config_for(named: str, config: Path | None, cwd: Path) -> McpJson | None:
    if config:
        return McpJson(config)
    try:
        return McpJson(path) if (path := nearest_file(cwd)) else None
    except ConfigurationError:
        if re.search(r"[\s/\\]", named):  # plainly a command, which a broken file need not stop
            return None
        raise


def _command(named: str, cwd: Path, file: McpJson | None) -> StdioServer:
    try:
        program, *args = shlex.split(named, posix=os.name != "nt") or [""]
    except ValueError as error:
        raise ConfigurationError(f"Cannot read SERVER as a command: {error}.") from error
    program = os.path.expanduser(program)
    if shutil.which(str(cwd / program) if os.path.dirname(program) else program):
        return StdioServer(program, tuple(args), cwd=cwd)
    if program.endswith((".py", ".toml")) and not args:
        raise ConfigurationError(f"There is no file {cwd / program}.")
    if re.match(r"[\w.-]+:\d+(/|$)", named):
        raise ConfigurationError(f"A URL needs its scheme: try http://{hide_in_text(named)}")
    names = f"{file.path} has: {', '.join(file.names) or 'no servers'}." if file else "There is no .mcp.json here."
    raise ConfigurationError(f"{program!r} is not a URL, a Python file, a command or a configured server. {names}")


def parse_header(given: str) -> tuple[str, str]:
    name, colon, value = given.partition(":")
    if not colon or not re.fullmatch(r"[\w-]+", name.strip()):
        raise ConfigurationError("--header takes the form 'Name: value'.")
    return name.strip().lower(), value.strip()
