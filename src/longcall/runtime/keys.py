"""The keys that seal request state and secrets. They outlive the process, and are kept outside the store."""

import os
import secrets
import tempfile
from contextlib import suppress

from longcall.core.errors import ConfigurationError
from longcall.core.home import state_folder

MIN_KEY_CHARS = 32


def keys() -> list[str]:
    """`LONGCALL_KEY`, else a private file made on first use. Of several (comma-separated), the first seals."""
    path = state_folder() / "key"
    if not (text := os.environ.get("LONGCALL_KEY")) and not path.exists():
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with tempfile.NamedTemporaryFile("w", dir=path.parent) as draft, suppress(FileExistsError):
            draft.write(secrets.token_hex(32))
            draft.flush()
            os.fsync(draft.fileno())
            os.link(draft.name, path)  # appears whole, and only once however many servers start together
    found = (text or path.read_text()).replace(",", " ").split()
    if not found or any(len(key) < MIN_KEY_CHARS for key in found):
        raise ConfigurationError(
            f"Each key in {'LONGCALL_KEY' if text else path} needs at least {MIN_KEY_CHARS} characters. "
            'Make one with: python -c "import secrets; print(secrets.token_hex(32))"'
        )
    return list(dict.fromkeys(found))
