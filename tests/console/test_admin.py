"""`longcall admin` and `longcall console`, as processes."""

import json
import re
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager

import pexpect
import pytest

from tests.console.support import DESK, QUICK, admin, admin_json, console_of, words
from tests.outliving.stdio_client import StdioClient, is_gone
from tests.stores.fixtures import postgres, redis  # noqa: F401
from tests.support.process import LONGCALL, free_port
from tests.support.wire import eventually, text_of

STEERING = "\x1b]0;title\x07\x1b[2J\u202ehidden"


@contextmanager
def console(*options: str) -> Iterator[str]:
    """Gives the link that it prints."""
    command = [*LONGCALL, "console", "--port", str(free_port()), *options]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process.stdout.readline().strip()
        finally:
            process.terminate()
    assert process.returncode == 0


def refusal(store, *words: str) -> str:
    done = admin(store, *words)
    assert (done.returncode, done.stdout, "Traceback" in done.stderr) == (1, "", False), done.stderr
    return done.stderr


def test_show_gives_the_command_that_answers(desk):
    wire = desk.wire()
    (key,) = wire.questions(task := wire.start("order"))
    shown = admin(desk, "show", task[:8].upper()).stdout
    assert f"answer {task[:12]} --question {key} NAME=VALUE" in shown
    assert "size: small, large\n" in shown
    assert "with --question" in refusal(desk, "answer", task, "name=Ann")
    answer = ("answer", task, "--question", key, "name=a=b", "size=LARGE", "gift=no", "extras=bow", "extras=bag")
    assert "'count' is required" in refusal(desk, *answer)
    assert "'cuont' is not" in refusal(desk, *answer, "cuont=2")
    assert admin_json(desk, *answer, "count=2")["questions"] == []
    order = json.loads(text_of(wire.ended(task)))
    assert (order["name"], order["size"], order["gift"], order["extras"]) == ("a=b", "large", False, ["bow", "bag"])
    assert "Answered by root with longcall admin" in refusal(desk, "answer", task, "--question", key, "--decline")


def test_in_a_terminal_the_question_is_shown_first(desk):
    wire = desk.wire()
    wire.questions(task := wire.start("confirm", message="Really?"))
    arguments = [*LONGCALL[1:], "admin", "answer", task, "ok=yes", "--store", f"sqlite:///{desk.store_file}"]
    for reply, status in [("", 1), ("y", 0)]:
        with pexpect.spawn(LONGCALL[0], arguments, timeout=60) as terminal:
            terminal.expect(r"Really\?\s+Send ok=yes\?")
            terminal.sendline(reply)
            terminal.expect(pexpect.EOF)
        assert terminal.exitstatus == status
    assert text_of(wire.ended(task)) == "yes"


def test_stored_text_cannot_steer_the_terminal(desk):
    wire = desk.wire()
    wire.questions(task := wire.start("confirm", message=f"Ship{STEERING}\nit?"))
    for words_ in (["list", "--state", "asking"], ["show", task]):
        printed = admin(desk, *words_).stdout
        assert r"Ship\x1b]0;title\x07\x1b[2J\u202ehidden" in printed
        assert not re.search("[\x1b\x07\u202e]", printed)


def test_mistakes_are_named(desk, tmp_path):
    wire = desk.wire()
    wire.ended(plain := wire.start("echo", text="x"))
    wire.ended(ended := wire.start("confirm", timeout=0))
    assert "Task not found" in refusal(desk, "show", "0" * 32)
    assert "one of: queued" in refusal(desk, "list", "--state", "stuck")
    assert "Only a workflow" in refusal(desk, "event", plain, "go")
    assert "needs its quotes" in refusal(desk, "event", ended, "go", "passed")
    assert "has ended" in refusal(desk, "event", ended, "go")
    assert "such as 7d" in refusal(desk, "purge", "--older-than", "7")
    assert "no store at" in refusal(tmp_path / "typo.db", "list")
    assert not (tmp_path / "typo.db").exists()


