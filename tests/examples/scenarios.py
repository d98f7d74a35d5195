"""The deploy and the campaign as checks that take a `Wire`, so that they run unchanged on any store and dispatcher.

    site = DeploySite(tmp_path)                      with MailRoom(tmp_path) as room:
    server = serve(DEPLOY, **site.env)                   server = serve(CAMPAIGN, **room.env)
    for check in DEPLOY_CHECKS:                          for check in CAMPAIGN_CHECKS:
        check(server.wire(), site, server.restart)           check(server.wire(), room, server.restart)

The checks of one example may share a server. `crash` kills whatever runs the tasks and starts it again.
"""

import asyncio
import email.policy
import shutil
import threading
from collections import Counter
from collections.abc import Callable
from email.message import EmailMessage
from pathlib import Path
from typing import Any, Self

from aiosmtpd.controller import Controller

from tests.support.process import free_port
from tests.support.wire import Wire, accept, eventually, text_of

EXAMPLES = Path(__file__).parents[2] / "examples"
DEPLOY, CAMPAIGN = EXAMPLES / "deploy.py", EXAMPLES / "campaign.py"
Crash = Callable[[], object]


def answer(wire: Wire, task: str, words: str, **content: Any) -> None:
    """Waits for the question with these words, and accepts it."""
    (key,) = wire.until(task, lambda seen: words in str(seen.get("inputRequests")))["inputRequests"]
    wire.update(task, {key: accept(**content)})


class DeploySite:
    def __init__(self, folder: Path) -> None:
        self.source, self.root = shutil.copytree(EXAMPLES / "shop", folder / "source"), folder / "deployed"
        self.env = {"DEPLOY_SOURCE": str(self.source), "DEPLOY_ROOT": str(self.root), "DEPLOY_SECONDS": "0.2"}

    def live(self, target: str) -> str | None:
        link = self.root / target
        return link.readlink().name.rpartition("-")[0] if (link / "shop.py").exists() else None

    def switches(self) -> list[str]:
        """Such as "staging 1.0", in order."""
        log = self.root / "history.log"
        return [line.rsplit("-", 1)[0] for line in log.read_text().splitlines()] if log.exists() else []


def start_deploy(wire: Wire, version: str, target: str) -> str:
    task = wire.start("deploy", version=version)
    answer(wire, task, f"Where should {version} go?", target=target)
    answer(wire, task, f"Deploy {version} to {target}?", ok=True)
    return task


def deploy_happens_once_across_a_crash_between_its_gates(wire: Wire, site: DeploySite, crash: Crash) -> None:
    before = site.switches()
    task = wire.start("deploy", version="1.0")
    answer(wire, task, "Where should 1.0 go?", target="production")
    gate = wire.until(task, lambda seen: "Deploy 1.0 to production?" in str(seen.get("inputRequests")))["inputRequests"]
    (built,) = site.root.glob("releases/1.0-*/shop.py")
    built.write_text(built.read_text() + "# a second build would drop this line\n")
    crash()
    assert wire.questions(task) == gate
    assert site.switches() == before
    for _ in range(2):
        wire.update(task, {key: accept(ok=True) for key in gate})
    assert text_of(wire.ended(task)) == "deployed 1.0 to production"
    assert site.switches() == [*before, "production 1.0"]
    assert "a second build" in (site.root / "production" / "shop.py").read_text()


def deploy_needs_a_yes(wire: Wire, site: DeploySite, crash: Crash) -> None:
    before = site.switches()
    refused, dismissed, cancelled = (wire.start("deploy", version=f"2.{number}") for number in range(3))
    answer(wire, refused, "Where", target="production")
    answer(wire, refused, "Deploy 2.0", ok=False)
    wire.answer(dismissed, {"action": "cancel"})
    wire.questions(cancelled)
    wire.cancel(cancelled)
    assert text_of(wire.ended(refused)) == "2.0 was not deployed: it was not approved"
    assert text_of(wire.ended(dismissed)) == "2.1 was not deployed: no target was chosen"
    assert wire.ended(cancelled)["status"] == "cancelled"
    assert site.switches() == before


