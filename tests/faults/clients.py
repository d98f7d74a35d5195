"""Clients that call, answer, cancel and resend, each request to a random replica, and note all that they see."""

import http.client
import random
import threading
import time
from contextlib import suppress
from itertools import count

from tests.faults.history import PRIVATE_WORD, TOKEN_WORD, Exchange, Job, Json
from tests.support.wire import ENDED, QUESTIONS, TASKS, RpcError, Wire, accept

TOOLS = ["release"] * 5 + ["campaign"] * 2 + ["migration", "order", "charge", "refresh"]
ANSWERS = [accept(ok=True)] * 8 + [accept(ok=False), {"action": "decline"}, {"action": "cancel"}]
ANSWERS += [accept(), accept(ok=PRIVATE_WORD), accept(ok="true")]
REQUEST_SECONDS = 3


class GaveUp(Exception):
    """The job can go no further. The checker says why."""


class Client(threading.Thread):
    """Does one job after another until `last_job` is set, and drops the one in hand when `time_is_up` is."""

    def __init__(self, seed: str, ports: list[int], last_job: threading.Event, time_is_up: threading.Event) -> None:
        super().__init__(daemon=True)
        self.jobs: list[Job] = []
        self._seed, self._ports, self._last_job, self._time_is_up = seed, ports, last_job, time_is_up

    def run(self) -> None:
        for number in count():
            name = f"{self._seed}-{number}"
            self._dice = random.Random(name)
            self._job = job = self._plan(name)
            self.jobs.append(job)
            with suppress(GaveUp):
                self._pause()
                self._hold() if job.held else self._follow(self._call()["taskId"])
                job.finished = True
            if self._last_job.is_set():
                return

    def _plan(self, name: str) -> Job:
        dice = self._dice
        more = {
            "release": {"patience": dice.choice([None, None, 1.5])},
            "migration": {"table": dice.randrange(8)},
            "charge": {"ending": dice.choice(["result", "tool error", "protocol error"])},
        }
        tool = dice.choice(TOOLS)
        return Job(name, tool, {"job": name, **more.get(tool, {})}, held=tool == "campaign" and self._chance(0.2))

    def _call(self) -> Json:
        return self._insist("tools/call", {"name": self._job.tool, "arguments": self._job.arguments})

    def _hold(self) -> None:
        while "longcall/unfinishedTaskId" in self._call().get("_meta", {}):
            self._pause()

    def _follow(self, task_id: str) -> None:
        about, cancelled = {"taskId": task_id}, False
        polls_until_cancel = self._dice.randrange(6) if self._chance(0.25) else -1
        unpaid = self._job.tool == "order"
        while (task := self._insist("tasks/get", about))["status"] not in ENDED:
            if polls_until_cancel == 0:
                cancelled = self._repeat("tasks/cancel", about)
            elif (keys := list(task.get("inputRequests", ()))) and self._chance(0.7):
                if self._chance(0.1):
                    self._intrude("tasks/update", about | {"inputResponses": {keys[0]: accept(ok=True)}})
                self._repeat("tasks/update", about | {"inputResponses": {keys[0]: self._dice.choice(ANSWERS)}})
            elif unpaid:
                payment = {"name": "pay", "arguments": {"task_id": task_id, "payer": self._job.name}}
                unpaid = self._insist("tools/call", payment).get("isError")
            elif self._chance(0.1) and not cancelled:
                self._call()
            elif self._chance(0.05):
                self._intrude(self._dice.choice(["tasks/get", "tasks/cancel"]), about)
            polls_until_cancel -= 1
            self._pause()
        if self._chance(0.3):
            self._insist("tasks/cancel", about)
        self._pause()
        self._insist("tasks/get", about)

    def _repeat(self, method: str, params: Json) -> bool:
        for _ in range(self._dice.choice([1, 1, 2])):
            self._insist(method, params)
        return True

    def _insist(self, method: str, params: Json) -> Json:
        """Resends until there is a reply, as long as the failure is one that invites it."""
        while True:
            self._job.exchanges.append(exchange := self._send("owner", method, params))
            if exchange.reply is not None and (method != "tools/call" or self._is_usable(exchange)):
                return exchange.reply
            if exchange.reply is not None or not (exchange.error is None or is_retryable(exchange.error)):
                raise GaveUp
            self._pause()

    def _is_usable(self, call: Exchange) -> bool:
        return self._job.held or call.params["name"] == "pay" or "taskId" in call.reply

    def _intrude(self, method: str, params: Json) -> None:
        unknown = params | {"taskId": "0" * 32}
        self._job.intrusions.append((self._send("stranger", method, params), self._send("stranger", method, unknown)))

    def _send(self, user: str, method: str, params: Json) -> Exchange:
        capabilities = QUESTIONS if self._job.held else TASKS | QUESTIONS
        wire = Wire(random.choice(self._ports), capabilities, {"Authorization": f"Bearer {user}.{TOKEN_WORD}"})
        exchange = Exchange(method, params, time.monotonic())
        try:
            return exchange._replace(reply=wire.request(method, params, REQUEST_SECONDS))
        except RpcError as refusal:
            return exchange._replace(error=refusal.error)
        except (OSError, http.client.HTTPException, ValueError):  # ValueError: a reply that was cut off
            return exchange

    def _chance(self, share: float) -> bool:
        return self._dice.random() < share

    def _pause(self) -> None:
        if self._time_is_up.wait(random.uniform(0.2, 0.9)):
            raise GaveUp


def is_retryable(error: Json) -> bool:
    return error["code"] == -32603 and (error.get("data") or {}).get("retryable") is True
