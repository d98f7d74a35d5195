"""Connects the caller's account at a third party by OAuth, without the token passing the client or the model.

    longcall serve examples/oauth.py

OAUTH_AUTHORIZE_URL, OAUTH_TOKEN_URL, OAUTH_PROFILE_URL   the third party's addresses
OAUTH_CLIENT_ID, OAUTH_CLIENT_SECRET, OAUTH_SCOPE         this server's registration there

Register http://127.0.0.1:8000/console/authorized (or PUBLIC_URL/console/authorized) as the redirect address.
"""

import json
import os
from urllib.parse import quote, urlencode
from urllib.request import Request, urlopen

from pydantic import SecretStr

from longcall import Authorization, NoAnswer, TaskServer, Workflow

server = TaskServer("accounts")


def exchange(grant: Authorization) -> SecretStr:
    """A `SecretStr` that a step returns is kept like any other secret: encrypted, masked, and erased at the end."""
    form = {
        "grant_type": "authorization_code",
        "code": grant.code.get_secret_value(),
        "code_verifier": grant.code_verifier.get_secret_value(),
        "redirect_uri": grant.redirect_uri,
        "client_id": os.environ["OAUTH_CLIENT_ID"],
        "client_secret": os.environ["OAUTH_CLIENT_SECRET"],
    }
    request = Request(os.environ["OAUTH_TOKEN_URL"], urlencode(form).encode(), {"Accept": "application/json"})
    with urlopen(request, timeout=30) as reply:
        return SecretStr(json.load(reply)["access_token"])


def read_profile(token: SecretStr) -> dict[str, object]:
    request = Request(os.environ["OAUTH_PROFILE_URL"])
    request.add_unredirected_header("Authorization", f"Bearer {token.get_secret_value()}")
    with urlopen(request, timeout=30) as reply:
        return json.load(reply)


@server.workflow()
async def my_profile(flow: Workflow) -> str:
    """Reads the caller's profile at the third party, once they have allowed it there."""
    query = {"client_id": os.environ["OAUTH_CLIENT_ID"], "scope": os.environ.get("OAUTH_SCOPE", "profile")}
    url = f"{os.environ['OAUTH_AUTHORIZE_URL']}?{urlencode(query, quote_via=quote)}"
    try:
        grant = await flow.authorize("Connect your account, so that your profile can be read.", url, timeout=900)
    except NoAnswer:
        return "not connected"
    token = await flow.step("exchange code", exchange, grant)
    return json.dumps(await flow.step("read profile", read_profile, token, retries=2))
