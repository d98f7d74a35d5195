"""A console of its own, over stores whose servers may or may not be running."""

import asyncio
import signal
import sys
from contextlib import suppress

from starlette.routing import Route, Router

from longcall.cli.admin_stores import Stores, Where
from longcall.console.app import console_app
from longcall.console.listener import Listener, mounted, redirect_to
from longcall.console.options import MOUNT, console_url
from longcall.console.sessions import LINK_SECONDS, sign_in_link
from longcall.console.viewer import local_user
from longcall.core.errors import ConfigurationError
from longcall.runtime.background import logged

USUAL_PORT = 8765
LOOK_SECONDS = 2


def print_link(url: str) -> None:
    link = sign_in_link(console_url(url), local_user())
    print(f"This link signs you in once, within {LINK_SECONDS // 60} minutes:", file=sys.stderr)
    print(link, flush=True)


def serve(where: Where, port: int | None) -> None:
    with suppress(KeyboardInterrupt):
        asyncio.run(_serve(Stores(where), port))


async def _serve(stores: Stores, port: int | None) -> None:
    stopped = asyncio.Event()
    with suppress(NotImplementedError):
        asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, stopped.set)
    async with stores:
        app = Router([Route("/", redirect_to(f"{MOUNT}/")), *mounted(console_app(stores.catalog))])
        try:
            listener = Listener(app, port) if port else Listener.preferring(USUAL_PORT, app)
        except OSError as error:
            raise ConfigurationError(f"Port {port} cannot be used: {error.strerror}.") from None
        try:
            print_link(listener.url)
            print(f"For another: longcall console --url {listener.url}\nCtrl-C stops the console.", file=sys.stderr)
            while not stopped.is_set():
                with suppress(TimeoutError):
                    await asyncio.wait_for(stopped.wait(), LOOK_SECONDS)
                await logged(stores.look_again())
        finally:
            await listener.close()
