import json

from tests.cli.terminal import piped

APP = """
from pathlib import Path
from longcall import TaskServer, Workflow

server = TaskServer("retried")


@server.workflow()
async def read(flow: Workflow) -> str:
    return await flow.step("read", Path(__file__).with_name("mended").read_text)
"""


def test_the_retry_of_a_stdio_task_runs_when_it_is_attached(tmp_path):
    (app := tmp_path / "app.py").write_text(APP)
    failed = piped("call", str(app), "read")
    assert "its step 'read' raised FileNotFoundError" in failed.stdout
    assert "The server's log, with any traceback" in failed.stderr
    (tmp_path / "mended").write_text("now it works")
    (first,) = json.loads(piped("tasks", "--json", "--offline").stdout)

    retried = piped("admin", "retry", first["taskId"])
    new_id = retried.stdout.split()[0][:8]

    assert f"longcall attach {new_id}" in retried.stdout + retried.stderr
    assert piped("attach", new_id).stdout == "now it works\n"