def test_with_no_server_running(serve, job):
    server = serve(DESK, **QUICK)
    wire = server.wire()
    job.set("break lock")
    wire.ended(failed := wire.start("migrate", folder=job.path))
    job.clear("break lock")
    wire.says(stuck := wire.start("migrate", folder=job.path), "event 'go'")
    (key,) = wire.questions(asking := wire.start("confirm"))
    server.terminate()

    shown = admin_json(server, "show", failed)
    assert (shown["state"], shown["arguments"], shown["result"]["isError"]) == ("error", {"folder": job.path}, True)
    assert "OSError: lock is broken" in shown["traceback"]
    assert "No server is running" in admin(server, "answer", asking, "--question", key, "ok=yes").stderr
    assert "--force ends it" in admin(server, "cancel", stuck).stdout
    assert "without running its clean-up" in admin_json(server, "cancel", stuck, "--force")["status"]
    assert "Add --yes" in refusal(server, "purge", "--older-than", "0")
    assert admin_json(server, "purge", "--older-than", "1h", "--yes") == {"removed": 0}
    assert admin_json(server, "purge", "--older-than", "0", "--yes") == {"removed": 2}
    server.start()
    assert text_of(wire.ended(asking)) == "yes"


def test_default_stores_are_found_also_while_the_console_runs(serve, stdio, person, private_state_folder):
    with console() as link:
        operator = person(link.partition("/sign-in")[0])
        assert "No tasks yet" in words(operator.get(link))
        (private_state_folder / "stores").mkdir(exist_ok=True)
        (private_state_folder / "stores" / "broken.db").write_text("not a database, and left as it is")
        wires = [serve(DESK, NAME="web", LONGCALL_STORE="", **QUICK).wire(), stdio(LONGCALL_STORE="")]
        tasks = [wires[number % 2].start("confirm") for number in range(4)]
        for number, task in enumerate(tasks):
            operator.answer(task, operator.key_of(task), ok="true")
            assert text_of(wires[number % 2].ended(task)) == "yes"
        assert [task in operator.get("?server=web").text for task in tasks] == [True, False] * 2

    first = admin_json(None, "list", "--limit", "3")
    rest = admin_json(None, "list", "--older", first["older"])
    assert [task["taskId"] for task in first["tasks"] + rest["tasks"]] == tasks[::-1]
    of_file = admin(None, "list", "--app", str(DESK))
    assert [line[:12] for line in of_file.stdout.splitlines()[1:]] == [tasks[3][:12], tasks[1][:12]]
    assert "broken.db" in of_file.stderr


def test_a_link_for_a_running_servers_own_console(desk, person):
    printed = subprocess.run([*LONGCALL, "console", "--url", desk.url], capture_output=True, text=True, check=True)
    assert printed.stdout.startswith(console_of(desk))
    assert "Sign out" in words(person(desk).get(printed.stdout.strip()))


@pytest.mark.parametrize("kind", ["postgres", "redis"])
def test_on_a_database_server(kind, request, serve, person, job, tmp_path):
    url = request.getfixturevalue(kind).url
    wire = serve(DESK, LONGCALL_STORE=url, NAME=tmp_path.name, **QUICK).wire()
    job.set("break upload")
    task = wire.start("release", folder=job.path)
    with console("--store", url, "--server", tmp_path.name) as link:
        operator = person(link.partition("/sign-in")[0])
        assert task in operator.get(link).text
        assert "No task fits" in words(operator.get("?tool=%00"))
        operator.answer(task, operator.key_of(task), ok="true")
        wire.ended(task)
        assert "upload is broken" in words(operator.get(f"tasks/{task}"))
        job.clear("break upload")
        again = admin_json(None, "retry", task[:8], "--store", url)["taskId"]
        operator.answer(again, operator.key_of(again), ok="true")
        assert text_of(wire.ended(again)) == "released"


def test_a_stdio_server_that_stayed_behind_is_listed_and_stopped(tmp_path, job):
    job.set("hang charge")
    client = StdioClient([*LONGCALL, "serve", str(DESK), "--stdio"], tmp_path, {"LONGCALL_DRAIN_SECONDS": "0"})
    try:
        client.answer(client.start("release", folder=job.path), {"action": "accept", "content": {"ok": True}})
        eventually(lambda: "charge" in job.effects)
    finally:
        client.close()
    (process,) = eventually(lambda: admin_json(None, "processes"))
    assert process["server"] == "desk"
    with subprocess.Popen(["sleep", "120"]) as bystander:
        assert "Nothing was stopped" in refusal(None, "stop", str(bystander.pid), str(process["pid"]))
        assert bystander.poll() is None
        bystander.kill()
    assert admin_json(None, "stop", "--all") == {"stopped": [process["pid"]]}
    eventually(lambda: is_gone(process["pid"]))
