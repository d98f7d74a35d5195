"""Signing a browser in at an OpenID Connect provider. Only a server with `SignIn` imports this, and Authlib."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from authlib.integrations.starlette_client import OAuth

from longcall.console.options import SignIn
from longcall.console.visit import Refusal
from longcall.core.protocol import Json
from longcall.runtime.background import log


class Provider:
    def __init__(self, settings: SignIn) -> None:
        self._settings = settings
        self._client: Any = OAuth().register(
            "longcall",
            client_id=settings.client_id,
            client_secret=settings.client_secret,
            server_metadata_url=f"{str(settings.issuer).rstrip('/')}/.well-known/openid-configuration",
            client_kwargs={"scope": settings.scopes, "code_challenge_method": "S256", "timeout": 15},
        )

    async def begin(self, redirect_uri: str) -> tuple[str, Json]:
        """Where to send the browser, and what it must bring back to `finish`."""
        with _explained():
            begun: Json = await self._client.create_authorization_url(redirect_uri)
        return begun.pop("url"), begun | {"redirect_uri": redirect_uri}

    async def finish(self, begun: Json, code: str) -> Json:
        """The session of the person whom the provider vouches for. Their tokens are not kept."""
        with _explained():
            token = await self._client.fetch_access_token(
                begun["redirect_uri"], code=code, code_verifier=begun["code_verifier"]
            )
            claims = await self._client.parse_id_token(token, nonce=begun["nonce"])
        return self._session(claims or {})

    def _session(self, claims: Mapping[str, Any]) -> Json:
        settings = self._settings
        if not (subject := claims.get(settings.subject_claim)):
            raise Refusal(502, "Sign-in failed", f"The provider's ID token has no {settings.subject_claim!r} claim.")
        groups, email = claims.get(settings.groups_claim) or [], claims.get("email")
        return {
            "through": [settings.issuer, settings.client_id],
            "issuer": claims["iss"],
            "subject": str(subject),
            "name": str(email or claims.get("preferred_username") or subject),
            "email": email and str(email),
            "email_verified": claims.get("email_verified") is True,
            "groups": [str(group) for group in (groups if isinstance(groups, list) else [groups])],
        }


@contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except Exception as error:  # Authlib, its HTTP client and its JOSE library share no base class
        log.warning("A sign-in failed: %s: %.300r", type(error).__name__, str(error))
        raise Refusal(
            502,
            "Sign-in failed",
            "The provider was unreachable, or its reply was not valid. The server's log says why.",
        ) from error
