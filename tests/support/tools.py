"""Programs that tests need and Python's installer cannot supply. They go into `.tools/` on first use."""

import os
import shutil
import subprocess
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path

from filelock import FileLock

from tests.support.skips import missing

ROOT = Path(__file__).parents[2]
TOOLS = ROOT / ".tools"


class Unavailable(Exception):
    """One way of getting a program did not work."""


def run_installer(*command: str | Path, cwd: Path | None = None, env: Mapping[str, str] | None = None) -> None:
    try:
        done = subprocess.run(
            command,
            cwd=cwd,
            env=os.environ | dict(env or {}),
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
    except FileNotFoundError:
        raise Unavailable(f"{command[0]} is not installed") from None
    if done.returncode:
        raise Unavailable(f"{command[0]} failed: {done.stdout[-1000:]}")


def installed(name: str, recipe: str, install: Callable[[Path], None]) -> Path:
    """`.tools/NAME`, which `install` creates, and creates anew when `recipe` changes or an attempt was cut off."""
    folder, receipt = TOOLS / name, TOOLS / f"{name}.receipt"
    with _lock(name):
        if not (folder.exists() and receipt.exists() and receipt.read_text() == recipe):
            receipt.unlink(missing_ok=True)
            shutil.rmtree(folder, ignore_errors=True)
            install(folder)
            receipt.write_text(recipe)
    return folder


def first_available(what: str, *sources: Callable[[], Path]) -> Path:
    """What the first working source gives. If none works, the test is skipped with each one's reason."""
    reasons = []
    for source in sources:
        try:
            return source()
        except Unavailable as reason:
            reasons.append(str(reason))
    return missing(f"{what} ({'; '.join(reasons)})")


def program(name: str, *, conda: str | None = None, debian: str | None = None, also_in: Iterable[str] = ()) -> Path:
    """A program from PATH, else from the conda-forge package `conda`, else from the Debian package `debian`.

    `also_in` holds patterns of folders that a package uses instead of PATH, such as `/usr/lib/postgresql/*/bin`.
    """
    sources = [lambda: on_path(name, also_in)]
    if conda:
        sources.append(lambda: from_conda_forge(name, conda))
    if debian:
        sources.append(lambda: from_debian(name, debian, also_in))
    return first_available(name, *sources)


def on_path(name: str, also_in: Iterable[str] = ()) -> Path:
    others = [str(folder) for pattern in also_in for folder in sorted(Path("/").glob(pattern.lstrip("/")))]
    if found := shutil.which(name, path=os.pathsep.join([*os.get_exec_path(), *others])):
        return Path(found)
    raise Unavailable(f"{name} is not on PATH")


def from_conda_forge(name: str, package: str) -> Path:
    """`package` may carry a version, as in `nodejs=26`."""

    def install(folder: Path) -> None:
        channel = ("--override-channels", "--channel", "conda-forge")
        with _lock("micromamba"):  # its download cache is shared
            run_installer("micromamba", "create", "--yes", "--quiet", "--prefix", folder, *channel, package)

    return installed(f"conda-{package.replace('=', '-')}", package, install) / "bin" / name


def from_debian(name: str, package: str, also_in: Iterable[str] = ()) -> Path:
    """Unlike the other sources this one changes the system, so it is for root alone: a container or a CI machine."""
    if os.geteuid() != 0:
        raise Unavailable(f"only root can run `apt-get install {package}`")
    with _lock("apt"):
        run_installer("apt-get", "update")
        install = ("apt-get", "install", "--yes", "--no-install-recommends", package)
        run_installer(*install, env={"DEBIAN_FRONTEND": "noninteractive"})
    return on_path(name, also_in)


def _lock(name: str) -> FileLock:
    TOOLS.mkdir(exist_ok=True)
    return FileLock(TOOLS / f"{name}.lock")
