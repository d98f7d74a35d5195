import re
import shutil
import subprocess
import tomllib
from pathlib import Path

import pytest
from packaging.requirements import Requirement

from tests.console.support import Person
from tests.packaging.installing import NEWEST, OLDEST, UV, Environment, as_git_url, as_wheel, clone, run
from tests.support.process import free_port
from tests.support.tools import ROOT

pytestmark = pytest.mark.timeout(600)  # the first run downloads a Python and its packages

PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
SERVER = """
from longcall import TaskServer

server = TaskServer("installed")


@server.task()
def greet() -> str:
    return "hello"
"""
USES_OF_EXTRAS = {
    "postgres": ("serve", "app.py", "--stdio", "--store", "postgresql://127.0.0.1/tasks"),
    "redis": ("serve", "app.py", "--stdio", "--store", "redis://127.0.0.1"),
    "temporal": ("serve", "app.py", "--stdio", "--dispatch", "temporal://127.0.0.1"),
    "qstash": ("serve", "app.py", "--stdio", "--dispatch", "qstash"),
    "oidc": ("serve", "signing_in.py", "--stdio"),
}


def installed(tmp_path: Path, source, version: str) -> Environment:
    environment = Environment(tmp_path / "environment", version)
    environment.install(source(clone(tmp_path / "repository")))
    shutil.rmtree(tmp_path / "repository")
    (tmp_path / "app.py").write_text(SERVER)
    return environment


def check_the_demo(environment: Environment, folder: Path) -> None:
    shown = run(environment.longcall, "demo", cwd=folder, LONGCALL_DEMO_STEP_SECONDS="0.5")
    assert "2.4.0 is live on 3 of 3 hosts." in shown
    assert "No recorded step ran twice" in shown


def check_the_console(environment: Environment, folder: Path) -> None:
    assert "hello" in run(environment.longcall, "call", "app.py", "greet", cwd=folder)
    command = [environment.longcall, "console", "--port", str(free_port())]
    with subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE, text=True) as console:
        try:
            link = console.stdout.readline().strip()
            with Person(link.partition("/sign-in")[0]) as person:
                (task_id,) = set(re.findall(r"tasks/([0-9a-f]{32})", person.get(link).text))
                page = person.get(f"tasks/{task_id}")
                assert "hello" in page.text
                assets = set(re.findall(r'"/console/(static/[^"]+)"', page.text))
                assert len(assets) == len(list((ROOT / "src/longcall/console/static").iterdir()))
                assert all(person.get(asset).is_success for asset in (*assets, "inbox"))
        finally:
            console.terminate()


def files_of(package: Path) -> set[Path]:
    return {file.relative_to(package) for file in package.rglob("*.*") if "__pycache__" not in file.parts}


def test_a_wheel_on_the_oldest_python_is_whole_and_brings_no_extra(tmp_path):
    assert PROJECT["requires-python"] == f">={OLDEST}"
    environment = installed(tmp_path, as_wheel, OLDEST)
    assert files_of(next(environment.folder.glob("lib/*/site-packages/longcall"))) == files_of(ROOT / "src/longcall")
    check_the_demo(environment, tmp_path)
    check_the_console(environment, tmp_path)

    present = run(*UV[:-1], "pip", "list", "--python", environment.python, cwd=tmp_path).split()
    optional = {Requirement(each).name for extra in PROJECT["optional-dependencies"].values() for each in extra}
    assert {"longcall", *optional}.intersection(present) == {"longcall"}
    (tmp_path / "signing_in.py").write_text("from longcall import SignIn\nSignIn(client_id='console')")
    for extra in PROJECT["optional-dependencies"]:
        refusal = run(environment.longcall, *USES_OF_EXTRAS[extra], cwd=tmp_path, status=1)
        assert f"longcall[{extra}]" in refusal
        assert "Traceback" not in refusal


def test_a_git_url_on_the_newest_python(tmp_path):
    environment = installed(tmp_path, as_git_url, NEWEST)
    check_the_demo(environment, tmp_path)
    check_the_console(environment, tmp_path)

    # What counts as clean-up is read from bytecode, which changes with each version of Python.
    environment.install("pytest", "pytest-timeout", "hypothesis")
    options = ("-p", "no:cacheprovider", "--basetemp", tmp_path / "inner", "--tb=short")
    run(environment.python, "-m", "pytest", *options, "tests/workflows/test_what_is_clean_up.py", cwd=ROOT)
