"""What a test answers in place of a person."""

from collections import deque
from collections.abc import Iterable, Mapping
from enum import Enum
from typing import Any, NamedTuple, Self

from mcp_types import ElicitRequestParams
from pydantic import BaseModel

from longcall.core.protocol import Json


class NonAnswer(Enum):
    DECLINE = "decline"
    DISMISS = "cancel"
    TIME_OUT = "time out"


DECLINE, DISMISS, TIME_OUT = NonAnswer

Answer = bool | Mapping[str, Any] | BaseModel | NonAnswer
Answers = Iterable[Answer] | Mapping[str, Answer]


class Question(NamedTuple):
    key: str
    message: str
    schema: Json | None
    url: str | None

    @classmethod
    def of(cls, key: str, params: ElicitRequestParams) -> Self:
        return cls(key, params.message, getattr(params, "requested_schema", None), getattr(params, "url", None))

    def response(self, answer: Answer) -> Json:
        """The answer on the wire. It is not checked here, so that a test can give an invalid one."""
        match answer:
            case NonAnswer.DECLINE | NonAnswer.DISMISS:
                return {"action": answer.value}
            case bool() if self.schema is None:
                return {"action": "accept" if answer else "decline"}
            case bool() if self.schema and len(fields := self.schema.get("properties", ())) == 1:
                return {"action": "accept", "content": dict.fromkeys(fields, answer)}
            case BaseModel():
                return {"action": "accept", "content": answer.model_dump(mode="json", by_alias=True, exclude_none=True)}
            case Mapping():
                return {"action": "accept", "content": dict(answer)}
        raise TypeError(f"{answer!r} cannot answer {self.message!r}. Give a dict or a model, DECLINE or DISMISS.")


class Script:
    """Answers in the order of asking, or chosen by words in the question."""

    def __init__(self, answers: Answers) -> None:
        self._by_words = dict(answers) if isinstance(answers, Mapping) else {}
        self._in_order: deque[Answer] = deque(() if isinstance(answers, Mapping) else answers)

    def answer_to(self, question: Question) -> Answer:
        if self._in_order:
            return self._in_order.popleft()
        fitting = [words for words in self._by_words if words in question.message]
        if not fitting:
            raise AssertionError(f"The script has no answer to {question.message!r}.")
        return self._by_words[max(fitting, key=len)]
