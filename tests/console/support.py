"""What the console's tests share: its addresses, a person without a browser, and the admin command."""

import hashlib
import html
import json
import os
import re
import subprocess
from pathlib import Path
from typing import Any

import httpx2

from longcall.console.sessions import sign_in_link
from tests.support.process import LONGCALL, ServerProcess
from tests.support.wire import Json, Wire, eventually

DESK = Path(__file__).parent / "apps" / "desk.py"
EXAMPLES = Path(__file__).parents[2] / "examples"
KEY = "k" * 32
QUICK = {"LONGCALL_KEY": KEY, "LONGCALL_RETRY_SECONDS": "0.05", "LONGCALL_LINGER_SECONDS": "0.05"}


def console_of(server: ServerProcess) -> str:
    return f"http://127.0.0.1:{server.port}/console"


def wire_of(server: ServerProcess, user: str, **options: Any) -> Wire:
    return server.wire(headers={"Authorization": f"Bearer {user}"}, **options)


def link_of(wire: Wire, task_id: str) -> str:
    """The address in the task's one question."""
    (request,) = wire.questions(task_id).values()
    return request["params"]["url"]


def fingerprint(secret: str) -> str:
    return hashlib.sha256(secret.encode()).hexdigest()


def words(reply: httpx2.Response) -> str:
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", reply.text)).split())


class Job:
    """A folder in which a tool notes its effects, and finds out which of its steps are to fail or hang."""

    def __init__(self, folder: Path) -> None:
        folder.mkdir()
        (folder / "effects").touch()
        self.folder, self.path = folder, str(folder)

    @property
    def effects(self) -> list[str]:
        return [line.split()[0] for line in self._lines]

    def keys(self, effect: str) -> set[str]:
        return {line.split()[1] for line in self._lines if line.split()[0] == effect}

    def set(self, flag: str) -> None:
        (self.folder / flag).touch()

    def clear(self, flag: str) -> None:
        (self.folder / flag).unlink()

    def read(self, name: str) -> str:
        return eventually(lambda: (self.folder / name).exists() and (self.folder / name).read_text())

    @property
    def _lines(self) -> list[str]:
        return (self.folder / "effects").read_text().splitlines()


class Person(httpx2.Client):
    """Keeps cookies and follows redirects as a browser does, but sends whatever it is told to."""

    def __init__(self, console: str) -> None:
        super().__init__(base_url=f"{console}/", follow_redirects=True, timeout=60, trust_env=False)
        self.console = console

    def as_operator(self) -> "Person":
        self.get(sign_in_link(self.console, "root")).raise_for_status()
        return self

    def as_user(self, name: str) -> "Person":
        at_provider = self.get("sign-in")
        self.post(at_provider.url, data={"sub": name}).raise_for_status()
        return self

    @property
    def csrf(self) -> str:
        return re.findall(r'name="csrf" value="([^"]+)"', self.get("inbox").text)[0]

    def submit(self, path: str, **fields: Any) -> httpx2.Response:
        return self.post(path, data={"csrf": self.csrf, **fields})

    def answer(self, task_id: str, key: str, **values: Any) -> httpx2.Response:
        fields = {f"field.{name}": value for name, value in values.items()}
        return self.submit(f"tasks/{task_id}/answer/{key}", **fields)

    def key_of(self, task_id: str, page: str = "inbox") -> str:
        """Waits until the page has a form for one of the task's questions."""
        return eventually(lambda: re.findall(rf"{task_id}/answer/(\w+)", self.get(page).text))[0]


def admin(store: Path | ServerProcess | None, *words: str, **options: Any) -> subprocess.CompletedProcess[str]:
    file = store.store_file if isinstance(store, ServerProcess) else store
    return subprocess.run(
        [*LONGCALL, "admin", *words, *(["--store", f"sqlite:///{file}"] if file else [])],
        capture_output=True,
        text=True,
        stdin=subprocess.DEVNULL,
        env=os.environ | {"LOGNAME": "root"},
        timeout=120,
        **options,
    )


def admin_json(store: Path | ServerProcess | None, *words: str) -> Json:
    done = admin(store, *words, "--json")
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)
