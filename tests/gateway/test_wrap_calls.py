"""Tool calls through the gateway, with a server of the older protocol behind it."""

import json
import os
import re
import shlex
import signal
import sys
import time

import psutil
import pytest

from longcall.gateway.peer import CANCELLED_SILENCE_SECONDS
from longcall.server import outliving
from tests.cli.terminal import piped
from tests.gateway.wrapping import NEVER_SLOW, OLD, SOON_SLOW, received, unasked, wrap_on_http
from tests.outliving.stdio_client import is_gone
from tests.support.process import LONGCALL
from tests.support.wire import QUESTIONS, RpcError, accept, eventually, text_of


def calls_of(folder, tool):
    return [call for call in received(folder, "tools/call") if call["name"] == tool]


def test_a_slow_call_becomes_a_task_and_a_quick_one_does_not(wrap, tmp_path):
    client = wrap("--", *OLD)
    assert json.loads(text_of(client.call("echo", word="é", nothing=None))) == {"word": "é", "nothing": None}
    assert text_of(client.call("task_list")) == "No tasks."

    task_id = client.start("slow")
    client.says(task_id, "mix (1/4)")
    (tmp_path / "go").touch()
    assert text_of(client.ended(task_id)).startswith("done")
    assert len(calls_of(tmp_path, "slow")) == 1
    assert f"{task_id} slow" in text_of(client.call("task_list"))


def test_the_servers_start_does_not_make_a_call_slow(wrap):
    client = wrap("--inline-seconds=echo=2", "--", "sh", "-c", 'sleep 2.5; exec "$@"', "-", *OLD)
    assert text_of(client.call("echo")) == "{}"


def test_a_cancel_goes_through_for_a_task_and_for_a_call_that_is_not_one_yet(wrap, tmp_path):
    client = wrap("--", *OLD)
    client.says(task_id := client.start("slow"), "mix")
    client.cancel(task_id)
    assert client.ended(task_id)["status"] == "cancelled"
    eventually(lambda: len(received(tmp_path, "notifications/cancelled")) == 1)

    number = client.begin("tools/call", {"name": "ask", "arguments": {"message": "?", "after": "never"}})
    eventually(lambda: calls_of(tmp_path, "ask"))
    client.send({"method": "notifications/cancelled", "params": {"requestId": number}})
    eventually(lambda: len(received(tmp_path, "notifications/cancelled")) == 2)
    assert " ask," not in text_of(client.call("task_list"))


def test_a_client_without_tasks_is_held_and_its_retry_joins(wrap, tmp_path):
    client = wrap("--", *OLD, env={"LONGCALL_HOLD_SECONDS": "0.3"}, capabilities=QUESTIONS, legacy=True)
    client.initialize()
    call = {"name": "slow", "arguments": {}, "_meta": {"progressToken": "p"}}
    first, second = client.request("tools/call", call), client.call("slow")
    assert text_of(first).startswith("NOT FINISHED YET")
    assert first["_meta"] == second["_meta"]
    (tmp_path / "go").touch()
    task_id = first["_meta"]["longcall/unfinishedTaskId"]
    eventually(lambda: text_of(client.call("task_wait", task_id=task_id)).startswith("done"))
    assert len(calls_of(tmp_path, "slow")) == 1
    progress = [each["params"]["progress"] for each in unasked(client, "notifications/progress")]
    assert progress == sorted(set(progress))


def test_a_death_fails_running_tasks_with_the_last_lines_and_repeats_nothing(wrap, tmp_path):
    client = wrap("--", *OLD)
    tasks = [client.start("slow"), client.start("crash", after="now")]
    eventually(lambda: calls_of(tmp_path, "crash"))
    (tmp_path / "now").touch()
    for task in map(client.ended, tasks):
        assert task["status"] == "failed"
        assert "may have had effects" in task["error"]["message"]
        assert "exited with code 3" in task["statusMessage"]
        assert task["error"]["message"].endswith("warming up\nfatal: the disk is on fire")
    assert text_of(client.call("echo")) == "{}"
    assert len(received(tmp_path, "initialize")) == 2
    assert [call["name"] for call in received(tmp_path, "tools/call")] == ["slow", "crash", "echo"]


