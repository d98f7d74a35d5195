"""The official conformance suite's tasks scenarios, against a real server process."""

import json
import re
import subprocess
from collections.abc import Iterator
from pathlib import Path

import pytest

from tests.support.node import node_command
from tests.support.process import ServerProcess

pytestmark = pytest.mark.timeout(600)  # the first test may have to install Node and the suite

CHECKS = {
    "tasks-lifecycle": 9,
    "tasks-capability-negotiation": 5,
    "tasks-wire-fields": 4,
    "tasks-request-state-removal": 3,
    "tasks-mrtr-input": 4,
    "tasks-request-headers": 5,
    "tasks-dispatch-and-envelope": 9,
    "tasks-required-task-error": 3,
    "tasks-mrtr-composition": 2,
    "tasks-status-notifications": 0,  # the suite itself skips this scenario's one check
}


@pytest.fixture(scope="module")
def server(tmp_path_factory: pytest.TempPathFactory) -> Iterator[ServerProcess]:
    folder = tmp_path_factory.mktemp("conformance")
    process = ServerProcess(Path(__file__).with_name("fixture_server.py"), folder, env={"LONGCALL_HOME": str(folder)})
    yield process.start()
    process.kill()


def conformance(*arguments: str | Path) -> subprocess.CompletedProcess[str]:
    command = [*node_command("conformance"), *arguments]
    return subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True)


def test_the_44_checks_cover_every_tasks_scenario_of_the_suite() -> None:
    listed = re.findall(r"- (tasks-[\w-]+)", conformance("list", "--server").stdout)
    assert set(listed) == set(CHECKS)
    assert sum(CHECKS.values()) == 44


@pytest.mark.parametrize("scenario", CHECKS)
def test_every_check_passes(scenario: str, server: ServerProcess, tmp_path: Path) -> None:
    run = conformance("server", "--url", server.url, "--scenario", scenario, "--output-dir", tmp_path)
    assert run.returncode == 0, run.stdout + run.stderr

    (report,) = tmp_path.rglob("checks.json")
    checks = [check for check in json.loads(report.read_text()) if check["status"] != "SKIPPED"]
    assert [check for check in checks if check["status"] != "SUCCESS"] == []
    assert len(checks) == CHECKS[scenario]
