"""What happens to a form's answer before it is sent."""

from mcp_types import ElicitRequestFormParams, ElicitRequestParams, ElicitResult

from longcall.client.errors import InvalidAnswer
from longcall.core.forms import field_problem, form_problem


def with_defaults(question: ElicitRequestParams, answer: ElicitResult) -> ElicitResult:
    """Fills in the optional fields that an accepted answer left out. A required one takes a person's own word."""
    if answer.action != "accept" or not isinstance(question, ElicitRequestFormParams):
        return answer
    schema = question.requested_schema
    defaults = {
        name: field["default"]
        for name, field in schema.get("properties", {}).items()
        if name not in schema.get("required", ())
        and field.get("default") is not None
        and not field_problem(field, field["default"])
    }
    return answer.model_copy(update={"content": defaults | (answer.content or {})})


def checked(question: ElicitRequestParams, answer: ElicitResult) -> ElicitResult:
    if answer.action != "accept" or not isinstance(question, ElicitRequestFormParams):
        return answer
    if problem := form_problem(question.requested_schema, answer.content or {}):
        raise InvalidAnswer(f"The answer does not fit the form: {problem}.")
    return answer