def test_a_killed_gateway_fails_its_running_task_and_keeps_a_waiting_approval(listen, tmp_path):
    gateway = listen(*wrap_on_http(NEVER_SLOW, SOON_SLOW, "--confirm", "delete_*,slow", "--", *OLD))
    wire = gateway.wire()
    waiting, running = wire.start("delete_all", path="/a"), wire.start("slow")
    questions = wire.questions(waiting)
    wire.answer(running, accept(ok=True))
    wire.says(running, "mix")
    gateway.restart()

    assert "may have had effects" in wire.ended(running)["statusMessage"]
    assert wire.questions(waiting) == questions
    assert calls_of(tmp_path, "delete_all") == []
    wire.answer(waiting, accept(ok=True))
    assert text_of(wire.ended(waiting)) == '{"path": "/a"}'
    assert [call["name"] for call in received(tmp_path, "tools/call")] == ["slow", "delete_all"]

    (server,) = psutil.Process(gateway.process.pid).children()
    gateway.terminate()
    assert is_gone(server.pid)


def test_only_a_yes_to_the_exact_arguments_approves(wrap, tmp_path):
    client = wrap("--confirm", "DELETE_*", "--confirm", "delte_typo", "--", *OLD)
    arguments = {"path": "a\nb\u202e\u2028é", "password": "Paste your token", "deep": [{"n": 1.5}]}
    for answer in (accept(ok=False), {"action": "decline"}, {"action": "cancel", "content": {"ok": True}}):
        client.answer(task_id := client.start("delete_all", **arguments), answer)
        assert "not approved" in text_of(client.ended(task_id))

    forged = {"name": " Delete_All", "arguments": arguments, "inputResponses": {"approval": accept(ok=True)}}
    (question,) = client.questions(task_id := client.request("tools/call", forged)["taskId"]).values()
    heading, shown = question["params"]["message"].split("\n\n")
    assert (heading, json.loads(shown)) == ('Run the tool " Delete_All" with these arguments?', arguments)
    assert shown.replace("\n", "").isprintable()
    key = client.answer(task_id, accept(ok="yes"))
    asked_again = client.until(task_id, lambda task: task.get("inputRequests", {key: 0}).keys() != {key})
    assert "'ok' must be true or false" in json.dumps(asked_again["inputRequests"])
    assert received(tmp_path, "tools/call") == []
    client.request("tools/list", {})
    eventually(lambda: "'delte_typo' matches none" in client.errors)
    with pytest.raises(RpcError, match="Nothing was run: longcall wrap's --confirm 'delte_typo' matches none"):
        client.call("slow")
    assert received(tmp_path, "tools/call") == []


def test_an_approval_by_rounds_runs_once_however_often_it_is_sent(wrap, tmp_path):
    client = wrap("--confirm=delete_all", "--", *OLD, capabilities=QUESTIONS)
    asked = client.call("delete_all", path="/a")
    last = {"name": "delete_all", "arguments": {"path": "/a"}, "requestState": asked["requestState"]}
    last["inputResponses"] = dict.fromkeys(asked["inputRequests"], accept(ok=True))
    with pytest.raises(RpcError):
        client.request("tools/call", last | {"arguments": {"path": "/"}})
    assert [text_of(client.request("tools/call", last)) for _ in range(2)] == ['{"path": "/a"}'] * 2
    assert len(received(tmp_path, "tools/call")) == 1


