"""A network between a store and its database, which a test can make lose or delay things."""

import socket
import threading
from contextlib import suppress
from typing import Self

from tests.support.databases import Database


class Relay:
    def __init__(self, database: Database) -> None:
        self._database_port = database.port
        self._door = socket.create_server(("127.0.0.1", 0))
        self._sockets: list[socket.socket] = []
        self.url = database.url.replace(f":{database.port}/", f":{self._door.getsockname()[1]}/")
        self._trigger: bytes | None = None
        self._stays_down = self._down = False
        self.lost = threading.Event()

    def __enter__(self) -> Self:
        threading.Thread(target=self._accept, daemon=True).start()
        return self

    def __exit__(self, *error: object) -> None:
        _hang_up(self._door, *self._sockets)

    def lose_reply_to(self, words: bytes, *, and_stay_down: bool) -> None:
        """The next request with these words reaches the database. Its reply is dropped with every connection."""
        self.lost.clear()
        self._trigger, self._stays_down = words, and_stay_down

    def drop_connections(self) -> None:
        dropped, self._sockets = self._sockets, []
        _hang_up(*dropped)

    def mend(self) -> None:
        self._down = False

    def _accept(self) -> None:
        with suppress(OSError):
            while client := self._door.accept()[0]:
                if self._down:
                    client.close()
                    continue
                server = socket.create_connection(("127.0.0.1", self._database_port))
                self._sockets += (client, server)
                doomed = threading.Event()
                for pump in (self._pass_requests, self._pass_replies):
                    threading.Thread(target=pump, args=(client, server, doomed), daemon=True).start()

    def _pass_requests(self, client: socket.socket, server: socket.socket, doomed: threading.Event) -> None:
        with suppress(OSError):
            while data := client.recv(1 << 20):
                if self._trigger and self._trigger in data:
                    doomed.set()
                server.sendall(data)
        _hang_up(client, server)

    def _pass_replies(self, client: socket.socket, server: socket.socket, doomed: threading.Event) -> None:
        with suppress(OSError):
            while data := server.recv(1 << 20):
                if doomed.is_set() and not data.startswith(b"-NOSCRIPT"):  # after that, Redis is sent it again
                    self._trigger, self._down = None, self._stays_down
                    self.drop_connections()
                    self.lost.set()
                    break
                client.sendall(data)
        _hang_up(client, server)


def _hang_up(*sockets: socket.socket) -> None:
    for each in sockets:
        with suppress(OSError):
            each.shutdown(socket.SHUT_RDWR)
        each.close()
