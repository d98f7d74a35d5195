import shutil

import pytest

from longcall.testing import NoTask, Sandbox, crash_at_every_step
from tests.examples.scenarios import DEPLOY, DEPLOY_CHECKS, DeploySite
from tests.support.wire import TASKS, text_of

STAGING = {"target": "staging"}


@pytest.fixture
def site(tmp_path):
    return DeploySite(tmp_path)


def test_the_checks_that_every_store_must_pass(serve, site):
    server = serve(DEPLOY, **site.env)
    for check in DEPLOY_CHECKS:
        check(server.wire(), site, server.restart)


def test_settings_let_it_run_for_a_client_that_cannot_ask(serve, site):
    wire = serve(DEPLOY, **site.env, DEPLOY_TARGET="staging", DEPLOY_APPROVED="staging").wire(capabilities=TASKS)
    assert text_of(wire.ended(wire.start("deploy", version="1.0"))) == "deployed 1.0 to staging"


async def test_what_the_settings_leave_open_is_asked_whatever_the_arguments_say(example, site):
    server = example("deploy", **site.env, DEPLOY_TARGET="production", DEPLOY_APPROVED="staging")["server"]
    async with Sandbox(server) as box:
        task = await box.start("deploy", {"version": "1.0", "approved": "production", "target": "staging"})
        assert (await task.wait()).asked == ["Deploy 1.0 to production?"]
        with pytest.raises(NoTask, match="pattern"):
            await box.start("deploy", {"version": "../1.0"})
    assert site.switches() == []


async def test_a_cancel_before_the_health_check_rolls_back_unless_a_later_deploy_is_live(example, site):
    server = example("deploy", **site.env | {"DEPLOY_SECONDS": "600"}, DEPLOY_TARGET="staging")["server"]
    async with Sandbox(server) as box:
        await box.run("deploy", {"version": "1"}, answers=[True])
        second = await (await box.start("deploy", {"version": "2"})).answer(True)
        assert site.live("staging") == "2"
        assert (await second.cancel()).status == "cancelled"
        assert site.live("staging") == "1"
        third = await (await box.start("deploy", {"version": "3"})).answer(True)
        await (await box.start("deploy", {"version": "4"})).answer(True)
        await third.cancel()
        assert site.live("staging") == "4"


@pytest.mark.parametrize(("health", "switches"), [("", ["staging 1"]), ("exit(1)", ["staging 1", "staging nothing"])])
async def test_a_crash_at_any_step_changes_nothing(example, site, health, switches):
    (site.source / "health.py").write_text(health)
    for box in crash_at_every_step(example("deploy", **site.env)["server"]):
        shutil.rmtree(site.root, ignore_errors=True)
        async with box:
            task = await box.run("deploy", {"version": "1"}, answers=[STAGING, True])
            assert (len(task.asked), task.result.is_error) == (2, False)
            assert site.switches() == switches
            assert len(list(site.root.glob("releases/*"))) == 1
