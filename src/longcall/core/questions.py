"""What may be asked, of which client, and what counts as an answer."""

import json
from urllib.parse import urlsplit

from longcall.core.errors import QuestionRefused
from longcall.core.forms import form_problem, known_fields, schema_problem
from longcall.core.nesting import MAX_JSON_DEPTH, is_too_deep
from longcall.core.protocol import Json
from longcall.core.sensitive import secret_field
from longcall.core.settings import Settings

ELICIT, SAMPLE, LIST_ROOTS = "elicitation/create", "sampling/createMessage", "roots/list"
MAX_INVALID_ANSWERS = 3
CONFIRMATION = {"type": "object", "properties": {"ok": {"type": "boolean", "title": "Approve"}}, "required": ["ok"]}
DISMISSED: Json = {"action": "cancel"}


def form_request(message: str, schema: Json) -> Json:
    return {"method": ELICIT, "params": {"mode": "form", "message": message, "requestedSchema": schema}}


def url_request(message: str, url: str) -> Json:
    return {"method": ELICIT, "params": {"mode": "url", "message": message, "url": url}}


def mode_of(request: Json) -> str | None:
    """ "form" or "url" for a question to a person, None for any other request."""
    return request["params"].get("mode", "form") if request["method"] == ELICIT else None


def check_request(request: Json, settings: Settings) -> None:
    """Raises `QuestionRefused` for a request that no client may be sent."""
    if request["method"] not in (ELICIT, SAMPLE, LIST_ROOTS):
        raise QuestionRefused(f"A task cannot send a {request['method']!r} request to its client.")
    if is_too_deep(request):
        raise QuestionRefused(f"The request is nested more than {MAX_JSON_DEPTH} levels deep.")
    params = request.get("params", {})
    if mode_of(request) and (size := len(json.dumps(params | {"url": ""}))) > (limit := settings.max_question_bytes):
        raise QuestionRefused(f"The question takes {size:,} bytes; the limit (max_question_bytes) is {limit:,}.")
    match mode_of(request):
        case "form":
            if problem := schema_problem(params["requestedSchema"]):
                raise QuestionRefused(f"The form's schema is not valid ({problem}).")
            if field := secret_field(params["message"], params["requestedSchema"]):
                raise QuestionRefused(
                    f"The form field {field!r} asks for a password, key, token or payment data, which must not pass "
                    "through the client. Use URL mode instead: flow.secret, longcall.secret or ctx.elicit_url."
                )
        case "url":
            if len(params["url"]) > settings.max_url_chars:
                raise QuestionRefused(
                    f"The question's URL has {len(params['url']):,} characters; the limit (max_url_chars) is "
                    f"{settings.max_url_chars:,}."
                )
            if urlsplit(params["url"].strip()).scheme in ("", "javascript", "vbscript", "data"):
                raise QuestionRefused(
                    "The question's URL must be a page's absolute address, as https://example.com is."
                )


def can_show(request: Json, capabilities: Json) -> bool:
    """Whether a client with these capabilities declared this kind of request."""
    if mode := mode_of(request):
        modes = capabilities.get("elicitation")
        if modes is None:
            return False
        return modes.get(mode) is not None or (mode == "form" and modes.get("url") is None)
    if request["method"] == SAMPLE:
        sampling = capabilities.get("sampling")
        return sampling is not None and (not request["params"].get("tools") or sampling.get("tools") is not None)
    return capabilities.get("roots") is not None


def answer_problem(request: Json, response: Json) -> str | None:
    """Why the response to a person's question is invalid, or None."""
    mode, action, content = mode_of(request), response.get("action"), response.get("content")
    if mode is None or action in ("decline", "cancel"):
        return None
    if action != "accept":
        return "the action must be accept, decline or cancel"
    if mode == "url":
        return None
    if not isinstance(content, dict | None):
        return "the content must be an object"
    return form_problem(request["params"]["requestedSchema"], content or {})


def tidy_answer(request: Json, response: Json) -> Json:
    """A valid response, cut down to what was asked for."""
    mode = mode_of(request)
    if mode is None:
        return response
    if mode == "url" or response["action"] != "accept":
        return {"action": response["action"]}
    content = known_fields(request["params"]["requestedSchema"], response.get("content") or {})
    return {"action": "accept", "content": content}


def with_url(request: Json, url: str) -> Json:
    return {**request, "params": {**request["params"], "url": url}}


def with_reason(request: Json, problem: str | None) -> Json:
    """The question again, saying why the last answer did not do."""
    if not problem or not mode_of(request):
        return request
    message = f"{request['params']['message']}\n\nThe last answer was not valid: {problem}."
    return {**request, "params": {**request["params"], "message": message}}
