"""What the commands make of words, files and addresses."""

import json
import sys
import time
import unicodedata
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from mcp_types import Tool

from longcall.cli.arguments import read_arguments
from longcall.cli.handles import KEEP_SECONDS, LOST, Origin, SavedHandle, find_handle, saved_handles, short_id
from longcall.cli.links import inspect_link
from longcall.cli.targets import resolve, resolve_saved
from longcall.client import HttpServer, StdioServer
from longcall.core.errors import ConfigurationError
from longcall.core.plaintext import plain

FIELDS = {
    "count": {"type": "integer"},
    "ratio": {"type": "number"},
    "loud": {"type": "boolean"},
    "label": {"type": "string"},
    "either": {"type": ["string", "integer", "boolean"]},
    "tags": {"anyOf": [{"type": "array", "items": {"type": "string"}}, {"type": "null"}]},
    "ports": {"type": "array", "items": {"type": "integer"}},
    "size": {"$ref": "#/$defs/Size"},
    "place": {"type": "object"},
    "any": {},
}
TOOL = Tool(name="t", input_schema={"type": "object", "properties": FIELDS, "$defs": {"Size": {"enum": ["S", 2]}}})


@pytest.mark.parametrize(
    ("words", "arguments"),
    [
        (["count=-3", "ratio=1e3", "loud=No"], {"count": -3, "ratio": 1000.0, "loud": False}),
        (["label=007"], {"label": "007"}),
        (["label=null"], {"label": "null"}),
        (["label= a=b {c} "], {"label": " a=b {c} "}),
        (["either=7"], {"either": 7}),
        (["either=007"], {"either": "007"}),
        (["either=no"], {"either": "no"}),
        (["tags=a,b"], {"tags": ["a,b"]}),
        (["tags=1", "tags=b", "ports=80"], {"tags": ["1", "b"], "ports": [80]}),
        (['tags=["a"]', 'place={"x": 1}'], {"tags": ["a"], "place": {"x": 1}}),
        (["tags=null", "size=s"], {"tags": None, "size": "S"}),
        (["size=2", "any=[1]"], {"size": 2, "any": [1]}),
        (['{"count": 1, "label": "x"}', 'either:="7"', "count=2"], {"count": 2, "label": "x", "either": "7"}),
        (["count:=2", '{"count": 1}'], {"count": 2}),
    ],
)
def test_arguments_are_typed_by_the_schema(words: list[str], arguments: dict) -> None:
    assert json.dumps(read_arguments(TOOL, words), sort_keys=True) == json.dumps(arguments, sort_keys=True)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["count=1.5"], "count must be a whole number"),
        (["ratio=1,5"], "with a point for decimals"),
        (["ratio=nan"], "must be a number"),
        (["loud=maybe"], "true or false"),
        (["size=XL"], "one of: S, 2"),
        (["lable=x"], "Did you mean label?"),
        (["count"], "not name=value"),
        (["count=1", "count=2"], "more than once"),
        (["count:=1", "count:=2"], "more than once"),
        (["tags=a", 'tags:=["b"]'], "more than once"),
        (['tags:=["b"]', "tags=a"], "more than once"),
        (["tags=[a"], "a list in JSON"),
        (["{oops}"], "line 1, column 2"),
        (["@absent.json"], "Cannot read absent.json"),
        (["@~nobody-at-all/a.json"], "no home folder"),
    ],
)
def test_bad_arguments_are_named(words: list[str], message: str) -> None:
    with pytest.raises(ConfigurationError, match=message):
        read_arguments(TOOL, words)


def test_required_arguments_are_named() -> None:
    with pytest.raises(ConfigurationError, match="t needs count="):
        read_arguments(Tool(name="t", input_schema=TOOL.input_schema | {"required": ["count"]}), [])


