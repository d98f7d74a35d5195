"""What passes through the gateway unchanged, between clients and servers of either era."""

import json
import subprocess
import sys

import pytest

from longcall.core.errors import ConfigurationError
from longcall.gateway.rules import Rules
from tests.gateway.wrapping import CONFORMANT, NEVER_SLOW, OLD, received, unasked, wrap_on_http
from tests.outliving.test_outliving import APP
from tests.support.process import LONGCALL
from tests.support.wire import QUESTIONS, TASKS, RpcError, accept, eventually, text_of

REQUESTS = {
    "tools/call": {"name": "echo", "arguments": {"a": [None, 1.5, "\u2028"]}},
    "tools/list": {},
    "resources/list": {},
    "prompts/get": {"name": "greet"},
    "completion/complete": {"ref": {"type": "ref/prompt", "name": "greet"}, "argument": {"name": "a", "value": "a"}},
    "vendor/custom": {},
}
ROOTS = {"roots": [{"uri": "file:///project"}]}
OWN_TOOLS = ["task_wait", "task_cancel", "task_list"]


def test_results_and_errors_are_the_servers_own(launch, wrap):
    direct, older, current = launch(OLD, legacy=True), wrap("--", *OLD, legacy=True), wrap("--", *OLD)
    welcome = direct.initialize()
    assert older.initialize() == welcome | {"protocolVersion": "2025-11-25"}
    found = current.request("server/discover", {})
    assert (found["instructions"], found["capabilities"]) == ("Be kind.", welcome["capabilities"] | TASKS)

    for method, params in REQUESTS.items():
        result = direct.request(method, params)
        assert older.request(method, params) == result
        shaped = current.request(method, params)
        assert shaped["_meta"].pop("io.modelcontextprotocol/serverInfo") == welcome["serverInfo"]
        assert shaped["resultType"] == "complete"
        assert {key: shaped[key] for key in result} == result
    for client in (older, current):
        with pytest.raises(RpcError) as refusal:
            client.call("unheard_of")
        assert refusal.value.error == {"code": -32601, "message": "No such thing", "data": [1]}
        assert [tool["name"] for tool in client.request("tools/list", {"cursor": "more"})["tools"]][-3:] == OWN_TOOLS


def test_a_server_that_is_slow_to_start_is_introduced_as_it_was_the_last_time(wrap, tmp_path):
    command = ["sh", "-c", 'while [ -e stall ]; do sleep 0.05; done; exec "$@"', "-", *OLD]
    first = wrap("--", *command).request("server/discover", {})
    (tmp_path / "stall").touch()
    client = wrap("--", *command)
    assert client.request("server/discover", {}) == first
    (tmp_path / "stall").unlink()
    assert text_of(client.call("echo")) == "{}"


def test_a_stored_result_equals_the_plain_one(wrap):
    client = wrap("--inline-seconds=delete_all=0", "--", *OLD)
    plain, stored = client.call("echo", a=None), client.ended(client.start("delete_all", a=None))["result"]
    del plain["_meta"]["io.modelcontextprotocol/serverInfo"]
    assert stored == plain


def test_the_servers_own_tool_wins_its_name_and_a_brittle_server_is_greeted_the_old_way(wrap):
    client = wrap("--", *OLD, "--todo", "--brittle")
    assert [tool["name"] for tool in client.request("tools/list", {"cursor": "more"})["tools"]].count("task_list") == 1
    assert text_of(client.call("task_list")) == "buy milk"


@pytest.mark.parametrize("legacy", [True, False])
def test_changes_reach_the_client_also_after_the_server_was_restarted(wrap, tmp_path, legacy):
    client = wrap("--inline-seconds=crash=60", "--", *OLD, legacy=legacy)
    if legacy:
        client.initialize()
        client.request("resources/subscribe", {"uri": "file:///notes"})
    else:
        wanted = {"toolsListChanged": True, "resourceSubscriptions": ["file:///notes"]}
        client.begin("subscriptions/listen", {"notifications": wanted})
        unasked(client, "notifications/subscriptions/acknowledged")
    with pytest.raises(RpcError, match="the disk is on fire"):
        client.call("crash")
    client.request("tools/call", {"name": "announce", "_meta": {"io.modelcontextprotocol/logLevel": "info"}})

    assert [each["uri"] for each in received(tmp_path, "resources/subscribe")] == ["file:///notes"] * 2
    assert unasked(client, "notifications/tools/list_changed")
    assert [each["params"]["uri"] for each in unasked(client, "notifications/resources/updated")] == ["file:///notes"]
    assert unasked(client, "notifications/message")[0]["params"]["data"] == "announced"
    assert text_of(client.call("late")) == "{}"


def test_an_older_clients_roots_and_their_changes(wrap):
    client = wrap("--", *OLD, capabilities={"roots": {"listChanged": True}}, legacy=True)
    client.initialize()
    for count, roots in enumerate((ROOTS, {"roots": []}), 1):
        client.send({"id": unasked(client, "roots/list", count)[-1]["id"], "result": roots})
        eventually(lambda roots=roots: json.loads(text_of(client.call("roots"))) == roots)
        client.send({"method": "notifications/roots/list_changed"})


def test_a_current_clients_roots_are_fetched_with_its_next_call(wrap, tmp_path):
    client = wrap("--", *OLD, capabilities=TASKS | {"roots": {}})
    client.request("tools/list", {})
    asked = client.call("echo")
    assert asked["inputRequests"] == {"roots": {"method": "roots/list", "params": {}}}
    again = {"name": "echo", "arguments": {}, "requestState": asked["requestState"], "inputResponses": {"roots": ROOTS}}
    assert text_of(client.request("tools/call", again)) == "{}"
    assert len(received(tmp_path, "tools/call")) == 1
    eventually(lambda: json.loads(text_of(client.call("roots"))) == ROOTS)


