import signal
import subprocess
import sys
import urllib.request
from pathlib import Path

import pytest

from longcall.server import outliving
from tests.outliving.stdio_client import StdioClient, is_gone
from tests.support.process import LONGCALL
from tests.support.wire import accept, eventually, text_of

APP = str(Path(__file__).with_name("builder.py"))
SERVE, RUN = [*LONGCALL, "serve", APP, "--stdio"], [sys.executable, APP]
HASTY = {"LONGCALL_DRAIN_SECONDS": "0"}
DEPARTURES = {
    "end of input": StdioClient.close,
    "terminal closed": lambda client: client.signal_group(signal.SIGHUP),
    "interrupt": lambda client: client.signal_group(signal.SIGINT),
    "terminate": lambda client: client.signal_group(signal.SIGTERM),
    "whole tree killed": StdioClient.kill_tree,
}


def server_pid(client: StdioClient) -> int:
    return int(text_of(client.call("pid")))


def stays_because(words: str) -> outliving.LeftRunning:
    return eventually(lambda: [each for each in outliving.left_running() if words in each.reason])[0]


def start_build(client: StdioClient, folder: Path) -> str:
    task_id = client.start("build")
    eventually(lambda: (folder / "shell").exists() and (folder / "shell").read_text())
    return task_id


@pytest.mark.parametrize(("command", "how"), [*((SERVE, how) for how in DEPARTURES), (RUN, "whole tree killed")])
def test_a_build_goes_on_without_its_client_and_nothing_lingers(launch, tmp_path, command, how):
    client = launch(command)
    pid, task_id = server_pid(client), start_build(client, tmp_path)
    DEPARTURES[how](client)

    left = stays_because(f"task {task_id} (build) is running")
    assert (left.pid, left.server, left.folder) == (pid, "builder", str(tmp_path))
    log = Path(left.log_file)
    eventually(lambda: log.exists() and "out\nerr\n" in log.read_text())  # the build writes on, with no SIGPIPE
    (tmp_path / "go").touch()
    eventually(lambda: is_gone(pid))

    assert outliving.left_running() == []
    assert "a print after the build" in log.read_text()
    assert log.stat().st_mode & 0o077 == 0
    assert (tmp_path / f"closed-{pid}").exists()
    assert (tmp_path / "builds").read_text() == "started\n"
    if how == "whole tree killed":
        assert text_of(launch(command).get(task_id)) == "built"


@pytest.mark.parametrize("command", [SERVE, RUN])
def test_stray_output_misses_the_stream_and_an_idle_server_leaves_with_its_client(
    launch, command, private_state_folder
):
    client = launch(command, {"PYTHONUNBUFFERED": ""})
    pid = server_pid(client)
    assert text_of(client.call("echo", text="é" * 500_000)) == "é" * 500_000
    assert client.close() == 0
    eventually(lambda: is_gone(pid))
    assert client.junk == []
    for words in ("printed while loading", "stray print", "stray write"):
        assert words in client.errors
    assert list(private_state_folder.glob("logs/*")) == []


def test_a_call_that_is_sent_just_before_leaving_is_either_done_or_unknown(launch, tmp_path):
    client = launch(SERVE)
    pid = server_pid(client)
    client.begin("tools/call", {"name": "build", "arguments": {}})
    client.close()
    (tmp_path / "go").touch()
    eventually(lambda: is_gone(pid))
    listing = text_of(launch(SERVE).call("task_list"))
    assert "completed" in listing if (tmp_path / "builds").exists() else listing == "No tasks."


def test_coming_back_early_follows_answers_and_cancels_in_the_old_process(launch, tmp_path):
    first = launch(SERVE)
    pid, interview = server_pid(first), first.start("interview")
    release, unwanted = first.start("release", target="a"), first.start("release", target="b")
    first.questions(interview)
    first.close()

    second = launch(SERVE)
    second.answer(interview, accept(name="Ada"))
    assert text_of(second.ended(interview)) == "Ada"
    second.cancel(unwanted)
    assert second.ended(unwanted)["status"] == "cancelled"
    assert not is_gone(pid)

    (tmp_path / "go").touch()  # now only a question is left, so the old process leaves and the new one takes over
    eventually(lambda: is_gone(pid))
    second.answer(release, accept(ok=True))
    assert text_of(second.ended(release)) == "True"


def test_mere_questions_and_events_keep_no_process_and_deadlines_fire_later(launch):
    client = launch(SERVE)
    pid, patient, survey = server_pid(client), client.start("approve", timeout=3600), client.start("survey")
    client.says(client.start("listen"), "Waiting for the event")
    client.questions(patient)
    client.questions(survey)
    hurried = client.start("approve", timeout=1)
    client.close()
    eventually(lambda: is_gone(pid))

    client = launch(SERVE)
    assert text_of(client.ended(hurried)) == "False"
    client.answer(patient, accept(ok=True))
    client.answer(survey, accept(name="Ada"))
    assert [text_of(client.ended(each)) for each in (patient, survey)] == ["True", "Ada"]


