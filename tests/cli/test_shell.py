"""`longcall shell` in a real pseudo-terminal."""

import re
from pathlib import Path

from tests.cli.terminal import CLEAR_LINE, CTRL_C, CTRL_D, ENTER, TAB, piped
from tests.client.puppet import Puppet, form
from tests.support.process import ServerProcess


def test_results_and_forms_arrive_while_other_tools_are_called(terminal, lab: ServerProcess) -> None:
    shell = terminal("shell", lab.url)
    shell.enter("until file=first").sees("1 running · until: Looking for first")
    shell.enter("add a=two").sees("a must be a whole number")
    shell.at_prompt().press("ad", TAB).sees("lab> add\n").press(" b", TAB).sees("add b=").press("40 a=2", ENTER)
    shell.sees("finished\n42")
    shell.enter("ship").sees("Ship it?").sees("> No")
    (lab.folder / "first").touch()
    shell.press(CTRL_C).sees("/answer brings the question back").sees("found first")
    shell.enter("/answer").choose("Yes").choose("Send").sees("finished\nshipped")

    shell.enter("until file=never").sees("Looking for never")
    shell.enter("/tasks").choose("Cancel until").sees("was cancelled")
    assert len(re.findall(r"^\w{8}  completed", shell.text, re.MULTILINE)) == 3
    assert shell.at_prompt().press(CTRL_D).exit_code() == 0


def test_a_form_waits_until_the_line_is_finished(terminal, puppet: Puppet) -> None:
    shell = terminal("shell", puppet.url).enter("work").sees("Started work task-1")
    shell.at_prompt().press("half a li").sees("half a li")
    puppet.ask(go=form("Ship it?"))
    assert "Ship it?" not in shell.sees("A question is waiting").press("ne").sees("half a line").text
    shell.press(CLEAR_LINE).sees("Ship it?").sees("> No")
    assert puppet.answers() == []


def test_only_a_resumed_shell_picks_up_tasks(terminal, puppet: Puppet, private_state_folder: Path) -> None:
    first = terminal("shell", puppet.url).enter("work note=one").sees("Started work task-1")
    first.enter("work api_key=hunter2").sees("Started work task-2")
    first.enter('wrok {"api_key" : "hunter2"}').sees("Did you mean work?")
    shell_id = re.search(r"shell (\w{6})", first.text)[1]
    assert terminal("shell", puppet.url, "--resume").sees("open in another terminal").exit_code() == 2
    puppet.finish("early", "task-2")
    first.sees("early").at_prompt().press(CTRL_D).sees("--resume").exit_code()
    puppet.finish("made meanwhile")

    for options in (["--fork"], []):
        other = terminal("shell", puppet.url, *options).enter("/tasks").sees("This shell has no tasks")
        other.hang_up()
    resumed = terminal("shell", puppet.url, "--resume", "--id", shell_id).sees("made meanwhile")
    assert "task-2" not in resumed.text
    histories = [path.read_text() for path in private_state_folder.rglob("*.history")]
    assert sum("work note=one" in history for history in histories) == 2
    assert "hunter2" not in "".join(histories)


def test_a_slow_plain_call_becomes_a_local_job(terminal, plain: str, tmp_path: Path) -> None:
    shell = terminal("shell", plain, "--background-after", "0.5")
    shell.enter("greet").sees("Who are you?").sees("Enter next").press("Ada", ENTER).choose("Send").sees("Hello, Ada!")
    shell.at_prompt().press(f"until file={tmp_path}/a", ENTER)
    shell.sees("It is a local job, which ends with this shell")
    shell.at_prompt().press(CTRL_D).sees("Local jobs end with this shell: until").choose("Stay")
    (tmp_path / "a").touch()
    assert shell.sees("finished\nreleased").at_prompt().press(CTRL_D).exit_code() == 0


def test_the_shell_needs_a_terminal(puppet: Puppet) -> None:
    refused = piped("shell", puppet.url)
    assert (refused.returncode, puppet.requests) == (2, [])
