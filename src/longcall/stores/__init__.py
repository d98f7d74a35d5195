"""Where tasks are kept."""

from pathlib import Path

from longcall.core.errors import ConfigurationError
from longcall.stores.base import Store
from longcall.stores.sqlite import SqliteStore

__all__ = ["Store", "store_at"]


def store_at(url: str, namespace: str) -> Store:
    """The store that a URL names, not yet opened."""
    scheme, separator, _ = url.partition("://")
    path = url.removeprefix("sqlite:///")
    if path != url and path not in ("", ":memory:"):
        return SqliteStore(Path(path), namespace)
    problem = f"{scheme}:// is not a kind of store" if separator and scheme != "sqlite" else "The store must be a file"
    raise ConfigurationError(f"{problem}. Write sqlite:///relative/path.db or sqlite:////absolute/path.db.")
