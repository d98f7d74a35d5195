import html
import re

from tests.console.support import DESK, QUICK, wire_of, words
from tests.support.wire import eventually


def pages(browser, path: str, pattern: str) -> list[list[str]]:
    text = browser.get(path).text
    older = re.findall(r'href="/console/([^"]+)">Older', text)
    return [re.findall(pattern, text), *(pages(browser, html.unescape(older[0]), pattern) if older else ())]


def test_the_list_and_the_inbox_show_each_task_once(serve, issuer, person):
    server = serve(DESK, ISSUER=issuer, **QUICK)
    wire = wire_of(server, "bob")
    groups = ["release", "release", "", *["security"] * 2] * 12 + ["security"] * 25
    tasks = [wire.start("confirm", group=group) for group in groups]
    echo = wire.start("echo", text="x")
    olga, carol, bob = (person(server).as_user(name) for name in ("olga", "carol", "bob"))
    row, card = r'id="t-(\w+)"', r"tasks/(\w+)/answer"
    eventually(lambda: pages(olga, "?state=running", row) == [[]])

    def newest_first(group: str) -> list[str]:
        return [task for task, its in zip(tasks, groups, strict=True) if its == group][::-1]

    assert pages(olga, "?tool=confirm", row) == [tasks[:-51:-1], tasks[-51::-1]]
    assert pages(olga, "?state=asking", row) == pages(bob, "inbox", card) == [newest_first("")]
    assert pages(olga, f"?id={echo[:8].upper()}", row) == [[echo]]
    assert pages(carol, "inbox", card) == [newest_first("release")[:20], newest_first("release")[20:]]
    assert "Inbox 20+" in words(carol.get(""))


def test_a_long_journal_is_shown_a_window_at_a_time(desk, operator):
    wire = desk.wire()
    wire.ended(task := wire.start("many_steps", count=310))
    latest = operator.get(f"tasks/{task}").text
    (earlier,) = re.findall(r'href="/console/([^"]+)">Earlier', latest)
    assert re.findall(r"<b>number (\d+)", operator.get(earlier).text + latest) == [str(n) for n in range(310)]
