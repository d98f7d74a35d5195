"""What every request passes before it reaches a page, and what every response carries."""

from collections.abc import Collection
from contextlib import suppress
from urllib.parse import urlsplit

from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from longcall.runtime.pages import is_loopback

_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; style-src 'self'; script-src 'self'; img-src 'self'; connect-src 'self'; "
        "form-action 'self'; frame-ancestors 'none'; base-uri 'none'"
    ),
    # Not no-referrer: browsers then send "Origin: null" with the page's own forms.
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "X-Frame-Options": "DENY",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Robots-Tag": "noindex",
    "Cache-Control": "no-store",
}


class Guard:
    def __init__(self, app: ASGIApp, hosts: Collection[str]) -> None:
        """`hosts` are the names, besides loopback, that the server goes by. Ports in them are ignored."""
        self._app, self._hosts = app, {host_name(host.removesuffix(":*")) for host in hosts} - {""}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                for name, value in _HEADERS.items():
                    headers.setdefault(name, value)
            await send(message)

        app, host = self._app, host_name(Headers(scope=scope).get("host", ""))
        if scope["type"] == "http" and not (is_loopback(host) or host in self._hosts):
            app = PlainTextResponse("This server does not go by that name. Set its public_url or allowed_hosts.", 421)
        await app(scope, receive, send_with_headers)


def host_name(host_and_port: str) -> str:
    with suppress(ValueError):
        parts = urlsplit(f"//{host_and_port}")
        if parts.netloc == host_and_port and parts.username is None and parts.port != 0:
            return parts.hostname or ""
    return ""


def is_from_own_page(headers: Headers, public_url: str) -> bool:
    """Compares ports too: to a browser's cookies, every server on this machine is the same site."""
    own = [f"{scheme}://{headers.get('host')}" for scheme in ("http", "https")]
    if public_url:
        public = urlsplit(public_url)
        own = [f"{public.scheme}://{public.netloc}", *(own if headers.get("host") != public.netloc else ())]
    return headers.get("origin", own[0]) in own and headers.get("sec-fetch-site") in (None, "same-origin", "none")
