"""Claude Code itself, against a mock model: in the terminal, through stream-json, and one-shot."""

from collections.abc import Iterator

import pytest

from tests.real_clients.claude_code import ClaudeCode
from tests.real_clients.lab import (
    CRATE_QUESTION,
    GATE_QUESTION,
    NICKNAME,
    NICKNAME_QUESTION,
    PAGE,
    PAGE_QUESTION,
    PRIVATE_WORDS,
    SHORT_HOLD,
    Lab,
)
from tests.real_clients.mock_model import prompt_to_call
from tests.real_clients.terminal import ESCAPE
from tests.support.wire import eventually

pytestmark = pytest.mark.timeout(600)  # the first test may have to install Claude Code

BAKE = prompt_to_call("bake", kind="rye")


@pytest.fixture(autouse=True)
def no_question_or_answer_reaches_the_model(claude: ClaudeCode) -> Iterator[None]:
    yield
    assert claude.model.calls, "the model took no part"
    assert [word for word in PRIVATE_WORDS if claude.model.saw(word)] == []


def test_terminal_form_outlives_a_server_restart(claude: ClaudeCode, lab: Lab) -> None:
    screen = claude.terminal(lab.entry(), prompt_to_call("launch"))
    screen.shows(GATE_QUESTION)
    lab.server.restart()
    screen.tick(GATE_QUESTION)

    assert "<status>completed</status>" in claude.model.reads("reached orbit")
    assert lab.effects == ["reserved", "lifted off", "released"]


def test_terminal_asks_a_form_and_a_url_question(claude: ClaudeCode, lab: Lab) -> None:
    screen = claude.terminal(lab.entry(), prompt_to_call("enrol"))
    screen.type_answer(NICKNAME_QUESTION, NICKNAME)
    screen.shows(PAGE)
    screen.say_page_is_done(PAGE_QUESTION)

    assert "<status>completed</status>" in claude.model.reads("enrolment over")
    assert lab.effects == ["enrolling", f"nickname {NICKNAME}", "page accept"]


def test_terminal_decline_approves_nothing(claude: ClaudeCode, lab: Lab) -> None:
    screen = claude.terminal(lab.entry(), prompt_to_call("launch"))
    screen.decline(GATE_QUESTION)

    claude.model.reads("stayed on the ground")
    assert lab.effects == ["reserved", "released"]


def test_terminal_lists_a_task_with_its_status_and_cancels_it(claude: ClaudeCode, lab: Lab) -> None:
    screen = claude.terminal(lab.entry(), BAKE)
    task_id = claude.task_id()
    screen.shows("Noted")
    screen.say("/tasks")
    screen.shows(rf"Server task:\s+{task_id}")
    screen.shows("heating the oven")
    screen.press("x")

    assert lab.server.wire().ended(task_id)["status"] == "cancelled"
    assert lab.effects == ["baking", "interrupted"]


@pytest.mark.parametrize("transport", ["http", "stdio"])
def test_terminal_continue_delivers_a_result_that_came_after_exit(claude: ClaudeCode, lab: Lab, transport: str) -> None:
    server = lab.entry(transport)
    screen = claude.terminal(server, BAKE)
    lab.reaches("baking")
    screen.shows("Noted")
    screen.exit()

    lab.finish_baking()
    lab.reaches("baked")
    assert not claude.model.saw("fresh rye")
    claude.terminal_continued(server)
    assert "<status>completed</status>" in claude.model.reads("fresh rye")
    assert lab.effects == ["baking", "baked"]


@pytest.mark.parametrize("transport", ["http", "stdio"])
def test_terminal_continue_reopens_a_postponed_form(claude: ClaudeCode, lab: Lab, transport: str) -> None:
    server = lab.entry(transport)
    screen = claude.terminal(server, prompt_to_call("launch"))
    screen.shows(GATE_QUESTION)
    screen.press(ESCAPE)
    screen.hides(GATE_QUESTION)
    screen.exit()
    assert lab.effects == ["reserved"]

    claude.terminal_continued(server).tick(GATE_QUESTION)
    claude.model.reads("reached orbit")
    assert lab.effects == ["reserved", "lifted off", "released"]


