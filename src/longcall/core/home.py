"""Where longcall keeps a user's files."""

import os
from pathlib import Path


def function_host() -> str | None:
    """The serverless host that this process runs on, whose disk does not last."""
    if os.environ.get("VERCEL"):
        return "Vercel"
    return "AWS Lambda" if os.environ.get("AWS_LAMBDA_FUNCTION_NAME") else None


def state_folder() -> Path:
    """`LONGCALL_HOME`, or the platform's place for an application's state. It may not exist yet."""
    if chosen := os.environ.get("LONGCALL_HOME"):
        return Path(chosen).expanduser()
    if function_host():  # only the temporary folder is writable there
        return Path("/tmp/longcall")
    from platformdirs import user_state_path

    return user_state_path("longcall", appauthor=False)
