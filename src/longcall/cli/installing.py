"""Shows a change to `.mcp.json`, asks, and makes it."""

import json
import re
import shlex
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import typer

from longcall.client.credentials import HIDDEN, hide_in_text, hide_in_words, is_credential
from longcall.core.errors import ConfigurationError
from longcall.core.protocol import Json
from longcall.gateway import install_entries
from longcall.gateway.install import ConfigFile

_NOT_IN_A_NAME = re.compile(r"[^A-Za-z0-9_-]+")


@dataclass(frozen=True)
class Change:
    file: ConfigFile
    name: str
    entry: Json
    warning: str = ""


def plan(
    path: Path, server: str | None, wrap: str | None, confirm: Sequence[str], name: str | None, launcher: str | None
) -> Change:
    if name is not None and (not name or _NOT_IN_A_NAME.search(name)) and name != wrap:
        raise ConfigurationError("--name takes ASCII letters, digits, _ and -, since clients put it in tools' names.")
    file, start = ConfigFile(path), install_entries.Launcher.chosen(launcher)
    if wrap is None:
        suggested, entry = install_entries.serving(server or "", file, start)
    else:
        suggested, entry = f"{wrap}-tasks", install_entries.wrapping(wrap, file, start, confirm)
    name = name or _NOT_IN_A_NAME.sub("-", suggested).strip("-") or "server"
    warning = (
        f"The entry {wrap!r} stays, and asks nobody. To replace it, add: --name {shlex.quote(wrap or '')} --replace"
    )
    return Change(file, name, entry, warning if confirm and name != wrap else "")


def carry_out(change: Change, *, replace: bool, ask: bool, dry_run: bool) -> None:
    file, name = change.file, change.name
    if file.entries.get(name) == change.entry:
        print(f"{file.path} has {name!r} already.")
        return
    if name in file.entries and not replace:
        raise ConfigurationError(f"{file.path} has another server named {name!r}. Choose a --name, or add --replace.")
    print(f'In {file.path.absolute()}, under "mcpServers":')
    if name in file.entries:
        _show("-", name, file.entries[name])
    _show("+", name, change.entry)
    if change.warning:
        print(change.warning)
    if dry_run:
        return
    if ask and not _agrees():
        sys.exit("Nothing was written. --yes writes without asking.")
    file.save(name, change.entry)
    print(f"Wrote {file.path}. Restart the client to use {name!r}.")


def _agrees() -> bool:
    try:
        return typer.confirm("Write this?")
    except typer.Abort:
        return False


def _show(sign: str, name: str, entry: Any) -> None:
    for line in f"{json.dumps(name)}: {json.dumps(_without_credentials(entry), indent=2)}".split("\n"):
        typer.secho(f"{sign} {line}", fg="green" if sign == "+" else "red")


def _without_credentials(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: HIDDEN if is_credential(key) else _without_credentials(item) for key, item in value.items()}
    if isinstance(value, list):
        return hide_in_words(value) if all(isinstance(item, str) for item in value) else value
    return hide_in_text(value) if isinstance(value, str) else value
