import re
from pathlib import Path

import pytest

from tests.cli.terminal import piped


@pytest.fixture(autouse=True)
def quick_steps(monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setenv("LONGCALL_DEMO_STEP_SECONDS", "0.7")


def check_the_story(shown: str) -> None:
    first, second = re.findall(r"Process (\d+)", shown)
    assert f"kill -9 {first}" in shown
    assert re.search(rf"^  build +{first} +{first}\s*$", shown, re.MULTILINE)
    assert re.search(rf"^  check .* {second}\s*$", shown, re.MULTILINE)
    assert "No recorded step ran twice" in shown
    assert not Path(re.search(r"store in\s+(\S+)", shown)[1]).exists()


def test_without_a_terminal_a_script_answers(private_state_folder: Path) -> None:
    done = piped("demo")
    assert (done.returncode, done.stdout) == (0, "2.4.0 is live on 3 of 3 hosts.\n"), done.stderr
    assert "the demo's script answers yes" in done.stderr
    check_the_story(done.stderr)
    assert list(private_state_folder.iterdir()) == []


def test_in_a_terminal_a_person_answers(terminal) -> None:
    screen = terminal("demo").sees("Deploy site-2.4.0.zip to web-1, web-2, web-3?").choose("Yes").choose("Send")
    assert screen.exit_code() == 0
    assert re.search(r"\(\d/5\).*The server does not answer", screen.raw, re.DOTALL)  # on the live status line
    check_the_story(screen.text)


def test_a_no_deploys_nothing(terminal) -> None:
    screen = terminal("demo").choose("No").choose("Send").sees("Not deployed.")
    assert screen.exit_code() == 0
    assert "kill -9" not in screen.text