def deploy_rolls_back_an_unhealthy_release(wire: Wire, site: DeploySite, crash: Crash) -> None:
    assert text_of(wire.ended(start_deploy(wire, "3.0", "staging"))) == "deployed 3.0 to staging"
    (site.source / "shop.py").write_text("raise RuntimeError('broken')")
    task = wire.ended(start_deploy(wire, "3.1", "staging"))
    shutil.copy(EXAMPLES / "shop" / "shop.py", site.source)
    assert text_of(task) == "3.1 was unhealthy on staging and was rolled back"
    assert site.switches()[-3:] == ["staging 3.0", "staging 3.1", "staging 3.0"]
    assert site.live("staging") == "3.0"


DEPLOY_CHECKS = [
    deploy_happens_once_across_a_crash_between_its_gates,
    deploy_needs_a_yes,
    deploy_rolls_back_an_unhealthy_release,
]


class MailRoom:
    """A real SMTP server. It takes the mail to `held_at` but withholds its reply, and refuses gone@example.com."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.mails: list[tuple[list[str], EmailMessage]] = []
        self.held_at, self.released = "", threading.Event()
        self._server = Controller(self, hostname="127.0.0.1", port=free_port(), server_hostname="localhost")
        self._server.ready_timeout = 60
        self.env = {"CAMPAIGN_FOLDER": str(folder), "CAMPAIGN_SMTP": f"127.0.0.1:{self._server.port}"}

    def __enter__(self) -> Self:
        self._server.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._server.stop()

    async def handle_DATA(self, server: object, session: object, envelope: Any) -> str:
        if "gone@example.com" in envelope.rcpt_tos:
            return "550 No such user"
        self.mails.append((envelope.rcpt_tos, email.message_from_bytes(envelope.content, policy=email.policy.default)))
        while self.held_at in envelope.rcpt_tos and not self.released.is_set():
            await asyncio.sleep(0.01)
        return "250 OK"

    def received(self, subject: str) -> Counter[str]:
        return Counter(to for recipients, mail in list(self.mails) if mail["Subject"] == subject for to in recipients)

    def write_list(self, name: str, count: int) -> list[str]:
        addresses = [f"{name}{number}@example.com" for number in range(count)]
        (self.folder / f"{name}.csv").write_text("name,email\n" + "".join(f"Reader,{each}\n" for each in addresses))
        return addresses

    def hold(self, address: str) -> None:
        self.held_at = address
        self.released.clear()


def campaign_call(name: str, **changes: str) -> dict[str, str]:
    return {"name": name, "file": f"{name}.csv", "subject": name, "body": "Hello {name}", **changes}


def campaign_mails_nobody_twice_across_a_crash(wire: Wire, room: MailRoom, crash: Crash) -> None:
    addresses = room.write_list("crash", 50)
    room.hold(addresses[25])
    task = wire.start("campaign", **campaign_call("crash"))
    answer(wire, task, "to 50 recipients?", ok=True)
    eventually(lambda: room.received("crash")[addresses[25]])
    crash()
    summary, doubt = text_of(wire.ended(task)).split("\n")
    assert (summary, doubt.split()[:4]) == ("sent 49 of 50", [addresses[25], "may", "or", "may"])
    assert wire.start("campaign", **campaign_call("crash")) == task
    assert room.received("crash") == Counter(addresses)
    assert room.received("[Test] crash") == {"news@example.com": 1}


def campaign_says_how_far_it_got_when_cancelled(wire: Wire, room: MailRoom, crash: Crash) -> None:
    addresses = room.write_list("cancel", 50)
    room.hold(addresses[24])
    task = wire.start("campaign", **campaign_call("cancel"))
    answer(wire, task, "to 50 recipients?", ok=True)
    wire.says(task, "24/50")
    eventually(lambda: room.received("cancel")[addresses[24]])
    wire.cancel(task)
    room.released.set()
    ended = wire.ended(task)
    assert ended["status"] == "cancelled"
    assert any(f"sending ({done}/50)" in ended["statusMessage"] for done in (24, 25))
    assert room.received("cancel") == Counter(addresses[:25])


def campaign_needs_a_yes(wire: Wire, room: MailRoom, crash: Crash) -> None:
    room.write_list("no", 3)
    task = wire.start("campaign", **campaign_call("no"))
    wire.questions(task)
    assert room.received("[Test] no") == {"news@example.com": 1}
    wire.answer(task, {"action": "decline"})
    assert text_of(wire.ended(task)) == "not sent: it was not approved"
    assert not room.received("no")


CAMPAIGN_CHECKS = [
    campaign_mails_nobody_twice_across_a_crash,
    campaign_says_how_far_it_got_when_cancelled,
    campaign_needs_a_yes,
]
