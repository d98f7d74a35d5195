"""Decides which call a wrapped server's question belongs to, and gives it to none if that is in doubt."""

from weakref import WeakSet

from mcp.shared.exceptions import MCPError
from mcp_types import INVALID_REQUEST, METHOD_NOT_FOUND

from longcall.core.protocol import Json
from longcall.core.questions import ELICIT, LIST_ROOTS, SAMPLE
from longcall.gateway.audience import Audience
from longcall.gateway.peer import Ambiguous, Listener, Suspects
from longcall.runtime.background import log

REFUSED = "longcall wrap showed this question to nobody"
AMBIGUOUS = REFUSED + (
    ": several calls were running, or were cancelled and have not replied, and this server's protocol does not say "
    "which one asks. Called again, the tool waits until it can run alone. With --isolate it need not wait."
)


class Attribution:
    def __init__(self, audience: Audience) -> None:
        self.asking_tools: set[str] = set()
        """Those that were seen to ask in a way that does not name the call. They have to run alone."""
        self._audience = audience
        self._ran_during_refusal: WeakSet[Listener] = WeakSet()

    async def answer(self, request: Json, suspects: Suspects, is_certain: bool) -> Json:
        audience, method = self._audience, request["method"]
        running = [listener for listener in suspects if listener]
        if method == "ping":
            return {}
        if method not in (ELICIT, SAMPLE, LIST_ROOTS):
            raise MCPError(METHOD_NOT_FOUND, "Method not found", method)
        if method == LIST_ROOTS and audience.is_one_client:  # the same whichever call asks
            return await audience.roots(running)
        if len(suspects) == 1 and running:
            if not (is_certain or audience.direct_line or method == LIST_ROOTS):
                self.asking_tools.add(running[0].name)
            return await running[0].ask(request)
        if audience.direct_line:
            return await audience.ask_directly(request)
        if not running:
            raise MCPError(INVALID_REQUEST, "No call is running, so there is nobody to ask.")
        self._ran_during_refusal.update(running)
        log.warning(AMBIGUOUS)
        raise Ambiguous(INVALID_REQUEST, AMBIGUOUS)

    def learn_from(self, call: Listener, outcome: Json | MCPError) -> None:
        """Of the calls that ran when a question was refused, one that then fails has probably asked it."""
        if call in self._ran_during_refusal and (
            isinstance(outcome, MCPError) or outcome.get("isError") or REFUSED in str(outcome)
        ):
            self.asking_tools.add(call.name)
