"""Progress, stopping, and the options of `@server.task()`."""

import re
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.server.support import unfinished_id
from tests.support.wire import accept, eventually, text_of


@pytest.mark.parametrize(
    ("reports", "status"),
    [
        ([[1, 3, "reading"]], "reading (1/3)"),
        ([[1, 3, "reading"], [2, 3, None]], "reading (2/3)"),
        ([[0.5, None, None]], "0.5"),
        ([[0, 0, "nothing to do"]], "nothing to do (0/0)"),
        ([[number, 5000, f"item {number}"] for number in range(5000)], "item 4999 (4999/5000)"),
    ],
)
def test_progress_becomes_the_status(wire, job, reports, status):
    task_id = wire.start("progress", job=job.path, reports=reports)
    wire.until(task_id, lambda task: task["statusMessage"] == status)
    job.release()
    assert status in wire.ended(task_id)["statusMessage"]


@pytest.mark.parametrize("report", [["nan", "inf", "odd"], ["-inf", 1, "odd"], [1, 2, "odd" * 999]])
def test_odd_progress_harms_neither_the_task_nor_a_held_call(lab, wire, job, report):
    task_id = wire.start("progress", job=job.path, reports=[report])
    assert len(wire.says(task_id, "odd")["statusMessage"]) <= 1000
    job.release()
    assert text_of(lab.wire(capabilities={}).call("task_wait", task_id=task_id)) == "done"


def test_cancel_reaches_an_async_body_and_the_status_says_how_far_it_got(wire, job):
    task_id = wire.start("work", job=job.path)
    wire.says(task_id, "halfway")
    wire.cancel(task_id)
    wire.cancel(task_id)
    task = wire.ended(task_id)
    assert (task["status"], job.effects) == ("cancelled", ["start", "clean up"])
    assert "halfway (1/2)" in task["statusMessage"]


def test_a_sync_body_sees_stopping_and_what_it_returns_is_discarded(wire, job):
    task_id = wire.start("in_thread", job=job.path)
    job.wait_for("start")
    wire.cancel(task_id)
    task = wire.ended(task_id)
    assert (task["status"], "result" in task, job.effects) == ("cancelled", False, ["start", "end"])


@pytest.mark.parametrize(("tool", "arguments"), [("in_thread", {"heed": False}), ("ignores_cancel", {})])
def test_a_task_is_not_cancelled_until_its_code_has_exited(wire, job, tool, arguments):
    task_id = wire.start(tool, job=job.path, **arguments)
    job.wait_for("start")
    wire.cancel(task_id)
    time.sleep(0.2)
    assert wire.says(task_id, "Stopping")["status"] == "working"
    job.release()
    assert wire.ended(task_id)["status"] == "cancelled"


def test_concurrency_queues_in_order_and_says_so(wire, new_job):
    jobs = [new_job() for _ in range(4)]
    ids = [wire.start("single", job=job.path) for job in jobs]
    for number, job in enumerate(jobs):
        job.wait_for("start")
        assert all("Queued" in wire.get(later)["statusMessage"] for later in ids[number + 1 :])
        assert not any(later.effects for later in jobs[number + 1 :])
        job.release()
    assert wire.ended(ids[-1])["status"] == "completed"


def test_a_queued_task_that_is_cancelled_never_runs(wire, new_job):
    running, queued, last = new_job(), new_job(), new_job()
    ids = [wire.start("single", job=job.path) for job in (running, queued, last)]
    wire.cancel(ids[1])
    assert wire.get(ids[1])["status"] == "cancelled"
    wire.cancel(ids[0])
    last.wait_for("start")
    assert queued.effects == []


def test_a_task_that_waits_for_an_answer_frees_its_slot_and_queues_for_one_afterwards(wire, new_job):
    jobs = [new_job() for _ in range(3)]
    ids = [wire.start("ask_then_work", job=job.path) for job in jobs]
    wire.questions(ids[-1])
    for task_id, words in zip(ids, ("halfway", "Queued", "Queued"), strict=True):
        wire.answer(task_id, accept(ok=True))
        wire.says(task_id, words)
    wire.cancel(ids[1])
    assert wire.ended(ids[1])["status"] == "cancelled"
    assert jobs[1].effects == jobs[2].effects == []
    jobs[0].release()
    jobs[2].wait_for("start")


def test_an_echo_does_not_wait_behind_two_thousand_open_questions(launch):
    client = launch()
    with ThreadPoolExecutor(20) as pool:
        ids = list(pool.map(client.start, ["ask_even"] * 2000))
    client.questions(ids[-1])
    assert text_of(client.ended(client.start("echo", text="hi"))) == "hi"


