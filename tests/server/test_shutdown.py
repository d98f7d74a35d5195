"""SIGTERM, Ctrl-C, and the end of a stdio client."""

import signal
from contextlib import closing

import pytest

from tests.server.clients import next_of, open_call
from tests.server.support import LAB
from tests.support.wire import eventually, text_of


def test_sigterm_lets_running_work_finish_and_leaves_new_work_for_the_next_server(serve, new_job):
    server = serve(LAB, LONGCALL_DRAIN_SECONDS="60", LAB_STAGE="old")
    wire, running, late = server.wire(), new_job(), new_job()
    late.release()
    with open_call(server.wire(capabilities={}), "work", job=running.path) as held:
        next(held)
        server.process.terminate()
        handle = eventually(lambda: "Queued" in (reply := wire.call("work", job=late.path))["statusMessage"] and reply)
        running.release()
        assert text_of(next_of(held, None)) == "done on old"
    server.process.wait(60)
    server.env["LAB_STAGE"] = "new"
    assert text_of(server.start().wire().ended(handle["taskId"])) == "done on new"


@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_cuts_off_what_outlasts_the_drain_even_a_thread_that_will_not_stop(serve, new_job, stop):
    server = serve(LAB, LONGCALL_DRAIN_SECONDS="0.2")
    wire, jobs = server.wire(), [new_job() for _ in range(3)]
    ids = [
        wire.start("work", job=jobs[0].path),
        wire.start("in_thread", job=jobs[1].path, heed=False),
        wire.start("repeatable", job=jobs[2].path),
    ]
    eventually(lambda: all(job.effects for job in jobs))
    with closing(wire.messages("subscriptions/listen", {"notifications": {"taskIds": ids}})) as never_ending:
        next(never_ending)
        server.process.send_signal(stop)
        server.process.wait(60)
    assert jobs[0].effects == ["start", "clean up"]
    server.start()
    jobs[2].release()
    assert [wire.ended(task_id)["status"] for task_id in ids] == ["failed", "failed", "completed"]
    assert "may have had effects" in wire.get(ids[0])["statusMessage"]


def test_sigterm_drains_a_stdio_server_and_a_held_call_still_gets_its_result(launch, job):
    client = launch({}, LONGCALL_DRAIN_SECONDS="60")
    with open_call(client, "work", job=job.path) as held:
        next(held)
        client.process.terminate()
        client.request("tools/list", {})
        job.release()
        assert text_of(next_of(held, None)) == "done on test"
    client.process.wait(60)


def test_a_stdio_server_exits_with_its_client_even_with_a_thread_that_will_not_stop(launch, job):
    client = launch(LONGCALL_DRAIN_SECONDS="0.1")
    task_id = client.start("in_thread", job=job.path, heed=False)
    job.wait_for("start")
    client.process.stdin.close()
    client.process.wait(60)
    assert "may have had effects" in launch().ended(task_id)["error"]["message"]