def test_each_way_to_name_a_server(tmp_path: Path) -> None:
    (tmp_path / ".mcp.json").write_text('{"mcpServers": {"acme": {"command": "run"}}}')
    below = tmp_path / "below"
    below.mkdir()
    (below / "my app.py").touch()
    assert resolve("acme", cwd=below).server == StdioServer("run", cwd=tmp_path)
    assert resolve("my app.py", cwd=below).server.args[-2:] == (str(below / "my app.py"), "--stdio")
    assert resolve(f"{sys.executable} 'my app.py'", cwd=below).server.args == ("my app.py",)
    assert resolve("http://a.test/mcp", headers=["X-A:  1"]).server == HttpServer("http://a.test/mcp", {"x-a": "1"})
    for named, words in [("acne", "has: acme"), ("gone.py", "no file"), ("a.test:80/mcp", "try http://a.test")]:
        with pytest.raises(ConfigurationError, match=words):
            resolve(named, cwd=below)


@pytest.mark.parametrize("named", ["http://a.test/mcp?token=hush", f"{sys.executable} app.py --token hush"])
def test_a_credential_in_the_servers_name_is_not_saved(named: str) -> None:
    origin = resolve(named).origin
    assert "hush" not in repr(origin)
    with pytest.raises(ConfigurationError, match="Give it again with --server"):
        resolve_saved(origin)


def test_handles_by_prefix(capsys: pytest.CaptureFixture) -> None:
    here, there = Origin("here", "/", "1"), Origin("there", "/", "2")
    ids = ["abcdefgh-1x", "abcdefgh-2x", "../up", "ab"]
    for task_id in ids:
        SavedHandle(task_id, "t", here).save()
    SavedHandle("ab", "t", there).save()
    SavedHandle("old", "t", here, status="completed", changed_at=time.time() - KEEP_SECONDS - 1).save()
    SavedHandle("waiting", "t", here, changed_at=0).save()
    SavedHandle("torn", "t", here).path.write_text("{")

    assert sorted(handle.task_id for handle in saved_handles()) == sorted([*ids, "ab", "waiting"])
    assert "not a readable handle" in capsys.readouterr().err
    assert short_id(ids[0], ids) == "abcdefgh-1"
    assert find_handle("abcdefgh-2", None).task_id == ids[1]
    assert find_handle("..", None).path.stat().st_mode & 0o777 == 0o600
    assert find_handle("ab", "2").origin == there
    for prefix, words in [("abc", "fits 2 tasks"), ("z", "No task"), ("", "No task"), ("ab", "Choose one")]:
        with pytest.raises(ConfigurationError, match=words):
            find_handle(prefix, None)


def test_a_saved_end_is_final() -> None:
    (handle := SavedHandle("a", "t", Origin("here", "/", "1"), status="completed")).save()
    handle.note("working")  # all that `attach` knows until the server replies
    handle.note(LOST, delivered=True)
    assert [(each.status, each.delivered) for each in saved_handles()] == [("completed", True)]


@given(st.text(st.characters() | st.sampled_from("\x1b[]0;m\x07\x9b\\\r\u202e")))
def test_no_control_character_survives(text: str) -> None:
    assert {each for each in plain(text) if unicodedata.category(each) == "Cc" or each == "\u202e"} <= {"\n", "\t"}


def test_ordinary_text_survives() -> None:
    assert plain("naïve 日本語 👩‍💻 [a]\tb\r\n\x1b[1;31mred\x1b[0m") == "naïve 日本語 👩‍💻 [a]\tb\nred"


@pytest.mark.parametrize(
    ("url", "host", "warning"),
    [
        ("https://example.com/a?b=c#d", "example.com", None),
        ("HTTP://localhost:8000/", "localhost", None),
        ("http://example.com/", "example.com", "not encrypted"),
        ("https://xn--bcher-kva.example/", "xn--bcher-kva.example", "punycode (bücher.example)"),
        ("https://bücher.example/", "bücher.example", "punycode (xn--bcher-kva.example)"),
        ("https://bank.example@evil.example/", "evil.example", "The host is evil.example"),
        ("https://evil.example\\@bank.example/", None, "malformed"),
        ("https://bank.example\n.evil.example/", None, "malformed"),
        ("https://%62ank.example/", None, "malformed"),
        ("https://[::1", None, "malformed"),
        ("javascript:alert(1)", None, "Only http and https"),
    ],
)
def test_addresses(url: str, host: str | None, warning: str | None) -> None:
    link = inspect_link(url)
    assert (link.host, link.shown.plain) == (host, url.replace("\n", "\\n"))
    assert [warning in each for each in link.warnings] == ([True] if warning else [])
