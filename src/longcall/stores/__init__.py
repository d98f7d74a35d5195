"""Where tasks are kept."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from longcall.core.errors import ConfigurationError
from longcall.stores.base import Store
from longcall.stores.sqlite import SqliteStore

__all__ = ["Store", "store_at"]

_FORMS = (
    "sqlite:///relative/path.db, sqlite:////absolute/path.db, postgresql://USER:PASSWORD@HOST/DATABASE, "
    "redis://HOST or rediss://USER:PASSWORD@HOST"
)


def store_at(url: str, namespace: str) -> Store:
    """The store that a URL names, not yet opened. No error repeats the URL, which may hold a password."""
    scheme, separator, rest = url.strip().partition("://")
    match scheme.lower() if separator else "":
        case "sqlite" if rest.startswith("/") and rest not in ("/", "/:memory:"):
            return SqliteStore(Path(rest[1:]), namespace)
        case "sqlite":
            problem = "A SQLite store must be a file"
        case "postgresql" | "postgres":
            with _needing("postgres", "asyncpg"):
                from longcall.stores.postgres import PostgresStore
            return PostgresStore(f"postgresql://{rest}", namespace)
        case "redis" | "rediss" as kind:
            with _needing("redis", "redis"):
                from longcall.stores.redis import RedisStore
            return RedisStore(f"{kind}://{rest}", namespace)
        case other:
            problem = f"{scheme}:// is not a kind of store" if other else "The store must be a URL"
    raise ConfigurationError(f"{problem}. Write {_FORMS}.")


@contextmanager
def _needing(extra: str, module: str) -> Iterator[None]:
    try:
        yield
    except ModuleNotFoundError as error:
        if (error.name or "").partition(".")[0] != module:
            raise
        raise ConfigurationError(f"This store needs the {extra} extra: pip install 'longcall[{extra}]'") from None
