"""These run against stand-ins for QStash and for the function hosts, with a real Redis or PostgreSQL."""

import json

import pytest

from tests.dispatch.effects import APP, effects, effects_and_pids
from tests.dispatch.functions import Functions
from tests.examples.scenarios import CAMPAIGN, CAMPAIGN_CHECKS, DEPLOY, DEPLOY_CHECKS, DeploySite, MailRoom
from tests.support.databases import Postgres, Redis
from tests.support.qstash import NEXT_KEY, Message, QStash, post, sign
from tests.support.wire import QUESTIONS, Wire, accept, eventually, text_of


@pytest.fixture(scope="module")
def redis():
    database = Redis().start()
    yield database
    database.close()


@pytest.fixture
def qstash():
    stand_in = QStash()
    yield stand_in
    stand_in.close()


@pytest.fixture
def deploy(tmp_path, qstash, redis):
    deployed = []

    def deploy(kind="lambda", tools=APP, limit_seconds=60, **env):
        env = {"LONGCALL_STORE": redis.url, **qstash.env, **env}
        deployed.append(Functions(kind, tools, tmp_path, env, limit_seconds))
        return deployed[-1]

    yield deploy
    for functions in deployed:
        functions.close()


def test_the_deploy_example_on_vercel_with_postgresql(deploy, tmp_path):
    site, postgres = DeploySite(tmp_path), Postgres().start()
    try:
        functions = deploy("vercel", DEPLOY, LONGCALL_STORE=postgres.url, **site.env)
        for check in DEPLOY_CHECKS:
            check(functions.wire, site, functions.kill_invocations)
    finally:
        postgres.close()


def test_the_campaign_example_on_lambda_with_redis(deploy, tmp_path):
    with MailRoom(tmp_path) as room:
        functions = deploy("lambda", CAMPAIGN, **room.env)
        for check in CAMPAIGN_CHECKS:
            check(functions.wire, room, functions.kill_invocations)


def test_a_job_longer_than_any_function_finishes_on_late_doubled_deliveries(deploy, qstash, tmp_path):
    qstash.lateness = (0, 0, 0.7)
    wire = deploy(limit_seconds=10, LONGCALL_SLICE_SECONDS="6").wire

    task = wire.ended(wire.start("steps", count=22, seconds=0.5))

    assert text_of(task) == "22"
    assert effects(tmp_path) == [f"step-{number}" for number in range(22)]
    assert len({pid for _, pid in effects_and_pids(tmp_path)}) >= 4
    assert all(json.loads(message.body).keys() == {"task_id", "due_at"} for message in qstash.published)


def test_nothing_runs_without_a_delivery_and_the_sweep_heals_a_lost_one(deploy, qstash, tmp_path):
    qstash.lateness = ()
    wire = deploy().wire
    polled, swept = wire.start("echo", text="polled"), wire.start("gate", text="swept")
    assert "Queued" in wire.get(polled)["statusMessage"]
    assert effects(tmp_path) == []

    qstash.lateness = (0,)
    assert text_of(wire.ended(polled)) == "polled"
    assert effects(tmp_path) == ["echo"]

    (sweep,) = qstash.schedules.values()
    eventually(lambda: post(sweep) == 200 and "before" in effects(tmp_path))
    wire.answer(swept, accept(ok=True))
    assert text_of(wire.ended(swept)) == "swept"


def test_only_a_delivery_signed_for_this_url_and_body_runs(deploy, qstash, tmp_path):
    qstash.lateness = ()
    functions = deploy()
    functions.wire.start("echo", text="x")
    (message,) = qstash.published
    url, body = message.url, message.body

    for signature in (
        "",
        sign(url, body, "w" * 32),
        sign(url + "x", body),
        sign(url, b"{}"),
        sign(url, body, age_seconds=400),
    ):
        assert post(message, signature) == 401
    assert post(Message(url, b"not a wake-up")) == 489
    assert effects(tmp_path) == []
    assert [post(message, sign(url, body, NEXT_KEY)), post(message)] == [200, 200]
    assert effects(tmp_path) == ["echo"]


