"""A stdio server of protocol 2025-06-18, written on no library. It notes each message in the file `received`."""

import itertools
import json
import os
import queue
import subprocess
import sys
import threading
import time
from pathlib import Path

FORM = {"type": "object", "properties": {"name": {"type": "string"}}, "required": ["name"]}
writing, numbers, replies, cancelled, state = threading.Lock(), itertools.count(), {}, set(), {"roots": None}


def send(**message):
    with writing:
        print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


def request(method, params, number=None):
    replies[number := number or f"q{next(numbers)}"] = queue.Queue()
    send(id=number, method=method, params=params)
    reply = replies[number].get()
    return reply.get("result") or reply["error"]


def wait_for(file):
    while not Path(file).exists():
        time.sleep(0.01)


def text(value):
    return {"content": [{"type": "text", "text": value if isinstance(value, str) else json.dumps(value)}]}


def echo(call, **arguments):
    return text(arguments) | {"structuredContent": {"none": None}, "vendor": [1], "_meta": {"vendor/x": 1}}


def slow(call, until="go"):
    token = call["params"]["_meta"]["progressToken"]
    send(method="notifications/progress", params={"progressToken": token, "progress": 1, "total": 4, "message": "mix"})
    wait_for(until)
    send(method="notifications/progress", params={"progressToken": token, "progress": 3, "total": 4})
    return text(f"done in {os.getpid()}")


def ask(call, message, after=".", field="name"):
    wait_for(after)
    form = {"type": "object", "properties": {field: {"type": "string"}}}
    return text({message: request("elicitation/create", {"message": message, "requestedSchema": form})})


def ask_and_give_up(call):
    send(id="hasty", method="elicitation/create", params={"message": "Quick?", "requestedSchema": FORM})
    wait_for("give-up")
    send(method="notifications/cancelled", params={"requestId": "hasty"})
    return slow(call)


def sample(call):
    return text(request("sampling/createMessage", {"messages": [], "maxTokens": 5}))


def crash(call, after="."):
    wait_for(after)
    subprocess.Popen(["sh", "-c", "while [ ! -e go ]; do sleep 0.1; done"])  # it keeps the pipes open
    print("warming up\nfatal: the disk is on fire", file=sys.stderr, flush=True)
    os._exit(3)


def announce(call):
    TOOLS["late"] = echo
    send(method="notifications/tools/list_changed")
    for uri in ("file:///other", "file:///notes"):
        send(method="notifications/resources/updated", params={"uri": uri})
    send(method="notifications/message", params={"level": "warning", "data": "announced"})
    return text("")


def sloppy(call):
    for method in ("message", "progress", "cancelled", "resources/updated", "tools/list_changed"):
        send(method=f"notifications/{method}", params={"_meta": None, "progressToken": [], "level": [], "uri": 1})
    refusal = request("elicitation/create", {"message": "No form"})
    call["id"] = str(call["id"])
    return text(refusal["message"] + "x" * 3_000_000)


def roots(call):
    return text(state["roots"])


def environment(call):
    return text(dict(os.environ))


def task_list(call):
    return text("buy milk")


def fetch_roots():
    state["roots"] = request("roots/list", {})


TOOLS = {
    each.__name__: each for each in (echo, slow, ask, ask_and_give_up, sample, crash, announce, roots, environment)
}
TOOLS |= {"delete_all": echo, "sloppy": sloppy} | ({"task_list": task_list} if "--todo" in sys.argv else {})
RESULTS = {
    "resources/list": {"resources": [{"uri": "file:///notes", "name": "notes", "vendor": 1}]},
    "prompts/get": {"messages": [{"role": "user", "content": {"type": "text", "text": "hello"}}]},
    "completion/complete": {"completion": {"values": ["abc"]}},
    "resources/subscribe": {},
    "resources/unsubscribe": {},
    "vendor/custom": {"fine": True},
}


def serve(call):
    method, params = call["method"], call.get("params", {})
    if method == "initialize":
        state["client"] = params["capabilities"]
        offers = {"tools": {"listChanged": True}, "resources": {"subscribe": True}, "prompts": {}, "logging": {}}
        info = {"name": "old", "version": "7"}
        result = {
            "protocolVersion": "2025-06-18",
            "capabilities": offers,
            "serverInfo": info,
            "instructions": "Be kind.",
        }
    elif method == "tools/list":
        names = list(TOOLS)[3:] if params.get("cursor") else list(TOOLS)[:3]
        result = {"tools": [{"name": name, "inputSchema": {"type": "object"}, "vendor": 1} for name in names]}
        result |= {} if params.get("cursor") else {"nextCursor": "more"}
    elif method == "tools/call" and params["name"] in TOOLS:
        result = TOOLS[params["name"]](call, **params["arguments"])
    elif (result := RESULTS.get(method)) is None:
        return send(id=call["id"], error={"code": -32601, "message": "No such thing", "data": [1]})
    return None if call["id"] in cancelled else send(id=call["id"], result=result)


print("starting up, on the wrong stream", flush=True)
for line in sys.stdin:
    with open("received", "a") as received:
        received.write(line)
    match message := json.loads(line):
        case {"method": "server/discover"} if "--brittle" in sys.argv:
            sys.exit(1)
        case {"method": "notifications/cancelled"}:
            cancelled.add(message["params"]["requestId"])
        case {"method": "notifications/initialized" | "notifications/roots/list_changed"} if "roots" in state["client"]:
            threading.Thread(target=fetch_roots, daemon=True).start()
        case {"method": _, "id": _}:
            threading.Thread(target=serve, args=[message], daemon=True).start()
        case {"id": number} if number in replies:
            replies[number].put(message)
