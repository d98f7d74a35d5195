"""Real servers, killed, frozen and restarted."""

import signal
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from pathlib import Path

import pytest

from longcall import TaskServer
from tests.support.wire import QUESTIONS, accept, eventually, text_of

APP = Path(__file__).with_name("app.py")


@pytest.fixture
def effects(tmp_path):
    (file := tmp_path / "effects").touch()
    return lambda: file.read_text().splitlines()


@pytest.fixture
def go(tmp_path):
    return (tmp_path / "go").touch


def test_a_campaign_killed_halfway_mails_nobody_twice(serve, effects):
    server = serve(APP)
    task = server.wire().start("campaign")
    eventually(lambda: "mail 25" in effects())
    assert text_of(server.restart().wire().ended(task)) == "49 sent for certain"
    assert effects() == [f"mail {number}" for number in range(1, 51)]


def test_answers_survive_a_kill_and_the_last_one_twice_deploys_once(serve, effects):
    server = serve(APP)
    wire = server.wire()
    task = wire.start("deploy")
    first = wire.answer(task, accept(ok=True))
    (last,) = wire.questions(task)
    server.restart()
    wire.update(task, {first: accept(ok=True), "a guess": accept(ok=True)})
    assert (list(wire.questions(task)), effects()) == ([last], ["staging"])
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda _: wire.update(task, {last: accept(ok=True)}), range(2)))
    assert text_of(wire.ended(task)) == "deployed"
    assert effects() == ["staging", "production"]


def test_without_the_extension_the_last_answer_twice_deploys_once(serve, effects):
    wire = serve(APP).wire(capabilities=QUESTIONS)

    def answer(reply):
        responses = dict.fromkeys(reply["inputRequests"], accept(ok=True))
        params = {"name": "deploy", "arguments": {}, "inputResponses": responses, "requestState": reply["requestState"]}
        return wire.request("tools/call", params)

    last_round = answer(wire.call("deploy"))
    assert [text_of(answer(last_round)) for _ in range(2)] == ["deployed", "deployed"]
    assert effects() == ["staging", "production"]


def test_a_client_that_cannot_ask_or_sends_no_content_approves_nothing(serve, effects):
    server = serve(APP)
    wire = server.wire()
    task = wire.start("deploy")
    key = wire.answer(task, {"action": "accept"})
    assert key not in wire.questions(task)
    mute = server.wire(capabilities={"extensions": wire.capabilities["extensions"]}).get(task)
    assert (mute["status"], mute.get("inputRequests"), effects()) == ("working", None, [])
    assert "Waiting for an answer" in mute["statusMessage"]


async def test_types_caller_and_lifespan_hold_in_a_new_process_and_any_process_can_send_an_event(serve):
    server = serve(APP)
    tasks = {tenant: server.wire(headers={"X-Tenant": tenant}).start("remembers") for tenant in ("ann", "bob")}
    for task in tasks.values():
        server.wire().says(task, "Waiting for the event")
    server.kill()
    sender = TaskServer("app", store=server.env["LONGCALL_STORE"])
    await sender.send_event(tasks["ann"], "word", "while down")
    server.start()
    await sender.send_event(tasks["bob"], "word", "while up")
    receipt = r"Receipt(stamp=Stamp(at=datetime.datetime(2030, 1, 2, 0, 0)), body=b'\xff')"
    assert [text_of(server.wire().ended(task)) for task in tasks.values()] == [
        f"{receipt} while down ann True",
        f"{receipt} while up bob True",
    ]


def test_another_server_takes_over_from_a_killed_one_without_waiting_for_its_lease(serve, effects, go):
    first, second = (serve(APP, LONGCALL_LEASE_SECONDS="3600") for _ in range(2))
    task = first.wire().start("build")
    eventually(lambda: len(effects()) == 2)
    first.kill()
    go()
    assert text_of(second.wire().ended(task)) == str(second.process.pid)
    before, build, build_again, after = effects()
    assert (before, build, after) == ("before", build_again, "after")


def test_a_server_frozen_past_its_lease_is_refused_and_stops(serve, effects, go):
    first, second = serve(APP, LONGCALL_LEASE_SECONDS="2"), serve(APP, LONGCALL_LEASE_SECONDS="2")
    task = first.wire().start("build")
    eventually(lambda: len(effects()) == 2)
    with closing(sqlite3.connect(first.store_file, timeout=60)) as db:
        db.execute("BEGIN IMMEDIATE")  # frozen with the write lock, it would hold up the other server too
        first.process.send_signal(signal.SIGSTOP)
    go()
    ended = second.wire().ended(task)
    first.process.send_signal(signal.SIGCONT)
    eventually(lambda: "was taken from this worker" in first.log)
    assert text_of(first.wire().get(task)) == text_of(ended) == str(second.process.pid)
    assert effects().count("after") == 1


def test_blocking_the_event_loop_for_three_leases_costs_no_lease(serve, effects):
    first, second = serve(APP, LONGCALL_LEASE_SECONDS="2"), serve(APP, LONGCALL_LEASE_SECONDS="2")
    assert second.wire().ended(first.wire().start("blocker", seconds=6))["status"] == "completed"
    assert effects() == ["block"]


def test_sigterm_lets_the_running_step_finish_and_leaves_the_rest_to_the_next_server(serve, effects, go):
    server = serve(APP, LONGCALL_DRAIN_SECONDS="60")
    task = server.wire().start("build")
    eventually(lambda: len(effects()) == 2)
    builder = server.process.pid
    server.process.terminate()
    eventually(lambda: "Queued" in server.wire().get(server.wire().start("echo", text=""))["statusMessage"])
    go()
    server.process.wait(60)
    assert len(effects()) == 2
    assert text_of(server.start().wire().ended(task)) == str(builder)
    assert len(effects()) == 3


def test_a_step_that_ends_while_the_store_is_down_is_stored_later_and_not_run_again(serve, effects, go):
    server = serve(APP)
    wire = server.wire()
    task = wire.start("build")
    wire.says(task, "Running step 'build'")
    with closing(sqlite3.connect(server.store_file, timeout=60)) as db:
        db.execute("BEGIN IMMEDIATE")
        go()
        eventually(lambda: "keeps its work until it can be stored" in server.log)
        assert len(effects()) == 2
    assert wire.ended(task)["status"] == "completed"
    assert len(effects()) == 3


def test_a_task_that_kills_its_server_fails_and_its_neighbours_do_not(serve, effects, go):
    server = serve(APP)
    wire = server.wire()
    poison = wire.start("poison")
    neighbours = [wire.start("neighbour") for _ in range(2)]
    go()

    def poison_has_failed():
        with suppress(OSError, RuntimeError):  # it may die again before it listens
            if server.process.poll() is not None:
                server.start()
            return wire.get(poison)["status"] == "failed"

    eventually(poison_has_failed, 150)
    assert "died 5 times in a row" in wire.get(poison)["error"]["message"]
    assert [wire.ended(task)["status"] for task in neighbours] == ["completed"] * 2


def test_two_thousand_open_questions_hold_up_no_other_call(serve):
    wire = serve(APP, LONGCALL_MAX_RUNNING="4").wire()
    with ThreadPoolExecutor(8) as pool:
        tasks = list(pool.map(lambda _: wire.start("deploy"), range(2000)))
    assert wire.questions(tasks[0])
    assert wire.questions(tasks[-1])
    assert text_of(wire.ended(wire.start("echo", text="hello"))) == "hello"
