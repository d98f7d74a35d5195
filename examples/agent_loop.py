"""An agent's loop: hand the slow work to tasks, go on with something else, and take each result as it arrives.

    python examples/agent_loop.py [FOLDER]

The slow work is finding the longest function in each Python file. This file is also the server that does it.
"""

import ast
import asyncio
import sys
from pathlib import Path

from longcall import TaskServer
from longcall.client import StdioServer, Task, TaskClient

server = TaskServer("reviewer", log_level="WARNING")


@server.task()
def longest_function(path: str) -> str:
    """Names the longest function of a Python file."""
    tree = ast.parse(Path(path).read_bytes())
    functions = (node for node in ast.walk(tree) if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef))
    sizes = [(node.end_lineno - node.lineno + 1, node.name) for node in functions]
    return "{1}, {0} lines".format(*max(sizes)) if sizes else "no functions"


async def main(folder: Path) -> None:
    files = sorted(folder.rglob("*.py"))
    started: dict[Task, Path] = {}

    async def take(task: Task) -> None:
        result = await task.result()
        print(f"result   {started[task].relative_to(folder)}: {result.content[0].text}")

    async with TaskClient(StdioServer.for_python_file(Path(__file__), Path.cwd())) as client:
        for file in files:
            started[await client.start("longest_function", {"path": str(file)})] = file

            # The agent's own turn. A real one would call its model here.
            lines = await asyncio.to_thread(lambda file=file: len(file.read_bytes().splitlines()))
            print(f"counted  {file.relative_to(folder)}: {lines} lines")

            for task in client.finished():  # whatever has arrived meanwhile, without waiting
                await take(task)

        async for task in client.as_completed():  # nothing else is left to do, so wait for the rest
            await take(task)


if __name__ == "__main__":
    asyncio.run(main(Path(sys.argv[1] if sys.argv[1:] else Path(__file__).parent).resolve()))
