"""Words a failed sign-in for somebody who has a command line, where the SDK advises a programmer."""

import re

from mcp.client.oauth import AuthorizationRequiredError, OAuthError

TOKEN_OPTION = "--header 'Authorization: Bearer …'"


def explain(
    error: Exception, remedy: str = f"Give a token with {TOKEN_OPTION}, or in the headers of .mcp.json."
) -> str:
    """The message of any error, with `remedy` if it is that the OAuth flow could not be gone through."""
    cause = error.__cause__
    if not isinstance(cause, OAuthError) or isinstance(cause, AuthorizationRequiredError):
        return str(error)
    facts = [each for each in re.split(r"\.(?: |$)", str(cause)) if each and not re.search(r"\w=", each)]
    reason = f" ({'. '.join(facts)})" if facts else ""
    return f"The server wants credentials, and signing in with a browser failed{reason}. {remedy}"
