"""The ways in and out: a link made with the server's key, or the provider of its accounts."""

import re
from functools import cached_property
from typing import TYPE_CHECKING

from starlette.responses import RedirectResponse, Response

from longcall.console import sessions
from longcall.console.options import SignIn
from longcall.console.visit import Refusal, Visit, is_same
from longcall.core.digest import digest

if TYPE_CHECKING:
    from longcall.console.oidc import Provider

PROVIDER_SECONDS = 900
_OWN_PATH = re.compile(r"(/[\w-]+)+", re.ASCII)


class SigningIn:
    def __init__(self, settings: SignIn | None) -> None:
        self._settings = settings

    @cached_property
    def _provider(self) -> "Provider":
        if self._settings is None:
            raise Refusal(404, "No such page", "This server has no provider to sign in at.")
        from longcall.console.oidc import Provider

        return Provider(self._settings)

    async def begin(self, visit: Visit) -> Response:
        if ticket := visit.query.get("ticket"):
            if session := sessions.redeem(ticket):
                return visit.begin_session(session, "/")
            if visit.viewer:
                return visit.redirect("/")
            return visit.page(
                "signed_out.html", 401, title="That link is used or out of date, or was made with another LONGCALL_KEY"
            )
        if self._settings is None:
            return visit.redirect("/")
        url, begun = await self._provider.begin(f"{visit.url}/signed-in")
        wanted = visit.query.get("next", "")
        begun["next"] = wanted if len(wanted) < 200 and _OWN_PATH.fullmatch(wanted) else "/"
        return visit.set_cookie(RedirectResponse(url, 303), _cookie(begun["state"]), begun, PROVIDER_SECONDS)

    async def finish(self, visit: Visit) -> Response:
        state = visit.query.get("state", "")
        begun = visit.cookie(_cookie(state), PROVIDER_SECONDS)
        if "error" in visit.query:
            return visit.page("signed_out.html", 401, title="The provider did not sign you in")
        if not begun or not is_same(state, begun["state"]):
            return visit.page("signed_out.html", 400, title="That sign-in is out of date, or began in another browser")
        session = await self._provider.finish(begun, visit.query.get("code", ""))
        return visit.set_cookie(visit.begin_session(session, begun["next"]), _cookie(state), None)


def ask_to_sign_in(visit: Visit) -> Response:
    if visit.console.sign_in and visit.request.method == "GET" and not visit.is_poll:
        # By the public address, since that is where the provider will send the browser back to.
        return RedirectResponse(visit.url + visit.link("/sign-in", next=visit.path).removeprefix(visit.base), 303)
    title = "Nothing was done: sign in first" if visit.request.method == "POST" else "Sign in"
    return visit.page("signed_out.html", 401, title=title)


async def sign_out(visit: Visit) -> Response:
    await visit.form()
    return visit.set_cookie(visit.redirect("/signed-out"), "session", None)


async def signed_out(visit: Visit) -> Response:
    return visit.redirect("/") if visit.viewer else visit.page("signed_out.html", title="You are signed out")


def _cookie(state: str) -> str:
    """One for each attempt, so that two tabs can sign in at once."""
    return f"sign-in-{digest(state)[:8]}"
