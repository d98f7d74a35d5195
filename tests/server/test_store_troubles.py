"""A store that cannot be used stops start-up and is left alone. One that fails later loses nothing."""

import os
import sqlite3
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import psutil
import pytest
from mcp import Client

from longcall import StoreError, TaskServer
from tests.server.clients import SERVE_LAB
from tests.server.support import LAB, error_of, locked
from tests.support.process import LONGCALL, free_port
from tests.support.skips import missing
from tests.support.wire import text_of


def run_sql(path: Path, script: str) -> None:
    with closing(sqlite3.connect(path)) as database:
        database.executescript(script)


def overwrite(path: Path, offset: int, content: bytes) -> None:
    with path.open("r+b") as file:
        file.seek(offset)
        file.write(content)


def make_foreign(path: Path) -> None:
    path.unlink()
    run_sql(path, "CREATE TABLE customers (name); INSERT INTO customers VALUES ('kept')")


DAMAGE = {
    "not a database": (lambda path: path.write_text("my notes\n" * 500), "not a database"),
    "a damaged page": (lambda path: overwrite(path, 4096, b"\xff" * 4096), "corrupt|malformed"),
    "cut short": (lambda path: os.truncate(path, 10_000), "corrupt|malformed"),
    "too new": (lambda path: run_sql(path, "PRAGMA user_version = 999"), "format 999, from a newer longcall"),
    "foreign": (make_foreign, "another program's database"),
    # File modes do not stop root, but SQLite heeds this mark in the header for everyone.
    "read-only": (lambda path: overwrite(path, 18, b"\x03"), "readonly"),
}


@pytest.fixture
async def store_file(tmp_path: Path) -> Path:
    async with TaskServer("lab", store=f"sqlite:///{tmp_path}/tasks.db").visit():
        return tmp_path / "tasks.db"


@pytest.mark.parametrize(("damage", "cause"), DAMAGE.values(), ids=DAMAGE)
async def test_an_unusable_store_stops_start_up_with_the_cause_and_is_left_as_it_is(store_file, damage, cause):
    damage(store_file)
    before = store_file.read_bytes()
    with pytest.RaisesGroup(pytest.RaisesExc(StoreError, match=cause), allow_unwrapped=True, flatten_subgroups=True):
        async with Client(TaskServer("lab", store=f"sqlite:///{store_file}")):
            pass
    assert store_file.read_bytes() == before


@pytest.mark.parametrize("place", ["folder", "file/tasks.db"])
async def test_a_place_where_no_store_can_be_made_is_named(tmp_path, place):
    (tmp_path / "folder").mkdir()
    (tmp_path / "file").touch()
    with pytest.raises(StoreError, match=f"{place} cannot be used"):
        async with TaskServer("lab", store=f"sqlite:///{tmp_path}/{place}").visit():
            pass


@pytest.mark.parametrize("transport", ["http", "stdio"])
def test_the_command_reports_a_bad_store_in_one_line(tmp_path, transport):
    (tmp_path / "notes.db").write_text("my notes\n" * 500)
    command = SERVE_LAB if transport == "stdio" else [*LONGCALL, "serve", str(LAB), "--port", str(free_port())]
    ran = subprocess.run(
        [*command, "--store", "sqlite:///notes.db"], cwd=tmp_path, input="", capture_output=True, text=True, timeout=60
    )
    assert (ran.returncode, ran.stdout, "Traceback" in ran.stderr) == (1, "", False)
    assert "notes.db cannot be used: file is not a database" in ran.stderr


def test_a_task_that_ends_while_the_store_is_locked_for_three_seconds_is_stored_and_not_run_again(serve, job):
    server, _ = (serve(LAB, LONGCALL_LEASE_SECONDS="1") for _ in range(2))
    wire = server.wire()
    task_id = wire.start("repeatable", job=job.path)
    wire.says(task_id, "halfway")
    with locked(server.store_file):
        job.release()
        job.wait_for("end")
        time.sleep(3)
        assert wire.get(task_id)["status"] == "working"
    assert text_of(wire.ended(wire.start("echo", text="hi"))) == "hi"
    assert (text_of(wire.ended(task_id)), job.effects) == ("done on test", ["start", "end"])


def test_in_a_long_outage_callers_are_told_to_retry_and_running_work_keeps_its_result(lab, wire, new_job):
    running, refused = new_job(), new_job()
    task_id, asking = wire.start("work", job=running.path), wire.start("ask_even")
    wire.questions(asking)
    with ThreadPoolExecutor() as pool:
        held = pool.submit(lab.wire(capabilities={}).call, "task_wait", task_id=task_id)
        with locked(lab.store_file):
            running.release()
            cancel = pool.submit(error_of, wire.cancel, asking)
            errors = [error_of(wire.start, "single", job=refused.path), cancel.result()]
        assert [(error["code"], error["data"]) for error in errors] == [(-32603, {"retryable": True})] * 2
        assert text_of(held.result()) == "done on test"
    assert (running.effects, refused.effects) == (["start", "end"], [])
    assert wire.get(asking)["status"] == "input_required"
    wire.start("single", job=refused.path)
    refused.wait_for("start")


def test_on_a_full_disk_new_work_is_refused_and_a_result_waits_for_room(serve, new_job):
    if not hasattr(psutil, "RLIMIT_FSIZE"):
        missing("a way to limit another process's files")
    server, running, refused = serve(LAB), new_job(), new_job()
    wire, process = server.wire(), psutil.Process(server.process.pid)
    task_id = wire.start("work", job=running.path)
    wire.says(task_id, "halfway")
    roomy = process.rlimit(psutil.RLIMIT_FSIZE)
    process.rlimit(psutil.RLIMIT_FSIZE, (1000, roomy[1]))
    running.release()
    running.wait_for("end")
    assert error_of(wire.start, "work", job=refused.path)["data"] == {"retryable": True}
    assert wire.get(task_id)["status"] == "working"
    process.rlimit(psutil.RLIMIT_FSIZE, roomy)
    assert text_of(wire.ended(task_id)) == "done on test"
    assert (running.effects, refused.effects) == (["start", "end"], [])
