import json
import os
import threading
from urllib.parse import quote, quote_plus

import httpx2
import pytest
from hypothesis import given
from hypothesis import strategies as st

from longcall.runtime.values import from_stored, to_stored
from longcall.runtime.vault import Vault, seal
from longcall.stores.sqlite import SqliteStore
from tests.console.support import DESK, KEY, QUICK, admin, admin_json, console_of, fingerprint, link_of, words
from tests.server.clients import OldHttp
from tests.support.wire import QUESTIONS, TASKS, Wire, accept, text_of

ACCEPT = {"action": "accept"}
NEEDLE = "Zq81xKw"
SECRET = f' {NEEDLE} "é/\\&{NEEDLE}\t'


def submit(link: str, value: str = "hunter2", **fields: str) -> httpx2.Response:
    with httpx2.Client(follow_redirects=True, timeout=60, trust_env=False) as browser:
        return browser.post(link, data={"value": value, **fields})


class Recording(Wire):
    def __init__(self, port, capabilities, traffic):
        super().__init__(port, capabilities)
        self.traffic = traffic

    def messages(self, method, params, timeout=60):
        self.traffic.append(params)
        for message in super().messages(method, params, timeout):
            self.traffic.append(message)
            yield message


@pytest.mark.parametrize("tool", ["log_in", "plain_secret"])
def test_the_clients_accept_is_only_consent(desk, tool):
    wire = desk.wire()
    link = link_of(wire, task := wire.start(tool))
    wire.answer(task, accept(value="from the client"))
    waiting = wire.says(task, "Waiting for the page to be submitted")
    assert waiting["status"] == "working"
    assert "inputRequests" not in waiting
    assert link not in json.dumps(waiting)
    submit(link).raise_for_status()
    assert text_of(wire.ended(task)) == fingerprint("hunter2")


def test_the_page_may_be_submitted_before_the_client_accepts(desk):
    wire = desk.wire()
    ((key, request),) = wire.questions(task := wire.start("log_in", pause=True)).items()
    submit(request["params"]["url"]).raise_for_status()
    assert "inputRequests" not in wire.says(task, "event 'go'")
    wire.update(task, {key: ACCEPT})
    admin_json(desk, "event", task, "go")
    assert text_of(wire.ended(task)) == fingerprint("hunter2")


def test_a_client_without_tasks_is_prompted_once(desk):
    wire, call = desk.wire(capabilities=QUESTIONS), {"name": "log_in", "arguments": {}}
    asked = wire.request("tools/call", call)
    ((key, request),) = asked["inputRequests"].items()
    later = threading.Timer(0.3, submit, [request["params"]["url"]])
    later.start()
    reply = wire.request("tools/call", call | {"inputResponses": {key: ACCEPT}, "requestState": asked["requestState"]})
    later.join()
    assert text_of(reply) == fingerprint("hunter2")


def test_a_client_on_the_older_protocol_is_prompted_once(desk):
    client, prompts = OldHttp(desk.port), 0
    for message in client.messages("tools/call", {"name": "log_in", "arguments": {}}):
        if message.get("method") == "elicitation/create":
            prompts += 1
            client.send({"id": message["id"], "result": ACCEPT})
            submit(message["params"]["url"])
    assert (prompts, text_of(message)) == (1, fingerprint("hunter2"))


def test_a_client_with_forms_only_is_told_where_a_person_can_answer(desk, operator):
    wire = desk.wire(capabilities=TASKS | {"elicitation": {"form": {}}})
    waiting = wire.says(task := wire.start("log_in"), f"the console at {console_of(desk)}")
    assert "inputRequests" not in waiting
    link = link_of(desk.wire(), task)
    assert f'href="/console{link.partition("/console")[2]}"' in operator.get("inbox").text
    assert link.rpartition("/")[2] not in admin(desk, "show", task).stdout + admin(desk, "show", task, "--json").stdout


