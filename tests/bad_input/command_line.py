"""The `longcall` command in this process, where hundreds of runs cost little."""

import pytest
from typer.main import get_command

from longcall.cli.app import app

NOT_UTF_8 = "\udcff"  # how Python reads such a byte in an argument or a variable
_COMMAND = get_command(app)


def exit_code(*words: str) -> object:
    with pytest.raises(SystemExit) as ending:  # any other exception would show as a traceback
        _COMMAND(words)
    return ending.value.code or 0
