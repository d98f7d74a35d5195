import os
import warnings
from typing import NoReturn

import pytest


def missing(what: str) -> NoReturn:
    """Skips a test for want of something that could not be installed. Under CI=true, that fails."""
    if os.environ.get("CI") == "true":
        pytest.fail(f"CI must have {what}")
    warnings.warn(f"SKIPPED for want of {what}", stacklevel=2)
    pytest.skip(f"needs {what}")
