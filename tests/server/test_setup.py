"""A set-up that cannot work, or is unsafe, is refused at once with its cause."""

import pytest

import longcall
from longcall import ConfigurationError, TaskServer
from longcall.cli.serving import load_server

APP = "import longcall\nfirst = longcall.TaskServer('first')\n"


async def tool(key: str) -> str:
    return key


@pytest.mark.parametrize(
    "options",
    [
        {"concurrency": 0},
        {"concurrency": 1.5},
        {"run_timeout": -1},
        {"run_timeout": "5"},
        {"inline_seconds": float("inf")},
        {"dedupe_on": "missing"},
        {"one_per": "missing"},
        {"timeout": 5},
    ],
)
def test_a_bad_option_is_named_and_leaves_the_name_free(options):
    server = TaskServer("bad")
    with pytest.raises(ConfigurationError, match=next(iter(options))):
        server.task(**options)(tool)
    server.task()(tool)


def test_a_decorator_without_parentheses_and_a_name_used_twice_are_refused():
    server = TaskServer("bad")
    with pytest.raises(ConfigurationError, match="parentheses"):
        server.task(tool)
    server.task()(tool)
    with pytest.raises(ConfigurationError, match="already a tool"):
        server.task()(tool)


@pytest.mark.parametrize("header", ["Authorization", "cookie", "X-API-Key", "x-auth-token", "X-Forwarded-Access-Token"])
def test_promise_6_a_credential_cannot_be_a_kept_header(header):
    with pytest.raises(ConfigurationError, match="credential"):
        TaskServer("bad", keep_headers=["x-tenant", header])


@pytest.mark.parametrize("store", ["tasks.db", "sqlite://tasks.db", "sqlite:///:memory:", "mysql://db/tasks"])
async def test_a_store_address_that_cannot_work_says_what_to_write(store):
    with pytest.raises(ConfigurationError, match="sqlite:///"):
        async with TaskServer("bad", store=store).visit():
            pass


def test_beyond_loopback_a_server_needs_accounts_or_an_explicit_choice():
    with pytest.raises(ConfigurationError, match="allow_anonymous"):
        TaskServer("open").streamable_http_app(host="0.0.0.0")
    assert TaskServer("open", allow_anonymous=True).streamable_http_app(host="0.0.0.0").routes


def test_outside_a_task_there_is_no_caller_and_nothing_is_stopping():
    assert longcall.stopping() is False
    with pytest.raises(ConfigurationError, match="only inside"):
        longcall.caller()


@pytest.mark.parametrize(
    ("source", "target", "cause"),
    [
        (APP, "absent.py", "no file"),
        ("", "served_app.py", "no TaskServer"),
        (APP, "served_app.py:second", "no TaskServer named second"),
        (APP + "second = longcall.TaskServer('second')", "served_app.py", "several servers"),
    ],
)
def test_serve_says_why_it_finds_no_server(tmp_path, monkeypatch, source, target, cause):
    monkeypatch.syspath_prepend(tmp_path)  # so that the path is restored afterwards
    (tmp_path / "served_app.py").write_text(source)
    with pytest.raises(ConfigurationError, match=cause):
        load_server(str(tmp_path / target))
