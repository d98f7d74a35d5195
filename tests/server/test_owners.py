"""With accounts, a task is its user's alone."""

import pytest

from tests.server.clients import Host, OldHttp
from tests.server.support import ANN, BRIEF_HOLD, LAB, UNKNOWN_ID, bearer, error_of, unfinished_id
from tests.support.process import ServerProcess
from tests.support.wire import QUESTIONS, accept, eventually, text_of

STRANGERS = {"another user": "idp.bob.editor", "another issuer": "other.ann.editor", "a client named so": "idp..ann"}


@pytest.fixture
def guarded(shared) -> ServerProcess:
    return shared.http(LAB_ACCOUNTS="1", **BRIEF_HOLD)


@pytest.mark.parametrize("stranger", STRANGERS.values(), ids=STRANGERS)
def test_promise_6_anyone_else_gets_exactly_what_an_unknown_id_gets(guarded, job, stranger):
    ann, other = guarded.wire(headers=bearer(ANN)), guarded.wire(headers=bearer(stranger))
    task_id = ann.start("deploy", job=job.path)
    answers = dict.fromkeys(ann.questions(task_id), accept(ok=True))
    before = ann.get(task_id)
    for request in (other.get, other.cancel, lambda each: other.update(each, answers)):
        assert error_of(request, task_id) == error_of(request, UNKNOWN_ID)
    for tool in ("task_wait", "task_cancel"):
        assert other.call(tool, task_id=task_id) == other.call(tool, task_id=UNKNOWN_ID)
    assert task_id not in text_of(other.call("task_list"))
    acknowledgement = next(other.messages("subscriptions/listen", {"notifications": {"taskIds": [task_id]}}))
    assert acknowledgement["params"]["notifications"]["taskIds"] == []
    assert ann.get(task_id) | {"pollIntervalMs": 0} == before | {"pollIntervalMs": 0}


def test_promise_6_no_request_gets_in_without_a_token(guarded):
    task_id = guarded.wire(headers=bearer(ANN)).start("echo", text="private")
    (refusal,) = guarded.wire().messages("tasks/get", {"taskId": task_id})
    assert refusal["error"] == "invalid_token"


def test_a_user_reaches_their_task_from_any_client_and_protocol(guarded):
    task_id = guarded.wire(headers=bearer(ANN)).start("echo", text="mine")
    assert text_of(guarded.wire(headers=bearer("idp.ann.phone")).ended(task_id)) == "mine"
    assert task_id in text_of(OldHttp(guarded.port, headers=bearer("idp.ann.laptop")).call("task_list"))


def test_without_a_subject_the_client_is_the_owner(guarded):
    task_id = guarded.wire(headers=bearer("idp..robot")).start("echo", text="mine")
    assert text_of(guarded.wire(headers=bearer("idp..robot")).ended(task_id)) == "mine"
    assert error_of(guarded.wire(headers=bearer("idp..drone")).get, task_id)["code"] == -32602


def test_promise_6_neither_a_retry_nor_a_dedupe_key_reaches_anothers_task(guarded, job):
    for tool in ("work", "deduped"):
        users = [guarded.wire(capabilities={}, headers=bearer(who)) for who in (ANN, "idp.bob.editor", ANN)]
        ann, bob, ann_again = (unfinished_id(user.call(tool, job=job.path, tag=job.path)) for user in users)
        assert ann == ann_again != bob


def test_promise_6_anothers_round_cannot_be_sent(guarded, job):
    host = Host(guarded.wire(capabilities=QUESTIONS, headers=bearer(ANN)), accept(text="eu"))
    host.call("resolved", job=job.path)
    bob = guarded.wire(capabilities=QUESTIONS, headers=bearer("idp.bob.editor"))
    assert error_of(bob.request, "tools/call", host.last_round)["code"] == -32602


def test_promise_6_a_queued_task_is_not_told_the_id_of_anothers(guarded, job):
    ann, bob = guarded.wire(headers=bearer(ANN)), guarded.wire(headers=bearer("idp.bob.editor"))
    first, second = (user.start("in_lane", job=job.path, tag=job.path) for user in (ann, bob))
    assert first not in bob.says(second, "with the same tag")["statusMessage"]


def test_a_crash_is_logged_with_its_owner(guarded, job):
    job.release()
    task_id = guarded.wire(headers=bearer(ANN)).start("crash", job=job.path)
    assert "ann" in eventually(lambda: [line for line in guarded.log.splitlines() if task_id in line])[0]


def test_each_task_sees_its_own_caller_header_and_lifespan_also_after_a_restart(serve, new_job):
    server, started = serve(LAB, LAB_ACCOUNTS="1"), []
    for is_cut_off in (False, True):
        for name in ("ann", "bob"):
            headers = bearer(f"idp.{name}.editor") | {"X-Tenant": f"{name} inc", "X-Other": "dropped"}
            user, job = server.wire(headers=headers), new_job()
            started.append((name, user, job, task_id := user.start("whoami", job=job.path)))
            if not is_cut_off:
                job.release()
                user.ended(task_id)
    server.restart()
    for name, user, job, task_id in started:
        job.release()
        assert user.ended(task_id)["result"]["structuredContent"] == {
            "caller": ["idp", name, "editor", "use"],
            "team": "ops",
            "headers": [{"x-tenant": f"{name} inc"}] * 2,
            "token": [name, ""],
            "stage": "test",
        }


def test_promise_6_no_token_is_in_the_stores_files_or_the_log(guarded, job):
    headers = bearer(ANN)
    user, token = guarded.wire(headers=headers), headers["Authorization"].split()[1]
    task_id = user.start("deploy", job=job.path)
    user.answer(task_id, accept(ok=True))
    user.ended(task_id)
    OldHttp(guarded.port, headers=headers).call("echo", text="hi")
    written = b"".join(path.read_bytes() for path in guarded.folder.rglob("*") if path.is_file())
    assert (task_id.encode() in written, token.encode() in written) == (True, False)