def test_declining_on_the_page_or_in_the_client(desk):
    wire = desk.wire()
    submit(link_of(wire, on_page := wire.start("log_in")), action="decline")
    link = link_of(wire, in_client := wire.start("log_in"))
    wire.answer(in_client, {"action": "cancel"})
    assert [text_of(wire.ended(task)) for task in (on_page, in_client)] == ["Declined", "Dismissed"]
    assert submit(link).status_code == 404


def test_bad_submissions_leave_the_link_unused_and_echo_nothing(desk):
    wire = desk.wire()
    link, other = link_of(wire, task := wire.start("log_in")), link_of(wire, wire.start("log_in"))
    for fields, cause in [
        ({"value": "  "}, "This is required"),
        ({"value": NEEDLE, "lines": NEEDLE}, "one of the two"),
        ({"value": NEEDLE * 3000}, "at most 16,000"),
        ({"value": NEEDLE * 50_000}, "too large"),
    ]:
        reply = submit(link, **fields)
        assert reply.is_client_error
        assert cause in words(reply)
        assert NEEDLE not in reply.text
    another_tasks_token = f"{link.rpartition('/')[0]}/{other.rpartition('/')[2]}"
    for wrong in (link[:-1], link + "é", another_tasks_token, link.replace("/secret/", "/authorize/")):
        assert submit(wrong).is_client_error
    submit(link, "", lines="a\r\nb\r\n").raise_for_status()
    assert text_of(wire.ended(task)) == fingerprint("a\nb\n")


def test_a_secret_that_slips_everywhere_is_found_nowhere(serve, tmp_path, private_state_folder, person):
    server, traffic, seen = serve(DESK, **QUICK), [], []
    wire, operator = Recording(server.port, TASKS | QUESTIONS, traffic), person(server).as_operator()

    def files() -> list[bytes]:
        paths = [path for root in (tmp_path, private_state_folder) for path in root.rglob("*") if path.is_file()]
        assert {".db", ".db-wal", ".log"} <= {path.suffix for path in paths}
        return [path.read_bytes() for path in paths]

    for ending in ("result", "error", "crash"):
        seen.append(submit(link_of(wire, task := wire.start("careless", ending=ending)), SECRET).text)
        (question,) = wire.questions(task).values()
        assert question["params"]["message"] == "Go on with [secret]?"
        seen += [*files(), operator.get("inbox").text]
        if ending == "result":
            server.restart()
        wire.answer(task, accept(ok=True))
        assert ("[secret]" in text_of(wire.ended(task))) == (ending != "crash")
        assert "[secret]" in json.dumps(wire.request("resources/read", {"uri": f"longcall://tasks/{task}/log"}))
        seen.append(operator.get(f"tasks/{task}").text)
    seen += [admin(server, "show", task, "--json").stdout, operator.get("").text]

    held = Recording(server.port, QUESTIONS, traffic)
    call = {"name": "careless", "arguments": {"ending": "result"}}
    call["_meta"] = {"progressToken": 1, "io.modelcontextprotocol/logLevel": "debug"}
    asked = held.request("tools/call", call)
    ((key, request),) = asked["inputRequests"].items()
    threading.Timer(0.3, submit, [request["params"]["url"], SECRET]).start()
    held.request("tools/call", call | {"inputResponses": {key: ACCEPT}, "requestState": asked["requestState"]})

    assert "trying ['[secret]'" in server.log
    assert "trying ['[secret]'" in json.dumps(traffic)
    for content in (*seen, *files(), json.dumps(traffic)):
        assert NEEDLE.encode() not in (content if isinstance(content, bytes) else content.encode())


