"""`call`, `tasks`, `attach` and `cancel`, from a script and from a terminal."""

import json
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from longcall.cli.handles import Origin, SavedHandle
from tests.cli.terminal import CTRL_C, piped
from tests.client.puppet import Puppet
from tests.client.support import LAB, PLAIN
from tests.support.process import ServerProcess, free_port


def listed(*options: str) -> list[dict]:
    return json.loads(piped("tasks", "--json", *options).stdout)


def everything_saved(folder: Path) -> str:
    return "".join(path.read_text(errors="replace") for path in (folder / "client").rglob("*") if path.is_file())


@pytest.mark.parametrize(
    ("words", "code", "stdout", "stderr"),
    [
        (["add", "a=2", "b=3"], 0, "5\n", "Task "),
        (["broken"], 1, "Error executing tool broken: the disk is full\n", "reported an error"),
        (["ad"], 2, "", "Did you mean add?"),
        (["refuse"], 3, "", "no quota (error -32000)"),
        (["ship"], 5, "", 'asked "Ship it?", and there is nobody to ask'),
    ],
)
def test_each_ending_has_its_exit_code(lab: ServerProcess, words: list, code: int, stdout: str, stderr: str) -> None:
    done = piped("call", lab.url, *words)
    assert (done.returncode, done.stdout) == (code, stdout)
    assert stderr in done.stderr
    if code == 5:
        assert [task["status"] for task in listed()] == ["cancelled"]


def test_an_unreachable_server_is_reported_in_json_too() -> None:
    done = piped("call", f"http://127.0.0.1:{free_port()}/mcp", "add", "--json")
    assert done.returncode == json.loads(done.stdout)["exitCode"] == 6
    assert "Cannot reach" in json.loads(done.stdout)["error"]["message"]


def test_json_in_and_out_on_fastmcp(peer: str) -> None:
    report = json.loads(piped("call", peer, "add", "@-", "b=3", "--json", stdin='{"a": 2, "b": 0}').stdout)
    assert (report["status"], report["result"]["structuredContent"]) == ("completed", {"result": 5})


def test_detach_list_cancel_and_attach_by_prefix(lab: ServerProcess) -> None:
    task_id = piped("call", lab.url, "until", "file=never", "--detach").stdout.strip()
    lab.wire().says(task_id, "Looking")
    row = piped("tasks").stdout.splitlines()[1]
    assert row.split()[:2] == [task_id[:8], "working"]
    assert "Looking for never (1/2)" in row
    assert piped("cancel", task_id[:4]).returncode == 0
    assert lab.wire().ended(task_id)["status"] == "cancelled"
    assert piped("attach", task_id[:4]).returncode == 4


def test_over_stdio_a_task_left_waiting_is_answered_from_a_later_terminal(
    terminal, tmp_path: Path, monkeypatch: pytest.MonkeyPatch
) -> None:
    shutil.copy(LAB, "lab.py")
    left = piped("call", "lab.py", "ship", "--leave", "--json")
    report = json.loads(left.stdout)
    assert (left.returncode, report["status"]) == (5, "input_required")

    assert "Waiting for an answer" in listed()[0]["note"]
    with monkeypatch.context() as elsewhere:
        elsewhere.setenv("STAGE", "production")
        assert "other environment variables" in listed()[0]["note"]

    screen = terminal("attach", report["taskId"][:8]).sees("lab.py (lab) asks").sees("Ship it?")
    assert screen.choose("Yes").choose("Send").sees("shipped").exit_code() == 0
    assert (tmp_path / "effects").read_text().split() == ["build", "ship"]


def test_a_closed_terminal_loses_nothing(terminal, lab: ServerProcess) -> None:
    terminal("call", lab.url, "until", "file=later").sees("Looking for later (1/2)").hang_up()
    (lab.folder / "later").touch()
    (task,) = listed("--offline")
    assert piped("attach", task["taskId"]).stdout == "found later\n"


def test_ctrl_c_offers_to_go_on_waiting_or_to_detach(terminal, puppet: Puppet) -> None:
    screen = terminal("call", puppet.url, "work").sees("Task task-1").sees("Working")
    screen.press(CTRL_C).choose("Keep waiting").sees("Working")
    screen.press(CTRL_C).choose("Detach").sees("longcall attach task-1")
    assert screen.exit_code() == 130
    assert puppet.sent("tasks/cancel") == []


def test_ctrl_c_can_cancel_on_fastmcp(terminal, peer: str) -> None:
    screen = terminal("call", peer, "forever").sees("· forever").sees("Working")
    assert screen.press(CTRL_C).choose("Cancel it").sees("was cancelled").exit_code() == 4


