import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import pytest

from tests.bad_input.target import HttpTarget, StdioTarget, Target
from tests.support.skips import missing


@pytest.fixture(scope="session")
def running(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Callable[[type[Target]], Target]]:
    """One server of each kind, replaced if a test has brought it down."""
    if sys.platform != "linux":
        missing("Linux, to cap another process")
    targets: dict[type[Target], Target] = {}

    def get(kind: type[Target]) -> Target:
        if kind not in targets or targets[kind].server.process.poll() is not None:
            targets[kind] = kind(tmp_path_factory.mktemp("target"))
        return targets[kind]

    yield get
    for each in targets.values():
        each.server.kill()


@contextmanager
def unharmed(target: Target) -> Iterator[Target]:
    """Whatever the test sends, another task stays as it was, and every task can be read and brought to an end."""
    wire = target.wire
    bystander = wire.start("approve")
    question = wire.questions(bystander)
    target.cap()
    try:
        yield target
        assert target.server.process.poll() is None, target.server.log[-3000:]
        assert wire.questions(bystander) == question
        tasks = target.read_back_new_tasks()
        for task_id in tasks:
            wire.cancel(task_id)
        for task_id in tasks:
            wire.ended(task_id)
        assert "MemoryError" not in target.server.log
    except BaseException:
        target.server.kill()
        raise


@pytest.fixture(params=[HttpTarget, StdioTarget], ids=["http", "stdio"])
def target(request: pytest.FixtureRequest, running) -> Iterator[Target]:
    with unharmed(running(request.param)) as target:
        yield target


@pytest.fixture
def http(running) -> Iterator[HttpTarget]:
    with unharmed(running(HttpTarget)) as target:
        yield target
