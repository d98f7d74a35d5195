from collections.abc import Iterator

import pytest

from tests.support.temporal import Temporal


@pytest.fixture(scope="module")
def temporal(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Temporal]:
    server = Temporal(tmp_path_factory.mktemp("temporal")).start()
    yield server
    server.kill()