def test_an_older_client_reaches_a_server_on_the_current_protocol(wrap):
    client = wrap("--era=current", "--", *CONFORMANT, capabilities=QUESTIONS, legacy=True)
    assert client.initialize()["serverInfo"]["name"] == "conformant"
    requests = [
        ("tools/call", {"name": "test_input_required_result_multi_round"}, [{"name": "Ada"}, {"color": "teal"}]),
        ("prompts/get", {"name": "test_input_required_result_prompt"}, [{"context": "teal"}]),
    ]
    count = 0
    for method, params, answers in requests:
        number = client.begin(method, params)
        for answer in answers:
            question = unasked(client, "elicitation/create", count := count + 1)[-1]
            client.send({"id": question["id"], "result": accept(**answer)})
        result = client.reply_to(number)["result"]
        assert "teal" in json.dumps(result)
        assert "resultType" not in result

    client.request("resources/subscribe", {"uri": "test://static-text"})
    client.call("touch", uri="test://static-text")
    client.call("test_tool_with_logging")
    assert unasked(client, "notifications/resources/updated")[0]["params"] == {"uri": "test://static-text"}
    assert [each["params"]["data"] for each in unasked(client, "notifications/message", 3)][-1] == "ended"


def test_a_url_gets_the_gateways_headers_and_never_the_callers(listen):
    server = listen(*CONFORMANT, "PORT")
    gateway = listen(
        *wrap_on_http(NEVER_SLOW, "--header", "X-Key: ${THE_KEY}", "--header=X-Same: env:THE_KEY", server.url),
        THE_KEY="for-upstream",
    )
    wire = gateway.wire(headers={"Authorization": "Bearer callers-token", "Cookie": "a=callers-token"})
    seen = text_of(wire.call("headers"))
    assert [json.loads(seen)["headers"][name] for name in ("x-key", "x-same")] == ["for-upstream"] * 2
    assert "callers-token" not in seen
    assert "for-upstream" not in gateway.log

    server.kill()
    with pytest.raises(RpcError, match="did not reply"):
        wire.call("headers")
    server.start()
    assert text_of(gateway.wire(headers={"Mcp-Param-Region": "eu"}).call("test_custom_headers", region="eu")) == "eu"


def test_over_http_the_older_protocol_tells_which_call_asks_and_a_lost_session_is_renewed(listen, wrap):
    server = listen(*CONFORMANT, "PORT")
    client = wrap("--era=2025", server.url)
    tasks = {message: client.start("test_elicitation", message=message) for message in ("A?", "B?")}
    for message, task_id in tasks.items():
        assert [each["params"]["message"] for each in client.questions(task_id).values()] == [message]
    client.answer(tasks["B?"], accept(username="b"))
    assert json.loads(text_of(client.ended(tasks["B?"]))) == accept(username="b")

    server.restart()
    assert client.ended(tasks["A?"])["status"] == "failed"
    assert text_of(client.call("test_simple_text")) == "plain words"


def test_a_server_on_the_oldest_http_transport(listen, wrap):
    server = listen(*CONFORMANT, "PORT", "sse")
    assert text_of(wrap(server.url.replace("/mcp", "/sse")).call("test_simple_text")) == "plain words"


def test_the_servers_own_tasks_are_followed_answered_and_cancelled(serve, wrap, tmp_path):
    server = serve(APP)
    client = wrap("--inline-seconds=release=0.05", server.url)
    assert [tool["name"] for tool in client.request("tools/list", {})["tools"]].count("task_wait") == 1
    release = client.start("release", target="a")
    client.says(release, "Running step 'build'")
    server.restart()  # only polls are repeated, and the workflow goes on
    (tmp_path / "go").touch()
    client.answer(release, accept(ok=True))
    assert text_of(client.ended(release)) == "True"

    first = client.start("release", target="b")
    client.questions(first)
    client.cancel(first)
    assert client.questions(client.start("release", target="b"))  # it would queue behind the first


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["--", "no-such-program"], "There is no program 'no-such-program'"),
        (["--header", "A: b", "--", "true"], "--header is for a URL"),
        (["--port", "1", "--", sys.executable, "-c", "raise SystemExit('no licence')"], "error lines:\nno licence"),
    ],
)
def test_a_gateway_that_cannot_work_says_why(words, cause):
    done = subprocess.run([*LONGCALL, "wrap", *words], input="", capture_output=True, text=True)
    assert done.returncode == 1
    assert cause in done.stderr
    assert "Traceback" not in done.stderr


def test_rules():
    rules = Rules.parse(["a_*, b"], [], ["build*=0", "5", "build_docs=9"])
    assert [rules.seconds_inline(tool) for tool in ("x", "build", "build_docs")] == [5, 0, 9]
    assert [rules.needs_approval(tool) for tool in ("A_1", "b", "bb")] == [True, True, False]
    assert Rules().seconds_inline("x") == 2
    for seconds in ("-1", "nan", "soon", "=1", "x="):
        with pytest.raises(ConfigurationError, match="--inline-seconds"):
            Rules.parse([], [], [seconds])
    for pattern in ("", "a,", "^delete", "a|b", ".*", "'a*'"):
        with pytest.raises(ConfigurationError, match="--confirm"):
            Rules.parse([pattern], [], [])