def test_terminal_takes_16_open_questions_and_the_17th_after_continue(claude: ClaudeCode, lab: Lab) -> None:
    """One session shows no more than 16 questions of a task, however long that runs."""
    server = lab.entry()
    screen = claude.terminal(server, prompt_to_call("inspect", crates=17))
    for _ in range(16):
        screen.tick(screen.shows(rf"{CRATE_QUESTION} \d+ ")[0])
    eventually(lambda: len(lab.server.wire().questions(claude.task_id())) == 1)
    lab.server.wire().says(claude.task_id(), "restart the client")
    screen.exit()

    claude.terminal_continued(server).tick(CRATE_QUESTION)
    claude.model.reads("17 passed inspection")


def test_terminal_shows_the_longest_url_that_a_task_may_send(claude: ClaudeCode, lab: Lab) -> None:
    screen = claude.terminal(lab.entry(), prompt_to_call("sign", url_length=8000))
    screen.shows("wants to open a URL")


@pytest.mark.parametrize(("mebibytes", "words"), [(15.5, "<status>completed</status>"), (17, "It is kept whole")])
def test_stream_json_gets_a_large_result_or_links_to_it(
    claude: ClaudeCode, lab: Lab, mebibytes: float, words: str
) -> None:
    claude.stream_json(lab.entry(), prompt_to_call("dump", mebibytes=mebibytes))
    assert words in claude.model.reads("<task-id>")


@pytest.mark.parametrize("transport", ["http", "stdio"])
def test_stream_json_follows_a_task(claude: ClaudeCode, lab: Lab, transport: str) -> None:
    stream = claude.stream_json(lab.entry(transport), BAKE)
    stream.until(subtype="task_started")
    lab.finish_baking()

    assert stream.until(subtype="task_notification")["status"] == "completed"
    claude.model.reads("fresh rye")
    assert claude.model.calls == ["bake"]
    assert lab.effects == ["baking", "baked"]


def test_stream_json_hears_that_work_was_lost_in_a_crash(claude: ClaudeCode, lab: Lab) -> None:
    """Claude Code would poll an unknown task for ever."""
    stream = claude.stream_json(lab.entry(), BAKE)
    stream.until(subtype="task_started")
    lab.reaches("baking")
    lab.server.restart()

    assert stream.until(subtype="task_notification")["status"] == "failed"
    assert lab.effects == ["baking"]


def test_stream_json_cancels_at_a_question_and_the_clean_up_runs(claude: ClaudeCode, lab: Lab) -> None:
    stream = claude.stream_json(lab.entry(), prompt_to_call("launch"))

    assert stream.until(subtype="task_notification")["status"] == "stopped"
    assert lab.server.wire().ended(claude.task_id())["status"] == "cancelled"
    assert lab.effects == ["reserved", "released"]


@pytest.mark.parametrize("transport", ["http", "stdio"])
def test_one_shot_completes_a_long_job_through_the_waiting_tool(claude: ClaudeCode, lab: Lab, transport: str) -> None:
    run = claude.one_shot(lab.entry(transport, **SHORT_HOLD), BAKE)
    eventually(lambda: claude.model.calls.count("task_wait") >= 2)
    lab.finish_baking()

    assert run.wait(60) == 0
    assert claude.model.saw("fresh rye")
    assert claude.model.calls.count("bake") == 1
    assert lab.effects == ["baking", "baked"]


def test_one_shot_dismisses_a_question_and_approves_nothing(claude: ClaudeCode, lab: Lab) -> None:
    assert claude.one_shot(lab.entry(), prompt_to_call("launch")).wait(90) == 0
    assert claude.model.saw("stayed on the ground")
    assert lab.effects == ["reserved", "released"]