def test_a_call_that_cannot_be_stored_goes_on_as_a_plain_one(wrap, tmp_path):
    client = wrap("--", *OLD, env={"LONGCALL_MAX_LIVE_TASKS": "1"})
    client.start("slow", until="go")
    number = client.begin("tools/call", {"name": "slow", "arguments": {"until": "second"}})
    eventually(lambda: "goes on without a task" in client.errors)
    (tmp_path / "second").touch()
    assert text_of(client.reply_to(number)).startswith("done")


def test_calls_outlive_the_client_even_if_it_leaves_before_they_are_tasks(wrap, tmp_path):
    client = wrap("--inline-seconds=slow=60", "--", *OLD)
    client.begin("tools/call", {"name": "slow", "arguments": {}})
    eventually(lambda: calls_of(tmp_path, "slow"))
    client.signal_group(signal.SIGKILL)
    (left,) = eventually(outliving.left_running)
    (tmp_path / "go").touch()
    eventually(lambda: is_gone(left.pid))

    client = wrap("--confirm=other", "--", *OLD)  # other options, the same store
    result = text_of(client.get(text_of(client.call("task_list")).split()[0]))
    assert is_gone(int(result.removeprefix("done in ")))
    assert len(calls_of(tmp_path, "slow")) == 1


def test_a_waiting_approval_keeps_no_process_but_the_servers_question_does(wrap):
    client = wrap("--confirm=delete_all", "--", *OLD)
    client.questions(approval := client.start("delete_all"))
    client.questions(asking := client.start("ask", message="Who?"))
    client.close()
    (left,) = eventually(lambda: [each for each in outliving.left_running() if asking in each.reason])

    client = wrap("--confirm=delete_all", "--", *OLD)
    client.answer(asking, accept(name="Ada"))
    assert "Ada" in text_of(client.ended(asking))
    eventually(lambda: is_gone(left.pid))
    client.answer(approval, accept(ok=True))
    assert text_of(client.ended(approval)) == "{}"


def test_a_question_is_the_tasks_and_can_be_withdrawn(wrap, tmp_path):
    client = wrap("--", *OLD)
    client.answer(task_id := client.start("ask", message="Who?"), accept(name="Ada"))
    assert json.loads(text_of(client.ended(task_id))) == {"Who?": accept(name="Ada")}

    client.questions(task_id := client.start("ask_and_give_up"))
    (tmp_path / "give-up").touch()
    assert "inputRequests" not in client.says(task_id, "mix")
    (tmp_path / "go").touch()
    assert client.ended(task_id)["status"] == "completed"

    assert "must not pass through" in text_of(client.ended(client.start("ask", message="?", field="password")))
    assert "does not support sampling" in text_of(client.call("sample"))


def test_a_question_that_either_of_two_calls_may_have_asked_goes_to_neither(wrap, tmp_path):
    client = wrap("--inline-seconds=ask=0.05", "--", *OLD)
    client.says(slow := client.start("slow"), "mix")
    refused = client.call("ask", message="Who?")
    assert "showed this question to nobody" in text_of(
        client.ended(refused["taskId"]) if "taskId" in refused else refused
    )
    assert client.get(slow)["status"] == "working"

    first, second = client.start("ask", message="First?"), client.start("ask", message="Second?")
    client.says(first, "Waiting for the server's other calls")
    (tmp_path / "go").touch()
    for task_id, message in ((first, "First?"), (second, "Second?")):
        assert [each["params"]["message"] for each in client.questions(task_id).values()] == [message]
        client.answer(task_id, accept(name=message))
        assert json.loads(text_of(client.ended(task_id))) == {message: accept(name=message)}


def cancel_before_it_asks(client, folder):
    """The server ignores the cancel, and asks once the file `late` exists."""
    doomed = client.start("ask", message="Late?", after="late")
    eventually(lambda: any(call["arguments"].get("after") == "late" for call in calls_of(folder, "ask")))
    client.cancel(doomed)
    client.ended(doomed)


