"""Real database servers that a test starts, stops, kills and starts again. Their data outlives all but `close`.

with Postgres() as database:  # or Redis(), or PgBouncer(postgres)
    server = serve(APP, LONGCALL_STORE=database.url)
    database.restart()
"""

import os
import pwd
import shutil
import signal
import socket
import subprocess
import tempfile
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any, Self

import psutil
import redis

from tests.support import tools
from tests.support.process import free_port
from tests.support.wire import eventually

PASSWORD = "made-up-password"
DEBIAN_POSTGRES = ["/usr/lib/postgresql/*/bin"]


class Database(ABC):
    url: str
    """For `LONGCALL_STORE`."""
    refuses_root = True

    def __init__(self) -> None:
        self.port = free_port()
        self.folder = Path(tempfile.mkdtemp(prefix="longcall-db-"))  # pytest's folders are closed to other users
        self.process: subprocess.Popen[bytes] | None = None
        self._options: dict[str, Any] = {"cwd": self.folder, "stdin": subprocess.DEVNULL}
        if self.refuses_root and os.geteuid() == 0:
            nobody = pwd.getpwnam("nobody")
            os.chown(self.folder, nobody.pw_uid, nobody.pw_gid)
            self._options |= {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}

    def __enter__(self) -> Self:
        try:
            return self.start()
        except BaseException:
            self.close()
            raise

    def __exit__(self, *error: object) -> None:
        self.close()

    @abstractmethod
    def _command(self) -> list[str | Path]: ...

    @abstractmethod
    def _is_ready(self) -> bool: ...

    @property
    def running(self) -> bool:
        return self.process is not None and self.process.poll() is None

    @property
    def log(self) -> str:
        return (self.folder / "log").read_text()

    def start(self) -> Self:
        """Returns once it takes requests. Does nothing to one that is running."""
        if not self.running:
            with (self.folder / "log").open("ab") as log:
                self.process = subprocess.Popen(self._command(), stdout=log, stderr=log, **self._options)
            eventually(lambda: not self.running or self._is_ready())
            assert self.running, f"{type(self).__name__} did not start:\n{self.log}"
        return self

    def stop(self) -> None:
        """An orderly shutdown."""
        if self.process and self.running:
            self.process.send_signal(signal.SIGINT)
            self.process.wait(60)

    def kill(self) -> None:
        """kill -9, for all of its processes."""
        if self.process and self.running:
            family = self._suspend()
            for member in family:
                with suppress(psutil.NoSuchProcess):
                    member.kill()
            self.process.wait()
            eventually(lambda: all(map(_has_exited, family)))

    def restart(self) -> Self:
        """kill -9, then the same command again."""
        self.kill()
        return self.start()

    @contextmanager
    def frozen(self) -> Iterator[None]:
        """Meanwhile it keeps its connections and answers nothing."""
        family = self._suspend()
        try:
            yield
        finally:
            for member in family:
                with suppress(psutil.NoSuchProcess):
                    member.resume()

    def close(self) -> None:
        self.kill()
        shutil.rmtree(self.folder, ignore_errors=True)

    def _suspend(self) -> list[psutil.Process]:
        assert self.process
        parent = psutil.Process(self.process.pid)
        parent.suspend()  # first, so that it starts no more children
        eventually(lambda: parent.status() == psutil.STATUS_STOPPED)
        children = parent.children(recursive=True)
        for child in children:
            with suppress(psutil.NoSuchProcess):
                child.suspend()
        return [parent, *children]


