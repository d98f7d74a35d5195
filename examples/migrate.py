"""Migrates a SQLite table in batches, after a dry run and a confirmation: the text "12.50" becomes 1250 cents.

    python examples/migrate.py       # makes a sample database
    longcall serve examples/migrate.py

MIGRATE_DATABASE  a database with the table orders(id, amount) (default: ./orders.db)
"""

import os
import re
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path
from typing import Annotated

from mcp.server.mcpserver.exceptions import ToolError
from pydantic import Field

from longcall import TaskServer, Workflow

server = TaskServer("migrate")

DATABASE = Path(os.environ.get("MIGRATE_DATABASE", "orders.db"))


@dataclass
class Plan:
    rows: int
    unreadable: int
    first_id: int
    last_id: int


def to_cents(amount: object) -> int | None:
    """None for what would need a guess, such as "1.234" or "1,200"."""
    text = str(amount).strip()
    return int(Decimal(text) * 100) if re.fullmatch(r"-?[0-9]{1,15}(\.[0-9]{1,2})?", text) else None


@contextmanager
def transaction() -> Iterator[sqlite3.Connection]:
    if not DATABASE.is_file():
        raise ToolError(f"There is no database {DATABASE}. `python examples/migrate.py` makes one.")
    with closing(sqlite3.connect(DATABASE, timeout=30)) as database, database:
        database.create_function("to_cents", 1, to_cents)
        yield database


def dry_run() -> Plan:
    with transaction() as database:
        query = "SELECT count(*), count(*) - count(to_cents(amount)), min(id), max(id) FROM orders"
        return Plan(*database.execute(query).fetchone())


def add_column() -> None:
    with transaction() as database:
        if not database.execute("SELECT 1 FROM pragma_table_info('orders') WHERE name = 'cents'").fetchone():
            database.execute("ALTER TABLE orders ADD COLUMN cents INTEGER")


def convert(first_id: int, last_id: int, size: int) -> tuple[int, int]:
    """Safe to repeat, as a step that a crash cuts off must be. Returns the rows that it saw, and the next id."""
    with transaction() as database:
        batch = "SELECT count(*), max(id) FROM (SELECT id FROM orders WHERE id BETWEEN ? AND ? ORDER BY id LIMIT ?)"
        count, end = database.execute(batch, (first_id, last_id, size)).fetchone()
        change = "UPDATE orders SET cents = to_cents(amount) WHERE id BETWEEN ? AND ? AND cents IS NULL"
        database.execute(change, (first_id, end))
    return count, (end if count else last_id) + 1


@server.workflow()
async def migrate(flow: Workflow, batch_size: Annotated[int, Field(ge=100, le=1_000_000)] = 1000) -> str:
    """Adds the column orders.cents and fills it from orders.amount, once a person has seen a dry run."""
    plan = await flow.step("dry run", dry_run)
    if not plan.rows:
        return "nothing to migrate"
    findings = f"{plan.rows} orders, of which {plan.unreadable} have an unreadable amount and stay empty"
    if not await flow.confirm(f"The dry run found {findings}. Migrate?"):
        return f"not migrated; the dry run found {findings}"

    await flow.step("add column", add_column, retries=3)
    done, next_id = 0, plan.first_id
    while next_id <= plan.last_id:  # orders that came after the dry run were not approved
        flow.progress(done, plan.rows, "migrating")
        count, next_id = await flow.step("convert", convert, next_id, plan.last_id, batch_size, retries=3)
        done += count
    return f"migrated {findings}"


if __name__ == "__main__":
    with closing(sqlite3.connect(DATABASE)) as sample, sample:
        sample.execute("CREATE TABLE orders (id INTEGER PRIMARY KEY, amount TEXT)")
        amounts = (f"{number % 500}.{number % 100:02}" if number % 1000 else "n/a" for number in range(10_000))
        sample.executemany("INSERT INTO orders (amount) VALUES (?)", zip(amounts))
