from collections.abc import Iterator
from pathlib import Path

import pytest

from tests.fleet.support import Fleet
from tests.stores.fixtures import database, pgbouncer, postgres, redis, relay
from tests.support.databases import PASSWORD, Database

__all__ = ["database", "pgbouncer", "postgres", "redis", "relay"]


@pytest.fixture
def fleet(tmp_path: Path, database: Database) -> Iterator[Fleet]:
    fleet = Fleet(tmp_path, database.url)
    yield fleet
    for member in fleet.members:
        member.kill()
    assert not [member.log for member in fleet.members if PASSWORD in member.log or "Traceback" in member.log]
