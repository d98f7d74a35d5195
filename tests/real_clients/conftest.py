from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

import pytest

from tests.real_clients.claude_code import ClaudeCode, claude_binary
from tests.real_clients.lab import Lab
from tests.real_clients.library_clients import LIBRARIES, LibraryClient
from tests.real_clients.mock_model import MockModel
from tests.support.network import private_network
from tests.support.process import ServerProcess


@pytest.fixture
def lab(serve: Callable[..., ServerProcess], tmp_path: Path, private_state_folder: Path) -> Lab:
    return Lab(serve, tmp_path, private_state_folder)


@pytest.fixture
def connect(lab: Lab, tmp_path: Path) -> Iterator[Callable[..., LibraryClient]]:
    """Starts a server, with `Lab.entry`'s options, and connects one of `LIBRARIES` to it."""
    with ExitStack() as clients:

        def start(name: str, **options: Any) -> LibraryClient:
            library = LIBRARIES[name]
            server = lab.entry(library.transport, **options)
            client = clients.enter_context(closing(LibraryClient(library, tmp_path)))
            assert client.connect(server) == library.protocol
            return client

        yield start


@pytest.fixture
def claude(tmp_path: Path) -> Iterator[ClaudeCode]:
    """From here on, all that the test starts is in a network of its own."""
    binary = claude_binary()
    with private_network(), MockModel() as model, ClaudeCode(binary, tmp_path, model) as claude:
        yield claude
