"""Deploys a folder: choose a target, approve, switch its release, check its health, and roll back if that fails.

    longcall serve examples/deploy.py

DEPLOY_SOURCE    what to deploy: a folder with a health.py (default: examples/shop)
DEPLOY_ROOT      where to (default: ./deployed). It holds releases/, the links staging and production, and history.log
DEPLOY_SECONDS   how long a release is live before its health is checked, so the least that a deploy takes (default: 0)
DEPLOY_TARGET    staging or production: settles the first question
DEPLOY_APPROVED  the targets that need no approval, such as "staging" or "staging,production": settles the second

The last two allow unattended use. They are settings, never tool arguments, because a model writes the arguments.
"""

import os
import shutil
import subprocess
import sys
from pathlib import Path
from typing import Annotated, Literal

from pydantic import BaseModel, Field

from longcall import NoAnswer, TaskServer, Workflow, idempotency_key

server = TaskServer("deploy")

SOURCE = Path(os.environ.get("DEPLOY_SOURCE", Path(__file__).with_name("shop")))
ROOT = Path(os.environ.get("DEPLOY_ROOT", "deployed")).resolve()
SECONDS = float(os.environ.get("DEPLOY_SECONDS", 0))


class Choice(BaseModel):
    target: Literal["staging", "production"]


SETTLED = Choice(target=os.environ["DEPLOY_TARGET"]) if os.environ.get("DEPLOY_TARGET") else None
APPROVED = [Choice(target=each).target for each in os.environ.get("DEPLOY_APPROVED", "").replace(",", " ").split()]


def build(version: str) -> Path:
    release = ROOT / "releases" / f"{version}-{idempotency_key()[:8]}"  # the same folder if a crash repeats this
    return shutil.copytree(SOURCE, release, dirs_exist_ok=True)


def live_release(target: str) -> Path | None:
    return (ROOT / target).readlink() if (ROOT / target).is_symlink() else None


def switch(target: str, release: Path | None) -> None:
    if live_release(target) == release:
        return
    if release:
        link = ROOT / f".{idempotency_key()}"
        link.unlink(missing_ok=True)
        link.symlink_to(release)
        link.replace(ROOT / target)
    else:
        (ROOT / target).unlink()
    with (ROOT / "history.log").open("a") as history:
        print(target, release.name if release else "nothing", file=history)


def is_healthy(release: Path) -> bool:
    check = subprocess.run([sys.executable, "health.py"], cwd=release, input="", capture_output=True, timeout=60)
    return check.returncode == 0


def roll_back(target: str, release: Path, previous: Path | None) -> None:
    if live_release(target) == release:  # else it was never switched to, or a later deploy has replaced it
        switch(target, previous)


@server.workflow()
async def deploy(version: Annotated[str, Field(pattern=r"^\w[\w.-]{0,63}$")], flow: Workflow) -> str:
    """Builds a version and deploys it to staging or production, once a person has approved."""
    release = await flow.step("build", build, version)
    settled, approved = await flow.step("read settings", lambda: (SETTLED, APPROVED))  # they may change on a restart
    try:
        target = (settled or await flow.ask(f"Where should {version} go?", Choice)).target
    except NoAnswer:
        return f"{version} was not deployed: no target was chosen"
    if target not in approved and not await flow.confirm(f"Deploy {version} to {target}?"):
        return f"{version} was not deployed: it was not approved"

    previous = await flow.step("note live release", live_release, target)
    healthy = False
    try:
        await flow.step("switch", switch, target, release)
        await flow.sleep(SECONDS)
        healthy = await flow.step("check health", is_healthy, release)
    finally:
        if not healthy:  # a cancel comes through here too
            await flow.step("roll back", roll_back, target, release, previous)
    return f"deployed {version} to {target}" if healthy else f"{version} was unhealthy on {target} and was rolled back"
