import sqlite3
import subprocess
import sys
from contextlib import closing

from longcall.testing import Sandbox, crash_at_every_step
from tests.examples.scenarios import EXAMPLES, answer
from tests.support.wire import text_of

AMOUNTS = {"12.50": 1250, " 7 ": 700, "-0.29": -29, "19.9": 1990, "1.234": None, "1,200": None, "": None, None: None}


def query(file, sql):
    with closing(sqlite3.connect(file)) as database, database:
        return database.execute(sql).fetchall()


def fill(file, amounts):
    file.unlink(missing_ok=True)
    with closing(sqlite3.connect(file)) as database, database:
        database.execute("CREATE TABLE orders (id INTEGER PRIMARY KEY, amount TEXT)")
        database.executemany("INSERT INTO orders VALUES (?, ?)", [(3 * n - 5, each) for n, each in enumerate(amounts)])


def test_the_dry_run_changes_nothing_and_the_approved_rows_are_migrated_after_a_crash(serve, tmp_path):
    subprocess.run([sys.executable, EXAMPLES / "migrate.py"], cwd=tmp_path, check=True)
    file, server = tmp_path / "orders.db", serve(EXAMPLES / "migrate.py")
    wire, before = server.wire(), file.read_bytes()
    task = wire.start("migrate")
    wire.questions(task)
    assert file.read_bytes() == before
    server.restart()
    query(file, "INSERT INTO orders (amount) VALUES ('5.00')")
    answer(wire, task, "10000 orders, of which 10 have an unreadable amount", ok=True)
    assert text_of(wire.ended(task)).startswith("migrated 10000 orders")
    assert query(file, "SELECT count(cents) FROM orders WHERE cents = round(amount * 100)") == [(9990,)]
    assert query(file, "SELECT amount, cents FROM orders WHERE id = 10001") == [("5.00", None)]


async def test_a_no_leaves_the_database_as_it_was(example, tmp_path):
    fill(file := tmp_path / "orders.db", AMOUNTS)
    before = file.read_bytes()
    async with Sandbox(example("migrate", MIGRATE_DATABASE=str(file))["server"]) as box:
        task = await box.run("migrate", answers=[False])
    assert task.text.startswith("not migrated; the dry run found 8 orders, of which 4")
    assert file.read_bytes() == before


async def test_a_crash_at_any_step_gives_the_same_table(example, tmp_path):
    file = tmp_path / "orders.db"
    for box in crash_at_every_step(example("migrate", MIGRATE_DATABASE=str(file))["server"]):
        fill(file, [*AMOUNTS] * 20)
        async with box:
            task = await box.run("migrate", {"batch_size": 100}, answers=[True])
            assert task.steps == ["dry run", "add column", "convert", "convert"]
            assert query(file, "SELECT amount, cents FROM orders") == [*AMOUNTS.items()] * 20
