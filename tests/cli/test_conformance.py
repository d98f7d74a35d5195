"""The official conformance suite's client scenarios on questions, and one on signing in."""

import json
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.node import node_command

pytestmark = pytest.mark.timeout(600)  # the first test may have to install Node and the suite


@pytest.mark.parametrize(
    ("scenario", "way", "least"),
    [
        ("elicitation-sep1034-client-defaults", "library", 5),
        ("elicitation-sep1034-client-defaults", "terminal", 5),
        ("sep-2322-client-request-state", "library", 5),
        ("auth/metadata-default", "terminal", 5),
    ],
)
def test_every_check_passes(scenario: str, way: str, least: int, tmp_path: Path) -> None:
    client = shlex.join([sys.executable, "-m", "tests.cli.conformance_client", way])
    options = ["--command", client, "--scenario", scenario, "--timeout", "170000", "--output-dir", tmp_path]
    command = [*node_command("conformance"), "client", *options]
    run = subprocess.run(
        command, cwd=Path(__file__).parents[2], stdin=subprocess.DEVNULL, capture_output=True, text=True
    )
    assert run.returncode == 0, run.stdout + run.stderr
    (report,) = tmp_path.rglob("checks.json")
    verdicts = [check["status"] for check in json.loads(report.read_text()) if check["status"] != "INFO"]
    assert set(verdicts) == {"SUCCESS"}
    assert len(verdicts) >= least
    assert "Traceback" not in report.with_name("stderr.txt").read_text()
