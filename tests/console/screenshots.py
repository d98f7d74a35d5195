"""Takes the console's screenshots, light and dark, desktop and phone: python -m tests.console.screenshots FOLDER"""

import os
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from longcall.console.sessions import sign_in_link
from tests.console.browser import chromium
from tests.console.support import KEY, console_of, link_of
from tests.support.process import ServerProcess
from tests.support.wire import Wire, accept

SIZES = {"desktop": {"width": 1200, "height": 760}, "phone": {"width": 390, "height": 800}}


def stage(wire: Wire) -> dict[str, str]:
    """Starts tasks in every state, and returns the pages to show, relative to the console."""
    wire.start("reindex", pages=12)
    wire.cancel(wire.start("check_branch", branch="old-checkout"))
    failed = wire.start("migrate_database", database="orders")
    wire.start("check_branch", branch="faster-search")
    secret = wire.start("rotate_keys", service="payments")
    wire.start("canary", version="2.4.0")
    wire.start("reindex", pages=900)
    deploy = wire.start("deploy", version="2.4.1", target="production")
    wire.questions(deploy)
    wire.ended(wire.start("reindex", pages=14))
    wire.answer(deploy, accept(ok=True))
    wire.says(deploy, "group 'release'")
    pages = {"task": f"/tasks/{deploy}", "list": "/", "inbox": "/inbox", "failed": f"/tasks/{failed}"}
    return pages | {"secret": link_of(wire, secret).partition("/console")[2]}


def main(target: Path) -> None:
    with TemporaryDirectory() as folder, chromium() as browser:
        os.environ |= {"LONGCALL_KEY": KEY, "LONGCALL_HOME": folder}
        server = ServerProcess(Path(__file__).parent / "apps" / "showcase.py", Path(folder)).start()
        try:
            pages, console = stage(server.wire()), console_of(server)
            for size, viewport in SIZES.items():
                page = browser.new_page(viewport=viewport, device_scale_factor=1.5)
                page.goto(sign_in_link(console, "operator"))
                for name, path in pages.items():
                    page.goto(console + path)
                    for scheme in ("light", "dark"):
                        page.emulate_media(color_scheme=scheme)
                        page.screenshot(path=target / f"{name}-{size}-{scheme}.png", full_page=True)
        finally:
            server.kill()


if __name__ == "__main__":
    main(Path(sys.argv[1]))
