"""Node, and the npm packages pinned in `tests/node/`, installed on first use."""

import json
import os
import shutil
import subprocess
from functools import cache
from pathlib import Path

from tests.support import tools

NODE_MAJOR = 26  # the conformance suite crashes on 20
MANIFEST = tools.ROOT / "tests" / "node"


@cache
def node() -> Path:
    return tools.first_available(
        f"Node {NODE_MAJOR}",
        lambda: tools.from_conda_forge("node", f"nodejs={NODE_MAJOR}"),
        _from_npm_registry,
        _from_path,
        _through_debians_npm,
    )


@cache
def node_modules() -> Path:
    """The folder that holds the pinned packages."""
    lock_file = (MANIFEST / "package-lock.json").read_text()
    folder = tools.first_available(
        "the npm packages in tests/node", lambda: tools.installed("npm", lock_file, _install_packages)
    )
    return folder / "node_modules"


def node_command(name: str) -> list[str]:
    """The command line of a pinned package's program, such as `conformance` or `mcp-server-everything`."""
    return [str(node()), str(node_modules() / ".bin" / name)]


def _install_packages(folder: Path) -> None:
    shutil.copytree(MANIFEST, folder, ignore=shutil.ignore_patterns("node_modules"))
    path = os.pathsep.join([str(node().parent), *os.get_exec_path()])
    tools.run_installer("npm", "ci", "--ignore-scripts", cwd=folder, env={"PATH": path})


def _from_npm_registry() -> Path:
    def install(folder: Path) -> None:
        folder.mkdir()
        shutil.copy(MANIFEST / ".npmrc", folder)
        # The package's install script picks the binary for this platform.
        manifest = {"dependencies": {"node": str(NODE_MAJOR)}, "allowScripts": {"node": True}}
        (folder / "package.json").write_text(json.dumps(manifest))
        tools.run_installer("npm", "install", cwd=folder)

    return tools.installed("npm-node", str(NODE_MAJOR), install) / "node_modules" / "node" / "bin" / "node"


def _from_path() -> Path:
    found = tools.on_path("node")
    version = subprocess.check_output([found, "--print", "process.versions.node"], text=True).strip()
    if int(version.partition(".")[0]) < NODE_MAJOR:
        raise tools.Unavailable(f"the node on PATH is {version}")
    return found


def _through_debians_npm() -> Path:
    tools.from_debian("npm", "npm")
    return _from_npm_registry()
