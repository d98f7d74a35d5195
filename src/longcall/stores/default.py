"""The store that a server gets with no set-up."""

import glob
import re
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing, suppress
from pathlib import Path

from longcall.core.digest import digest
from longcall.core.home import state_folder


def default_path(server_name: str, identity: Sequence[str]) -> Path:
    """A file of its own for each name and identity, so that one project never runs another's work."""
    return state_folder() / "stores" / f"{_stem(server_name)}-{digest(server_name, *identity)[:12]}.db"


def namesakes(server_name: str, own: Path) -> Iterator[tuple[Path, int]]:
    """Other default stores with live tasks of a server of this name, as after its file has moved."""
    for path in own.parent.glob(f"{glob.escape(_stem(server_name))}-*.db"):
        if path == own:
            continue
        with suppress(sqlite3.Error), closing(sqlite3.connect(f"{path.resolve().as_uri()}?mode=ro", uri=True)) as db:
            query = "SELECT count(*) FROM tasks WHERE namespace = ? AND ended_at IS NULL"
            if live := db.execute(query, (server_name,)).fetchone()[0]:
                yield path, live


def _stem(server_name: str) -> str:
    return re.sub(r"[^A-Za-z0-9_]+", "-", server_name).strip("-")[:40] or "server"
