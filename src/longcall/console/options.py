"""What an author sets about the console."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from importlib.util import find_spec
from urllib.parse import urlsplit

from longcall.core.errors import ConfigurationError
from longcall.runtime.pages import is_loopback, is_safe_address

MOUNT = "/console"


@dataclass(frozen=True, kw_only=True)
class SignIn:
    """How browsers sign in: by OpenID Connect, at the provider that issues the MCP clients' tokens."""

    client_id: str
    client_secret: str | None = field(default=None, repr=False)
    issuer: str | None = None
    """By default, the `issuer_url` of the server's `auth`."""
    scopes: str = "openid profile email"
    subject_claim: str = "sub"
    """The ID token's claim that equals the `subject` of the same person's access token."""
    groups_claim: str = "groups"
    groups: Mapping[str, Collection[str]] = field(default_factory=dict)
    """Members beyond those that the provider names: subjects, or verified email addresses."""
    operators: str | None = None
    """The group that sees every task, and may cancel and retry it."""

    def __post_init__(self) -> None:
        if find_spec("authlib") is None:
            raise ConfigurationError("Signing in needs Authlib. Install it with: pip install 'longcall[oidc]'")
        if not self.client_id or "openid" not in self.scopes.split():
            raise ConfigurationError("SignIn needs a client_id, and 'openid' among its scopes.")
        if self.issuer is not None and not is_safe_address(self.issuer):
            raise ConfigurationError(f"The issuer must be an https:// address (or on loopback), not {self.issuer!r}.")
        for name, members in self.groups.items():
            if isinstance(members, str):
                raise ConfigurationError(f"The group {name!r} needs a list of members: write [{members!r}].")


def console_url(public_url: str) -> str:
    """The console's address, from the server's. That may be given with the `/mcp` or `/console` at its end."""
    try:
        parts = urlsplit(public_url.strip())
        is_plain = parts.hostname and parts.port != 0 and not (parts.query or parts.fragment or parts.username)
    except ValueError:
        is_plain = False
    if not is_plain or parts.scheme not in ("http", "https"):
        raise ConfigurationError(
            "public_url must be the address at which browsers reach the server, such as https://example.com/ship, "
            "with no query, fragment or password."
        )
    host = parts.netloc.lower().removesuffix(":443" if parts.scheme == "https" else ":80")
    return f"{parts.scheme}://{host}{parts.path.rstrip('/').removesuffix('/mcp').removesuffix(MOUNT)}{MOUNT}"


def is_local(url: str) -> bool:
    return is_loopback(urlsplit(url).hostname or "")
