"""A pydantic model as a form."""

from functools import lru_cache

from mcp.server.elicitation import render_elicitation_schema
from pydantic import BaseModel, ValidationError

from longcall.core.errors import ConfigurationError
from longcall.core.protocol import Json


@lru_cache(maxsize=256)
def form_schema(model: type[BaseModel]) -> Json:
    """Rendering takes longer than all the rest of asking, so it is done once. Callers must not change the result."""
    try:
        return render_elicitation_schema(model)
    except (AttributeError, TypeError) as error:
        raise ConfigurationError(
            f"A form must be a pydantic model of text, numbers, booleans and choices, which {model!r:.80} is not."
        ) from error


def model_problem(model: type[BaseModel], response: Json) -> str | None:
    """What the model's own validators have against an accepted answer."""
    if response["action"] != "accept":
        return None
    try:
        model.model_validate(response["content"])
    except ValidationError as invalid:
        error = invalid.errors()[0]
        reason = error["msg"].removeprefix("Value error, ").rstrip(".")
        return f"'{error['loc'][0]}': {reason}" if error["loc"] else reason
    return None
