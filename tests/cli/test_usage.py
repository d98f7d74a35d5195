"""What the command and the benchmark script say of themselves."""

import subprocess
import tomllib

import pytest

from tests.cli.terminal import piped
from tests.support.tools import ROOT


def test_version_is_the_projects() -> None:
    version = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]
    done = piped("--version")
    assert (done.returncode, done.stdout) == (0, f"longcall {version}\n")


def test_help_does_not_pay_for_the_version(monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setenv("PYTHONPROFILEIMPORTTIME", "1")
    done = piped("--help")
    assert "--version" in done.stdout
    assert "typer" in done.stderr
    assert "importlib.metadata" not in done.stderr


@pytest.mark.parametrize(
    ("words", "code", "shown"),
    [
        (["--help"], 0, "  client_startup: Times"),
        (["nothing"], 2, "Usage: scripts/benchmark"),
        (["compare", "--help"], 0, "[ROUNDS]"),
        (["wrap", "-h"], 0, "[CALLS]"),
    ],
)
def test_the_benchmark_script_gives_its_usage(words: list[str], code: int, shown: str) -> None:
    done = subprocess.run([ROOT / "scripts" / "benchmark", *words], capture_output=True, text=True, timeout=60)
    assert (done.returncode, done.stderr) == (code, "")
    assert shown in done.stdout
    assert "import " not in done.stdout
