import base64
import json
import re
import subprocess

import pytest

from tests.dispatch.effects import APP, effects, effects_and_pids
from tests.examples.scenarios import CAMPAIGN, CAMPAIGN_CHECKS, DEPLOY, DEPLOY_CHECKS, DeploySite, MailRoom
from tests.support.process import LONGCALL, WorkerProcess, free_port
from tests.support.temporal import Temporal
from tests.support.wire import accept, eventually, text_of


@pytest.fixture
def start(serve, temporal):
    def start(*options, **env):
        return serve(APP, "--dispatch", temporal.url, *options, **{"LONGCALL_LINGER_SECONDS": "0", **env})

    return start


@pytest.fixture
def worker(tmp_path, temporal):
    started = []

    def worker(*options):
        started.append(WorkerProcess(APP, tmp_path, "--dispatch", temporal.url, *options).start())
        return started[-1].process

    yield worker
    for process in started:
        process.kill()


def closed_history(temporal, task_id):
    eventually(lambda: "COMPLETED" in temporal.workflow("describe", task_id)["workflowExecutionInfo"]["status"])
    return temporal.workflow("show", task_id)["events"]


def parked(temporal, task_id):
    return "ACTIVITY_TASK_COMPLETED" in json.dumps(temporal.workflow("show", task_id))


def test_temporal_knows_the_task_by_id_and_sees_one_empty_signal_and_no_data(start, temporal, tmp_path):
    wire = start().wire()
    task_id = wire.start("gate", text="private-argument")
    eventually(lambda: parked(temporal, task_id))
    wire.answer(task_id, accept(ok=True))

    assert text_of(wire.ended(task_id)) == "private-argument"
    assert effects(tmp_path) == ["before", "after"]
    events = closed_history(temporal, task_id)
    signals = [event[key] for event in events if (key := "workflowExecutionSignaledEventAttributes") in event]
    assert [(signal["signalName"], signal.get("input") or None) for signal in signals] == [("wake", None)] * 2
    payloads = [json.loads(base64.b64decode(data)) for data in re.findall(r'"data": "([^"]*)"', json.dumps(events))]
    assert task_id in payloads
    assert all(payload == task_id or payload.keys() == {"finished", "seconds"} for payload in payloads)


def test_a_cancel_at_a_gate_cleans_up_and_lanes_pass_on(start, temporal, tmp_path):
    wire = start().wire()
    task_id = wire.start("gate", text="x")
    eventually(lambda: parked(temporal, task_id))
    wire.cancel(task_id)
    assert wire.ended(task_id)["status"] == "cancelled"
    assert effects(tmp_path) == ["before", "after"]

    first, second, third = (wire.start("in_lane", lane="a") for _ in range(3))
    wire.says(third, "with the same lane")
    wire.cancel(third)
    wire.answer(first, accept(ok=True))
    wire.answer(second, accept(ok=False))
    assert text_of(wire.ended(second)) == "false"
    for each in (task_id, first, second, third):
        closed_history(temporal, each)


def test_a_task_that_waits_for_an_answer_holds_no_slot(start):
    wire = start().wire()
    asking = wire.start("paint")
    wire.questions(asking)

    assert text_of(wire.ended(wire.start("paint", ask=False))) == "white"
    wire.answer(asking, accept(colour="red"))
    assert text_of(wire.ended(asking)) == "red"


def test_timers_are_temporals_and_a_long_history_continues_as_new(start, temporal):
    wire = start().wire()
    timed, long = wire.start("naps", count=1, seconds=2), wire.start("naps", count=125, seconds=0.03)

    assert [text_of(wire.ended(each)) for each in (timed, long)] == ["rested", "rested"]
    assert "EVENT_TYPE_TIMER_FIRED" in [event["eventType"] for event in closed_history(temporal, timed)]
    assert closed_history(temporal, long)[0]["workflowExecutionStartedEventAttributes"]["continuedExecutionRunId"]


def test_tools_go_to_their_own_pool_and_another_worker_takes_over(start, worker, tmp_path):
    wire = start("--no-worker").wire()
    echoes, first = worker("--tool", "echo"), worker("--tool", "held_up")
    task_id = wire.start("held_up", file="go")
    eventually(lambda: "waiting-for-go" in effects(tmp_path))
    wire.ended(wire.start("echo", text="x"))
    second = worker("--tool", "held_up")
    first.kill()
    (tmp_path / "go").touch()

    assert text_of(wire.ended(task_id)) == "went on"
    assert effects_and_pids(tmp_path) == [
        ("first", first.pid),
        ("waiting-for-go", first.pid),
        ("echo", echoes.pid),
        ("waiting-for-go", second.pid),
        ("tidy", second.pid),
    ]
    second.terminate()
    assert second.wait(60) == 0


def test_the_sweep_does_not_repeat_a_wake_up_that_this_process_has_sent(start, temporal, tmp_path):
    def signals(task_id):
        return json.dumps(temporal.workflow("show", task_id)).count("EVENT_TYPE_WORKFLOW_EXECUTION_SIGNALED")

    wire, elsewhere = start(LONGCALL_MAX_RUNNING="1").wire(), start("--no-worker").wire()
    wire.start("held_up", file="go")
    eventually(lambda: "waiting-for-go" in effects(tmp_path))
    own, foreign = wire.start("echo", text="own"), elsewhere.start("echo", text="foreign")

    eventually(lambda: signals(foreign) == 2)  # the sweep goes by due time, so it has passed `own`
    assert signals(own) == 1
    (tmp_path / "go").touch()
    assert [text_of(wire.ended(each)) for each in (own, foreign)] == ["own", "foreign"]


def test_a_crash_between_the_store_and_temporal_strands_nothing(serve, tmp_path):
    temporal = Temporal(tmp_path).start()
    try:
        server = serve(APP, "--dispatch", temporal.url)
        temporal.kill()
        task_id = server.wire().start("echo", text="kept")
        server.kill()
        admin = [*LONGCALL, "admin", "list", "--store", server.env["LONGCALL_STORE"], "--dispatch", temporal.url]
        assert task_id[:8] in subprocess.run(admin, capture_output=True, text=True, check=True).stdout
        assert temporal.start().workflow("describe", task_id) is None

        assert text_of(server.start().wire().ended(task_id)) == "kept"
        assert effects(tmp_path) == ["echo"]
    finally:
        temporal.kill()


@pytest.mark.parametrize(
    ("url", "cause"),
    [
        ("temporal://127.0.0.1:{port}", "Cannot connect to Temporal"),
        ("temporal://key@127.0.0.1:{port}", "TEMPORAL_API_KEY"),
        ("{real}/typo", "Namespace typo is not found"),
    ],
)
def test_a_bad_address_stops_start_up_with_the_cause(url, cause, temporal, tmp_path):
    command = [*LONGCALL, "worker", APP, "--dispatch", url.format(port=free_port(), real=temporal.url)]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=120)

    assert done.returncode == 1
    assert cause in done.stderr
    assert "Traceback" not in done.stderr


def test_the_deploy_example(serve, temporal, tmp_path):
    site = DeploySite(tmp_path)
    server = serve(DEPLOY, "--dispatch", temporal.url, **site.env)
    for check in DEPLOY_CHECKS:
        check(server.wire(), site, server.restart)


def test_the_campaign_example(serve, temporal, tmp_path):
    with MailRoom(tmp_path) as room:
        server = serve(CAMPAIGN, "--dispatch", temporal.url, **room.env)
        for check in CAMPAIGN_CHECKS:
            check(server.wire(), room, server.restart)
