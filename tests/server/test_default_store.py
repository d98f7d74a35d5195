"""Which file a server uses when it is given none."""

import re
import shutil
import stat
import sys

from longcall import TaskServer
from tests.server.clients import SERVE_LAB
from tests.server.support import LAB
from tests.support.wire import TASKS, text_of

NO_STORE = {"LONGCALL_STORE": ""}


def logged_store(server) -> str:
    return re.search(r"Tasks are stored in (\S+)", server.log)[1]


async def location(server: TaskServer) -> str:
    async with server.visit() as service:
        return service.store.location


def test_it_is_private_lasts_across_ports_and_a_moved_file_is_told_of_its_old_tasks(
    serve, tmp_path, private_state_folder, job
):
    first = serve(LAB, **NO_STORE)
    task_id = first.wire().start("in_rounds", job=job.path)
    first.wire().questions(task_id)
    first.kill()
    assert serve(LAB, **NO_STORE).wire().get(task_id)["status"] == "input_required"
    assert logged_store(first).startswith(str(private_state_folder / "stores" / "lab-"))
    databases = list(private_state_folder.glob("stores/*.db*"))
    assert {stat.S_IMODE(path.stat().st_mode) & 0o077 for path in databases} == {0}

    moved = serve(shutil.copy(LAB, tmp_path), **NO_STORE)
    assert logged_store(moved) != logged_store(first)
    assert f"1 unfinished tasks of a server named 'lab' are in another store: {logged_store(first)}" in moved.log


def test_over_stdio_the_folder_and_the_arguments_count_too(launch, tmp_path):
    (elsewhere := tmp_path / "other project").mkdir()
    script = [sys.executable, str(LAB)]
    entries = [{"command": script}, {"command": script}, {"command": [*script, "--production"]}]
    clients = [launch(TASKS, **entry, **NO_STORE) for entry in [*entries, {"command": script, "folder": elsewhere}]]
    task_id = clients[0].start("echo", text="hi")
    assert [task_id in text_of(client.call("task_list")) for client in clients] == [True, True, False, False]


def test_the_store_option_wins_over_the_environment(launch, tmp_path):
    launch(command=[*SERVE_LAB, "--store", "sqlite:///chosen.db"]).start("echo", text="hi")
    assert [path.name for path in tmp_path.glob("*.db")] == ["chosen.db"]


async def test_code_wins_over_the_environment_which_wins_over_the_default(tmp_path, monkeypatch):
    monkeypatch.setenv("LONGCALL_STORE", f"sqlite:///{tmp_path}/from environment.db")
    assert await location(TaskServer("a")) == str(tmp_path / "from environment.db")
    assert await location(TaskServer("a", store=f"sqlite:///{tmp_path}/code.db")) == str(tmp_path / "code.db")


async def test_any_server_name_gets_a_file_of_its_own_inside_the_state_folder(private_state_folder):
    names = ["a b", "a-b", "A B", "../../a", "日本語", "x" * 500, None]
    paths = [await location(TaskServer(name)) for name in names]
    assert len({path.lower() for path in paths}) == len(names)
    assert set(paths) == set(map(str, private_state_folder.glob("stores/*.db")))


def test_making_a_server_writes_nothing(private_state_folder):
    TaskServer("idle")
    assert list(private_state_folder.iterdir()) == []