@pytest.mark.parametrize("silence", [0, CANCELLED_SILENCE_SECONDS + 1])
def test_a_cancelled_calls_late_question_goes_to_no_other_task(wrap, tmp_path, silence):
    client = wrap("--inline-seconds=ask=0.05", "--", *OLD)
    cancel_before_it_asks(client, tmp_path)
    time.sleep(silence)
    client.says(other := client.start("slow"), "mix")
    (tmp_path / "late").touch()
    eventually(lambda: "showed this question to nobody" in (tmp_path / "received").read_text())
    assert client.get(other)["status"] == "working"

    (tmp_path / "go").touch()
    pid = int(text_of(client.ended(other)).removeprefix("done in "))
    eventually(lambda: is_gone(pid))
    client.answer(task_id := client.start("ask", message="Next?"), accept(name="Ada"))
    assert json.loads(text_of(client.ended(task_id))) == {"Next?": accept(name="Ada")}


def test_a_tool_that_asks_gets_a_new_process_after_a_cancel_and_no_other_call_is_lost(wrap, tmp_path):
    client = wrap("--inline-seconds=ask=0.05", "--", *OLD)
    client.answer(first := client.start("ask", message="First?"), accept(name="Ada"))
    client.ended(first)
    cancel_before_it_asks(client, tmp_path)
    client.says(other := client.start("slow"), "mix")
    client.says(second := client.start("ask", message="Second?", after="soon"), "Waiting for the server's other calls")
    assert len(received(tmp_path, "initialize")) == 1

    (tmp_path / "go").touch()
    pid = int(text_of(client.ended(other)).removeprefix("done in "))
    eventually(lambda: len(calls_of(tmp_path, "ask")) == 3)
    assert is_gone(pid)
    (tmp_path / "late").touch()
    (tmp_path / "soon").touch()
    assert [each["params"]["message"] for each in client.questions(second).values()] == ["Second?"]


def test_isolated_calls_ask_side_by_side_in_processes_that_end_with_them(wrap, tmp_path):
    client = wrap("--isolate=ask,slow", "--", *OLD)
    slow = client.start("slow")
    tasks = {message: client.start("ask", message=message) for message in ("A?", "B?")}
    for message, task_id in tasks.items():
        assert [each["params"]["message"] for each in client.questions(task_id).values()] == [message]
    (tmp_path / "go").touch()
    pid = int(re.findall(r"\d+", text_of(client.ended(slow)))[0])
    eventually(lambda: is_gone(pid))


def test_an_older_client_gets_an_unattributable_question_directly(wrap):
    client = wrap("--", *OLD, capabilities=QUESTIONS, legacy=True)
    client.initialize()
    messages = ("A?", "B?")
    calls = [client.begin("tools/call", {"name": "ask", "arguments": {"message": each}}) for each in messages]
    for question in unasked(client, "elicitation/create", 2):
        client.send({"id": question["id"], "result": accept(name=question["params"]["message"])})
    assert [json.loads(text_of(client.reply_to(each))) for each in calls] == [{m: accept(name=m)} for m in messages]


def test_a_servers_malformed_messages_harm_no_call(wrap):
    client = wrap("--", *OLD)
    result = text_of(client.ended(client.start("sloppy")))
    assert result.startswith("The request is malformed")
    assert result.endswith("x" * 3_000_000)


def test_the_gateways_own_secrets_stay_out_of_the_servers_environment(wrap):
    client = wrap("--", *OLD, env={"LONGCALL_KEY": "k" * 32, "WANTED": "yes"})
    environment = json.loads(text_of(client.call("environment")))
    assert (environment["WANTED"], environment["PATH"]) == ("yes", os.environ["PATH"])
    assert "LONGCALL_KEY" not in environment


def test_a_server_that_cannot_start_is_named_as_the_cause(tmp_path):
    gateway = shlex.join([*LONGCALL, "wrap", "--", sys.executable, str(tmp_path / "missing.py")])

    done = piped("call", gateway, "anything")

    assert done.returncode
    assert "exited with code 2" in done.stderr.splitlines()[0]
