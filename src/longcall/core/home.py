"""Where longcall keeps a user's files."""

import os
from pathlib import Path

from longcall.core.function_hosts import function_host


def state_folder() -> Path:
    """`LONGCALL_HOME`, or the platform's place for an application's state. It may not exist yet."""
    if chosen := os.environ.get("LONGCALL_HOME"):
        return Path(chosen).expanduser()
    if function_host():  # only the temporary folder is writable there
        return Path("/tmp/longcall")
    from platformdirs import user_state_path

    return user_state_path("longcall", appauthor=False)
