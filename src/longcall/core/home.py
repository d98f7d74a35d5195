"""Where longcall keeps a user's files."""

import os
from pathlib import Path

from longcall.core.errors import ConfigurationError
from longcall.core.function_hosts import function_host


def expanded(path: Path) -> Path:
    try:
        return path.expanduser()
    except RuntimeError:
        raise ConfigurationError(f"There is no home folder for {path.parts[0]!r:.60}.") from None


def state_folder() -> Path:
    """`LONGCALL_HOME`, or the platform's place for an application's state. It may not exist yet."""
    if chosen := os.environ.get("LONGCALL_HOME"):
        return expanded(Path(chosen))
    if function_host():  # only the temporary folder is writable there
        return Path("/tmp/longcall")
    from platformdirs import user_state_path

    return user_state_path("longcall", appauthor=False)