def test_a_refused_schedule_fails_no_delivery(deploy, qstash):
    class WithoutSchedules(qstash.RequestHandlerClass):
        def do_POST(self):
            self.send_error(412) if "/schedules/" in self.path else super().do_POST()

    qstash.RequestHandlerClass, qstash.lateness = WithoutSchedules, ()
    deploy().wire.start("naps", count=1, seconds=30 * 24 * 3600)
    assert post(qstash.published[0]) == 200

    assert post(qstash.published[1]) == 200  # QStash would repeat a failure, and each repeat would add a link
    assert (len(qstash.published), qstash.schedules) == (3, {})


def test_a_sleep_past_the_longest_delay_is_a_chain_of_wake_ups(deploy, qstash):
    wire = deploy().wire
    task_id = wire.start("naps", count=1, seconds=30 * 24 * 3600)
    link = eventually(lambda: next((each for each in qstash.published if each.delay > 24 * 3600), None))

    assert post(link) == 200  # as it would arrive six days on: long before the sleep is over
    assert [each.delay for each in qstash.published if each.delay > 24 * 3600] == [6 * 24 * 3600] * 2
    assert "Sleeping" in wire.get(task_id)["statusMessage"]


def test_what_cannot_fit_the_budget_fails_with_that_reason(deploy, tmp_path):
    wire = deploy(LONGCALL_SLICE_SECONDS="3").wire
    plain, workflow = wire.start("endless_task"), wire.start("held_up", file="ever")

    assert "the task does not fit into the time budget of 3 s" in wire.ended(plain)["error"]["message"]
    assert "step 'wait' does not fit into the time budget" in wire.ended(workflow)["error"]["message"]
    assert sorted(effects(tmp_path)) == ["first", "tidy", "waiting-for-ever", "waiting-for-never"]


def test_a_function_killed_at_its_limit_is_followed_by_another(deploy, tmp_path):
    wire = deploy(limit_seconds=5).wire
    task_id = wire.start("held_up", file="go")
    eventually(lambda: effects(tmp_path).count("waiting-for-go") == 2)
    (tmp_path / "go").touch()

    assert text_of(wire.ended(task_id)) == "went on"
    assert (effects(tmp_path).count("first"), effects(tmp_path).count("tidy")) == (1, 1)


def test_a_client_without_the_extension_is_held_and_asked(deploy):
    wire = Wire(deploy().wire.port, QUESTIONS)
    call = {"name": "gate", "arguments": {"text": "sent"}}
    asked = wire.request("tools/call", call)
    answers = {key: accept(ok=True) for key in asked["inputRequests"]}

    result = wire.request("tools/call", call | {"inputResponses": answers, "requestState": asked["requestState"]})

    assert text_of(result) == "sent"


@pytest.mark.parametrize(
    ("kind", "unset", "cause"),
    [
        ("vercel", "LONGCALL_STORE", "On Vercel the disk does not last. Set LONGCALL_STORE"),
        ("lambda", "LONGCALL_STORE", "On AWS Lambda the disk does not last. Set LONGCALL_STORE"),
        ("lambda", "LONGCALL_KEY", "Set LONGCALL_KEY"),
        ("lambda", "LONGCALL_DISPATCH", "Set LONGCALL_DISPATCH=qstash"),
        ("lambda", "QSTASH_NEXT_SIGNING_KEY", "needs QSTASH_NEXT_SIGNING_KEY"),
        ("lambda", "LONGCALL_ALLOW_ANONYMOUS", "Give the server auth="),
    ],
)
def test_a_function_that_could_not_keep_the_promises_refuses_to_start(deploy, kind, unset, cause):
    functions = deploy(kind, **{unset: ""})

    assert functions.process.wait(60) == 1
    assert cause in functions.log
