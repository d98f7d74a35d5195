"""Questions that are settled on longcall's own pages, and addresses that deliver an event."""

import ipaddress
import secrets
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from urllib.parse import urlsplit

from pydantic import SecretStr

from longcall.core import lifecycle
from longcall.core.digest import digest
from longcall.core.errors import QuestionRefused
from longcall.core.journal import CallbackOpened, Slot
from longcall.core.protocol import Json
from longcall.core.questions import url_request
from longcall.core.task import Page
from longcall.runtime.asking import Asking, accepted, unnamed_slot
from longcall.runtime.branch import Branch, branch_var, operation
from longcall.runtime.run import Run
from longcall.runtime.scope import current_scope


@dataclass(frozen=True)
class Authorization:
    """What an OAuth provider sent back, with all that its token endpoint wants to see again."""

    code: SecretStr
    code_verifier: SecretStr
    redirect_uri: str
    issuer: str | None = None
    """The `iss` that the provider added, if any. With several providers, check it before using the code."""


def is_loopback(host: str) -> bool:
    with suppress(ValueError):
        return ipaddress.ip_address(host).is_loopback
    return host == "localhost"


def is_safe_address(url: str) -> bool:
    """Whether nobody on the way can read what is sent there."""
    with suppress(ValueError):
        parts = urlsplit(url)
        host = parts.hostname or ""
        return (parts.scheme == "https" and bool(host)) or (parts.scheme == "http" and is_loopback(host))
    return False


async def ask_secret(run: Run, branch: Branch, slot: Slot, message: str, timeout: float | None) -> SecretStr:
    content = await _submitted(run, branch, slot, message, timeout, Page("secret"))
    return SecretStr(run.secrets[content["value"]])


async def authorize(
    run: Run, branch: Branch, slot: Slot, message: str, url: str, timeout: float | None
) -> Authorization:
    if not is_safe_address(url):
        raise QuestionRefused("flow.authorize needs the provider's https:// address (or one on loopback).")
    content = await _submitted(run, branch, slot, message, timeout, Page("authorize", url))
    code, verifier = (SecretStr(run.secrets[content[name]]) for name in ("code", "code_verifier"))
    return Authorization(code, verifier, content["redirect_uri"], content.get("issuer"))


async def secret(message: str, *, timeout: float | None = None) -> SecretStr:
    """Has the caller type a secret into longcall's own page. Raises `NoAnswer` if they do not."""
    run, branch = current_scope("longcall.secret()").run, branch_var.get()
    return await ask_secret(run, branch, unnamed_slot(branch, {"secret": message}), message, timeout)


async def callback_url(run: Run, branch: Branch, slot: Slot, name: str) -> str:
    if run.sealed or not (opened := run.history.callbacks.get(slot)):
        async with operation(run, branch, slot):
            token = secrets.token_urlsafe(32)
            url = f"{await run.worker.site.ensure_url()}/callback/{run.task.id}/{token}"
            opened = CallbackOpened(at=run.now(), slot=slot, url=url)
            await run.write(opened, then=partial(lifecycle.open_callback, token_digest=digest(token), name=name))
    return opened.url


async def _submitted(run: Run, branch: Branch, slot: Slot, message: str, timeout: float | None, page: Page) -> Json:
    if not run.task.secrets:  # by this, whoever serves the page can tell whether they have the same key
        run.secrets.keep("", "key check")
    content = accepted(
        await Asking(run, branch, slot, url_request(message, page.target), timeout=timeout, page=page).response()
    )
    await run.unseal_secrets()
    return content
