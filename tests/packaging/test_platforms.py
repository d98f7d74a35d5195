"""As much of macOS and Windows as can be checked on Linux."""

import sys
from pathlib import Path

import pytest

from tests.packaging.installing import run
from tests.server.clients import Stdio
from tests.support.tools import ROOT
from tests.support.wire import accept, text_of

AS_ON_WINDOWS = """
import sys
from longcall.demo.ship import server
import anyio._backends._asyncio, filelock, psutil

sys.platform = "win32"
server.run()
"""


@pytest.mark.parametrize("platform", ["darwin", "win32"])
def test_every_module_imports_without_what_the_platform_lacks(tmp_path, platform):
    imported = run(sys.executable, Path(__file__).with_name("import_as_on.py"), platform, cwd=tmp_path)
    assert int(imported) == len(list((ROOT / "src/longcall").rglob("*.py"))) - len(["__init__.py", "__main__.py"])


def test_the_stdio_server_that_windows_gets_runs_a_workflow(tmp_path):
    client = Stdio(tmp_path, command=[sys.executable, "-c", AS_ON_WINDOWS], LONGCALL_DEMO_STEP_SECONDS="0")
    try:
        task_id = client.start("deploy", version="1.0")
        client.answer(task_id, accept(ok=True))
        assert text_of(client.ended(task_id)) == "1.0 is live on 3 of 3 hosts."
    finally:
        client.kill()