def test_it_stays_for_a_sleep_even_behind_a_question(launch, tmp_path):
    client = launch(SERVE)
    pid = server_pid(client)
    client.start("nap", seconds=2)
    client.close()
    eventually(lambda: is_gone(pid))
    assert (tmp_path / "woke").exists()


def test_it_stays_for_a_question_whose_task_would_be_lost(launch):
    client = launch(SERVE)
    client.questions(client.start("interview"))
    client.close()
    stays_because("would fail without this process")


def test_it_stays_for_a_task_queued_behind_another_servers(launch, tmp_path):
    first, second = launch(SERVE), launch(SERVE)
    first.start("release", target="a", ask=False)
    pid, queued = server_pid(second), second.start("release", target="a", ask=False)
    second.says(queued, "same target")
    second.close()
    stays_because("queued behind")
    (tmp_path / "go").touch()
    eventually(lambda: is_gone(pid))
    assert "working" not in text_of(first.call("task_list"))


def test_it_stays_for_an_open_page(launch):
    client = launch(SERVE)
    (question,) = client.questions(client.start("log_in")).values()
    client.close()
    stays_because("has a page open")
    with urllib.request.urlopen(question["params"]["url"]) as page:
        assert page.status == 200


def test_it_stays_for_a_callback(launch, tmp_path):
    client = launch(SERVE)
    pid, task_id = server_pid(client), client.start("call_back")
    client.says(task_id, "Waiting for the event")
    client.close()
    stays_because("waits for a callback")
    request = urllib.request.Request((tmp_path / "url").read_text(), b"7", {"Content-Type": "application/json"})
    urllib.request.urlopen(request).close()
    eventually(lambda: is_gone(pid))
    assert text_of(launch(SERVE).get(task_id)) == "7"


def test_stop_ends_the_server_and_what_it_started(launch, tmp_path):
    client = launch(SERVE, HASTY)
    pid, task_id = server_pid(client), start_build(client, tmp_path)
    client.close()
    outliving.stop(stays_because("is running"))
    assert is_gone(pid)
    assert is_gone(int((tmp_path / "shell").read_text()))
    assert outliving.left_running() == []
    assert "may have had effects" in launch(SERVE).ended(task_id)["statusMessage"]


def test_a_killed_server_is_not_listed(launch):
    client = launch(SERVE)
    client.start("release", target="a")
    client.close()
    subprocess.run(["kill", "-9", str(stays_because("is running").pid)], check=True)
    eventually(lambda: outliving.left_running() == [])


@pytest.mark.parametrize(
    ("command", "variable"),
    [(SERVE, {"LONGCALL_OUTLIVE_CLIENT": "0"}), (SERVE, {"OFF_IN_CODE": "1"}), (RUN, {"EARLY_THREAD": "1"})],
)
def test_it_can_be_off(launch, command, variable):
    client = launch(command, variable | HASTY)
    pid = server_pid(client)
    client.says(client.start("release", target="a"), "Running step")
    assert client.close() == 0
    eventually(lambda: is_gone(pid))
    assert ("will not outlive" in client.errors) == ("EARLY_THREAD" in variable)


@pytest.mark.parametrize(
    ("variable", "words"),
    [({"LONGCALL_OUTLIVE_CLIENT": "maybe"}, "must be 1 or 0"), ({"LONGCALL_STORE": "nonsense://"}, "Error: ")],
)
def test_a_failed_start_reaches_the_client(launch, variable, words):
    client = launch(SERVE, variable)
    assert client.close() == 1
    assert words in client.errors


def test_a_line_past_the_limit_is_refused_by_its_id_and_the_next_is_served(launch):
    client = launch(SERVE, {"LONGCALL_MAX_ARGUMENT_BYTES": "10"})
    call = {"name": "echo", "arguments": {"id": 77, "text": "x" * 2_000_000, "last": {"id": 78}}}
    id_first = client.begin("tools/call", call)
    id_last = client.expect_reply()
    client.send({"method": "tools/call", "params": call, "id": id_last})
    for number in (id_first, id_last):
        assert "max_argument_bytes" in client.reply_to(number)["error"]["message"]
    assert text_of(client.call("echo", text="fine")) == "fine"


def test_files_in_place_of_pipes(tmp_path):
    with open(tmp_path / "out", "w") as out:
        done = subprocess.run(SERVE, cwd=tmp_path, stdin=subprocess.DEVNULL, stdout=out, timeout=60)
    assert done.returncode == 0


def test_the_modules_load_without_posix():
    lacks = "import os, signal, anyio, filelock; del os.fork, os.setsid, os.killpg, signal.SIGHUP, signal.SIGKILL"
    subprocess.run([sys.executable, "-c", f"{lacks}; import longcall.server.stdio"], check=True)
