"""`streamable_http_app()` under somebody else's uvicorn, stateless and with JSON replies."""

import sys
from pathlib import Path

import pytest

from tests.server.clients import Host, OldHttp, open_call
from tests.server.support import LAB, unfinished_id
from tests.support.process import ServerProcess
from tests.support.wire import accept, text_of


@pytest.fixture(scope="module")
def mounted(tmp_path_factory):
    folder = tmp_path_factory.mktemp("mounted")
    server = ServerProcess(LAB, folder, env={"LONGCALL_HOME": str(folder), "LONGCALL_HOLD_SECONDS": "1"})
    options = ["--app-dir", str(Path(__file__).parents[2]), "--port", str(server.port)]
    server.command = [sys.executable, "-m", "uvicorn", "tests.server.apps.mounted:app", *options]
    yield server.start()
    server.kill()


def test_a_task_asks_and_ends(mounted, job):
    wire = mounted.wire()
    task_id = wire.start("deploy", job=job.path)
    wire.answer(task_id, accept(ok=True))
    assert text_of(wire.ended(task_id)) == "deployed"


def test_an_old_client_that_cannot_be_sent_requests_is_told_that_a_person_must_answer_elsewhere(mounted, job):
    host = Host(OldHttp(mounted.port))
    task_id = unfinished_id(host.call("deploy", job=job.path))
    mounted.wire().questions(task_id)
    assert "a person must answer elsewhere" in text_of(host.call("task_wait", task_id=task_id))
    mounted.wire().answer(task_id, accept(ok=True))
    assert text_of(host.wait(task_id)) == "deployed"


@pytest.mark.parametrize("is_old", [False, True])
def test_a_hang_up_is_noticed_so_that_the_retry_joins(mounted, job, is_old):
    client = OldHttp(mounted.port) if is_old else mounted.wire(capabilities={})
    with open_call(client, "work", timeout=0.4, job=job.path) as messages, pytest.raises(TimeoutError):
        next(messages)
    job.release()
    job.wait_for("end")
    assert text_of(Host(client).retry("work", job=job.path)) == "done on test"
    assert job.effects == ["start", "end"]
