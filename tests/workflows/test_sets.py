from longcall import TaskServer, Workflow
from longcall.testing import Sandbox

NAMES = [f"person {number:02}" for number in range(30)]


async def test_sets_from_steps_and_arguments_iterate_in_one_order_whatever_the_hash_seed():
    server = TaskServer("sets")

    @server.workflow()
    async def work(given: set[str], flow: Workflow) -> list[list[str]]:
        found = await flow.step("read", lambda: {"all": set(NAMES), "done": frozenset(NAMES[:10])})
        again = await flow.step("pass on", lambda names: names, found["all"])
        return [[*given], [*found["all"]], [*(found["all"] - found["done"])], [*again]]

    async with Sandbox(server) as box:
        task = await box.run("work", {"given": NAMES})

    assert task.result.structured_content["result"] == [NAMES, NAMES, NAMES[10:], NAMES]


async def test_a_lambda_that_captures_another_value_on_replay_is_not_given_the_old_record():
    server, sent, order = TaskServer("order"), [], ["ann", "bob"]

    @server.workflow()
    async def work(flow: Workflow) -> str:
        for name in order:
            await flow.step("send", lambda: sent.append(name), at_most_once=True)  # noqa: B023
            await flow.sleep(10)
        return "sent all"

    async with Sandbox(server) as box:
        task = await box.start("work")
        await task.wait()
        order.reverse()
        await task.finish()

    assert (task.status, sent) == ("failed", ["ann"])
