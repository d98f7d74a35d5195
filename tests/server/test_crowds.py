"""Many requests at once, and what `longcall serve` does to answer them quickly."""

import asyncio
import gc
import socket
import weakref
from concurrent.futures import ThreadPoolExecutor

from longcall import TaskServer, Workflow
from longcall.runtime.scope import scope_var
from longcall.server.turnstile import EACH_TURN, Turnstile
from longcall.testing import Sandbox
from tests.server.support import LAB
from tests.support.wire import text_of


async def test_requests_begin_in_order_a_few_in_each_turn_and_a_cancelled_one_holds_up_nobody():
    turnstile, entered = Turnstile(), []

    async def request(number):
        await turnstile.enter()
        entered.append(number)

    requests = [asyncio.create_task(request(number)) for number in range(5 * EACH_TURN)]
    await asyncio.sleep(0)
    assert len(entered) == EACH_TURN
    requests[EACH_TURN].cancel()
    while len(entered) < len(requests) - 1:
        before = len(entered)
        await asyncio.sleep(0)
        assert len(entered) - before <= EACH_TURN
    assert entered == [number for number in range(len(requests)) if number != EACH_TURN]


def test_a_crowd_that_connects_at_once_is_served_and_a_shutdown_frees_the_port(serve):
    server = serve(LAB)

    def echo(number):
        wire = server.wire()
        return text_of(wire.ended(wire.start("echo", text=str(number))))

    with ThreadPoolExecutor(100) as pool:
        assert list(pool.map(echo, range(200))) == [str(number) for number in range(200)]
    server.terminate()
    assert "Traceback" not in server.log
    assert text_of((wire := server.start().wire()).ended(wire.start("echo", text="again"))) == "again"


def test_a_reply_without_a_body_arrives_whether_or_not_the_connection_closes(serve):
    server = serve(LAB)
    for ending in (b"", b"Connection: close\r\n"):
        with socket.create_connection(("127.0.0.1", server.port), timeout=30) as link:
            link.sendall(b"HEAD /health HTTP/1.1\r\nHost: 127.0.0.1\r\n" + ending + b"\r\n")
            assert link.recv(4096).startswith(b"HTTP/1.1 200 OK\r\n")


async def test_an_ended_task_leaves_memory_without_the_collector():
    server, runs = TaskServer("tidy"), []

    @server.task()
    async def plain() -> str:
        runs.append(weakref.ref(scope_var.get().run))
        return "x"

    @server.workflow()
    async def stepped(flow: Workflow) -> str:
        runs.append(weakref.ref(scope_var.get().run))
        return await flow.step("one", asyncio.sleep, 0, "x")

    gc.disable()
    try:
        async with Sandbox(server) as sandbox:
            for tool in ("plain", "stepped"):
                assert (await sandbox.run(tool)).text == "x"
        assert len(runs) == 2
        async with asyncio.timeout(30):  # the loop keeps a cancelled timer until it is due
            while any(run() for run in runs):
                await asyncio.sleep(0.01)
    finally:
        gc.enable()
