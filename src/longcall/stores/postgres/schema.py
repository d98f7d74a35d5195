"""The database's format, all in the schema `longcall`, and bringing it up to date."""

from importlib.resources import files

from longcall.stores.postgres.driver import Connection

SETUP_LOCK = int.from_bytes(b"longcall")
MIGRATIONS = [files(__package__).joinpath(name).read_text(encoding="utf-8") for name in ["format_1.sql"]]
"""Item N brings format N to N + 1."""


async def migrate(connection: Connection) -> int:
    """Returns the format that it found. A newer one is left as it is."""
    if (found := await _format(connection)) >= len(MIGRATIONS):  # then it needs no lock, and no right to create
        return found
    async with connection.transaction():
        await connection.execute(f"SELECT pg_advisory_xact_lock({SETUP_LOCK})")
        if (found := await _format(connection)) < len(MIGRATIONS):
            # IF NOT EXISTS would ask for the right to create schemas even where an administrator has made this one.
            if not await connection.fetchval("SELECT true FROM pg_namespace WHERE nspname = 'longcall'"):
                await connection.execute("CREATE SCHEMA longcall")
            for migration in MIGRATIONS[found:]:
                await connection.execute(migration)
            await connection.execute(f"UPDATE longcall.format SET version = {len(MIGRATIONS)}")
    return found


async def _format(connection: Connection) -> int:
    exists = "SELECT true FROM pg_tables WHERE schemaname = 'longcall' AND tablename = 'format'"
    if not await connection.fetchval(exists):
        return 0
    return int(await connection.fetchval("SELECT version FROM longcall.format"))
