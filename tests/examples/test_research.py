import pytest

from longcall.testing import crash_at_every_step
from tests.examples.scenarios import EXAMPLES
from tests.support.wire import text_of

QUESTION = "Why do the bees swarm?"
REPORT = """# Why do the bees swarm?

2 of 3 documents bear on this.

## notes/hives.TXT

> Bees swarm when a hive is crowded.

## garden.md

> A bee likes lavender."""


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "library" / "notes").mkdir(parents=True)
    for name, text in {
        "garden.md": "Mow the lawn.\n\nA bee likes lavender.\n\nWater daily.",
        "notes/hives.TXT": "\ufeffOpen the hive in May.\r\n\r\nBees swarm when\r\na hive is crowded.",
        "taxes.md": "File by July.",
        "bees.jpg": "bees swarm",
    }.items():
        (tmp_path / "library" / name).write_bytes(text.encode())
    return tmp_path / "library"


def test_the_best_passages_are_reported(serve, folder):
    wire = serve(EXAMPLES / "research.py", RESEARCH_FOLDER=str(folder)).wire()
    assert text_of(wire.ended(wire.start("research", question=QUESTION))) == REPORT


async def test_a_crash_at_any_step_gives_the_same_report(example, folder):
    for box in crash_at_every_step(example("research", RESEARCH_FOLDER=str(folder))["server"]):
        async with box:
            task = await box.run("research", {"question": QUESTION})
            assert (task.text, task.steps) == (REPORT, ["list documents", "read", "read", "read"])
