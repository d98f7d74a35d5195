"""A task tool, called by a client without the extension."""

import itertools

import pytest

from tests.server.clients import Host, OldHttp, next_of, open_call
from tests.server.support import LAB, UNKNOWN_ID, error_of, unfinished_id
from tests.support.wire import QUESTIONS, TASKS, text_of


def test_promise_10_a_client_without_the_extension_gets_the_plain_result(plain):
    reply = plain.call("echo", text="hi")
    assert (text_of(reply), reply["structuredContent"], reply["isError"]) == ("hi", {"result": "hi"}, False)
    assert "taskId" not in reply


@pytest.mark.parametrize("version", ["2025-03-26", "2025-06-18", "2025-11-25"])
def test_promise_10_an_old_protocol_gets_no_handle_even_if_it_lists_the_extension(lab, version):
    client = OldHttp(lab.port, TASKS, version=version)
    assert text_of(client.call("echo", text="hi")) == "hi"
    assert error_of(client.get, UNKNOWN_ID)["code"] == -32601


def test_errors_come_back_as_from_a_plain_call(plain, job):
    job.release()
    crashed = plain.call("crash", job=job.path)
    assert crashed["isError"]
    assert "private" not in text_of(crashed)
    assert error_of(plain.call, "refuse") == {"code": -32050, "message": "quota used up", "data": {"retryAfter": 5}}
    assert plain.call("echo", text=1)["isError"]


def test_require_tasks_refuses_before_any_work(plain, job):
    error = error_of(plain.call, "tasks_only", job=job.path)
    assert (error["code"], error["data"]) == (-32021, {"requiredCapabilities": TASKS})
    assert job.effects == []


def test_one_progress_call_arrives_as_a_notification(plain, job):
    with open_call(plain, "work", job=job.path) as messages:
        progress = next_of(messages, "notifications/progress")["params"]
        assert (progress["progress"], progress["total"], progress["message"]) == (1, 2, "halfway")
        job.release()
        assert text_of(next_of(messages, None)) == "done on test"


def test_a_call_that_asked_for_no_progress_gets_none(plain, job):
    job.release()
    messages = plain.messages("tools/call", {"name": "work", "arguments": {"job": job.path}})
    assert "notifications/progress" not in [message.get("method") for message in messages]


def test_a_quiet_call_is_kept_alive_with_progress(lab, job):
    with open_call(lab.wire(capabilities={}), "in_thread", job=job.path) as messages:
        assert next(messages)["params"]["message"] == "Running"


def test_a_queued_call_says_so_and_its_progress_only_grows(lab, new_job):
    first, second = new_job(), new_job()
    lab.wire().start("single", job=first.path)
    first.wait_for("start")
    with open_call(lab.wire(capabilities={}), "single", job=second.path) as messages:
        seen = [next(messages)["params"]]
        assert "Queued" in seen[0]["message"]
        first.release()
        while seen[-1]["message"] != "halfway":
            seen.append(next(messages)["params"])
    assert all(before["progress"] < after["progress"] for before, after in itertools.pairwise(seen))


def test_logs_reach_a_held_call_at_the_level_that_it_asked_for(lab, job):
    params = {"name": "logs", "arguments": {"job": job.path}, "_meta": {"io.modelcontextprotocol/logLevel": "info"}}
    job.release()
    *logged, _ = lab.wire(capabilities={}).messages("tools/call", params)
    assert [(each["params"]["level"], each["params"]["data"]) for each in logged] == [("warning", "disk nearly full")]


def test_an_unfinished_reply_cannot_pass_for_the_result_and_says_what_to_do(hurried, job):
    reply = hurried.call("work", job=job.path)
    assert reply["isError"]
    assert "structuredContent" not in reply
    assert text_of(reply).startswith("NOT FINISHED YET")
    assert f'task_wait with task_id "{unfinished_id(reply)}"' in text_of(reply)


