"""Promises 1 to 4 for plain tasks, with processes that are really killed or frozen."""

import signal
import time
from concurrent.futures import ThreadPoolExecutor, wait

from tests.server.support import LAB, locked
from tests.support.wire import accept, eventually, text_of


def test_promise_1_a_handle_an_answer_and_a_cancel_survive_a_kill_right_after_their_reply(serve, new_job):
    server = serve(LAB)
    wire, running, asking, stubborn = server.wire(), new_job(), new_job(), new_job()
    answered = wire.start("repeatable_questions", job=asking.path)
    cancelled = wire.start("in_thread", job=stubborn.path, heed=False)
    stubborn.wait_for("start")
    (key,) = wire.questions(answered)
    with ThreadPoolExecutor() as pool:
        handles = [pool.submit(wire.start, "repeatable", job=running.path) for _ in range(10)]
        wait(
            [*handles, pool.submit(wire.update, answered, {key: accept(text="a")}), pool.submit(wire.cancel, cancelled)]
        )
        server.restart()
    running.release()
    assert {text_of(wire.ended(handle.result())) for handle in handles} == {"done on test"}
    assert wire.ended(cancelled)["status"] == "cancelled"
    assert wire.answer(answered, accept(text="b")) != key
    assert text_of(wire.ended(answered)) == "a b"


def test_promise_1_nothing_is_acknowledged_or_begun_while_it_cannot_be_stored(lab, wire, job):
    answered, cancelled = wire.start("ask_even"), wire.start("ask_even")
    responses = dict.fromkeys(wire.questions(answered), accept(size=2))
    with ThreadPoolExecutor() as pool:
        with locked(lab.store_file):
            replies = [
                pool.submit(wire.start, "work", job=job.path),
                pool.submit(wire.update, answered, responses),
                pool.submit(wire.cancel, cancelled),
            ]
            assert not wait(replies, timeout=0.5).done
            assert job.effects == []
        assert all(reply.result() for reply in replies)


def test_promise_2_of_a_racing_result_and_cancel_one_wins_everywhere_and_for_good(serve, new_job):
    first, second = serve(LAB), serve(LAB)
    ends = {}
    for number in range(20):
        job = new_job()
        task_id = first.wire().start("work", job=job.path)
        job.wait_for("start")
        job.release()
        time.sleep(number * 0.001)
        (first, second)[number % 2].wire().cancel(task_id)
        ends[task_id] = task = second.wire().ended(task_id)
        assert ("result" in task) == (task["status"] == "completed") == ("end" in job.effects)
    first.restart()
    assert {task_id: first.wire().get(task_id) for task_id in ends} == ends


def test_promise_3_a_frozen_runner_loses_its_task_and_what_it_writes_later_is_refused(serve, new_job):
    frozen = serve(LAB, LONGCALL_LEASE_SECONDS="1", LAB_STAGE="frozen")
    finishing, running = new_job(), new_job()
    taken_over = frozen.wire().start("repeatable", job=finishing.path)
    cut_off = frozen.wire().start("work", job=running.path)
    for task_id in (taken_over, cut_off):
        frozen.wire().says(task_id, "halfway")
    other = serve(LAB, LONGCALL_LEASE_SECONDS="1", LAB_STAGE="other").wire()
    with locked(frozen.store_file):  # so that it does not freeze in the middle of a write
        frozen.process.send_signal(signal.SIGSTOP)
    finishing.release()
    ends = [other.ended(taken_over), other.ended(cut_off)]
    assert (text_of(ends[0]), ends[1]["status"]) == ("done on other", "failed")
    frozen.process.send_signal(signal.SIGCONT)
    running.wait_for("clean up")
    assert [frozen.wire().get(taken_over), frozen.wire().get(cut_off)] == ends
    assert text_of(frozen.wire().ended(frozen.wire().start("echo", text="back"))) == "back"


def test_promise_3_a_body_that_blocks_the_loop_for_three_leases_runs_once(serve, job):
    first, second = (serve(LAB, LONGCALL_LEASE_SECONDS="1") for _ in range(2))
    with ThreadPoolExecutor() as pool:
        started = pool.submit(first.wire().start, "blocks_the_loop", job=job.path, seconds=3)
        assert text_of(second.wire().ended(started.result())) == "done"
    assert job.effects == ["start"]


def test_promise_4_a_kill_fails_plain_work_and_repeats_only_what_is_marked_safe(serve, new_job):
    server = serve(LAB)
    wire = server.wire()
    finished = wire.ended(wire.start("echo", text="kept"))
    jobs = {
        tool: new_job() for tool in ("work", "in_thread", "deploy", "repeatable", "read_only", "in_rounds", "single")
    }
    ids = {tool: wire.start(tool, job=job.path) for tool, job in jobs.items()}
    queued = new_job()
    queued_id = wire.start("single", job=queued.path)
    eventually(lambda: all(job.effects for job in jobs.values()))
    wire.questions(ids["deploy"])
    wire.answer(ids["in_rounds"], accept(text="a"))
    open_round = wire.questions(ids["in_rounds"])

    server.restart()
    for job in (*jobs.values(), queued):
        job.release()
    assert wire.get(finished["taskId"]) == finished
    for tool in ("work", "in_thread", "deploy", "single"):
        task = wire.get(ids[tool])
        assert (task["status"], len(jobs[tool].effects)) == ("failed", 1)
        assert "may have had effects" in task["error"]["message"]
    for tool in ("repeatable", "read_only"):
        assert (text_of(wire.ended(ids[tool])), jobs[tool].effects) == ("done on test", ["start", "start", "end"])
    assert (text_of(wire.ended(queued_id)), queued.effects) == ("done on test", ["start", "end"])
    assert wire.questions(ids["in_rounds"]) == open_round
    wire.answer(ids["in_rounds"], accept(text="b"))
    assert text_of(wire.ended(ids["in_rounds"])) == "a b"
    assert jobs["in_rounds"].effects == ["round 0", "round 1", "round 2"]


def test_a_task_that_keeps_killing_its_server_fails_in_the_end(serve, job):
    server = serve(LAB, LONGCALL_MAX_CRASHES="1")
    task_id = server.wire().start("kills_the_server", job=job.path)
    job.release()
    server.process.wait(60)
    task = server.start().wire().get(task_id)
    assert (task["status"], job.effects) == ("failed", ["start"])
    assert "server died" in task["error"]["message"]


def test_a_removed_tool_keeps_its_results_and_its_queued_tasks_say_what_they_lack(serve, new_job):
    server = serve(LAB, LONGCALL_MAX_RUNNING="1")
    wire, done, stuck = server.wire(), new_job(), new_job()
    done.release()
    finished = wire.ended(wire.start("work", job=done.path))
    _, queued = (wire.start("work", job=stuck.path) for _ in range(2))
    server.env["LAB_WORK_NAME"] = "renamed"
    server.restart()
    assert wire.get(finished["taskId"]) == finished
    wire.says(queued, "a server that has the tool 'work'")
    wire.cancel(queued)
    assert wire.ended(queued)["status"] == "cancelled"
