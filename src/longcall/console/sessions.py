"""Sealed cookies and sign-in links. Any process with the server's key can open them, so none keeps sessions."""

import json
import secrets
import time
import zlib
from contextlib import suppress

from cryptography.fernet import InvalidToken

from longcall.console.options import SignIn
from longcall.console.viewer import Viewer
from longcall.core.accounts import account
from longcall.core.home import state_folder
from longcall.core.protocol import Json
from longcall.runtime.vault import cipher

SESSION_SECONDS = 8 * 3600
LINK_SECONDS = 600


def seal(purpose: str, content: Json) -> str:
    return cipher(f"console {purpose}").encrypt(zlib.compress(json.dumps(content).encode())).decode().rstrip("=")


def unseal(purpose: str, sealed: str, max_age_seconds: int) -> Json | None:
    with suppress(InvalidToken, ValueError):
        packed = cipher(f"console {purpose}").decrypt(sealed + "=" * (-len(sealed) % 4), ttl=max_age_seconds)
        content: Json = json.loads(zlib.decompress(packed))
        return content
    return None


def sign_in_link(console_url: str, name: str) -> str:
    return f"{console_url}/sign-in?ticket={seal('ticket', {'name': name, 'id': secrets.token_hex(16)})}"


def redeem(ticket: str) -> Json | None:
    """The session that a sign-in link stands for, the first time that it is opened on this machine."""
    if not (content := unseal("ticket", ticket, LINK_SECONDS)):
        return None
    used = state_folder() / "used-links"
    used.mkdir(mode=0o700, parents=True, exist_ok=True)
    for marker in used.iterdir():
        with suppress(FileNotFoundError):
            if marker.stat().st_mtime < time.time() - 2 * LINK_SECONDS:
                marker.unlink()
    try:
        (used / content["id"]).touch(exist_ok=False)
    except FileExistsError:
        return None
    return {"name": content["name"], "holds_key": True}


def viewer_of(session: Json, sign_in: SignIn | None) -> Viewer | None:
    """None for a session that another server made with the same key, through another provider or client."""
    if session.get("holds_key"):
        return Viewer.key_holder(session["name"])
    if sign_in is None or session.get("through") != [sign_in.issuer, sign_in.client_id]:
        return None
    subject, email = session["subject"], session["email"]
    verified = email.casefold() if email and session["email_verified"] else None
    groups = frozenset(session["groups"]) | {
        name
        for name, members in sign_in.groups.items()
        if subject in members or verified in {member.casefold() for member in members}
    }
    return Viewer(
        name=session["name"],
        account=account(session["issuer"], subject, None),
        subject=subject,
        email=email,
        groups=groups,
        is_operator=sign_in.operators in groups,
    )
