"""Loads a server from an author's file, and runs it."""

import importlib.util
import logging
import os
import sys
from collections.abc import Collection
from contextlib import redirect_stdout, suppress
from pathlib import Path
from typing import Any

from mcp.server.mcpserver import MCPServer

from longcall.core.errors import ConfigurationError
from longcall.task_server import TaskServer

_NOT_A_TASK_SERVER = "This file's server is a plain MCPServer. Make it a longcall.TaskServer."


def start_logging() -> None:
    """Plain lines. Called before a server is made, as the SDK would set up wrapped and boxed ones."""
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(levelname)s %(message)s")


def load_server(target: str) -> MCPServer[Any]:
    file, _, name = target.rpartition(":") if not os.path.exists(target) and ".py:" in target else (target, "", "")
    path = Path(os.path.realpath(file))
    if not os.path.isfile(path):
        raise ConfigurationError(f"There is no file {file}.")
    start_logging()
    if path.suffix.lower() == ".toml":
        from longcall.gateway import command_file

        return command_file.load(Path(file))
    # A file named like a loaded module, such as `mcp.py` or `email.py`, must not take its place.
    module_name = path.stem if path.stem not in sys.modules else f"longcall_app_{path.stem}"
    spec = importlib.util.spec_from_file_location(module_name, path)
    if spec is None or spec.loader is None:
        raise ConfigurationError(f"{file} is not a Python file.")
    sys.path.insert(0, str(path.parent))
    sys.modules[module_name] = module = importlib.util.module_from_spec(spec)
    with redirect_stdout(sys.stderr):  # over stdio, standard output carries the protocol
        spec.loader.exec_module(module)
    servers = {value: key for key, value in vars(module).items() if isinstance(value, MCPServer) and name in ("", key)}
    if not servers:
        raise ConfigurationError(f"{file} has no TaskServer{f' named {name}' if name else ' at its top level'}.")
    if len(servers) > 1:
        raise ConfigurationError(f"{file} has several servers. Pick one: {file}:{' or :'.join(servers.values())}")
    return next(iter(servers))


def configure(
    server: MCPServer[Any],
    store: str | None,
    dispatch: str | None,
    public_url: str | None = None,
    only_tools: Collection[str] | None = None,
    allowed_hosts: Collection[str] = (),
    allow_anonymous: bool = False,
) -> None:
    if isinstance(server, TaskServer):
        server.store, server.dispatch = store or server.store, dispatch or server.dispatch
        server.only_tools = server.only_tools if only_tools is None else only_tools
        if public_url:
            server.public_url = public_url
            server.site.publish_at(public_url)
        server.allowed_hosts += allowed_hosts
        server.allow_anonymous |= allow_anonymous
    elif store or dispatch or public_url or allowed_hosts or only_tools is not None:
        raise ConfigurationError(_NOT_A_TASK_SERVER)


def run(server: MCPServer[Any], transport: Any, **options: Any) -> None:
    if transport == "worker" and not isinstance(server, TaskServer):
        raise ConfigurationError(_NOT_A_TASK_SERVER)
    logging.getLogger().setLevel(server.settings.log_level)
    with suppress(KeyboardInterrupt):
        server.run(transport, **options)
