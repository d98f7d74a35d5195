"""The address of a `flow.callback_url`. Its token is all the proof that a sender needs."""

from urllib.parse import parse_qsl

from starlette.responses import JSONResponse, Response

from longcall.console.visit import Refusal, Visit
from longcall.core.errors import LimitExceeded, StoreUnavailable, TaskEnded, UnknownTask, UnstorableValue
from longcall.core.typed_values import read_json
from longcall.runtime import operations


async def deliver(visit: Visit) -> Response:
    try:
        service, task = await visit.catalog.find(visit.params["task"])
        body = await visit.body(service.settings.max_step_result_bytes)
        value = _value(body, visit.request.headers.get("content-type", "").lower())
        await operations.deliver_callback(service, task.id, visit.params["token"], value)
    except UnknownTask:
        return _error(404, "This address is wrong, or has already delivered its event.")
    except TaskEnded as error:
        return _error(410, str(error))
    except (LimitExceeded, UnstorableValue, Refusal) as error:
        return _error(413, str(error))
    except StoreUnavailable:
        return _error(503, "The event could not be stored just now. Send it again.")
    except ValueError as error:
        return _error(400, f"The body cannot be read, so the address is still unused: {error}")
    return JSONResponse({"delivered": True})


def _value(body: bytes, content_type: str) -> object:
    if not body.strip():
        return None
    text = body.decode("utf-8-sig")
    if content_type.startswith("text/"):
        return text
    if "json" in content_type or text.lstrip().startswith(("{", "[")):  # `curl -d` calls whatever it sends a form
        return read_json(text)
    is_form = "x-www-form-urlencoded" in content_type and "=" in text
    return dict(parse_qsl(text, keep_blank_values=True, errors="strict")) if is_form else text


def _error(status: int, message: str) -> Response:
    return JSONResponse({"error": message}, status)
