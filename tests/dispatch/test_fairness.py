import pytest

from tests.support.process import WorkerProcess
from tests.support.wire import text_of

APP = """
import asyncio
from pathlib import Path

from mcp.server.auth.provider import AccessToken
from mcp.server.auth.settings import AuthSettings

import longcall


class NameAsToken:
    async def verify_token(self, token):
        return AccessToken(token="t" * 20, client_id="tests", scopes=[], subject=token)


auth = AuthSettings(issuer_url="http://127.0.0.1", resource_server_url=None)
server = longcall.TaskServer("fair", auth=auth, token_verifier=NameAsToken(), max_running=10)
order = []


@server.task()
async def work(seconds: float) -> str:
    await asyncio.sleep(seconds)
    return "done"


@server.task(concurrency=1)
async def in_turn() -> int:
    while not Path("go").exists():
        await asyncio.sleep(0.02)
    order.append(longcall.caller().subject)
    return len(order)
"""


@pytest.fixture
def worker(tmp_path):
    yield (process := WorkerProcess(tmp_path / "fair.py", tmp_path))
    process.kill()


def users(serve, tmp_path, *options):
    (tmp_path / "fair.py").write_text(APP)
    server = serve(tmp_path / "fair.py", *options)
    return [server.wire(headers={"Authorization": f"Bearer {name}"}) for name in ("flooder", "other")]


def test_a_flood_of_long_tasks_leaves_room_for_another_owner(serve, tmp_path):
    flooder, other = users(serve, tmp_path)
    flood = [flooder.start("work", seconds=3600) for _ in range(80)]

    assert text_of(other.ended(other.start("work", seconds=0))) == "done"
    assert sum(flooder.get(each)["statusMessage"] == "Running" for each in flood) == 9


def test_another_owner_does_not_queue_behind_the_whole_flood(serve, tmp_path):
    flooder, other = users(serve, tmp_path)
    flood = [flooder.start("in_turn") for _ in range(80)]
    late = other.start("in_turn")
    (tmp_path / "go").touch()

    assert int(text_of(other.ended(late))) <= 5
    places = [int(text_of(flooder.ended(each))) for each in flood]
    assert places == sorted(places)


def test_a_worker_finds_other_owners_behind_a_flood_that_a_server_took(serve, tmp_path, worker):
    flooder, other = users(serve, tmp_path, "--no-worker")
    flood = [flooder.start("work", seconds=3600) for _ in range(600)]
    before_the_worker = other.start("work", seconds=0)
    worker.start()

    assert text_of(other.ended(before_the_worker)) == "done"
    assert text_of(other.ended(other.start("work", seconds=0))) == "done"
    assert sum(flooder.get(each)["statusMessage"] == "Running" for each in flood) == 9
