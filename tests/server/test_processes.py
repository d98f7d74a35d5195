"""Several processes on one file."""

import os
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

from tests.server.clients import Host, next_of, open_call
from tests.server.support import LAB, error_of, unfinished_id
from tests.support.wire import accept, eventually, text_of


def test_http_servers_answer_cancel_hold_and_dedupe_for_each_other(serve, new_job):
    servers = [serve(LAB), serve(LAB)]
    first, second = (server.wire() for server in servers)
    asking, running, held, keyed = (new_job() for _ in range(4))

    task_id = first.start("deploy", job=asking.path)
    second.answer(task_id, accept(ok=True))
    assert (text_of(second.ended(task_id)), asking.effects) == ("deployed", ["build", "deploy"])

    task_id = first.start("work", job=running.path)
    second.says(task_id, "halfway")
    second.cancel(task_id)
    assert (second.ended(task_id)["status"], running.effects) == ("cancelled", ["start", "clean up"])

    for server in servers:
        with open_call(server.wire(capabilities={}), "work", job=held.path) as messages:
            next(messages)
            time.sleep(0.3)
            if server is servers[1]:
                held.release()
                assert text_of(next_of(messages, None)) == "done on test"
    assert held.effects == ["start", "end"]

    with ThreadPoolExecutor(8) as pool:
        assert len(set(pool.map(lambda each: each.start("deduped", job=keyed.path, tag="k"), [first, second] * 4))) == 1


def test_http_servers_share_a_backlog_run_each_task_once_and_keep_a_lane_single(serve, new_job):
    clients = [serve(LAB, LONGCALL_MAX_RUNNING="2", LAB_STAGE=stage).wire() for stage in "ab"]
    jobs, lane = [new_job() for _ in range(30)], new_job()
    ids = [clients[0].start("work", job=job.path) for job in jobs]
    for job in jobs[:4]:
        job.wait_for("start")
    ids += [client.start("in_lane", job=lane.path, tag="one") for client in clients * 5]
    for job in (*jobs, lane):
        job.release()
    assert {text_of(clients[1].ended(task_id)) for task_id in ids} == {"done on a", "done on b"}
    assert [job.effects for job in jobs] == [["start", "end"]] * 30
    assert lane.effects == ["start", "end"] * 10


def test_servers_with_different_names_do_not_see_each_other(serve, job):
    first = serve(LAB)
    task_id = first.wire().start("repeatable", job=job.path)
    job.wait_for("start")
    first.kill()
    other = serve(LAB, LAB_NAME="other").wire()
    assert error_of(other.get, task_id)["code"] == -32602
    other.ended(other.start("echo", text="hi"))
    assert job.effects == ["start"]


def test_a_stdio_server_takes_anothers_task_only_once_that_has_gone_and_its_own_client_asks(launch, new_job):
    staging, production = (launch(LAB_STAGE=stage, LONGCALL_MAX_RUNNING="1") for stage in ("staging", "production"))
    running, queued = new_job(), new_job()
    ids = [staging.start("repeatable", job=job.path) for job in (running, queued)]
    running.wait_for("start")
    assert "Queued" in production.get(ids[1])["statusMessage"]
    production.ended(production.start("echo", text="hi"))
    assert queued.effects == []

    staging.kill()
    eventually(lambda: "its server has gone" in text_of(production.call("task_list")))
    production.ended(production.start("echo", text="hi"))
    assert (running.effects, queued.effects) == (["start"], [])

    running.release(), queued.release()
    successor = launch(LAB_STAGE="staging")
    assert [text_of(successor.ended(task_id)) for task_id in ids] == ["done on staging"] * 2


def test_an_equal_call_to_another_stdio_server_is_its_own_work(launch, job):
    clients = [launch({}, LAB_STAGE=stage, LONGCALL_HOLD_SECONDS="0.1") for stage in ("staging", "production")]
    ids = [unfinished_id(client.call("work", job=job.path)) for client in clients]
    job.release()
    replies = [text_of(Host(client).wait(task_id)) for client, task_id in zip(clients, ids, strict=True)]
    assert replies == ["done on staging", "done on production"]


def test_a_task_that_no_process_runs_says_so_and_a_server_whose_port_is_taken_leaves_it_alone(serve, job):
    front = serve(LAB, "--no-worker")
    wire = front.wire()
    wire.says(task_id := wire.start("work", job=job.path), "no worker is running for it")

    second = subprocess.run(front.command[:-1], env=os.environ | front.env, capture_output=True, text=True, timeout=60)
    assert second.returncode != 0
    assert "address already in use" in second.stderr
    assert "no worker is running for it" in wire.get(task_id)["statusMessage"]

    serve(LAB)
    wire.says(task_id, "halfway")
    assert job.effects == ["start"]
