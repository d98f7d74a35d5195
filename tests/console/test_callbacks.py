import json
import os
import queue
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from tests.console.support import DESK, EXAMPLES, QUICK, admin_json, console_of, fingerprint, link_of
from tests.support.process import LONGCALL, WorkerProcess
from tests.support.wire import text_of

FORM, JSON = "application/x-www-form-urlencoded", "application/json"


@pytest.mark.parametrize(
    ("body", "content_type", "value"),
    [
        (b'\xef\xbb\xbf{"ok": true}\r\n', "Application/JSON; charset=utf-8", {"ok": True}),
        (b'{"ok": "a=b"}', FORM, {"ok": "a=b"}),
        (b'{"$": "object", "t": "os:system", "v": 1e3}', JSON, {"$": "object", "t": "os:system", "v": 1000}),
        (b'"\\ud800"', JSON, "\ud800"),
        (b"status=passed&note=a+b", FORM, {"status": "passed", "note": "a b"}),
        (b"passed", FORM, "passed"),
        (b"[1] done", "text/plain", "[1] done"),
        (b"", JSON, None),
    ],
)
def test_a_body_becomes_the_events_value(desk, person, job, body, content_type, value):
    wire = desk.wire()
    task = wire.start("hook", folder=job.path)
    person(desk).post(job.read("url"), content=body, headers={"Content-Type": content_type}).raise_for_status()
    assert json.loads(text_of(wire.ended(task))) == value


def test_an_address_delivers_once_and_mistakes_do_not_use_it_up(desk, person, job):
    wire, sender = desk.wire(), person(desk)
    task = wire.start("hook", folder=job.path)
    url = job.read("url")
    assert url.rpartition("/")[2] not in json.dumps(wire.says(task, "event 'done'"))
    assert [sender.get(url).status_code, sender.post(url[:-1]).status_code] == [405, 404]
    for body, status in [(b"{", 400), (b"NaN", 400), (b"\xff", 400), (b"[" * 100_000, 400), (b"1" * (2**20 + 1), 413)]:
        assert sender.post(url, content=body, headers={"Content-Type": JSON}).status_code == status
    with ThreadPoolExecutor(6) as pool:
        statuses = list(pool.map(lambda number: sender.post(url, json=number).status_code, range(6)))
    assert sorted(statuses) == [200] + [404] * 5
    assert text_of(wire.ended(task)) == str(statuses.index(200))


def test_a_retry_inherits_an_address_that_was_handed_out(desk, person, job):
    wire, sender = desk.wire(), person(desk)
    job.set("break prepare")
    wire.ended(task := wire.start("hook", folder=job.path))
    url = job.read("url")
    assert sender.post(url, json="early").status_code == 410
    job.clear("break prepare")
    again = admin_json(desk, "retry", task)["taskId"]
    sender.post(url, json="in time").raise_for_status()
    assert text_of(wire.ended(again)) == '"in time"'


def test_a_worker_hands_out_the_public_address_and_another_process_takes_the_secret(serve, person, job):
    front = serve(DESK, "--no-worker", **QUICK)
    command = [*LONGCALL, "worker", str(DESK), "--public-url", front.url]
    with subprocess.Popen(command, env=os.environ | front.env) as worker:
        try:
            wire, browser = front.wire(), person(front)
            waiting = wire.start("hook", folder=job.path)
            assert job.read("url").startswith(console_of(front))
            browser.post(job.read("url"), json=7)
            browser.post(link_of(wire, asking := wire.start("log_in")), data={"value": "hunter2"})
            assert [text_of(wire.ended(task)) for task in (waiting, asking)] == ["7", fingerprint("hunter2")]
        finally:
            worker.kill()


def test_a_worker_without_a_public_url_hands_out_a_servers_address_which_outlasts_it(serve, person, job):
    front = serve(DESK, "--no-worker", **QUICK)
    worker = WorkerProcess(DESK, front.folder, env=front.env).start()
    try:
        wire = front.wire()
        wire.says(waiting := wire.start("hook", folder=job.path), "event 'done'")
        wire.start("log_in", message=f"Notify {job.path}")
        assert json.loads(job.read("notified"))[2] == console_of(front)
        worker.kill()
        person(front).post(job.read("url"), json=7).raise_for_status()
        worker.start()
        assert text_of(wire.ended(waiting)) == "7"
    finally:
        worker.kill()


def test_the_ci_example_hears_back_after_a_restart(serve, person):
    builds = queue.Queue()

    class Ci(BaseHTTPRequestHandler):
        def do_POST(self):
            builds.put(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response_only(204)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Ci) as ci:
        threading.Thread(target=ci.handle_request, daemon=True).start()
        url = f"http://127.0.0.1:{ci.server_port}"
        server = serve(EXAMPLES / "ci_webhook.py", CI_URL=url, NO_PROXY="127.0.0.1", **QUICK)
        wire = server.wire()
        wire.says(task := wire.start("check_branch", branch="main"), "event 'verdict'")
    server.restart()
    person(server).post(builds.get_nowait()["callback_url"], json={"passed": False, "log_url": "builds/17"})
    assert text_of(wire.ended(task)) == "main failed builds/17"
