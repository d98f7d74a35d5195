"""The file's format, and opening it without ever replacing it."""

import sqlite3
from contextlib import closing, suppress
from pathlib import Path

from filelock import FileLock

from longcall.core.errors import StoreError

APPLICATION_ID = int.from_bytes(b"lcal")
FULL_CHECK_BYTES = 64 * 1024 * 1024  # past this, reading every page would hold up start-up

# Item N brings format N to N + 1. The columns beside `record` copy its fields for the indexes.
MIGRATIONS = [
    """
    CREATE TABLE tasks (
        seq INTEGER PRIMARY KEY, namespace TEXT NOT NULL, id TEXT NOT NULL UNIQUE,
        tool TEXT NOT NULL, owner TEXT NOT NULL, lister TEXT, lane TEXT,
        version INTEGER NOT NULL, state TEXT NOT NULL, home TEXT NOT NULL, worker TEXT, due_at REAL, ended_at REAL,
        unique_key TEXT, join_key TEXT, record BLOB NOT NULL, payload BLOB
    );
    CREATE INDEX tasks_due ON tasks (namespace, home, tool, due_at) WHERE due_at IS NOT NULL;
    CREATE INDEX tasks_leased ON tasks (namespace, worker) WHERE worker IS NOT NULL;
    CREATE INDEX tasks_live ON tasks (namespace, owner) WHERE ended_at IS NULL;
    CREATE INDEX tasks_ended ON tasks (namespace, ended_at) WHERE ended_at IS NOT NULL;
    CREATE INDEX tasks_state ON tasks (namespace, state, seq, lister, tool);
    CREATE INDEX tasks_tool ON tasks (namespace, tool);
    CREATE INDEX tasks_lane ON tasks (namespace, lane) WHERE lane IS NOT NULL AND ended_at IS NULL;
    CREATE INDEX tasks_lister ON tasks (namespace, lister, seq, tool) WHERE lister IS NOT NULL;
    CREATE INDEX tasks_join ON tasks (namespace, join_key) WHERE join_key IS NOT NULL;
    CREATE UNIQUE INDEX tasks_unique ON tasks (namespace, unique_key) WHERE unique_key IS NOT NULL;
    CREATE TABLE journal (task INTEGER NOT NULL, position INTEGER NOT NULL, entry BLOB NOT NULL);
    CREATE UNIQUE INDEX journal_order ON journal (task, position);
    CREATE TABLE workers (namespace TEXT NOT NULL, id TEXT PRIMARY KEY, record BLOB NOT NULL)
    """,
]


def connect(path: Path, busy_seconds: float) -> sqlite3.Connection:
    connection = sqlite3.connect(path, timeout=30, isolation_level=None, check_same_thread=False)
    connection.execute("PRAGMA synchronous = FULL")
    connection.execute("PRAGMA fullfsync = ON")  # on macOS a plain fsync stops at the drive's cache
    connection.execute("PRAGMA journal_size_limit = 67108864")
    # A short log is soon written over, which syncs in half the time that growing a file takes.
    connection.execute("PRAGMA wal_autocheckpoint = 256")
    connection.execute("PRAGMA secure_delete = FAST")  # so that an erased secret does not stay in a page's free space
    connection.execute(f"PRAGMA busy_timeout = {int(busy_seconds * 1000)}")
    return connection


def prepare(path: Path, folder: Path) -> None:
    """Creates the file, or checks it and brings it up to date."""
    try:
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with suppress(FileExistsError):  # never reopened here: closing it would drop this process's SQLite locks
            path.touch(mode=0o600, exist_ok=False)
        folder.mkdir(mode=0o700, exist_ok=True)
        with FileLock(folder / "setup.lock"), closing(connect(path, 30)) as connection:
            version = _check(connection, path)
            connection.execute("PRAGMA journal_mode = WAL")
            steps = ";".join(MIGRATIONS[version:])
            # Runs even with nothing to migrate, to prove that the file takes a write.
            connection.executescript(
                f"BEGIN IMMEDIATE; {steps}; PRAGMA application_id = {APPLICATION_ID};"
                f"PRAGMA user_version = {len(MIGRATIONS)}; COMMIT"
            )
    except (OSError, sqlite3.Error) as error:
        raise _refusal(path, f"cannot be used: {error}") from error


def _check(connection: sqlite3.Connection, path: Path) -> int:
    application, version, tables = connection.execute(
        "SELECT *, (SELECT count(*) FROM sqlite_master) FROM pragma_application_id, pragma_user_version"
    ).fetchone()
    if application != APPLICATION_ID and (tables or application or version):
        raise _refusal(path, "is another program's database")
    if version > len(MIGRATIONS):
        raise _refusal(path, f"has format {version}, from a newer longcall; this one reads up to {len(MIGRATIONS)}")
    if path.stat().st_size <= FULL_CHECK_BYTES:
        (verdict,) = connection.execute("PRAGMA quick_check(1)").fetchone()
        if verdict != "ok":
            raise _refusal(path, f"is corrupt: {' '.join(verdict.split())}")
    return int(version)


def _refusal(path: Path, cause: str) -> StoreError:
    return StoreError(f"The store {path} {cause}. It was left as it is; repair it, or choose another with --store.")
