"""A command and all that it started end with the task, however that ends."""

import os
import signal

import psutil
import pytest

from tests.commands.support import LAB, as_user, is_alive, outcome, read
from tests.support.wire import eventually, text_of


def none_alive(pids):
    return not any(map(is_alive, pids))


@pytest.mark.parametrize(
    ("tool", "manner"), [("run", "stubborn"), ("as_step", "polite"), ("run", "own group"), ("run", "own session")]
)
def test_two_cancels_end_the_shell_and_its_grandchild(wire, build, tool, manner):
    task = wire.start(tool, argv=build.argv(manner))
    pids = build.started()
    wire.cancel(task)
    wire.cancel(task)
    assert wire.ended(task)["status"] == "cancelled"
    assert none_alive(pids)
    assert build.notes("signals") == ["TERM"]
    assert read(wire, f"longcall://tasks/{task}/log").endswith("cleaning up\n[sh was stopped]\n")


def test_a_timeout_is_no_success_though_the_program_exits_with_0(wire):
    script = "trap 'exit 0' TERM; sleep 100 & echo $!; wait"
    result = outcome(wire, "run", argv=script, options={"shell": True, "timeout": 1})["structuredContent"]
    assert result["exit_code"] is None
    assert none_alive(map(int, result["tail"].split()))


@pytest.mark.parametrize(("tool", "options"), [("run_limited", {}), ("as_step", {"timeout": 1})])
def test_the_timeout_of_a_task_or_step_ends_the_command(wire, build, tool, options):
    task = wire.ended(wire.start(tool, argv=build.argv(), **options))
    assert "timeout of 1 s" in str(task)
    assert none_alive(int(pid) for line in build.notes("starts") for pid in line.split())


def test_what_a_command_leaves_behind_is_ended(wire):
    result = outcome(wire, "run", argv="sleep 100 & echo $!", options={"shell": True})["structuredContent"]
    assert result["exit_code"] == 0
    assert not is_alive(int(result["tail"]))


def test_a_daemon_in_a_session_of_its_own_stays_and_holds_nothing_up(wire, build):
    wait_for_it = 'folder=$1; shift; "$@" & until test -e "$folder/starts"; do sleep 0.05; done'
    argv = ["sh", "-c", wait_for_it, "sh", str(build.folder), *build.argv("own session")[4:]]
    assert outcome(wire, "run", argv=argv)["structuredContent"]["exit_code"] == 0
    assert is_alive(build.started()[1])


def test_the_server_ends_a_command_whose_guard_was_killed(wire, build):
    task = wire.start("run", argv=build.argv())
    pids = build.started()
    psutil.Process(pids[0]).parent().kill()
    assert wire.ended(task)["result"]["structuredContent"]["exit_code"] == -9
    assert none_alive(pids)


def test_a_server_that_shuts_down_ends_its_command(serve, build):
    server = serve(LAB, LONGCALL_DRAIN_SECONDS="0")
    as_user(server).start("run", argv=build.argv())
    pids = build.started()
    server.terminate()
    eventually(lambda: none_alive(pids))
    assert build.notes("signals") == ["TERM"]


def test_kill_9_ends_the_command_though_a_fork_of_the_server_lives(serve, build):
    server = serve(LAB)
    as_user(server).start("run", argv=build.argv())
    pids = build.started()
    fork = psutil.Process(int(text_of(as_user(server).call("fork"))))
    try:
        server.kill()
        eventually(lambda: none_alive(pids))
    finally:
        fork.kill()
    assert build.notes("signals") == ["TERM"]  # it could still print, and so clean up


def test_after_kill_9_the_step_runs_again_only_once_the_first_build_is_gone(serve, build):
    first = serve(LAB)
    task = as_user(first).start("as_step", argv=build.argv("stubborn"))
    pids = build.started()
    second = serve(LAB)
    first.kill()
    build.started(2)
    assert none_alive(pids)
    assert (build.notes("overlaps"), build.notes("signals")) == ([], ["TERM"])
    build.finish()
    assert as_user(second).ended(task)["result"]["structuredContent"]["exit_code"] == 0


def test_a_new_task_ends_a_build_that_lost_its_server_and_its_guard(serve, build):
    server = serve(LAB)
    wire = as_user(server)
    task = wire.start("run", argv=build.argv())
    pids = build.started()
    server.process.send_signal(signal.SIGSTOP)
    psutil.Process(pids[0]).parent().kill()
    server.restart()
    assert wire.ended(task)["status"] == "failed"
    assert all(map(is_alive, pids))
    wire.start("run", argv=build.argv())
    build.started(2)
    assert none_alive(pids)
    assert build.notes("overlaps") == []


def test_a_living_server_keeps_its_command_and_a_reused_process_id_is_spared(serve, build, tmp_path):
    as_user(serve(LAB)).start("run", argv=build.argv())
    pids = build.started()
    stale = tmp_path / "tasks.db.files" / "commands" / f"0123456789abcdef-{os.getsid(pids[0])}"
    stale.touch()
    assert outcome(as_user(serve(LAB)), "run", argv=["true"])["structuredContent"]["exit_code"] == 0
    assert all(map(is_alive, pids))
    assert not stale.exists()
