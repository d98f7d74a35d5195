import shutil
import tarfile

from tests.commands.support import outcome, read
from tests.examples.scenarios import EXAMPLES
from tests.support.wire import accept, text_of

SLOW_TEST = """
import os, time, unittest

class Slow(unittest.TestCase):
    def test_waits(self):
        while not os.path.exists("finish"):
            time.sleep(0.02)
"""


def test_a_project_is_built_and_tested_with_a_live_log_and_again_after_a_crash(serve, tmp_path):
    project = shutil.copytree(EXAMPLES / "shop", tmp_path / "shop")
    (project / "test_slow.py").write_text(SLOW_TEST)
    server = serve(EXAMPLES / "build.py", BUILD_ROOT=str(tmp_path))
    wire = server.wire()
    task = wire.start("build_and_test", project="shop")
    wire.says(task, "test_waits")
    log = read(wire, f"longcall://tasks/{task}/log")
    assert "Compiling './shop.py'" in log
    assert "test_an_empty_basket_is_free" in log
    server.restart()
    (project / "finish").touch()
    result = wire.ended(task)["result"]
    assert not result["isError"]
    assert "Ran 4 tests" in text_of(result)

    (project / "shop.py").write_text((project / "shop.py").read_text().replace("490", "4900"))
    result = outcome(wire, "build_and_test", project="shop")
    assert result["isError"]
    assert "FAIL: test_a_small_basket_pays_for_shipping" in text_of(result)
    assert "no project other" in text_of(outcome(wire, "build_and_test", project="other"))
    assert wire.call("build_and_test", project="..")["isError"]


def test_the_command_file_tests_and_packs_the_project(serve, tmp_path):
    shutil.copytree(EXAMPLES / "shop", tmp_path / "shop")
    wire = serve(shutil.copy(EXAMPLES / "longcall.toml", tmp_path)).wire()
    tail = outcome(wire, "test", keyword="empty", verbose=True)["structuredContent"]["tail"]
    assert tail.startswith("test_an_empty_basket_is_free")
    assert "Ran 1 test" in tail
    task = wire.start("pack", version="1.2")
    wire.answer(task, accept(ok=True))
    assert not wire.ended(task)["result"]["isError"]
    with tarfile.open(tmp_path / "shop-1.2.tar.gz") as archive:
        assert "shop/shop.py" in archive.getnames()
    assert "it must match" in text_of(wire.call("pack", version="1.2\n"))
