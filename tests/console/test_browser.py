"""The pages in a real Chromium."""

import json
import re
from collections.abc import Callable, Iterator

import pytest
from playwright.sync_api import Browser, Page, expect

from longcall.console.sessions import sign_in_link
from tests.console.browser import chromium
from tests.console.support import DESK, EXAMPLES, QUICK, admin_json, console_of, fingerprint, link_of, wire_of
from tests.support.wire import TASKS, accept, text_of

expect.set_options(timeout=60_000)
MARKUP = "\"'></textarea></title></pre><img src=x id=planted><script>document.title='run'</script>{{7*7}}&amp;"


@pytest.fixture(scope="module")
def browser() -> Iterator[Browser]:
    with chromium() as browser:
        yield browser


@pytest.fixture
def new_page(browser: Browser) -> Iterator[Callable[..., Page]]:
    """Each page has cookies of its own. A script error or a breach of the content policy fails the test."""
    pages, problems = [], []

    def new(**options) -> Page:
        pages.append(page := browser.new_page(**options))
        page.set_default_timeout(60_000)
        page.on("pageerror", problems.append)
        page.on("console", lambda message: "Content Security" in message.text and problems.append(message.text))
        return page

    yield new
    for page in pages:
        page.context.close()
    assert not problems


def as_operator(page: Page, server) -> Page:
    page.goto(sign_in_link(console_of(server), "root"))
    return page


def open_as(page: Page, url: str, user: str) -> Page:
    page.goto(url)
    page.get_by_placeholder("sub").fill(user)
    page.get_by_role("button", name="Authorize").click()
    return page


def heading(page: Page):
    return page.get_by_role("heading", level=1)


def test_a_secret_is_typed_by_keyboard_alone_and_its_link_works_once(desk, new_page):
    wire, page = desk.wire(), new_page()
    link = link_of(wire, task := wire.start("log_in"))
    page.goto(link)
    expect(page.get_by_label("Secret", exact=True)).to_be_focused()
    page.keyboard.type(" pässword & 100% ")
    page.keyboard.press("Enter")
    expect(heading(page)).to_have_text("Sent")
    assert text_of(wire.ended(task)) == fingerprint(" pässword & 100% ")
    page.goto(link)
    expect(heading(page)).to_have_text("This link does not open")


def test_a_pasted_key_keeps_its_lines(desk, new_page):
    wire, page = desk.wire(), new_page(permissions=["clipboard-read", "clipboard-write"])
    page.goto(link_of(wire, task := wire.start("log_in")))
    page.evaluate("text => navigator.clipboard.writeText(text)", key := "-----BEGIN-----\nabc\n-----END-----\n")
    page.get_by_label("Secret", exact=True).press("ControlOrMeta+v")
    page.get_by_role("button", name="Send").click()
    assert text_of(wire.ended(task)) == fingerprint(key)


def test_a_forwarded_secret_link_is_refused_to_a_second_user(office, new_page):
    wire = wire_of(office, "alice")
    link = link_of(wire, task := wire.start("log_in"))
    bob = open_as(new_page(), link, "bob")
    expect(heading(bob)).to_have_text("This link does not open")
    bob.goto(f"{console_of(office)}/tasks/{task}")
    expect(heading(bob)).to_have_text("Task not found")

    alice = open_as(new_page(), link, "alice")
    alice.get_by_label("Secret", exact=True).fill("hers")
    alice.get_by_role("button", name="Send").click()
    assert text_of(wire.ended(task)) == fingerprint("hers")


def test_an_approver_on_a_phone_lets_a_headless_run_go_on(office, new_page):
    wire = wire_of(office, "alice", capabilities=TASKS)
    carol = open_as(new_page(viewport={"width": 360, "height": 700}), f"{console_of(office)}/inbox", "carol")
    expect(heading(carol)).to_have_text("Inbox")
    task = wire.start("confirm", message=f"Ship {'x' * 200}?", group="release")
    assert wire.says(task, "group 'release'")["status"] == "working"

    card = carol.get_by_role("article").filter(has_text="Ship xxx")  # it arrives without a reload
    expect(card).to_contain_text("from alice")
    assert carol.evaluate("document.documentElement.scrollWidth") == 360
    card.get_by_role("button", name="Approve").click()
    expect(carol.locator(".notice")).to_contain_text("Approved: Ship")
    assert text_of(wire.ended(task)) == "yes"

    alice = open_as(new_page(), f"{console_of(office)}/tasks/{task}", "alice")
    expect(alice.locator("#timeline")).to_contain_text(re.compile(r"Approved by carol@example.com in the console · 2"))


def test_a_form_keeps_what_was_typed_through_updates_and_mistakes(desk, new_page):
    wire, page = desk.wire(), as_operator(new_page(), desk)
    wire.questions(other := wire.start("confirm", message="Answered elsewhere?"))
    wire.questions(task := wire.start("order"))
    page.goto(f"{console_of(desk)}/inbox")
    form = page.locator(f"form[action*='{task}']")
    form.get_by_label("Name").fill("A")
    wire.answer(other, accept(ok=True))
    expect(page.locator(".closed")).to_contain_text("Answered elsewhere?")

    form.get_by_label("Count").fill("3")
    form.get_by_label("large").check()
    form.get_by_label("Colour").select_option("blue")
    form.get_by_label("bag").uncheck()
    form.get_by_label("No", exact=True).check()
    form.get_by_label("Day").fill("2031-02-03")
    form.get_by_label("Remark").clear()
    form.get_by_role("button", name="Send").click()
    expect(form.get_by_role("alert")).to_have_text("This needs at least 2 characters.")
    form.get_by_label("Name").fill("007")
    form.get_by_label("Name").press("Enter")
    assert json.loads(text_of(wire.ended(task))) == {
        "name": "007",
        "count": 3,
        "weight": 1.5,
        "size": "large",
        "colour": "blue",
        "extras": [],
        "gift": False,
        "day": "2031-02-03",
        "remark": "",
    }


