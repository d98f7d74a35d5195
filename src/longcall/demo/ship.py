"""A deploy to three "hosts", which are folders in the working directory. Each step notes its runs in a file."""

import os
import time
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from longcall import TaskServer, Workflow

HOSTS = ("web-1", "web-2", "web-3")
STEP_SECONDS = float(os.environ.get("LONGCALL_DEMO_STEP_SECONDS", "1.2"))  # slow enough to watch

server = TaskServer("ship")


@server.workflow()
async def deploy(version: str, flow: Workflow) -> str:
    """Builds a release, asks for approval, and rolls it out host by host."""
    total = len(HOSTS) + 2
    await flow.progress(0, total, f"Building {version}")
    archive = await flow.step("build", build, version)
    if not await flow.confirm(f"Deploy {archive} to {', '.join(HOSTS)}?"):
        return "Not deployed."
    for done, host in enumerate(HOSTS, start=1):
        await flow.progress(done, total, f"Rolling out to {host}")
        await flow.step(f"roll out {host}", roll_out, archive, host)
    await flow.progress(total - 1, total, "Checking the hosts")
    healthy = await flow.step("check", check, version)
    return f"{version} is live on {healthy} of {len(HOSTS)} hosts."


def build(version: str) -> str:
    with noted("build"), zipfile.ZipFile(name := f"site-{version}.zip", "w") as archive:
        archive.writestr("index.html", f"<h1>{version}</h1>")
    return name


def roll_out(archive: str, host: str) -> None:
    with noted(f"roll out {host}"), zipfile.ZipFile(archive) as release:
        release.extractall(host)


def check(version: str) -> int:
    with noted("check"):
        return sum(version in Path(host, "index.html").read_text() for host in HOSTS)


@contextmanager
def noted(step: str) -> Iterator[None]:
    def note(event: str) -> None:
        with Path("effects.log").open("a") as log:
            log.write(f"{step}\t{event}\t{os.getpid()}\n")

    note("began")
    time.sleep(STEP_SECONDS)
    yield
    note("finished")
