"""Short runs of the rig. `python -m tests.faults --help` tells how to make long ones."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.faults import rig
from tests.faults.checker import CHECKS, violations
from tests.faults.forgeries import FORGERIES, one_release
from tests.support.databases import Postgres, Redis
from tests.support.skips import missing

pytestmark = pytest.mark.timeout(420)


def assert_kept_under_pressure(history):
    assert violations(history) == []
    assert rig.summary(history)["steps run again by a later runner"] > 0


def broken_promises(history):
    return {violation.promise for violation in violations(history)}


@pytest.fixture(scope="module")
def on_sqlite(tmp_path_factory):
    return rig.run(tmp_path_factory.mktemp("rig"), seed=1, kills=4, faults=["clock"])


def test_one_server_on_sqlite_under_200_workflows(on_sqlite):
    assert_kept_under_pressure(on_sqlite)


def test_each_check_notices_a_history_that_breaks_its_promise(on_sqlite):
    assert {check.__name__ for check in CHECKS} < {promise for promise, _ in FORGERIES}
    for promise, forge in FORGERIES:
        forge(history := one_release(on_sqlite))
        assert promise in broken_promises(history), forge.__name__


@pytest.mark.parametrize("kind", [Postgres, Redis])
def test_two_replicas_and_two_workers_on_a_database_that_restarts(tmp_path, kind):
    with kind() as database:
        faults = ["store", "freeze", "clock"]
        history = rig.run(tmp_path, seed=2, kills=3, store=database, replicas=2, workers=2, clients=60, faults=faults)
    assert_kept_under_pressure(history)


@pytest.mark.parametrize("store", ["sqlite", "postgres", "redis"])
def test_a_full_disk_refuses_writes_and_loses_nothing(tmp_path, store):
    """In a process of its own, since the rig never leaves its mount namespace."""
    options = f"--store {store} --seed 5 --kills 0 --clients 40 --faults disk".split()
    command = [sys.executable, "-m", "tests.faults", *options, "--folder", tmp_path]
    run = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True)
    if run.stderr.startswith("The disk fault needs"):
        missing(f"a tmpfs of its own. {run.stderr}")
    assert run.returncode == 0, run.stdout + run.stderr
    assert int(re.search(r"writes refused on a full disk: (\d+)", run.stdout)[1]) > 0


def test_the_checker_notices_broken_fencing(tmp_path):
    history = rig.run(tmp_path, seed=3, kills=0, workers=2, clients=80, faults=["freeze"], breakage="fencing")
    assert {"one_runner", "no_silent_repeat"} & broken_promises(history)


def test_the_checker_notices_a_reply_before_its_commit(tmp_path):
    history = rig.run(tmp_path, seed=4, kills=3, clients=80, faults=[], breakage="commit")
    assert "acknowledged_means_stored" in broken_promises(history)
