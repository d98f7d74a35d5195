import re
from pathlib import Path

import pytest

PAGE = Path(__file__).parents[2] / "docs" / "testing.md"
CODE = re.findall(r"```python\n(.*?)```", PAGE.read_text(), re.DOTALL)[0]


@pytest.mark.parametrize("name", re.findall(r"async def (test_\w+)", CODE))
async def test_the_manuals_tests_pass(name):
    page = {"__name__": "manual"}
    exec(CODE, page)
    await page[name]()
