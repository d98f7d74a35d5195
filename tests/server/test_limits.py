"""Each limit refuses clearly, and nothing is lost."""

import json
import time

import pytest

from tests.server.support import ANN, LAB, bearer, error_of
from tests.support.process import ServerProcess
from tests.support.wire import ENDED, RpcError, accept, eventually, text_of

MIB = 1024 * 1024
LIMITS = {
    "live_tasks": 3,
    "running": 2,
    "open_questions": 2,
    "url_chars": 30,
    "status_chars": 40,
    "result_bytes": 50_000,
}


@pytest.fixture
def tight(shared) -> ServerProcess:
    settings = {f"LONGCALL_MAX_{name.upper()}": str(value) for name, value in LIMITS.items()}
    return shared.http(LAB_ACCOUNTS="1", LONGCALL_MAX_JOURNAL_ENTRIES="20", **settings)


@pytest.fixture
def user(tight, tmp_path):
    return tight.wire(headers=bearer(f"idp.{tmp_path.name}.editor"))


def pages_of(client, result):
    links = [each["uri"] for each in result["content"] if each["type"] == "resource_link"]
    return [client.request("resources/read", {"uri": uri})["contents"][0]["text"] for uri in links]


@pytest.mark.parametrize("route", ["http", "stdio"])
def test_arguments_up_to_four_mebibytes_are_taken_and_more_are_refused(plain, job):
    job.release()
    assert text_of(plain.call("work", job=job.path, tag="x" * (4 * MIB - 1000))) == "done on test"
    assert "max_argument_bytes" in text_of(plain.call("work", job=job.path, tag="x" * 4 * MIB))
    assert job.effects == ["start", "end"]


def test_max_live_tasks_is_for_each_owner_and_frees_as_tasks_end(tight, user):
    ids = [user.start("ask_even") for _ in range(3)]
    refusal = user.call("ask_even")
    assert refusal["isError"]
    assert "max_live_tasks" in text_of(refusal)
    assert "taskId" in tight.wire(headers=bearer(ANN)).call("echo", text="hi")
    user.cancel(ids[0])
    user.ended(ids[0])
    assert "taskId" in user.call("ask_even")


def test_at_max_live_tasks_a_repeated_call_still_gets_its_task(user, job):
    ids = [user.start("deduped", job=job.path, tag=tag) for tag in "abc"]
    assert user.call("deduped", job=job.path, tag="a").get("taskId") == ids[0]


def test_past_max_running_a_task_queues_but_open_questions_take_no_slot(tight, user, new_job):
    asker = tight.wire(headers=bearer("idp.asker.editor"))
    for _ in range(3):
        asker.questions(asker.start("ask_even"))
    jobs = [new_job() for _ in range(3)]
    ids = [user.start("work", job=job.path) for job in jobs]
    jobs[1].wait_for("start")
    assert ("Queued" in user.get(ids[2])["statusMessage"], jobs[2].effects) == (True, [])
    jobs[0].release()
    jobs[2].wait_for("start")


def test_max_open_questions(user):
    task_id = user.start("ask_many", count=3)
    questions = user.questions(task_id, 2)
    assert len(questions) == 2
    user.update(task_id, dict.fromkeys(questions, accept(text="a")))
    user.answer(task_id, accept(text="b"))
    assert sorted(text_of(user.ended(task_id)).split(",")) == ["a", "a", "b"]


def test_max_url_chars(user):
    assert "max_url_chars" in text_of(user.ended(user.start("visit", url="https://pay.example/" + "a" * 11)))
    assert user.questions(user.start("visit", url="https://pay.example/" + "a" * 10))


def test_max_status_chars(user, job):
    status = user.says(user.start("progress", job=job.path, reports=[[1, 2, "long " * 20]]), "long")["statusMessage"]
    assert (len(status), status[-1]) == (40, "…")


def test_max_journal_entries(user, job):
    task_id = user.start("in_rounds", job=job.path, words=30)
    while (task := user.get(task_id))["status"] not in ENDED:
        user.update(task_id, dict.fromkeys(task.get("inputRequests", ()), accept(text="a")))
    assert "max_journal_entries" in task["error"]["message"]


@pytest.mark.parametrize(("text", "times"), [("x", 120_000), ("é", 20_000), ('"', 60_000)])
def test_a_result_past_max_result_bytes_is_kept_whole_in_pages_that_fit(user, text, times):
    result = user.ended(user.start("repeat_text", text=text, times=times))["result"]
    assert result["isError"]
    assert "do not run it again" in text_of(result)
    pages = pages_of(user, result)
    assert text_of(json.loads("".join(pages))) == text * times
    assert max(len(json.dumps(page)) for page in pages) <= LIMITS["result_bytes"]


def test_promise_6_only_the_owner_reads_the_pages_and_they_show_nothing_else(tight, user):
    uri = user.ended(user.start("repeat_text", text="x", times=60_000))["result"]["content"][1]["uri"]
    assert "not found" in error_of(tight.wire(headers=bearer(ANN)).request, "resources/read", {"uri": uri})["message"]
    for page in ("0", "-1", "99", "9" * 30):
        elsewhere = {"uri": f"{uri.rpartition('/')[0]}/{page}"}
        assert "no such page" in error_of(user.request, "resources/read", elsewhere)["message"]


def test_by_default_a_result_is_sent_whole_up_to_sixteen_mebibytes(lab, wire):
    client = lab.wire(capabilities={})
    assert len(text_of(wire.ended(wire.start("repeat_text", text="x", times=15 * MIB)))) == 15 * MIB
    reply = client.call("repeat_text", text="x", times=16 * MIB)
    assert len(text_of(json.loads("".join(pages_of(client, reply))))) == 16 * MIB


def test_promise_5_live_work_outlasts_retention_and_only_ended_tasks_are_removed(serve, new_job):
    wire = serve(LAB, LONGCALL_RETENTION_SECONDS="1").wire()
    running, asking = new_job(), new_job()
    slow, patient = wire.start("work", job=running.path), wire.start("in_rounds", job=asking.path)
    quick = wire.start("echo", text="hi")

    def is_removed(task_id):
        try:
            return not wire.get(task_id)
        except RpcError as error:
            return error.code == -32602

    eventually(lambda: is_removed(quick))
    time.sleep(0.5)
    running.release()
    assert text_of(wire.ended(slow)) == "done on test"
    wire.answer(patient, accept(text="still"))
    wire.answer(patient, accept(text="here"))
    assert text_of(wire.ended(patient)) == "still here"
