"""Reads the server that `longcall wrap` is to stand in front of."""

import logging
import os
import re
from collections.abc import Sequence

from longcall.cli.targets import parse_header
from longcall.client.servers import HttpServer, Server, StdioServer
from longcall.core.errors import ConfigurationError

_VARIABLE = re.compile(r"\$\{(\w+)\}|^env:(\w+)$")  # MCP clients fill in the first form before they launch us


def keep_its_address_out_of_logs() -> None:
    for name in ("httpx2", "mcp.client"):  # they log each request with its address, which may hold a key
        logging.getLogger(name).setLevel(logging.WARNING)


def server_of(words: Sequence[str], headers: Sequence[str]) -> Server:
    first, *rest = words
    if not re.match(r"\w+://", first):
        if re.match(r"[\w.-]+:\d+(/|$)", first):
            raise ConfigurationError("A URL needs its scheme, http:// or https://.")
        if headers:
            raise ConfigurationError("--header is for a URL, and this server is a command.")
        return StdioServer(first, tuple(rest))
    if rest:
        raise ConfigurationError("Nothing can follow a URL. For a command, write: longcall wrap -- COMMAND...")
    return HttpServer(first, {name: _VARIABLE.sub(_variable, value) for name, value in map(parse_header, headers)})


def _variable(use: re.Match[str]) -> str:
    if (name := use[1] or use[2]) not in os.environ:
        raise ConfigurationError(f"--header uses the variable {name}, which is not set.")
    return os.environ[name].strip()
