"""Naming a store. Nothing here connects to one."""

import subprocess
import sys
import traceback

import pytest

from longcall.core.errors import ConfigurationError
from longcall.stores import store_at

SECRET = "hunter" + "2"


@pytest.mark.parametrize(
    ("url", "location"),
    [
        (f"postgres://me:{SECRET}@db.example/app?sslmode=require", "postgresql://db.example/app"),
        (f" PostgreSQL://me:{SECRET}%40%2F@a.example:1,[::1]:2/app\n", "postgresql://a.example:1,[::1]:2/app"),
        (f"postgresql:///app?host=/run/postgresql&password={SECRET}", "postgresql:///app"),
        (f"REDISS://default:{SECRET}@cache.example:6379", "rediss://cache.example:6379"),
        (f"redis://:{SECRET}:@cache.example/3?accept_data_loss=True", "redis://cache.example/3"),
    ],
)
def test_the_location_shows_no_password(url: str, location: str) -> None:
    assert store_at(url, "app").location == location


@pytest.mark.parametrize(
    ("url", "words"),
    [
        *[(f"postgresql://me:{SECRET}{mark}{SECRET}@db.example/app", "In a password, write") for mark in "@/?#["],
        (f"redis://me:12/{SECRET}@cache.example", "In a password, write"),
        (f"redis://me:{SECRET}", "is not of the form"),
        (f"postgresql+asyncpg://me:{SECRET}@db.example", r"postgresql\+asyncpg:// is not a kind of store"),
        (f"host=db.example password={SECRET}", "must be a URL"),
        (f"redis://:{SECRET}@cache.example/tasks", "database's number"),
        (f"redis://:{SECRET}@cache.example?colour=red", "colour"),
        (f"redis://:{SECRET}@cache.example:99999", "out of range"),
        (f"redis://:{SECRET}@cache.example?accept_data_loss=1", "true or false"),
        (f"redis://:{SECRET}@cache.example?timeout_seconds=soon", "must be a number"),
        (f"postgresql://me:{SECRET}@db.example?timeout_seconds=0", "above 0"),
        ("sqlite:///:memory:", "must be a file"),
        ("sqlite://tasks.db", "must be a file"),
    ],
)
def test_a_wrong_url_is_explained_without_being_repeated(url: str, words: str) -> None:
    with pytest.raises(ConfigurationError, match=words) as refusal:
        store_at(url, "app")
    assert SECRET not in "".join(traceback.format_exception(refusal.value))


@pytest.mark.parametrize(("extra", "module"), [("postgres", "asyncpg"), ("redis", "redis")])
def test_a_missing_extra_is_named_and_needed_only_by_its_store(extra: str, module: str) -> None:
    code = (
        f"import sys; sys.modules[{module!r}] = None; from longcall.stores import store_at;"
        f"print(store_at('sqlite:///x.db', 'app').namespace); store_at('{extra}://db.example', 'app')"
    )
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert done.stdout == "app\n"
    assert done.stderr.endswith(f"needs the {extra} extra: pip install 'longcall[{extra}]'\n")
