"""A stand-in for QStash, written from its documentation. Its retries come sooner, and it can lose and double."""

import base64
import hashlib
import json
import secrets
import threading
import time
import urllib.error
import urllib.request
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import jwt

TOKEN, CURRENT_KEY, NEXT_KEY = "made-up-token", "made-up-current-" + "k" * 20, "made-up-next-" + "k" * 20
DEDUPLICATION_SECONDS = 600
LONGEST_DELAY_SECONDS = 7 * 24 * 3600
RETRIES = 3


@dataclass
class Message:
    url: str
    body: bytes
    delay: int = 0


def sign(url: str, body: bytes, key: str = CURRENT_KEY, age_seconds: int = 0) -> str:
    now, body_hash = int(time.time()) - age_seconds, base64.urlsafe_b64encode(hashlib.sha256(body).digest()).decode()
    claims = {"iss": "Upstash", "sub": url, "iat": now, "nbf": now, "exp": now + 300, "jti": secrets.token_hex(8)}
    return jwt.encode(claims | {"body": body_hash}, key, algorithm="HS256")


def post(message: Message, signature: str | None = None) -> int:
    """Delivers once, and returns the status; 0 if the function died."""
    headers = {"Upstash-Signature": sign(message.url, message.body) if signature is None else signature}
    try:
        with urllib.request.urlopen(urllib.request.Request(message.url, message.body, headers), timeout=120) as reply:
            return reply.status
    except urllib.error.HTTPError as error:
        return error.code
    except OSError:
        return 0


class QStash(ThreadingHTTPServer):
    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), _Api)
        self.published: list[Message] = []
        self.schedules: dict[str, Message] = {}
        self.lateness: tuple[float, ...] = (0,)
        """Each message is delivered once for each number, that many seconds late: never if there is none."""
        self.accepted_at: dict[str, float] = {}
        self._closed = threading.Event()
        self.env = {
            "QSTASH_URL": f"http://127.0.0.1:{self.server_port}",
            "QSTASH_TOKEN": TOKEN,
            "QSTASH_CURRENT_SIGNING_KEY": CURRENT_KEY,
            "QSTASH_NEXT_SIGNING_KEY": NEXT_KEY,
        }
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    def accept(self, message: Message) -> None:
        self.published.append(message)
        for late in self.lateness:
            threading.Thread(target=self._deliver, args=(message, message.delay + late), daemon=True).start()

    def close(self) -> None:
        self._closed.set()
        self.shutdown()
        self.server_close()

    def _deliver(self, message: Message, delay: float) -> None:
        for retry in range(RETRIES + 1):
            if self._closed.wait(retry or delay) or (status := post(message)) == 489 or 200 <= status < 300:
                return


class _Api(BaseHTTPRequestHandler):
    server: QStash

    def do_POST(self) -> None:
        _, _, action, url = self.path.split("/", 3)
        delay = int(self.headers.get("Upstash-Delay", "0s").removesuffix("s"))
        message = Message(url, self.rfile.read(int(self.headers["Content-Length"])), delay)
        duplicate_id = self.headers.get("Upstash-Deduplication-Id") or secrets.token_hex(8)
        if self.headers["Authorization"] != f"Bearer {TOKEN}":
            self._reply(401, error="unauthorized")
        elif delay > LONGEST_DELAY_SECONDS or not url.startswith("http://127.0.0.1:"):
            self._reply(400, error="the delay is too long, or the destination is not on this machine")
        elif action == "schedules":
            self.server.schedules[name := self.headers["Upstash-Schedule-Id"]] = message
            self._reply(200, scheduleId=name)
        elif time.time() - self.server.accepted_at.get(duplicate_id, 0) < DEDUPLICATION_SECONDS:
            self._reply(202, messageId=duplicate_id, deduplicated=True)
        else:
            self.server.accepted_at[duplicate_id] = time.time()
            self.server.accept(message)
            self._reply(201, messageId=duplicate_id)

    def log_message(self, *arguments: object) -> None:
        pass

    def _reply(self, status: int, **fields: object) -> None:
        self.send_response(status)
        self.send_header("Content-Length", str(len(body := json.dumps(fields).encode())))
        self.end_headers()
        self.wfile.write(body)