@pytest.mark.parametrize(
    "field",
    [
        {"enum": ["a\u202eb", "c"], "default": "a\u202eb"},
        {"type": "string", "default": "a\u202eb"},
        {"type": "string", "default": "\nafter an empty line"},
    ],
)
def test_a_default_comes_back_exactly(desk, new_page, field):
    wire, page = desk.wire(), as_operator(new_page(), desk)
    wire.questions(task := wire.start("raw_form", field=field))
    page.goto(f"{console_of(desk)}/tasks/{task}")
    page.get_by_role("button", name="Send").click()
    assert text_of(wire.ended(task)) == field["default"]


def test_the_list_is_live_and_a_task_is_cancelled_and_retried(desk, new_page, job):
    wire, page = desk.wire(), as_operator(new_page(), desk)
    page.keyboard.press("/")
    page.keyboard.type("release\n")
    expect(page).to_have_url(re.compile("tool=release"))
    wire.questions(task := wire.start("release", folder=job.path))
    expect(page.locator("tbody tr").first).to_contain_text(task[:8])
    page.keyboard.press("j")
    page.keyboard.press("Enter")
    page.once("dialog", lambda dialog: dialog.accept())
    page.get_by_role("button", name="Cancel task").click()
    page.get_by_role("button", name="Retry from the failed step").click()
    page.get_by_role("button", name="Approve").click()
    expect(page.locator("#result")).to_have_text("released")
    expect(page.locator("#timeline")).to_contain_text("Kept from the earlier task")
    assert job.effects == ["build", "upload", "charge"]


def test_markup_in_every_field_stays_text(serve, issuer, new_page):
    server = serve(DESK, ISSUER=issuer, NAME=MARKUP, **QUICK)
    wire, console = wire_of(server, MARKUP), console_of(server)
    page = new_page(bypass_csp=True)  # so that only the escaping stands in the way

    def check(times: int) -> None:
        assert page.locator("#planted, main script, main img[src=x]").count() == 0
        assert page.title() != "run"
        assert page.locator("body").text_content().count(MARKUP) >= times

    task = wire.start("hostile", text=MARKUP, extra={MARKUP: MARKUP})
    requests = wire.questions(task, 3)
    wire.ended(refused := wire.start("refuse", text=MARKUP))
    open_as(page, f"{console}/inbox", MARKUP)
    expect(page.get_by_role("article")).to_have_count(3)
    check(15)
    assert page.locator("a[href^='file' i]").count() == 0
    assert page.locator("input[type=text]").input_value() == MARKUP
    page.get_by_role("button", name="Send").click()
    expect(page.locator(".notice")).to_contain_text(MARKUP)
    check(8)
    page.get_by_role("link", name="Enter the secret").click()
    check(3)
    page.get_by_label("Secret", exact=True).fill("unrelated")
    page.keyboard.press("Enter")
    expect(heading(page)).to_have_text("Sent")
    wire.update(task, {key: {"action": "accept"} for key in requests})

    page.goto(sign_in_link(console, MARKUP))
    expect(page.locator("tbody tr")).to_have_count(2)
    check(5)
    page.get_by_label("Tool").fill(MARKUP)
    page.keyboard.press("Enter")
    expect(page.get_by_text("No task fits")).to_be_visible()
    check(2)
    assert page.get_by_label("Tool").input_value() == MARKUP
    page.goto(f"{console}/tasks/{refused}")
    check(5)
    page.goto(f"{console}/tasks/{task}")
    check(12)
    page.get_by_role("button", name="Approve").click()
    admin_json(server, "event", task, MARKUP, json.dumps(MARKUP))
    expect(page.locator("#traceback")).to_contain_text(MARKUP)  # by the script's update this time
    expect(page.locator("#log")).to_contain_text(MARKUP)
    check(20)


def test_the_oauth_example_connects_its_owner_and_not_whoever_is_sent_a_link(serve, issuer, new_page, tmp_path):
    with_accounts = tmp_path / "with_accounts.py"
    with_accounts.write_text(
        f"import sys; sys.path[:0] = [{str(EXAMPLES)!r}, {str(DESK.parent)!r}]\n"
        "import oauth; from desk import server\n"
        "server.workflow()(oauth.my_profile)\n"
    )
    paths = {"AUTHORIZE": "oauth2/authorize", "TOKEN": "oauth2/token", "PROFILE": "userinfo"}
    third_party = {f"OAUTH_{name}_URL": f"{issuer}/{path}" for name, path in paths.items()}
    client = {"OAUTH_CLIENT_ID": "example", "OAUTH_CLIENT_SECRET": "x", "OAUTH_SCOPE": "openid email"}
    server = serve(with_accounts, ISSUER=issuer, **third_party, **client, **QUICK)
    wire = wire_of(server, "alice")
    link = link_of(wire, task := wire.start("my_profile"))
    assert link.startswith(console_of(server))

    bob = open_as(new_page(), link, "bob")
    expect(heading(bob)).to_have_text("This link does not open")
    alice = open_as(new_page(), link, "alice")
    onward = alice.get_by_role("link", name="Continue to localhost")
    open_as(bob, onward.get_attribute("href"), "bob")
    expect(heading(bob)).to_have_text("Nothing was connected")
    assert wire.get(task)["status"] == "input_required"

    onward.click()
    alice.get_by_placeholder("sub").fill("alice")
    alice.get_by_role("button", name="Authorize").click()
    expect(heading(alice)).to_have_text("Connected")
    assert json.loads(text_of(wire.ended(task)))["email"] == "alice@example.com"
