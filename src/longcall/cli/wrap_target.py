"""Reads the server that `longcall wrap` is to stand in front of."""

import logging
import os
import re
from collections.abc import Sequence

from longcall.cli.targets import _header
from longcall.client.servers import HttpServer, Server, StdioServer
from longcall.core.errors import ConfigurationError


def server_of(words: Sequence[str], headers: Sequence[str]) -> Server:
    for name in ("httpx2", "mcp.client"):  # they log each request with its address, which may hold a key
        logging.getLogger(name).setLevel(logging.WARNING)
    first, *rest = words
    if not re.match(r"\w+://", first):
        if re.match(r"[\w.-]+:\d+(/|$)", first):
            raise ConfigurationError("A URL needs its scheme, http:// or https://.")
        if headers:
            raise ConfigurationError("--header is for a URL, and this server is a command.")
        return StdioServer(first, tuple(rest))
    if rest:
        raise ConfigurationError("Nothing can follow a URL. For a command, write: longcall wrap -- COMMAND...")
    return HttpServer(first, {name: re.sub(r"\$\{(\w+)\}", _variable, value) for name, value in map(_header, headers)})


def _variable(use: re.Match[str]) -> str:
    if use[1] not in os.environ:
        raise ConfigurationError(f"--header uses the variable {use[1]}, which is not set.")
    return os.environ[use[1]].strip()
