"""Who may reach a server over the network."""

from collections.abc import Awaitable, Collection
from contextlib import suppress
from functools import lru_cache
from ipaddress import ip_address

from mcp.server.auth.settings import AuthSettings
from mcp.server.transport_security import TransportSecuritySettings
from mcp_types import INVALID_REQUEST
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Receive, Scope, Send

from longcall.core.errors import ConfigurationError
from longcall.runtime.pages import is_loopback

_LOOPBACK_HOSTS = ("127.0.0.1", "localhost", "[::1]")
_OPEN_DOOR = (
    "On {}, anyone who can reach this machine could run its tools. Give the server auth=, or say "
    "that this is intended with allow_anonymous=True (--allow-anonymous, LONGCALL_ALLOW_ANONYMOUS=1)."
)


def refuse_open_door(host: str, auth: AuthSettings | None, allow_anonymous: bool) -> None:
    if not (is_loopback(host) or auth or allow_anonymous):
        raise ConfigurationError(_OPEN_DOOR.format(host))


def loopback_only(app: ASGIApp) -> ASGIApp:
    """For an app without auth. Whoever serves it may listen on more than the address that it was made for."""

    def guarded(scope: Scope, receive: Receive, send: Send) -> Awaitable[None]:
        host = (scope.get("server") or ("",))[0]
        if not _is_beyond_loopback(host):
            return app(scope, receive, send)
        error = {"code": INVALID_REQUEST, "message": _OPEN_DOOR.format(host)}
        return JSONResponse({"jsonrpc": "2.0", "id": None, "error": error}, 403)(scope, receive, send)

    return guarded


@lru_cache(maxsize=64)
def _is_beyond_loopback(host: str) -> bool:
    """What is no IP address is a Unix socket, or a client in this process."""
    with suppress(ValueError):
        return not ip_address(host.removeprefix("::ffff:")).is_loopback
    return False


def host_checks(host: str, auth: AuthSettings | None, other_names: Collection[str]) -> TransportSecuritySettings:
    """Admits only the server's own names in Host and Origin. The SDK drops both checks beyond loopback."""
    names = [*_LOOPBACK_HOSTS, *other_names]
    if host not in ("0.0.0.0", "::"):
        names.append(f"[{host}]" if ":" in host else host)
    if auth and auth.resource_server_url and auth.resource_server_url.host:
        names.append(auth.resource_server_url.host)
    patterns = [pattern for name in names for pattern in (name, f"{name}:*")]
    origins = [f"{scheme}://{pattern}" for scheme in ("http", "https") for pattern in patterns]
    return TransportSecuritySettings(allowed_hosts=patterns, allowed_origins=origins)
