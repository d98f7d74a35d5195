import pytest
from pydantic import BaseModel, field_validator

from longcall import AnswerTimeout, Declined, Dismissed, NoAnswer, Workflow
from longcall.testing import DECLINE, DISMISS, TIME_OUT, crash_at_every_step
from tests.workflows.props import with_settings


class Replicas(BaseModel):
    count: int

    @field_validator("count")
    @classmethod
    def odd(cls, count):
        if count % 2 == 0:
            raise ValueError("a quorum needs an odd number")
        return count


@pytest.fixture
def gated(server, effects):
    @server.workflow()
    async def gated(flow: Workflow):
        if approved := await flow.confirm("Deploy?", timeout=600):
            await effects.step(flow, "deploy")
        await flow.sleep(1)
        return str(approved)


async def test_effects_and_questions_each_happen_once(server, effects):
    @server.workflow()
    async def work(flow: Workflow):
        await effects.step(flow, "build")
        assert await flow.confirm("Staging?")
        await effects.step(flow, "stage")
        assert await flow.confirm("Production?")
        await effects.step(flow, "ship")

    for box in crash_at_every_step(server):
        effects.clear()
        async with box:
            task = await box.run("work", answers=[True, True])
            if box.crash and box.crash.when == "before it was recorded":
                effects.remove(box.crash.step)
            assert effects == task.steps == ["build", "stage", "ship"]
            assert task.asked == ["Staging?", "Production?"]


@pytest.mark.parametrize("answer", [True, False, DECLINE, DISMISS, TIME_OUT])
async def test_only_an_accepted_yes_confirms(gated, box, effects, answer):
    assert (await box.run("gated", answers=[answer])).text == str(answer is True)
    assert effects == ["deploy"] * (answer is True)


async def test_a_confirmation_is_a_form_with_one_required_boolean(gated, box):
    (question,) = (await (await box.start("gated")).wait()).questions
    assert question.schema["required"] == list(question.schema["properties"]) == ["ok"]
    assert question.schema["properties"]["ok"].items() >= {"type": "boolean"}.items()
    assert "default" not in question.schema["properties"]["ok"]


@pytest.mark.parametrize("content", [{"ok": "no"}, {"ok": "banana"}, {"ok": "true"}, {"ok": 1}, {"ok": None}, {}])
async def test_an_invalid_answer_is_asked_for_again_under_a_new_key(gated, box, effects, content):
    task = await (await box.start("gated")).wait()
    (first,) = task.questions
    (second,) = (await task.answer(content)).questions
    assert second.key != first.key
    assert second.message.startswith("Deploy?\n\nThe last answer was not valid: 'ok' ")
    assert effects == []
    await task.answer(True)
    assert ((await task.finish()).text, effects) == ("True", ["deploy"])


async def test_three_invalid_answers_count_as_a_dismissal(gated, box):
    task = await box.run("gated", answers={"Deploy": {}})
    assert (task.text, len(task.asked)) == ("False", 3)


async def test_a_form_that_got_three_invalid_answers_says_so(server, box):
    class Amount(BaseModel):
        euros: int

    @server.workflow()
    async def pay(flow: Workflow) -> int:
        return (await flow.ask("How much?", Amount)).euros

    assert "3 invalid answers" in (await box.run("pay", answers={"How much": {}})).text


async def test_neither_an_invalid_answer_nor_a_restart_extends_the_deadline(gated, box):
    task = await box.start("gated")
    await box.advance(400)
    await task.answer({})
    await box.restart()
    await box.advance(200)
    assert (task.questions, (await task.finish()).text) == ([], "False")


async def test_ask_returns_the_model_once_its_validators_agree(server, box):
    @server.workflow()
    async def work(flow: Workflow):
        replicas = await flow.ask("How many?", Replicas)
        await flow.sleep(1)
        return repr(replicas)

    task = await box.run("work", answers=[{"count": 2}, {"count": 3, "unasked": 1}])
    assert task.text == "Replicas(count=3)"
    assert "a quorum needs an odd number" in task.asked[1]


async def test_each_way_of_not_answering_can_be_told_apart_and_asked_again(server, box, effects):
    @server.workflow()
    async def work(flow: Workflow):
        await effects.step(flow, "prepare")
        refusals = []
        while True:
            try:
                return str([(await flow.ask("How many?", Replicas, timeout=600)).count, *refusals])
            except NoAnswer as refusal:
                refusals.append(type(refusal))

    task = await box.run("work", answers=[DECLINE, DISMISS, TIME_OUT, {}, {}, {}, {"count": 1}])
    assert task.text == str([1, Declined, Dismissed, AnswerTimeout, Dismissed])
    assert effects == ["prepare"]


@pytest.mark.parametrize("answer", [True, DECLINE, DISMISS, TIME_OUT])
async def test_visit_is_true_only_if_the_person_agrees(server, box, answer):
    @server.workflow()
    async def work(flow: Workflow):
        return str(await flow.visit("Sign it", "https://sign.test/1", timeout=600))

    task = await (await box.start("work", answers=[answer])).wait()
    assert [(question.url, question.schema) for question in task.questions] == [("https://sign.test/1", None)]
    assert (await task.finish()).text == str(answer is True)


async def test_a_form_for_a_password_is_refused(server, box):
    class Login(BaseModel):
        password: str

    @server.workflow()
    async def work(flow: Workflow):
        await flow.ask("Log in", Login)

    task = await box.run("work")
    assert task.asked == []
    assert "must not pass through the client" in task.text


async def test_questions_and_answers_show_in_no_status_or_log(server, box, caplog):
    class Name(BaseModel):
        name: str

    @server.workflow()
    async def work(flow: Workflow):
        await flow.ask("Who is zanzibar?", Name)
        await flow.event("go")

    caplog.set_level("DEBUG", "longcall")
    task = await box.start("work")
    seen = [(await task.wait()).message, (await task.answer({"name": ["zanzibar"]})).message]
    seen += [(await task.answer({"name": "zanzibar"})).message, (await task.cancel()).message]
    assert "zanzibar" not in "".join(seen) + caplog.text


@with_settings(max_open_questions=3)
async def test_questions_past_the_limit_wait_their_turn(server, box):
    @server.workflow()
    async def work(flow: Workflow):
        return str(await flow.map(lambda host: flow.confirm(f"Host {host}?"), range(8)))

    task = await box.start("work")
    for left in range(8, 0, -1):
        assert len((await task.wait()).questions) == min(left, 3)
        message = task.questions[-1].message
        await task.answer(message == "Host 5?", to=message)
    assert task.text == str([host == 5 for host in range(8)])


@with_settings(retention_seconds=2)
async def test_a_question_outlives_the_retention_with_its_arguments(server, box):
    @server.workflow()
    async def work(version: str, flow: Workflow):
        return f"{version} {await flow.confirm('Deploy?')}"

    task = await box.start("work", {"version": "1.2"})
    await box.advance(30 * 24 * 3600)
    await box.restart()
    assert (await task.answer(True)).text == "1.2 True"
