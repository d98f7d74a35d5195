"""What a multi-round call carries from one request to the next. The SDK seals it, so a client cannot forge it."""

import secrets
from functools import cached_property

import msgspec
from mcp.server.request_state import AESGCMRequestStateCodec
from mcp.shared.exceptions import MCPError
from mcp_types import INVALID_PARAMS

from longcall.core.protocol import Json
from longcall.core.questions import DISMISSED, MAX_INVALID_ANSWERS, answer_problem, tidy_answer, with_reason
from longcall.runtime.keys import keys


class RoundState(msgspec.Struct, omit_defaults=True, forbid_unknown_fields=True):
    task_id: str | None = None
    """Once there is a task, all else is in the store."""
    nonce: str | None = None
    """Names the call, so that a resent last round finds its task instead of making a second."""
    resolvers: str | None = None
    asked: Json = {}
    invalid_answers: int = 0

    @classmethod
    def parse(cls, text: str | None) -> "RoundState":
        try:
            return cls() if text is None else msgspec.json.decode(text, type=cls)
        except msgspec.DecodeError:
            raise MCPError(INVALID_PARAMS, "Invalid or expired requestState") from None

    def dump(self) -> str:
        return msgspec.json.encode(self).decode()

    def sift(self, responses: Json) -> tuple[Json, dict[str, str]]:
        """The valid responses to what was really asked, and the problem with each invalid one."""
        valid, problems = {}, {}
        for key in self.asked.keys() & responses.keys():
            if not (problem := answer_problem(self.asked[key], responses[key])):
                valid[key] = tidy_answer(self.asked[key], responses[key])
            elif self.invalid_answers + 1 < MAX_INVALID_ANSWERS:
                problems[key] = problem
            else:
                valid[key] = DISMISSED
        return valid, problems

    def ask(self, requests: Json, resolvers: str | None, problems: dict[str, str]) -> Json:
        invalid_answers = self.invalid_answers + 1 if problems else 0
        following = RoundState(None, self.nonce or secrets.token_hex(16), resolvers, requests, invalid_answers)
        return following.input_required({key: with_reason(each, problems.get(key)) for key, each in requests.items()})

    def input_required(self, requests: Json) -> Json:
        return {"resultType": "input_required", "inputRequests": requests, "requestState": self.dump()}


class StateCodec:
    """Loads the keys on first use, so that importing a server's file writes nothing."""

    @cached_property
    def _codec(self) -> AESGCMRequestStateCodec:
        return AESGCMRequestStateCodec(keys())

    def seal(self, payload: bytes) -> str:
        return self._codec.seal(payload)

    def unseal(self, token: str) -> bytes:
        return self._codec.unseal(token)
