"""The wrapped server's tools as the runtime sees them.

A stored call goes through rounds, and the round's state says where it stands. Between rounds nothing is on its way to
the server, so those waits survive a restart. Before a round begins, the runtime stores that it cannot be run again.
"""

import asyncio
import json
import secrets
from contextlib import suppress
from functools import partial

import msgspec
from mcp.shared.exceptions import MCPError
from mcp_types import INVALID_REQUEST

from longcall.core import lifecycle
from longcall.core.errors import QuestionRefused
from longcall.core.lifecycle import Outcome
from longcall.core.protocol import Json
from longcall.core.questions import CONFIRMATION, check_request, form_request
from longcall.core.status import clip
from longcall.gateway.flight import Flight
from longcall.gateway.peer import UpstreamLost
from longcall.gateway.rules import Rules
from longcall.gateway.upstream import Upstreams
from longcall.gateway.upstream_tasks import STATUS
from longcall.runtime.run import Run
from longcall.runtime.tool import NeedsInput, TaskTool
from longcall.server.large_results import fit_for_reply
from longcall.server.task_context import LogSink, TaskChannel, response_problem

APPROVAL, IN_FLIGHT, UPSTREAM = "approval", "flight:", "upstream:"
NOT_APPROVED = "The tool was not run, because it was not approved."


class WrappedTools(dict[str, TaskTool]):
    """Has every name: only the wrapped server knows its tools, and it may be down when a stored task asks."""

    def __init__(self, upstreams: Upstreams, rules: Rules, on_log: LogSink) -> None:
        self._upstreams, self._rules, self._on_log = upstreams, rules, on_log
        self._flights: dict[str, Flight] = {}

    def __missing__(self, name: str) -> TaskTool:
        self[name] = tool = TaskTool(name=name, invoke=self._invoke, check_response=response_problem)
        return tool

    def __contains__(self, name: object) -> bool:
        return isinstance(name, str) and bool(self[name])

    def send(self, params: Json) -> Flight:
        return Flight(self._upstreams, params, isolated=self._rules.is_isolated(params["name"]))

    def reserve(self, flight: Flight) -> str:
        """The first state of a task that takes this call over."""
        self._flights[state := IN_FLIGHT + secrets.token_hex(8)] = flight
        return state

    def release(self, state: str) -> Flight | None:
        return self._flights.pop(state, None)

    async def _invoke(self, run: Run, responses: Json | None, state: str | None) -> Outcome | NeedsInput:
        name, call = run.task.tool, run.history.call
        params: Json = {"name": name, "arguments": json.loads(call.arguments), "_meta": call.meta}
        if state is None and self._rules.needs_approval(name):
            return NeedsInput({APPROVAL: form_request(_approval_text(params), CONFIRMATION)}, APPROVAL)
        if state == APPROVAL and not _is_yes((responses or {}).get(APPROVAL) or {}):
            return await _completed(run, _error_result(NOT_APPROVED))
        if state and state.startswith(UPSTREAM):
            params |= json.loads(state.removeprefix(UPSTREAM)) | ({"inputResponses": responses} if responses else {})
        flight = self.release(state) if state and state.startswith(IN_FLIGHT) else self.send(params)
        if flight is None:
            return lifecycle.failure(lifecycle.CUT_OFF)
        try:
            return await _outcome(run, await _attend(flight, TaskChannel(run, self._on_log)))
        except QuestionRefused as refusal:
            return await _completed(run, _error_result(str(refusal)))
        except MCPError as error:
            lost = "The call may have had effects, and was not sent again. " if isinstance(error, UpstreamLost) else ""
            data = error.error.model_dump(mode="json", exclude_none=True) | {"message": lost + error.message}
            return Outcome("failed", msgspec.json.encode(data), clip(f"Failed: {error.message}", 900))
        finally:
            flight.outcome.cancel()


def upstream_state(request_state: str | None) -> str:
    """The state of a round that goes on with what the wrapped server asked for."""
    return UPSTREAM + json.dumps({} if request_state is None else {"requestState": request_state})


async def _attend(flight: Flight, channel: TaskChannel) -> Json:
    """Makes the call's progress the task's status, and its questions the task's."""
    asking: set[asyncio.Task[None]] = set()
    if flight.last_status:
        flight.notices.append(flight.last_status)
    try:
        while True:
            flight.news.clear()
            while flight.notices:
                method, params = flight.notices.popleft()
                if method == STATUS:
                    channel.run.report_progress(None, None, params["message"])
                else:
                    with suppress(KeyError, TypeError, ValueError):  # a malformed notice must not fail the call
                        await channel.notify(method, params)
            if flight.outcome.done():
                return flight.outcome.result()
            while flight.questions:
                request, answer = flight.questions.popleft()
                asking.add(question := asyncio.create_task(_ask(channel, request, answer)))
                question.add_done_callback(asking.discard)
                answer.add_done_callback(partial(_withdraw, question))
            await flight.news.wait()
    finally:
        for question in asking:
            question.cancel()


async def _ask(channel: TaskChannel, request: Json, answer: asyncio.Future[Json]) -> None:
    try:
        response = await channel.send_raw_request(request["method"], request["params"])
    except Exception as error:
        reason = str(error) if isinstance(error, QuestionRefused) else f"The request is malformed: {error!r}"
        if not answer.done():
            answer.set_exception(MCPError(INVALID_REQUEST, reason))
    else:
        if not answer.done():
            answer.set_result(response)


def _withdraw(question: asyncio.Task[None], _answer: object) -> None:
    question.cancel()


async def _outcome(run: Run, result: Json) -> Outcome | NeedsInput:
    if result.get("resultType") != "input_required":
        return await _completed(run, result)
    requests = {key: {"params": {}} | each for key, each in (result.get("inputRequests") or {}).items()}
    for request in requests.values():
        check_request(request, run.settings)
    return NeedsInput(requests, upstream_state(result.get("requestState")))


async def _completed(run: Run, result: Json) -> Outcome:
    payload = await fit_for_reply(run, msgspec.json.encode(result | {"resultType": "complete"}))
    return Outcome("completed", payload, "Ended with an error" if result.get("isError") else "")


def _error_result(text: str) -> Json:
    return {"content": [{"type": "text", "text": text}], "isError": True}


def _is_yes(response: Json) -> bool:
    return response.get("action") == "accept" and response["content"].get("ok") is True


def _approval_text(params: Json) -> str:
    """Exact, as JSON. No value can add a line to it, or hide a character."""
    name, arguments = (json.dumps(params[key], indent=2, ensure_ascii=False) for key in ("name", "arguments"))
    text = f"Run the tool {name} with these arguments?\n\n{arguments}"
    return "".join(each if each.isprintable() or each == "\n" else json.dumps(each)[1:-1] for each in text)
