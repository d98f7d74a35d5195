"""Builds and tests a Python project, with its last line as the status and a log to follow.

    longcall serve examples/build.py

BUILD_ROOT  the folder that holds the projects (default: examples, which has "shop")
"""

import os
import sys
from pathlib import Path
from typing import Annotated

from mcp.server.mcpserver.exceptions import ToolError
from mcp_types import ToolAnnotations
from pydantic import Field

from longcall import TaskServer, run_command

server = TaskServer("build")

ROOT = Path(os.environ.get("BUILD_ROOT", Path(__file__).parent))


# Idempotent, so it runs again after a crash. Two builds of one project would trip over each other, hence one_per.
@server.task(one_per="project", annotations=ToolAnnotations(idempotent_hint=True))
async def build_and_test(project: Annotated[str, Field(pattern=r"^\w[\w.-]*$")]) -> str:
    """Compiles a project and runs its tests. The resource longcall://tasks/TASK_ID/log has the output so far."""
    if not (folder := ROOT / project).is_dir():
        raise ToolError(f"There is no project {project}.")
    await run_command([sys.executable, "-m", "compileall", "-f", "."], cwd=folder, check=True)
    tests = await run_command([sys.executable, "-m", "unittest", "--verbose"], cwd=folder, timeout=1800, check=True)
    return str(tests)
