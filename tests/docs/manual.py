"""The pages of the manual, and the code in them."""

import re
import textwrap
from pathlib import Path

from tests.support.tools import ROOT

PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted((ROOT / "docs").glob("*.md"))]
FENCE = re.compile(r"^( *)```(\w*)\n(.*?)^\1```$", re.DOTALL | re.MULTILINE)


def blocks(page: Path, language: str) -> list[str]:
    return [textwrap.dedent(code) for _, kind, code in FENCE.findall(page.read_text()) if kind == language]
