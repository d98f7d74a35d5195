"""Questions in a real pseudo-terminal."""

import sys
from pathlib import Path

import pytest

from tests.cli.terminal import CLEAR_LINE, CTRL_C, DOWN, ENTER, ESCAPE, Terminal
from tests.client.puppet import Puppet, form, link
from tests.support.wire import accept, eventually

COLOURS = [{"const": "#f00", "title": "Red"}, {"const": "#0f0", "title": "Green"}]
EVERY_KIND = {
    "type": "object",
    "required": ["name", "ok"],
    "properties": {
        "name": {"type": "string", "title": "Your name", "description": "As on the badge", "minLength": 2},
        "mail": {"type": "string", "format": "email", "default": "ada@example.com"},
        "site": {"type": "string", "format": "uri"},
        "day": {"type": "string", "format": "date"},
        "moment": {"type": "string", "format": "date-time"},
        "copies": {"type": "integer", "minimum": 1, "maximum": 9, "default": 2},
        "weight": {"anyOf": [{"type": "number"}, {"type": "null"}], "default": None},
        "size": {"type": "string", "enum": ["small", "large"], "default": "large"},
        "colour": {"type": "string", "oneOf": COLOURS},
        "speed": {"type": "string", "enum": ["s", "f"], "enumNames": ["Slow", "Fast"]},
        "toppings": {"type": "array", "maxItems": 1, "items": {"enum": ["ham", "egg"]}, "default": ["egg"]},
        "shades": {"type": "array", "items": {"anyOf": COLOURS}},
        "ok": {"type": "boolean"},
    },
}


@pytest.fixture
def screen(terminal, puppet: Puppet) -> Terminal:
    puppet.push = True
    return terminal("call", puppet.url, "work").sees("Task task-1").sees("Working")


def answer_to(key: str, screen: Terminal, puppet: Puppet) -> dict:
    screen.until(lambda: any(key in answers for answers in puppet.answers()))
    return next(answers[key] for answers in puppet.answers() if key in answers)


def test_every_kind_of_field_with_defaults_validation_and_review(screen: Terminal, puppet: Puppet) -> None:
    puppet.ask(order=form("Fill in the order.", EVERY_KIND))
    screen.sees(f"{puppet.url} (puppet) asks · work task-1").sees("As on the badge")
    screen.press(ENTER).sees("This needs an answer").press("A", ENTER).sees("needs at least 2").press("da", ENTER)
    screen.sees("> ada@example.com").press(ENTER)
    screen.sees("an address such as").press("example", ENTER).sees("valid uri").press(CLEAR_LINE, ENTER)
    screen.sees("a date such as").press("2030-02-30", ENTER).sees("valid date").press(CLEAR_LINE, "2030-02-28", ENTER)
    screen.sees("a time such as").press("2030-02-28T09:00:00Z", ENTER)
    screen.sees("a whole number, 1 to 9").press("0", ENTER).sees("at most 9").press(CLEAR_LINE, "3", ENTER)
    screen.sees("weight  a number").press("1,5", ENTER).sees("with a point").press(CLEAR_LINE, "1.5", ENTER)
    screen.sees("> large").press(ENTER).choose("Green").choose("Fast")
    screen.sees("[x] egg").press(" ", ENTER).sees("at most 1 choice", 2).press(DOWN, " ", ENTER)
    screen.sees("[ ] Red").press(" ", DOWN, " ", ENTER)
    screen.sees("> No").choose("Yes").sees("shades: Red, Green")
    screen.choose("Change an answer").choose("Your name").sees("> Ada").press(" L.", ENTER).sees("Your name: Ada L.")
    assert puppet.answers() == []
    assert answer_to("order", screen.choose("Send"), puppet) == accept(
        name="Ada L.",
        mail="ada@example.com",
        day="2030-02-28",
        moment="2030-02-28T09:00:00Z",
        copies=3,
        weight=1.5,
        size="large",
        colour="#0f0",
        speed="f",
        toppings=["ham"],
        shades=["#f00", "#0f0"],
        ok=True,
    )