def test_task_wait_holds_again_and_returns_what_the_call_would_have(hurried, job):
    task_id = unfinished_id(hurried.call("work", job=job.path))
    assert unfinished_id(hurried.call("task_wait", task_id=task_id)) == task_id
    job.release()
    for _ in range(2):
        reply = Host(hurried).wait(task_id)
        assert (reply["structuredContent"], reply["isError"]) == ({"result": "done on test"}, False)
    assert job.effects == ["start", "end"]


def test_task_cancel_ends_the_work(hurried, job):
    task_id = unfinished_id(hurried.call("work", job=job.path))
    job.wait_for("start")
    assert not hurried.call("task_cancel", task_id=task_id)["isError"]
    reply = Host(hurried).wait(task_id)
    assert reply["isError"]
    assert "Cancelled" in text_of(reply)
    assert job.effects == ["start", "clean up"]


def test_task_cancel_says_when_there_was_nothing_left_to_stop(wire, job):
    finished, cancelled = wire.start("echo", text="hi"), wire.start("work", job=job.path)
    wire.cancel(cancelled)
    for task_id in (finished, cancelled):
        wire.ended(task_id)
        assert "already ended" in text_of(wire.call("task_cancel", task_id=task_id))


def test_task_wait_reports_a_failed_task_as_an_error(wire):
    reply = wire.call("task_wait", task_id=wire.start("refuse"))
    assert reply["isError"]
    assert "quota used up" in text_of(reply)


@pytest.mark.parametrize("tool", ["task_wait", "task_cancel"])
@pytest.mark.parametrize("task_id", [UNKNOWN_ID, "x" * 1_000_000], ids=["unknown", "huge"])
def test_the_task_tools_refuse_an_unknown_id_briefly(wire, tool, task_id):
    reply = wire.call(tool, task_id=task_id)
    assert reply["isError"]
    assert "not found" in text_of(reply)
    assert len(text_of(reply)) < 200


def test_task_list_finds_a_lost_id_only_where_callers_can_be_told_apart(hurried, route, job):
    task_id = unfinished_id(hurried.call("work", job=job.path))
    listing = text_of(hurried.call("task_list"))
    if route == "http":
        assert task_id not in listing
        assert "repeat the call" in listing
    else:
        assert listing.startswith(f"{task_id} work")


def test_promise_6_an_anonymous_session_does_not_list_anothers_tasks(lab):
    OldHttp(lab.port).call("echo", text="mine")
    assert text_of(OldHttp(lab.port).call("task_list")) == "No tasks."


def test_task_list_has_the_twenty_latest_newest_first(shared):
    client = shared.client("stdio", TASKS)
    started = [client.start("echo", text="hi") for _ in range(22)]
    assert [line.split()[0] for line in text_of(client.call("task_list")).splitlines()] == started[::-1][:20]


def test_promise_7_the_task_tools_are_listed_for_everyone_and_take_no_answer(wire, plain):
    for client in (wire, plain):
        tools = {
            tool["name"]: set(tool["inputSchema"]["properties"]) for tool in client.request("tools/list", {})["tools"]
        }
        assert [tools[name] for name in ("task_wait", "task_cancel", "task_list")] == [{"task_id"}, {"task_id"}, set()]


def test_without_the_task_tools_the_reply_says_to_repeat_the_call(serve, job):
    client = serve(LAB, LAB_NO_TASK_TOOLS="1", LONGCALL_HOLD_SECONDS="0.1").wire(capabilities=QUESTIONS)
    assert not [tool for tool in client.request("tools/list", {})["tools"] if tool["name"].startswith("task_")]
    text = text_of(client.call("work", job=job.path))
    assert "same call again" in text
    assert "task_wait" not in text
    job.release()
    assert text_of(Host(client).retry("work", job=job.path)) == "done on test"
    assert job.effects == ["start", "end"]


def test_notifications_cancelled_for_the_starting_call_does_not_cancel_its_task(shared, job):
    client = shared.client("stdio", TASKS)
    (response,) = client.messages("tools/call", {"name": "work", "arguments": {"job": job.path}})
    client.take_back(response["id"])
    client.says(response["result"]["taskId"], "halfway")
    job.release()
    assert client.ended(response["result"]["taskId"])["status"] == "completed"
