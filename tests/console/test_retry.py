import re

from tests.console.support import DESK, QUICK, admin, admin_json, fingerprint, link_of, words
from tests.support.wire import accept, eventually, text_of


def retry(operator, task: str, **fields: str) -> str:
    reply = operator.submit(f"tasks/{task}/retry", **fields).raise_for_status()
    return reply.url.path.rpartition("/")[2]


def test_a_retry_keeps_steps_and_keys_and_asks_afresh(desk, operator, job):
    wire = desk.wire()
    job.set("break upload")
    wire.answer(task := wire.start("release", folder=job.path), accept(ok=True))
    before = wire.ended(task)
    assert re.findall(r'<rect class="(\w+)"', operator.get(f"tasks/{task}").text) == [
        "done",
        "answered",
        *["failed"] * 2,
    ]

    wire.answer(second := retry(operator, task), accept(ok=True))
    wire.ended(second)
    job.clear("break upload")
    wire.questions(third := retry(operator, second))
    assert job.effects == ["build", *["upload"] * 4]
    wire.answer(third, accept(ok=True))
    assert text_of(wire.ended(third)) == "released"
    assert job.effects == ["build", *["upload"] * 5, "charge"]
    assert len(job.keys("upload")) == 1
    assert wire.get(task) == before
    assert retry(operator, task) == second
    assert f"retried as {second[:8]}" in words(operator.get(f"tasks/{task}"))


def test_a_refused_approval_stops_the_retry(desk, operator, job):
    wire = desk.wire()
    job.set("break upload")
    wire.answer(task := wire.start("release", folder=job.path), accept(ok=True))
    wire.ended(task)
    wire.answer(again := retry(operator, task), accept(ok=False))
    assert text_of(wire.ended(again)) == "not released"
    assert job.effects == ["build", "upload", "upload"]


def test_only_a_task_that_went_wrong_is_retried(desk, operator):
    wire = desk.wire()
    wire.ended(done := wire.start("echo", text="x"))
    for task in (done, wire.start("confirm")):
        reply = operator.submit(f"tasks/{task}/retry", force="yes")
        assert (reply.status_code, "Only a task that failed" in words(reply)) == (409, True)


def test_what_a_crash_cut_off_needs_force(serve, person, job):
    server = serve(DESK, **QUICK)
    wire = server.wire()
    job.set("hang charge")
    wire.answer(task := wire.start("release", folder=job.path), accept(ok=True))
    wire.questions(plain := wire.start("plain_secret"))
    eventually(lambda: "charge" in job.effects)
    server.restart()
    job.clear("hang charge")
    wire.ended(task)

    refused = admin(server, "retry", task)
    assert refused.returncode == 1
    assert re.search("at_most_once step 'charge' may have had its effect.*--force", refused.stderr)
    wire.answer(again := admin_json(server, "retry", task, "--force")["taskId"], accept(ok=True))
    assert text_of(wire.ended(again)) == "released"
    assert (job.effects, len(job.keys("charge"))) == (["build", "upload", "charge", "charge"], 1)

    operator = person(server).as_operator()
    assert "cut off midway" in words(operator.submit(f"tasks/{plain}/retry"))
    operator.post(link_of(wire, again := retry(operator, plain, force="yes")), data={"value": "x"})
    assert text_of(wire.ended(again)) == fingerprint("x")


def test_steps_that_clean_up_may_have_undone_need_force(desk, operator, job):
    wire = desk.wire()
    job.set("break migrate")
    wire.ended(task := wire.start("migrate", folder=job.path))
    assert "clean-up step 'unlock' may have undone" in words(operator.submit(f"tasks/{task}/retry"))
    assert job.effects == ["lock", "migrate", "unlock"]


def test_a_retry_asks_for_the_erased_secret_again(desk, operator):
    wire = desk.wire()
    operator.post(link_of(wire, task := wire.start("log_in", pause=True)), data={"value": "old"})
    wire.says(task, "event 'go'")
    wire.cancel(task)
    wire.ended(task)
    operator.post(link_of(wire, again := retry(operator, task)), data={"value": "new"})
    admin_json(desk, "event", again, "go")
    assert text_of(wire.ended(again)) == fingerprint("new")
