"""How a call ended: in words, as JSON and as an exit code."""

import json
from dataclasses import dataclass
from typing import Self

from mcp.shared.exceptions import MCPError
from mcp_types import (
    AudioContent,
    CallToolResult,
    ContentBlock,
    ImageContent,
    ResourceLink,
    TextContent,
    TextResourceContents,
)

from longcall.cli.exit_codes import ExitCode
from longcall.cli.handles import LOST
from longcall.cli.sign_in import explain
from longcall.client import InputNeeded, OtherServer, Task, TaskCancelled, TaskFailed, TaskLost
from longcall.core.errors import ConfigurationError, LongcallError
from longcall.core.plaintext import plain
from longcall.core.protocol import Json


@dataclass(frozen=True)
class Outcome:
    code: ExitCode
    task: Task | None = None
    result: CallToolResult | None = None
    error: Exception | None = None

    @classmethod
    async def of(cls, task: Task) -> Self:
        try:
            result = await task.result()
        except Exception as error:
            return cls.of_error(error, task)
        if task.pages_unread:
            return cls(ExitCode.NO_OUTCOME, task, result)
        return cls(ExitCode.TOOL_ERROR if result.is_error else ExitCode.OK, task, result)

    @classmethod
    def of_error(cls, error: Exception, task: Task | None = None) -> Self:
        codes = (
            (ConfigurationError | OtherServer, ExitCode.USAGE),
            (TaskFailed, ExitCode.FAILED),
            (TaskCancelled, ExitCode.CANCELLED),
            (InputNeeded, ExitCode.NEEDS_INPUT),
        )
        code = next((code for kind, code in codes if isinstance(error, kind)), ExitCode.NO_OUTCOME)
        return cls(code, task, error=error)

    @property
    def status(self) -> str | None:
        return LOST if isinstance(self.error, TaskLost) else self.task.status if self.task else None

    @property
    def text(self) -> str:
        """The result or the error, safe to print."""
        if self.result:
            return plain(_result_text(self.result))
        if isinstance(self.error, MCPError):
            data = "" if self.error.data is None else f"\n{json.dumps(self.error.data, ensure_ascii=False)}"
            return plain(f"{self.error.message} (error {self.error.code}){data}")
        return plain(explain(self.error) if isinstance(self.error, LongcallError) else repr(self.error))

    def as_json(self) -> str:
        """Exact, and safe all the same: JSON spells out every control character."""
        report: Json = {
            "taskId": self.task.id if self.task and not self.task.local else None,
            "status": self.status,
            "exitCode": int(self.code),
        }
        if self.result:
            report["result"] = self.result.model_dump(by_alias=True, mode="json", exclude_unset=True)
        elif isinstance(self.error, MCPError):
            report["error"] = self.error.error.model_dump(mode="json", exclude_none=True)
        elif self.error:
            report["error"] = {"message": self.text}
        return json.dumps(report)


def _result_text(result: CallToolResult) -> str:
    if not result.content and result.structured_content is not None:
        return json.dumps(result.structured_content, indent=2, ensure_ascii=False)
    return "\n".join(map(_block_text, result.content))


def _block_text(block: ContentBlock) -> str:
    if isinstance(block, TextContent):
        return block.text
    if isinstance(block, ImageContent | AudioContent):
        return f"[{block.mime_type}, {len(block.data) * 3 // 4:,} bytes; --json has the data]"
    if isinstance(block, ResourceLink):
        return f"[{block.name}: {block.uri}]"
    if isinstance(block.resource, TextResourceContents):
        return block.resource.text
    return f"[{block.resource.uri}; --json has the data]"
