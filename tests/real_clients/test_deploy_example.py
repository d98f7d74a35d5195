"""`examples/deploy.py`, unchanged, from every outside client."""

from collections.abc import Callable
from pathlib import Path

import pytest

from tests.real_clients.claude_code import ClaudeCode
from tests.real_clients.lab import SHORT_HOLD, Lab
from tests.real_clients.library_clients import LIBRARIES, LibraryClient
from tests.real_clients.mock_model import prompt_to_call
from tests.support.tools import ROOT
from tests.support.wire import Json, accept, text_of

pytestmark = pytest.mark.timeout(600)  # the first test may have to install its client

PROMPT = prompt_to_call("deploy", version="v7")
WHERE, APPROVAL = "Where should v7 go", "Deploy v7 to production"
UNATTENDED = {"DEPLOY_TARGET": "staging", "DEPLOY_APPROVED": "staging"}


@pytest.fixture
def example(tmp_path: Path) -> Json:
    return {"file": ROOT / "examples" / "deploy.py", "DEPLOY_ROOT": str(tmp_path / "deployed")}


def switched_targets(example: Json) -> list[str]:
    """The target of every switch that was made, each of which must now hold the release."""
    root = Path(example["DEPLOY_ROOT"])
    history = (root / "history.log").read_text().splitlines() if (root / "history.log").exists() else []
    targets = [line.split()[0] for line in history]
    assert {link.name for link in root.iterdir() if link.is_symlink()} == set(targets)
    assert all((root / target).resolve().name.startswith("v7-") for target in targets)
    return targets


def assert_no_question_reached(claude: ClaudeCode) -> None:
    assert not claude.model.saw(WHERE)
    assert not claude.model.saw(APPROVAL)


@pytest.mark.parametrize("library", LIBRARIES)
def test_library_deploys_only_with_approval(library: str, connect: Callable[..., LibraryClient], example: Json) -> None:
    client = connect(library, **example)
    refused = client.call_to_the_end("deploy", {"version": "v7"}, [accept(target="production"), accept(ok=False)])
    assert text_of(refused) == "v7 was not deployed: it was not approved"
    assert switched_targets(example) == []

    approved = client.call_to_the_end("deploy", {"version": "v7"}, [accept(target="production"), accept(ok=True)])
    assert text_of(approved) == "deployed v7 to production"
    assert [question["message"] for question in client.questions] == [f"{WHERE}?", f"{APPROVAL}?"] * 2
    assert switched_targets(example) == ["production"]


def test_terminal_deploys_once_a_person_approves(claude: ClaudeCode, lab: Lab, example: Json) -> None:
    screen = claude.terminal(lab.entry(**example), PROMPT)
    screen.choose(WHERE, "production")
    screen.tick(APPROVAL)

    claude.model.reads("deployed v7 to production")
    assert switched_targets(example) == ["production"]
    assert_no_question_reached(claude)


def test_stream_json_deploys_nothing_unasked(claude: ClaudeCode, lab: Lab, example: Json) -> None:
    stream = claude.stream_json(lab.entry(**example, DEPLOY_TARGET="production"), PROMPT)

    assert stream.until(subtype="task_notification")["status"] == "stopped"
    assert lab.server.wire().ended(claude.task_id())["status"] == "cancelled"
    assert switched_targets(example) == []
    assert_no_question_reached(claude)


def test_stream_json_deploys_what_the_settings_approve(claude: ClaudeCode, lab: Lab, example: Json) -> None:
    claude.stream_json(lab.entry(**example, **UNATTENDED), PROMPT)

    claude.model.reads("deployed v7 to staging")
    assert switched_targets(example) == ["staging"]


def test_one_shot_deploys_nothing_unasked(claude: ClaudeCode, lab: Lab, example: Json) -> None:
    assert claude.one_shot(lab.entry(**example, DEPLOY_TARGET="production"), PROMPT).wait(90) == 0

    assert claude.model.saw("v7 was not deployed: it was not approved")
    assert switched_targets(example) == []
    assert_no_question_reached(claude)


def test_one_shot_waits_out_a_deploy_that_the_settings_approve(claude: ClaudeCode, lab: Lab, example: Json) -> None:
    server = lab.entry(**example, **UNATTENDED, **SHORT_HOLD, DEPLOY_SECONDS="3")
    assert claude.one_shot(server, PROMPT).wait(90) == 0

    assert claude.model.saw("deployed v7 to staging")
    assert claude.model.calls[:2] == ["deploy", "task_wait"]
    assert switched_targets(example) == ["staging"]
