"""Nothing public is missing from the reference."""

import inspect
import re

import pytest
import typer

import longcall
from longcall import client, testing
from longcall.cli.app import app
from longcall.core.settings import Settings
from longcall.server.options import TaskOptions, ToolOptions
from tests.support.tools import ROOT

ARGUMENTS = inspect.signature(longcall.TaskServer.__init__).parameters.values()
LISTED_IN = {
    "reference.md": [
        *longcall.__all__,
        *(each.name for each in ARGUMENTS if each.kind is each.KEYWORD_ONLY),
        *TaskOptions.__annotations__.keys() - ToolOptions.__annotations__.keys(),
        *(f"flow.{name}" for name in vars(longcall.Workflow) if not name.startswith("_")),
        *typer.main.get_command(app).commands,
    ],
    "operating.md": Settings.names(),
    "client.md": client.__all__,
    "testing.md": testing.__all__,
}


@pytest.mark.parametrize("page", LISTED_IN)
def test_every_public_name_is_on_its_page(page):
    text = (ROOT / "docs" / page).read_text()
    assert [name for name in LISTED_IN[page] if not re.search(rf"`[^`\n]*\b{re.escape(name)}\b", text)] == []
