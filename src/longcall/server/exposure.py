"""Who may reach a server over the network."""

from collections.abc import Collection

from mcp.server.auth.settings import AuthSettings
from mcp.server.transport_security import TransportSecuritySettings

from longcall.core.errors import ConfigurationError
from longcall.runtime.pages import is_loopback

_LOOPBACK_HOSTS = ("127.0.0.1", "localhost", "[::1]")


def refuse_open_door(host: str, auth: AuthSettings | None, allow_anonymous: bool) -> None:
    if not (is_loopback(host) or auth or allow_anonymous):
        raise ConfigurationError(
            f"On {host}, anyone who can reach this machine could run its tools. Give the server auth=, or say "
            "that this is intended with allow_anonymous=True (--allow-anonymous, LONGCALL_ALLOW_ANONYMOUS=1)."
        )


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
