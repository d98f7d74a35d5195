"""One request from a browser: who sent it, what it carries, and the ways to reply."""

import hmac
import secrets
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any
from urllib.parse import parse_qsl, urlencode, urlsplit

from starlette.requests import Request
from starlette.responses import HTMLResponse, RedirectResponse, Response

from longcall.console import sessions
from longcall.console.catalog import Catalog
from longcall.console.guard import is_from_own_page
from longcall.console.options import SignIn
from longcall.console.rendering import render
from longcall.console.viewer import Viewer
from longcall.core.digest import digest
from longcall.core.protocol import Json

MAX_FORM_BYTES = 256 * 1024
MAX_COOKIE_CHARS = 3900


class Refusal(Exception):
    """Becomes a page that says why."""

    def __init__(self, status: int, title: str, text: str) -> None:
        super().__init__(text)
        self.status, self.title, self.text = status, title, text


class NotSignedIn(Exception):
    """Becomes the way to sign in."""


@dataclass(frozen=True)
class Console:
    catalog: Catalog
    public_url: str
    sign_in: SignIn | None


class Visit:
    def __init__(self, request: Request, console: Console) -> None:
        self.request, self.console, self.catalog = request, console, console.catalog
        self.params, self.query = request.path_params, request.query_params
        mount = request.scope.get("root_path", "")
        self.url = console.public_url or f"{request.url.scheme}://{request.url.netloc}{mount}"
        """The console's address, as the browser knows it."""
        self.base = urlsplit(self.url).path
        self.path = request.scope["path"].removeprefix(mount)

    @cached_property
    def session(self) -> Json:
        return self.cookie("session", sessions.SESSION_SECONDS) or {}

    @cached_property
    def viewer(self) -> Viewer | None:
        return sessions.viewer_of(self.session, self.console.sign_in) if self.session else None

    def signed_in(self) -> Viewer:
        if self.viewer is None:
            raise NotSignedIn
        return self.viewer

    @property
    def is_poll(self) -> bool:
        return "x-longcall-poll" in self.request.headers

    async def body(self, max_bytes: int) -> bytes:
        body = bytearray()
        async for chunk in self.request.stream():
            body += chunk
            if len(body) > max_bytes:
                raise Refusal(413, "That is too large", f"The limit is {max_bytes:,} bytes. Nothing was stored.")
        return bytes(body)

    async def form(self, *, needs_session: bool = True) -> Mapping[str, list[str]]:
        """The posted fields, once it is sure that one of the console's own pages sent them."""
        forged = Refusal(403, "Nothing was done", "That form is out of date or came from elsewhere. Open it again.")
        if not is_from_own_page(self.request.headers, self.console.public_url):
            raise forged
        fields = defaultdict(list)
        try:
            text = (await self.body(MAX_FORM_BYTES)).decode()
            for name, value in parse_qsl(text, keep_blank_values=True, errors="strict", max_num_fields=2000):
                fields[name].append(value)
        except ValueError:
            raise Refusal(400, "Nothing was done", "The form could not be read.") from None
        if needs_session:
            self.signed_in()
            if not is_same("".join(fields["csrf"]), self.session["csrf"]):
                raise forged
        return fields

    def page(self, template: str, status: int = 200, **values: Any) -> Response:
        return HTMLResponse(render(template, visit=self, **values), status)

    def message(self, title: str, text: str, status: int = 200) -> Response:
        return self.page("message.html", status, title=title, text=text, is_good=status == 200)

    def link(self, path: str, **query: object) -> str:
        given = urlencode({name: value for name, value in query.items() if value})
        return f"{self.base}{path}?{given}" if given else f"{self.base}{path}"

    def redirect(self, path: str, **query: object) -> Response:
        return RedirectResponse(self.link(path, **query), 303)

    def cookie(self, name: str, max_age_seconds: int) -> Json | None:
        sealed = self.request.cookies.get(self._cookie_name(name))
        return sessions.unseal(name, sealed, max_age_seconds) if sealed else None

    def set_cookie(self, response: Response, name: str, content: Json | None, max_age_seconds: int = 0) -> Response:
        """Without content, removes it."""
        sealed = sessions.seal(name, content) if content else ""
        if len(sealed) > MAX_COOKIE_CHARS:
            raise Refusal(400, "Sign-in failed", "The provider names more groups than fit in a cookie. Filter them.")
        path, secure = "/" if self._is_https else self.base, self._is_https
        response.set_cookie(self._cookie_name(name), sealed, max_age_seconds, path=path, secure=secure, httponly=True)
        return response

    def begin_session(self, session: Json, path: str) -> Response:
        content = session | {"csrf": secrets.token_urlsafe(16)}
        return self.set_cookie(self.redirect(path), "session", content, sessions.SESSION_SECONDS)

    @property
    def _is_https(self) -> bool:
        return self.url.startswith("https:")

    def _cookie_name(self, name: str) -> str:
        # With this prefix, a sibling domain cannot plant its own session in somebody's browser.
        return f"__Host-longcall-{digest(self.base)[:6]}-{name}" if self._is_https else f"longcall-{name}"


def is_same(given: str, expected: str) -> bool:
    return hmac.compare_digest(given.encode(errors="replace"), expected.encode())
