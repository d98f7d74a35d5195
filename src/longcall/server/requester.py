"""Who sent a request, and what their client can do."""

import json
from collections.abc import Collection
from typing import Any

from mcp.server.auth.middleware.auth_context import get_access_token
from mcp.server.context import ServerRequestContext
from mcp_types import CLIENT_CAPABILITIES_META_KEY, CLIENT_INFO_META_KEY
from mcp_types.version import MODERN_PROTOCOL_VERSIONS

from longcall.core.accounts import account
from longcall.core.digest import digest
from longcall.core.errors import ConfigurationError
from longcall.core.journal import Caller
from longcall.core.protocol import EXTENSION, Json
from longcall.core.sensitive import names_a_secret

RequestContext = ServerRequestContext[Any, Any]
_CREDENTIAL_HEADERS = {"authorization", "proxy-authorization", "cookie"}


def owner() -> str:
    """The current request's account; empty on a server without accounts."""
    token = get_access_token()
    return "" if token is None else account((token.claims or {}).get("iss"), token.subject, token.client_id)


def lister(ctx: RequestContext) -> str | None:
    """Whose list the request's tasks belong in. Anonymous HTTP callers cannot be told apart, except by session."""
    if ctx.request is None:
        return "local"
    session = None if is_modern(ctx) else ctx.session._connection.session_id
    return owner() or (digest(session) if session else None)


def caller_of(ctx: RequestContext, keep_headers: Collection[str]) -> Caller:
    sent = ctx.request.headers if keep_headers and ctx.request is not None else {}
    headers = {name: sent[name] for name in keep_headers if name in sent}
    if (token := get_access_token()) is None:
        return Caller(headers=headers)
    claims = {
        name: value
        for name, value in json.loads(json.dumps(token.claims or {}, default=str)).items()
        if not names_a_secret(name) and json.dumps(token.token)[1:-1] not in json.dumps(value)
    }
    return Caller(token.subject, claims.get("iss"), token.client_id, tuple(token.scopes), claims, headers)


def header_names(keep_headers: Collection[str]) -> tuple[str, ...]:
    names = (keep_headers.lower(),) if isinstance(keep_headers, str) else tuple(name.lower() for name in keep_headers)
    if refused := [name for name in names if name in _CREDENTIAL_HEADERS or names_a_secret(name)]:
        raise ConfigurationError(f"keep_headers cannot hold {refused[0]!r}: longcall never stores a credential.")
    return names


def is_modern(ctx: RequestContext) -> bool:
    return ctx.protocol_version in MODERN_PROTOCOL_VERSIONS


def follows_tasks(ctx: RequestContext) -> bool:
    """Decided per request. An older client may list the extension, but its protocol cannot carry a handle."""
    declared = ctx.session.client_capabilities
    return is_modern(ctx) and declared is not None and EXTENSION in (declared.extensions or ())


def capabilities(ctx: RequestContext) -> Json:
    """What the client can be asked."""
    declared = ctx.session.client_capabilities
    if declared is None or not (is_modern(ctx) or ctx.session.can_send_request):
        return {}
    return declared.model_dump(mode="json", by_alias=True, exclude_none=True)


def envelope(ctx: RequestContext) -> Json:
    """The request's `_meta` as the current protocol sends it, so that a task runs alike for every client."""
    meta: Json = (ctx.params or {}).get("_meta") or {}
    if is_modern(ctx):
        return meta
    client = ctx.session.client_params
    info = client and client.client_info.model_dump(mode="json", by_alias=True, exclude_none=True)
    return meta | {CLIENT_INFO_META_KEY: info, CLIENT_CAPABILITIES_META_KEY: capabilities(ctx)}
