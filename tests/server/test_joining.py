"""Hosts and models retry. A retry must find its work, and a new call must not be taken for a retry."""

import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.server.clients import Host, next_of, open_call
from tests.server.support import LAB, answering, error_of, locked, unfinished_id
from tests.support.wire import QUESTIONS, accept, text_of

ROUTES = ["http", "stdio", "2025 http", "2025 http, cancelling", "2025 stdio"]


def test_a_retry_after_an_unfinished_reply_joins(hurried, job):
    task_id = unfinished_id(hurried.call("work", job=job.path, tag="a"))
    assert unfinished_id(hurried.call("work", tag="a", job=job.path)) == task_id
    job.release()
    assert text_of(Host(hurried).retry("work", job=job.path, tag="a")) == "done on test"
    assert job.effects == ["start", "end"]


@pytest.mark.parametrize("route", ROUTES)
def test_work_goes_on_when_the_client_gives_up_and_the_same_call_joins_it(plain, job):
    for _ in range(2):
        with open_call(plain, "work", job=job.path) as messages:
            next_of(messages, "notifications/progress")
            time.sleep(0.3)  # an equal call in a task's first moments counts as a second call, not as a retry
    job.release()
    job.wait_for("end")
    assert text_of(plain.call("work", job=job.path)) == "done on test"
    assert job.effects == ["start", "end"]


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize("retry_is_early", [False, True], ids=["retry afterwards", "retry meanwhile"])
def test_a_call_given_up_while_the_store_is_slow_is_still_joined(shared, plain, route, job, retry_is_early):
    plain.call("echo", text="warm")
    store_file = plain.store_file if "stdio" in route else shared.http().store_file
    with ThreadPoolExecutor() as pool:
        with locked(store_file):
            with open_call(plain, "work", timeout=0.4, job=job.path) as messages, pytest.raises(TimeoutError):
                next(messages)
            retry = pool.submit(plain.call, "work", job=job.path) if retry_is_early else None
            time.sleep(0.2)
        job.release()
        job.wait_for("end")
        assert text_of(retry.result() if retry else plain.call("work", job=job.path)) == "done on test"
    assert job.effects == ["start", "end"]


def test_once_the_result_is_delivered_the_same_call_is_new_work(plain, job):
    job.release()
    for _ in range(5):
        plain.call("work", job=job.path)
    assert job.effects == ["start", "end"] * 5


def test_a_call_right_after_task_wait_delivered_is_new_work_however_slow_the_store(brief, job):
    client = brief.wire(capabilities={})
    task_id = unfinished_id(client.call("work", job=job.path))
    job.release()
    brief.wire().ended(task_id)

    def collect_and_call_again():
        client.call("task_wait", task_id=task_id)
        return client.call("work", job=job.path)

    with ThreadPoolExecutor() as pool, locked(brief.store_file):
        again = pool.submit(collect_and_call_again)
        time.sleep(0.5)
        pool.shutdown(wait=False)
    if second_id := unfinished_id(again.result()):
        Host(client).wait(second_id)
    assert job.effects == ["start", "end"] * 2


def test_an_equal_call_made_while_the_first_is_still_held_is_a_second_task(lab, job):
    client = lab.wire(capabilities={})
    with open_call(client, "work", job=job.path) as first, open_call(client, "work", job=job.path) as second:
        next(first), next(second)
        job.wait_for("start", times=2)


def test_calls_that_differ_in_tool_arguments_or_kept_header_do_not_join(brief, job):
    client, tenant = brief.wire(capabilities={}), brief.wire(capabilities={}, headers={"X-Tenant": "b"})
    replies = [
        client.call("work", job=job.path),
        client.call("work", job=job.path, tag="other"),
        client.call("repeatable", job=job.path),
        tenant.call("work", job=job.path),
    ]
    assert len(set(map(unfinished_id, replies))) == 4


def test_a_plain_call_does_not_join_a_task_whose_handle_was_given_out(brief, job):
    for tool in ("work", "briefly_inline"):
        task_id = brief.wire().start(tool, job=job.path)
        assert unfinished_id(brief.wire(capabilities={}).call(tool, job=job.path)) != task_id


def test_a_retry_whose_question_was_left_unanswered_joins_and_shows_it_again(lab, job):
    client = lab.wire(capabilities=QUESTIONS)
    first, second = (client.call("deploy", job=job.path) for _ in range(2))
    assert (second["inputRequests"], job.effects) == (first["inputRequests"], ["build"])


def test_a_client_that_hung_up_before_its_handle_gets_the_same_task(wire, job):
    with open_call(wire, "inline", timeout=0.4, job=job.path) as messages, pytest.raises(TimeoutError):
        next(messages)
    job.release()
    job.wait_for("end")
    assert (text_of(wire.call("inline", job=job.path)), job.effects) == ("done on test", ["start", "end"])


def test_a_call_after_a_cancel_starts_afresh(brief, job):
    client = brief.wire(capabilities={})
    task_id = unfinished_id(client.call("work", job=job.path))
    client.call("task_cancel", task_id=task_id)
    assert unfinished_id(client.call("work", job=job.path)) not in (task_id, None)


def test_a_retry_learns_of_a_run_timeout_instead_of_silently_running_again(brief, job):
    client = brief.wire(capabilities={})
    with open_call(client, "limited", job=job.path) as messages:
        next(messages)
    job.wait_for("clean up")
    assert "run_timeout" in error_of(Host(client).retry, "limited", job=job.path)["message"]
    assert job.effects == ["start", "clean up"]


def test_promise_7_a_retry_joins_before_a_resolver_asks_so_that_no_new_answer_gets_the_old_work(brief, job):
    client = brief.wire(capabilities=QUESTIONS)
    task_id = unfinished_id(Host(client, accept(text="staging")).call("resolved", job=job.path))
    assert unfinished_id(Host(client).call("resolved", job=job.path)) == task_id


def test_promise_7_an_answer_given_meanwhile_is_not_given_the_work_of_another(brief, job):
    client = brief.wire(capabilities=QUESTIONS)
    params = {"name": "resolved", "arguments": {"job": job.path}}
    rounds = {target: client.request("tools/call", params) for target in ("staging", "production")}
    for target, asked in rounds.items():
        client.request("tools/call", params | answering(asked, accept(text=target)))
        job.wait_for(f"deploy to {target}")


def test_an_undelivered_result_is_not_joined_for_ever(serve, job):
    server = serve(LAB, LONGCALL_HOLD_SECONDS="0.1", LONGCALL_JOIN_SECONDS="0.2")
    client = server.wire(capabilities={})
    task_id = unfinished_id(client.call("work", job=job.path))
    time.sleep(0.3)
    assert unfinished_id(client.call("work", job=job.path)) == task_id, "the time counts from its end"
    job.release()
    server.wire().ended(task_id)
    time.sleep(0.3)
    client.call("work", job=job.path)
    job.wait_for("start", times=2)


def test_promise_4_a_retry_after_a_crash_learns_of_the_cut_off_instead_of_running_again(serve, job):
    server = serve(LAB)
    client = server.wire(capabilities={})
    with open_call(client, "work", job=job.path) as messages:
        next(messages)
        server.restart()
    assert "may have had effects" in error_of(client.call, "work", job=job.path)["message"]
    assert job.effects == ["start"]
