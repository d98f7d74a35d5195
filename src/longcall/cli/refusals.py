import sys
from collections.abc import Iterator
from contextlib import contextmanager

from longcall.core.errors import LongcallError
from longcall.core.plaintext import plain


@contextmanager
def clear_errors() -> Iterator[None]:
    """Ends the command with a refusal's message, and no traceback."""
    try:
        yield
    except LongcallError as error:
        sys.exit(f"Error: {plain(error)}")