def test_only_a_deliberate_yes_is_a_yes(screen: Terminal, puppet: Puppet) -> None:
    screen.press("y", ENTER, ENTER).until(lambda: "y\r\n" in screen.raw)  # typed before any question was there
    puppet.ask(a=form("First?"))
    screen.sees("> No").press(ENTER).choose("Send")
    assert answer_to("a", screen, puppet) == accept(ok=False)

    puppet.ask(b=form("Second?"))
    screen.sees("Second?").sees("> No").press(ESCAPE).choose("Decline")
    assert answer_to("b", screen, puppet) == {"action": "decline"}

    puppet.ask(c=form("Third?"))
    screen.sees("Third?").choose("Yes").sees("Send these answers?").press(ESCAPE)
    assert answer_to("c", screen, puppet) == {"action": "cancel"}

    puppet.ask(d=form("Fourth?", {"type": "object", "properties": {}}))
    screen.sees("Go on?").press(ENTER)
    assert answer_to("d", screen, puppet) == {"action": "decline"}


def test_questions_take_turns_and_a_withdrawn_one_closes(screen: Terminal, puppet: Puppet) -> None:
    puppet.ask(a=form("First?"), b=form("Second?"))
    assert "Second?" not in screen.sees("> No").text
    puppet.ask(b=form("Second?"))
    screen.sees("no longer open").sees("Second?").sees("> No")
    screen.press(CTRL_C).choose("Keep waiting").sees("Second?", 2).sees("> No")
    screen.press(CTRL_C).choose("Cancel it")
    assert screen.exit_code() == 4
    assert puppet.answers() == []


def test_a_secret_gets_a_red_warning_and_escape_codes_are_spelled_out(screen: Terminal, puppet: Puppet) -> None:
    evil, spelled = "\x1b]0;owned\x07\x1b[2J", r"\x1b]0;owned\x07\x1b[2J"
    fields = {
        "api_key": {"type": "string", "description": f"From{evil} settings"},
        "plan": {"type": "string", "title": f"Pl{evil}an", "enum": [f"fr{evil}ee"]},
    }
    puppet.ask(a=form(f"[red]Sign{evil} in", {"type": "object", "properties": fields}))
    screen.sees(f"[red]Sign{spelled} in").sees(f"From{spelled} settings").press("hunter2", ENTER)
    screen.choose(f"fr{spelled}ee").sees(f"Pl{spelled}an: fr{spelled}ee")
    assert screen.style_of("Warning: This form asks for a secret (api_key)").fg == "red"
    assert not any(text in screen.raw for text in ("\x1b]", "\x1b[2J", "hunter2"))


def test_an_address_is_opened_only_on_consent_and_never_fetched(
    terminal, puppet: Puppet, tmp_path: Path, monkeypatch: pytest.MonkeyPatch
) -> None:
    opened = tmp_path / "opened"
    (tmp_path / "browser.py").write_text(f"import sys; print(sys.argv[1], file=open({str(opened)!r}, 'a'))")
    monkeypatch.setenv("BROWSER", f"{sys.executable} {tmp_path / 'browser.py'} %s")
    page = puppet.url.replace("/mcp", "/pay?order=" + "7" * 150)
    screen = terminal("call", puppet.url, "work").sees("Task task-1")

    puppet.ask(a=link("Pay here", page))
    screen.sees("Open this address?")
    assert page in screen.text.replace("\n", "")
    assert screen.style_of(page.removeprefix("http://")[:20]).reverse
    assert answer_to("a", screen.press(ENTER), puppet) == {"action": "decline"}

    puppet.ask(b=link("Run this", "file:///etc/passwd"))
    screen.sees("Only http and https addresses are opened").sees("↑↓ move")
    assert "in the browser" not in screen.text
    assert answer_to("b", screen.press(ENTER), puppet) == {"action": "decline"}
    assert not opened.exists()

    puppet.ask(c=link("Pay here", page))
    assert answer_to("c", screen.choose("Open 127.0.0.1 in the browser"), puppet) == {"action": "accept"}
    assert eventually(lambda: opened.exists() and opened.read_text()) == f"{page}\n"
    assert puppet.pages_fetched == []


def test_a_fastmcp_form(terminal, peer: str) -> None:
    screen = terminal("call", peer, "greet").sees("(peer) asks").sees("Enter next")
    assert screen.press("Ada", ENTER).choose("Send").sees("Hello, Ada!").exit_code() == 0
