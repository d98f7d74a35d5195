import json
import subprocess
import sys

from mcp import Client

from longcall import TaskServer
from longcall.runtime.scope import scope_var
from tests.console.support import DESK, QUICK
from tests.support.wire import eventually


def test_spans_link_to_the_call_and_metrics_count_the_queue_and_outcomes():
    run = subprocess.run([sys.executable, DESK.with_name("traced.py")], capture_output=True, text=True, timeout=120)
    assert run.returncode == 0, run.stderr
    seen = json.loads(run.stdout)

    def spans(name: str) -> list[dict]:
        return [span for span in seen["spans"] if span["name"] == name]

    calls = {span["context"]["span_id"] for span in spans("tools/call parse")}
    assert {span["links"][0]["context"]["span_id"] for span in spans("task parse")} == calls
    assert [span["parent_id"] for span in spans("task parse")] == [None] * 3
    assert {span["parent_id"] for span in spans("step read")} == {s["context"]["span_id"] for s in spans("task parse")}
    assert sorted(span["attributes"].get("error.type", "") for span in spans("step read")) == ["", "", "ValueError"]
    assert "private" not in json.dumps(seen["spans"])

    assert seen["queued"]["longcall.queue.depth"] == [[{"longcall.server": "traced"}, 2]]
    assert seen["queued"]["longcall.queue.age"][0][1] > 0
    outcomes = {labels["longcall.outcome"]: count for labels, count in seen["ended"]["longcall.tasks.ended"]}
    assert outcomes == {"completed": 2, "error": 1}


def test_health_turns_bad_while_the_server_drains(serve, person, job):
    server = serve(DESK, LONGCALL_DRAIN_SECONDS="120", **QUICK)
    wire, url, probe = server.wire(), f"http://127.0.0.1:{server.port}/health", person(server)
    job.set("hang charge")
    wire.answer(wire.start("release", folder=job.path), {"action": "accept", "content": {"ok": True}})
    eventually(lambda: "charge" in job.effects)
    assert probe.get(url).status_code == 200
    server.process.terminate()
    eventually(lambda: probe.get(url).status_code == 503)
    assert probe.get(url).json() == {"status": "draining"}


async def test_without_a_tracer_the_callers_trace_still_reaches_the_task():
    server, parent = TaskServer("untraced"), f"00-{'1' * 32}-{'2' * 16}-01"

    @server.task()
    async def started_by() -> str:
        return scope_var.get().run.history.call.trace["traceparent"]

    async with Client(server) as client:
        assert (await client.call_tool("started_by", meta={"traceparent": parent})).content[0].text == parent
