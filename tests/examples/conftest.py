import runpy
from collections.abc import Callable
from typing import Any

import pytest

from tests.examples.scenarios import EXAMPLES


@pytest.fixture
def example(monkeypatch: pytest.MonkeyPatch) -> Callable[..., dict[str, Any]]:
    """The names that an example defines, when it is loaded into this process with these settings."""

    def load(name: str, **env: str) -> dict[str, Any]:
        for variable, value in env.items():
            monkeypatch.setenv(variable, value)
        return runpy.run_path(str(EXAMPLES / f"{name}.py"), run_name=f"example_{name}")

    return load