class Postgres(Database):
    def __init__(self, data: Path | None = None, **settings: str) -> None:
        """`data` is a folder to make on a disk that will be filled. The log stays elsewhere."""
        self.programs = _postgres_programs()
        super().__init__()
        self._data = data or self.folder / "data"
        self.url = self.url_of("postgres")
        self._settings = {
            "port": str(self.port),
            "listen_addresses": "127.0.0.1",
            "unix_socket_directories": "",
            "dynamic_shared_memory_type": "mmap",  # so that kill -9 leaves nothing in /dev/shm
            **settings,
        }
        (self.folder / "password").write_text(PASSWORD)
        (self.folder / "password").chmod(0o644)
        options = "-U longcall -A scram-sha-256 --pwfile password -E UTF8 --no-locale --no-sync"
        if data:
            options += " --wal-segsize 1"  # so that a full disk soon stops the WAL too
            del self._settings["dynamic_shared_memory_type"]  # with mmap, a full disk makes it crash over and over
        self._run("initdb", "-D", str(self._data), *options.split())

    def url_of(self, database: str) -> str:
        return f"postgresql://longcall:{PASSWORD}@127.0.0.1:{self.port}/{database}"

    def sql(self, statement: str, database: str = "postgres") -> str:
        return self._run("psql", "-XqAt", "-d", self.url_of(database), "-c", statement).strip()

    def close(self) -> None:
        if self.process and self.running:
            self.process.send_signal(signal.SIGQUIT)  # saves nothing, but frees its shared memory
            self.process.wait(60)
        super().close()

    def _command(self) -> list[str | Path]:
        settings = [f"--{name}={value}" for name, value in self._settings.items()]
        return [self.programs / "postgres", "-D", self._data, *settings]

    def _is_ready(self) -> bool:
        with suppress(FileNotFoundError):
            lines = (self._data / "postmaster.pid").read_text().split()
            return bool(self.process) and lines[:1] + lines[-1:] == [str(self.process.pid), "ready"]
        return False

    def _run(self, name: str, *arguments: str) -> str:
        done = subprocess.run([self.programs / name, *arguments], capture_output=True, text=True, **self._options)
        assert done.returncode == 0, done.stderr
        return done.stdout


class PgBouncer(Database):
    """A transaction pooler, with so few server connections that clients keep changing places."""

    def __init__(self, postgres: Postgres) -> None:
        self._program = _unprivileged_program("pgbouncer", "pgbouncer", ["/usr/sbin"])
        super().__init__()
        self.url = postgres.url.replace(f":{postgres.port}/", f":{self.port}/")
        files = {
            "users": f'"longcall" "{PASSWORD}"\n',
            "pgbouncer.ini": (
                f"[databases]\n* = host=127.0.0.1 port={postgres.port}\n"
                f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {self.port}\nunix_socket_dir =\n"
                "auth_type = scram-sha-256\nauth_file = users\nserver_login_retry = 1\n"
                "pool_mode = transaction\ndefault_pool_size = 3\nserver_round_robin = 1\n"
            ),
        }
        for name, text in files.items():
            (self.folder / name).write_text(text)
            (self.folder / name).chmod(0o644)

    def stop(self) -> None:
        self.kill()  # it has nothing to save, and its versions differ on which signal does not wait for clients

    def _command(self) -> list[str | Path]:
        return [self._program, "pgbouncer.ini"]

    def _is_ready(self) -> bool:
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0


class Redis(Database):
    """Durable, unless `settings` say otherwise. Write their dashes as underscores."""

    refuses_root = False

    def __init__(self, **settings: str) -> None:
        self._program = tools.program("redis-server", conda="redis-server", debian="redis-server")
        super().__init__()
        self.url = f"redis://:{PASSWORD}@127.0.0.1:{self.port}/0"
        own = {"port": str(self.port), "bind": "127.0.0.1", "requirepass": PASSWORD}
        self._settings = own | {"appendonly": "yes", "appendfsync": "always", "save": ""} | settings

    def client(self) -> redis.Redis:
        return redis.Redis.from_url(self.url, protocol=2, socket_timeout=60)

    def _command(self) -> list[str | Path]:
        pairs = [(f"--{name.replace('_', '-')}", value) for name, value in self._settings.items()]
        return [self._program, *(word for pair in pairs for word in pair)]

    def _is_ready(self) -> bool:
        with suppress(redis.ConnectionError), self.client() as client:
            return bool(client.ping())
        return False


def _postgres_programs() -> Path:
    return _unprivileged_program("initdb", "postgresql", DEBIAN_POSTGRES).resolve().parent


def _unprivileged_program(name: str, package: str, also_in: list[str]) -> Path:
    """Debian comes before conda-forge here: under root this runs as `nobody`, who may not reach the checkout."""
    return tools.first_available(
        name,
        partial(tools.on_path, name, also_in),
        partial(tools.from_debian, name, package, also_in),
        partial(tools.from_conda_forge, name, package),
    )


def _has_exited(process: psutil.Process) -> bool:
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True