def test_ctrl_c_in_a_plain_call_has_nothing_to_detach_from(terminal, plain: str, tmp_path: Path) -> None:
    screen = terminal("call", plain, "until", f"file={tmp_path}/gate", "chatty=yes").sees("still here")
    assert "Detach" not in screen.press(CTRL_C).sees("Keep waiting").text
    assert screen.choose("Cancel it").exit_code() == 4


def test_an_id_goes_only_to_the_configuration_that_made_it(
    puppet: Puppet, private_state_folder: Path, monkeypatch: pytest.MonkeyPatch
) -> None:
    headers = {"Authorization": "Bearer ${TOKEN}", "X-Tenant": "${TENANT:-blue}"}
    entry = {"type": "http", "url": puppet.url, "headers": headers}
    Path(".mcp.json").write_text(json.dumps({"mcpServers": {"acme": entry}}))
    monkeypatch.setenv("TOKEN", "first-token")
    assert piped("call", "acme", "work", "note=private-words", "-d").stdout == "task-1\n"
    assert "first-token" not in everything_saved(private_state_folder)
    assert "private-words" not in everything_saved(private_state_folder)

    puppet.finish()
    puppet.requests.clear()
    monkeypatch.setenv("TENANT", "green")
    refused = piped("attach", "task")
    assert (refused.returncode, puppet.requests) == (2, [])
    assert "configuration is now another" in refused.stderr

    monkeypatch.delenv("TENANT")
    monkeypatch.setenv("TOKEN", "second-token")
    monkeypatch.chdir(private_state_folder)
    assert piped("attach", "task").stdout == "done\n"
    assert {headers["authorization"] for _, _, headers in puppet.requests} == {"Bearer second-token"}


def test_a_lost_task_says_so(puppet: Puppet) -> None:
    puppet.overrides["tools/call"] = lambda params: {"resultType": "task", "taskId": "-xyz", "status": "working"}
    assert "longcall attach -- -xyz" in piped("call", puppet.url, "work", "--detach").stderr
    assert [task["status"] for task in listed()] == ["lost"]
    lost = piped("attach", "-xy")
    assert lost.returncode == 6
    assert "no longer knows task -xyz" in lost.stderr
    assert piped("tasks", "--forget=-x").returncode == 0
    assert listed() == []


def test_a_command_as_server_and_its_escape_codes_stay_off_the_terminal(terminal) -> None:
    command = shlex.join([sys.executable, str(PLAIN)])
    screen = terminal("call", command, "echo", "text=a\x1b]52;c;ZXZpbA==\x07b\x1b[2Jc\x9b31md")
    assert screen.exit_code() == 0
    assert screen.text.endswith("abcd")
    assert not any(code in screen.raw for code in ("\x1b]", "\x1b[2J", "\x9b", "\x07"))


def test_progress_goes_to_stderr_line_by_line_in_a_pipe(puppet: Puppet) -> None:
    command = [sys.executable, "-m", "longcall", "call", puppet.url, "work"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as running:
        assert running.stderr.readline() == "Task task-1 · work\n"
        puppet.set("working", statusMessage="half\x1b[31m\nway")
        assert running.stderr.readline() == "half way\n"
        puppet.finish()
        assert running.communicate() == ("done\n", "")


def imported_by(*words: str) -> set[str]:
    command = [sys.executable, "-X", "importtime", "-m", "longcall", *words]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "typer" in imported
    return imported


@pytest.mark.parametrize("word", ["--help", "tasks"])
def test_quick_commands_import_nothing_slow(word: str) -> None:
    assert not imported_by(word) & {"mcp", "rich", "prompt_toolkit", "anyio"}


@pytest.mark.parametrize(("status", "options"), [("completed", []), ("working", ["--offline"])])
def test_a_list_with_no_server_to_ask_needs_no_sdk(status: str, options: list[str]) -> None:
    SavedHandle("a", "work", Origin("here", "/", "1"), status=status).save()
    assert imported_by("tasks", *options) & {"mcp", "rich", "prompt_toolkit"} == {"rich"}


def test_a_narrow_locale_does_not_cost_the_output(monkeypatch: pytest.MonkeyPatch) -> None:
    SavedHandle("a", "日本", Origin("here", "/", "1"), status="completed").save()
    monkeypatch.setenv("PYTHONIOENCODING", "ascii")
    assert r"\u65e5\u672c" in piped("tasks").stdout