@pytest.mark.anyio
async def test_a_secret_outlasts_a_restart_and_a_new_key_and_is_erased_at_the_end(serve):
    server = serve(DESK, **QUICK)
    wire, store = server.wire(), SqliteStore(server.store_file, "desk")
    tasks = [wire.start("log_in", pause=True, times=2) for _ in range(2)]
    for task in tasks:
        for _ in range(2):  # the same twice, as when a password is confirmed
            submit(link_of(wire, task))
        wire.says(task, "event 'go'")
    wire.questions(unanswered := wire.start("log_in"))
    unopened = link_of(wire, late := wire.start("log_in"))
    await store.open()
    assert len((await store.get(tasks[0])).secrets) >= 2

    server.env["LONGCALL_KEY"] = f"{'n' * 32},{KEY}"
    server.restart()
    admin_json(server, "event", tasks[0], "go")
    submit(unopened)
    assert text_of(wire.ended(tasks[0])) == text_of(wire.ended(late)) == fingerprint("hunter2")

    server.env["LONGCALL_KEY"] = "n" * 32
    server.restart()
    admin_json(server, "event", tasks[1], "go")
    refused = submit(link_of(wire, unanswered))
    assert (refused.status_code, "the same LONGCALL_KEY" in words(refused)) == (409, True)
    assert "the old key must stay listed" in wire.ended(tasks[1])["error"]["message"]
    assert [(await store.get(task)).secrets for task in tasks] == [{}, {}]
    await store.close()


def test_without_a_key_in_the_environment_it_is_a_private_file(private_state_folder, monkeypatch):
    monkeypatch.delenv("LONGCALL_KEY")
    vault = Vault("task")
    vault.unseal({"name": seal("task", "hunter2")})
    assert vault["name"] == "hunter2"
    assert os.stat(private_state_folder / "key").st_mode & 0o777 == 0o600


def test_equal_secrets_get_the_same_name_in_every_replay():
    for first in map(str, range(20)):
        vault = Vault("task")
        vault.unseal({name: seal("task", "hunter2") for name in (first, "a", "b", "c")})
        assert vault.split("hunter2") == ["", first, ""]


@given(st.text(), st.text(), st.text())
def test_any_spelling_is_masked_in_text_and_replayed_from_the_journal(before, after, around):
    value, vault = f"{before}{NEEDLE}{after}", Vault("task")
    vault.keep(value, "name")
    spellings = [value, value.strip(), quote(value), quote_plus(value), json.dumps(value), repr(value)]
    spellings += [repr(ValueError(json.dumps([around, value]))), json.dumps(str({around: repr(value)}))]
    texts = [f"{around}{spelling}{around}" for spelling in spellings]
    stored = to_stored(texts, vault)
    assert NEEDLE not in json.dumps(stored) + "".join(map(vault.mask, texts))
    assert from_stored(stored, vault) == texts


def test_a_tiny_secret_leaves_a_result_well_formed(desk):
    wire = desk.wire()
    submit(link_of(wire, task := wire.start("log_in")), "t")
    result = wire.ended(task)["result"]
    assert result["content"] == [{"type": "text", "text": fingerprint("t")}]
    assert result["structuredContent"] == {"result": fingerprint("t")}


def test_a_line_of_a_long_key_is_masked_by_itself():
    vault = Vault("task")
    vault.keep("BEGIN\nMIIEvQIBADANBgkqhkiG9w0B\nEND\n", "name")
    assert vault.mask("bad line: MIIEvQIBADANBgkqhkiG9w0B; END") == "bad line: [secret]; END"


def test_a_stdio_server_opens_a_port_for_its_pages_and_the_same_one_after_a_restart(stdio, job):
    client = stdio()
    waiting = client.start("hook", folder=job.path)
    submit(link_of(client, task := client.start("log_in")))
    assert text_of(client.ended(task)) == fingerprint("hunter2")
    client.says(waiting, "event 'done'")
    client.kill()

    client = stdio()
    client.call("echo", text="started")
    assert submit(job.read("url")).json() == {"delivered": True}
    assert json.loads(text_of(client.ended(waiting))) == {"value": "hunter2"}
