import pytest

from longcall import TaskServer
from longcall.testing import Sandbox
from tests.workflows.props import Effects, Gate


@pytest.fixture
def server(request):
    """Takes settings from `@with_settings(...)`."""
    return TaskServer("workflows", **getattr(request, "param", {}))


@pytest.fixture
async def box(server):
    async with Sandbox(server) as sandbox:
        yield sandbox


@pytest.fixture
def effects():
    return Effects()


@pytest.fixture
def gate():
    gate = Gate()
    yield gate
    gate.open()