def test_work_beside_an_open_question_counts_towards_run_timeout(wire, job):
    task_id = wire.start("limited_pair", job=job.path)
    first, _ = wire.questions(task_id, 2)
    wire.update(task_id, {first: accept(ok=True)})
    assert "run_timeout" in wire.ended(task_id)["error"]["message"]


def test_an_echo_does_not_wait_behind_long_tasks_or_threads(wire, job):
    for tool in ["work"] * 12 + ["in_thread"] * 45:
        wire.start(tool, job=job.path)
    job.wait_for("start", times=57)
    assert text_of(wire.ended(wire.start("echo", text="hi"))) == "hi"


def test_an_endless_tool_is_stopped_at_its_run_timeout_and_says_so(wire, job):
    task = wire.ended(wire.start("limited", job=job.path))
    assert (task["status"], job.effects) == ("failed", ["start", "clean up"])
    assert "run_timeout of 0.5 s" in task["error"]["message"]
    assert "run_timeout" in task["statusMessage"]


def test_run_timeout_does_not_count_the_wait_for_an_answer(wire, job):
    task_id = wire.start("limited_deploy", job=job.path)
    wire.questions(task_id)
    time.sleep(2.2)
    wire.answer(task_id, accept(ok=True))
    assert text_of(wire.ended(task_id)) == "deployed"


def test_inline_seconds_gives_a_quick_result_directly(wire, job):
    job.release()
    for _ in range(3):
        reply = wire.call("inline", job=job.path)
        assert (reply["resultType"], text_of(reply)) == ("complete", "done on test")
    assert job.effects == ["start", "end"] * 3


def test_inline_seconds_hands_out_a_task_when_time_is_up_or_it_asks(wire, job):
    for tool in ("briefly_inline", "inline_deploy"):
        handle = wire.call(tool, job=job.path)
        assert (handle["resultType"], "inputRequests" in handle) == ("task", False)


def test_require_tasks_serves_a_client_with_the_extension(wire, job):
    assert wire.call("tasks_only", job=job.path)["resultType"] == "task"


def test_dedupe_on_gives_one_task_for_one_key_and_refuses_other_arguments(wire, new_job):
    job, other = new_job(), new_job()
    with ThreadPoolExecutor(6) as pool:
        (task_id,) = set(pool.map(lambda _: wire.start("deduped", job=job.path, tag=job.path), range(6)))
    job.release()
    wire.ended(task_id)
    assert wire.start("deduped", job=job.path, tag=job.path) == task_id
    refusal = wire.call("deduped", job=other.path, tag=job.path)
    assert refusal["isError"]
    assert "other arguments" in text_of(refusal)
    assert (job.effects, other.effects) == (["start", "end"], [])


def test_dedupe_on_holds_between_clients_with_and_without_the_extension(brief, job):
    task_id = brief.wire().start("deduped", job=job.path, tag=job.path)
    assert unfinished_id(brief.wire(capabilities={}).call("deduped", job=job.path, tag=job.path)) == task_id


def test_dedupe_on_none_never_matches(wire, job):
    assert wire.start("deduped", job=job.path) != wire.start("deduped", job=job.path)


def test_dedupe_on_never_gives_one_tenant_the_task_of_another(lab, job):
    first, second = (
        lab.wire(headers={"X-Tenant": tenant}).call("deduped", job=job.path, tag=job.path) for tenant in "ab"
    )
    assert second.get("taskId") != first["taskId"]


def test_one_per_runs_equal_values_in_order_and_others_at_once(wire, new_job):
    first, cancelled, third, unrelated = (new_job() for _ in range(4))
    ids = [wire.start("in_lane", job=job.path, tag=first.path) for job in (first, cancelled, third)]
    wire.start("in_lane", job=unrelated.path, tag=unrelated.path)
    first.wait_for("start")
    unrelated.wait_for("start")
    wire.says(ids[2], "with the same tag")
    wire.cancel(ids[1])
    wire.ended(ids[1])
    time.sleep(0.1)
    assert third.effects == []
    first.release()
    third.wait_for("start")
    assert cancelled.effects == []


def test_a_crash_and_a_tools_logs_are_logged_with_the_task_id(lab, wire, job):
    job.release()
    crashed, talkative = wire.start("crash", job=job.path), wire.start("logs", job=job.path)
    assert "private detail" not in str(wire.ended(crashed))
    eventually(lambda: re.search(f"WARNING Task {talkative}.* disk nearly full", lab.log))
    assert "RuntimeError: a private detail" in lab.log.partition(f"Task {crashed} (crash, owner anonymous)")[2]
