"""What a client without the extension is told."""

import msgspec
from mcp.shared.exceptions import MCPError
from mcp_types import ErrorData

from longcall.core.protocol import Json
from longcall.core.status import Snapshot, describe


def final_reply(snapshot: Snapshot) -> Json:
    """What the plain call would have returned or raised."""
    if snapshot.payload is None:
        return _error(f"The task {snapshot.task.id} did not finish. {describe(snapshot, asking=False)}.")
    payload: Json = msgspec.json.decode(snapshot.payload)
    if snapshot.task.end == "failed":
        raise MCPError.from_error_data(ErrorData.model_validate(payload))
    return payload


def unfinished_reply(snapshot: Snapshot, status: str, *, has_task_tools: bool) -> Json:
    """Always `isError`, so that it neither passes for the result nor breaks the tool's output schema."""
    task_id = snapshot.task.id
    how = (
        f'To get the result, call the tool task_wait with task_id "{task_id}", again and again until it is there. '
        "To stop the work, call task_cancel with the same task_id."
        if has_task_tools
        else "To get the result, make exactly the same call again: it waits for this work and does not start it anew."
    )
    text = f"NOT FINISHED YET. Nothing has failed: the work goes on as task {task_id}.\nStatus: {status}\n{how}"
    return _error(text) | {"_meta": {"longcall/unfinishedTaskId": task_id}}


def _error(text: str) -> Json:
    return {"resultType": "complete", "content": [{"type": "text", "text": text}], "isError": True}
