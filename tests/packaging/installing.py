"""longcall as a user gets it: in an environment of its own, which knows nothing of the checkout."""

import os
import shutil
import subprocess
import sys
from functools import partial
from pathlib import Path

from tests.support import tools
from tests.support.tools import ROOT

OLDEST, NEWEST = "3.11", "3.15"
UV = (sys.executable, "-m", "uv", "--quiet")
LOCK_FILE = ROOT / "requirements.lock"
_NOT_INHERITED = (
    "PYTHONPATH",
    "VIRTUAL_ENV",
    "PYTHONDONTWRITEBYTECODE",
)  # without bytecode, each start compiles it all


def run(*command: str | Path, cwd: Path, status: int = 0, **env: str) -> str:
    """Both of its outputs."""
    inherited = {name: value for name, value in os.environ.items() if name not in _NOT_INHERITED}
    done = subprocess.run(
        command, cwd=cwd, env=inherited | env, stdin=subprocess.DEVNULL, capture_output=True, text=True
    )
    assert done.returncode == status, done.stdout + done.stderr
    return done.stdout + done.stderr


def python(version: str) -> Path:
    name = f"python{version}"
    if Path(sys.executable).with_name(name).exists():
        return Path(sys.executable).with_name(name).resolve()
    return tools.first_available(f"Python {version}", partial(tools.from_conda_forge, name, f"python={version}"))


def clone(folder: Path) -> Path:
    """A repository of the package as it is on disk now. Git leaves out what `.gitignore` names, as for any user."""
    shutil.copytree(ROOT / "src", folder / "src")
    for name in ("pyproject.toml", "README.md", "LICENSE", ".gitignore"):
        shutil.copy(ROOT / name, folder)
    git = partial(run, "git", cwd=folder, GIT_CONFIG_GLOBAL=os.devnull)
    git("init")
    git("add", ".")
    git("-c", "user.name=tests", "-c", "user.email=tests@example.com", "commit", "--message", "The package")
    return folder


def as_wheel(repository: Path) -> str:
    """Built from the source distribution, as for a release."""
    run(*UV, "build", "--python", sys.executable, cwd=repository)
    return str(next(repository.glob("dist/*.whl")))


def as_git_url(repository: Path) -> str:
    return f"longcall @ git+{repository.as_uri()}"


class Environment:
    def __init__(self, folder: Path, version: str) -> None:
        self.folder, self.python, self.longcall = folder, folder / "bin" / "python", folder / "bin" / "longcall"
        run(*UV, "venv", "--python", python(version), folder, cwd=folder.parent)

    def install(self, *requirements: str) -> None:
        run(*UV, "pip", "install", "--python", self.python, "--constraint", LOCK_FILE, *requirements, cwd=self.folder)
