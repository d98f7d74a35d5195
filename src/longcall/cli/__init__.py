"""The `longcall` command. Each command imports what it needs when it runs: the SDK takes half a second."""

import sys
from io import TextIOWrapper

from longcall.core.collector import collect_less_often


def main() -> None:
    collect_less_often()
    from longcall.cli.app import app

    if isinstance(sys.stdout, TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a narrow locale must not cost the output
    app()
