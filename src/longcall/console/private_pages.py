"""The pages that only a task's owner may open: for typing a secret, and for connecting to a third party."""

import base64
import hashlib
import secrets
from urllib.parse import parse_qsl, urlencode, urlsplit

from starlette.responses import Response

from longcall.console import inbox
from longcall.console.catalog import Found
from longcall.console.options import is_local
from longcall.console.viewer import Viewer
from longcall.console.visit import Refusal, Visit, is_same
from longcall.core.errors import UnknownTask
from longcall.core.protocol import Json
from longcall.core.task import Question
from longcall.runtime import operations
from longcall.runtime.pages import is_loopback

MAX_SECRET_CHARS = 16_000
PROVIDER_SECONDS = 1800
_LINK_HOLDER = Viewer(name="", account="")
_ENDINGS = {
    "sent": ("Sent", "The task goes on. You can close this tab."),
    "connected": ("Connected", "The task goes on. You can close this tab."),
    "declined": ("Declined", "The task was told that you said no. You can close this tab."),
}


async def show_secret(visit: Visit) -> Response:
    found, question, _ = await _opened(visit, visit.params["task"], visit.path)
    operations.check_key(found.task)
    return _secret_page(visit, found, question)


async def submit_secret(visit: Visit) -> Response:
    found, question, viewer = await _opened(visit, visit.params["task"], visit.path)
    fields = await visit.form(needs_session=viewer is not _LINK_HOLDER)
    if fields["action"] == ["decline"]:
        return await _decline(visit, found, question, viewer)
    # Browsers send a text area's line ends as CRLF, whatever was pasted.
    values = [text for text in ("".join(fields["value"]), "".join(fields["lines"]).replace("\r\n", "\n")) if text]
    if len(values) != 1 or not values[0].strip():
        return _secret_page(visit, found, question, "Fill in one of the two." if values[1:] else "This is required.")
    if len(values[0]) > MAX_SECRET_CHARS:
        return _secret_page(visit, found, question, f"This takes at most {MAX_SECRET_CHARS:,} characters.")
    await _submit(found, question, viewer, secret={"value": values[0]}, plain={})
    return visit.redirect("/done/sent")


async def show_authorization(visit: Visit) -> Response:
    """Ties the trip to this browser, by a cookie that holds its state and its PKCE verifier."""
    found, question, _ = await _opened(visit, visit.params["task"], visit.path)
    operations.check_key(found.task)
    assert question.page is not None
    state, verifier = f"{question.key}-{secrets.token_urlsafe(24)}", secrets.token_urlsafe(48)
    added = {
        "redirect_uri": f"{visit.url}/authorized",
        "state": state,
        "code_challenge": base64.urlsafe_b64encode(hashlib.sha256(verifier.encode()).digest()).decode().rstrip("="),
        "code_challenge_method": "S256",
    }
    target = urlsplit(question.page.target)
    given = [pair for pair in parse_qsl(target.query, keep_blank_values=True) if pair[0] not in added]
    if "response_type" not in dict(given):
        given.append(("response_type", "code"))
    if not (link := inbox.web_address(target._replace(query=urlencode([*given, *added.items()])).geturl())):
        raise Refusal(502, "Nothing was connected", "The tool gave a malformed address for the provider.")
    page = visit.page("authorize.html", found=found, question=question, link=link)
    trip = {"task": found.task.id, "path": visit.path, "state": state, "verifier": verifier}
    trip["redirect_uri"] = added["redirect_uri"]
    return visit.set_cookie(page, _trip_cookie(state), trip, PROVIDER_SECONDS)


async def decline_authorization(visit: Visit) -> Response:
    await visit.form()
    return await _decline(visit, *await _opened(visit, visit.params["task"], visit.path))


async def finish_authorization(visit: Visit) -> Response:
    """Checks the owner again: whoever is sent the provider's address must not connect their account to this task."""
    state, code = visit.query.get("state", ""), visit.query.get("code", "")
    trip = visit.cookie(_trip_cookie(state), PROVIDER_SECONDS)
    if not trip or not is_same(state, trip["state"]):
        raise Refusal(403, "Nothing was connected", "This request is out of date, or began in another browser.")
    found, question, viewer = await _opened(visit, trip["task"], trip["path"])
    if (error := visit.query.get("error")) == "access_denied":
        return await _decline(visit, found, question, viewer)
    if error or not code:
        said = f"{error or 'no code'} {visit.query.get('error_description', '')}".strip()[:300]
        raise Refusal(502, "Nothing was connected", f"The provider said: {said}. Open the task's link to try again.")
    plain = {"redirect_uri": trip["redirect_uri"]} | ({"issuer": visit.query["iss"]} if "iss" in visit.query else {})
    await _submit(found, question, viewer, secret={"code": code, "code_verifier": trip["verifier"]}, plain=plain)
    return visit.set_cookie(visit.redirect("/done/connected"), _trip_cookie(state), None)


async def show_ending(visit: Visit) -> Response:
    if visit.params["how"] not in _ENDINGS:
        raise _gone()
    return visit.message(*_ENDINGS[visit.params["how"]])


async def _opened(visit: Visit, task_id: str, path: str) -> tuple[Found, Question, Viewer]:
    """The question that the link stands for. Another's link looks just like a wrong one."""
    try:
        found = await visit.catalog.find(task_id)
        questions = (each for each in inbox.open_questions(found) if each.page)
        question = next(each for each in questions if is_same(path, each.request["params"]["url"]))
    except (UnknownTask, StopIteration):
        if visit.console.sign_in:
            visit.signed_in()
        raise _gone() from None
    if not found.task.owner and path.startswith("/secret/") and _is_on_this_machine(visit):
        return found, question, _LINK_HOLDER
    if found.task.owner and not visit.console.sign_in:
        raise Refusal(
            403,
            "This page cannot tell who you are",
            "It opens only for the task's owner. The server needs sign_in=SignIn(...) to sign browsers in.",
        )
    if not visit.signed_in().owns(found.task):
        raise _gone()
    return found, question, visit.signed_in()


def _is_on_this_machine(visit: Visit) -> bool:
    request = visit.request
    is_proxied = any(name in request.headers for name in ("forwarded", "x-forwarded-for", "x-real-ip"))
    return is_local(visit.url) and request.client is not None and is_loopback(request.client.host) and not is_proxied


def _secret_page(visit: Visit, found: Found, question: Question, problem: str = "") -> Response:
    return visit.page("secret.html", 422 if problem else 200, found=found, question=question, problem=problem)


async def _submit(found: Found, question: Question, viewer: Viewer, *, secret: Json, plain: Json) -> None:
    if not await operations.submit_page(
        *found, question.key, secret=secret, plain=plain, by=viewer.account, name=viewer.name
    ):
        raise _gone()


async def _decline(visit: Visit, found: Found, question: Question, viewer: Viewer) -> Response:
    if not await inbox.record_answer(found, question, {"action": "decline"}, viewer, "page"):
        raise _gone()
    return visit.redirect("/done/declined")


def _trip_cookie(state: str) -> str:
    return f"trip-{state.partition('-')[0]}"


def _gone() -> Refusal:
    return Refusal(404, "This link does not open", "It was already used, has timed out, or belongs to somebody else.")
