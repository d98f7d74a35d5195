"""`longcall serve longcall.toml`."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from longcall import ConfigurationError
from longcall.gateway.command_file import load
from tests.commands.support import is_alive, outcome, read
from tests.support.process import LONGCALL, ServerProcess
from tests.support.wire import accept, eventually, text_of

SHOW = f"{json.dumps(sys.executable)}, '-S', '-c', 'import json, sys; print(json.dumps(sys.argv[1:]))'"
TOOLS = rf"""
instructions = "Chores."

[tools.show]
description = "Prints its arguments."
argv = [
    {SHOW}, "{{text}}", "--from={{from}}", ["-n", "{{count}}"], "{{dry-run}}",
    ["{{file}}"], ["{{ratio}}"], ["{{mode}}"],
]
parameters.text = {{ description = "Any text" }}
parameters.from = {{ default = "here" }}
parameters.count = {{ type = "integer", optional = true, maximum = 10 }}
parameters.dry-run = {{ type = "boolean", flag = "--dry-run" }}
parameters.file = {{ type = "path", optional = true }}
parameters.ratio = {{ type = "number", optional = true }}
parameters.mode = {{ choices = ["-a", "-b"], optional = true }}

[tools.place]
description = "Prints where it runs."
argv = ["sh", "-c", 'echo "$PWD|$NOTE|$API_TOKEN|${{LEVEL-unset}}|{{{{kept}}}}"; exit 4']
cwd = "sub"
env = {{ NOTE = "${{GREETING}} {{note}}", API_TOKEN = "s3cr3t-value", LEVEL = "{{level}}" }}
parameters.note = {{}}
parameters.level = {{ optional = true }}

[tools.slow]
description = "Outlasts its timeout."
argv = ["sleep", "100"]
timeout = 0.2

[tools.alone]
description = "Runs until a file exists."
argv = ["sh", "-c", 'echo waiting; until test -e "$1"; do sleep 0.05; done', "sh", "{{file}}"]
concurrency = 1
parameters.file = {{}}

[tools.ship]
description = "Notes a version, then waits for a file."
argv = ["sh", "-c", 'echo $$ "$1" >> shipped; until test -e go; do sleep 0.05; done', "sh", "{{version}}"]
env = {{ WHO = "{{who}}" }}
confirm = "Ship {{version}}?"
parameters.version = {{}}
parameters.who = {{ default = "all" }}
"""


def write_project(folder: Path) -> Path:
    (folder / "sub").mkdir(parents=True)
    (folder / "outside").symlink_to(folder.parent)
    (folder / "longcall.toml").write_text(TOOLS)
    return folder / "longcall.toml"


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    return write_project(tmp_path_factory.mktemp("command-file") / "project").parent


@pytest.fixture(scope="module")
def wire(project):
    env = {"LONGCALL_HOME": str(project.parent), "GREETING": "hello {note}"}
    server = ServerProcess(project / "longcall.toml", project.parent, env=env).start()
    yield server.wire()
    server.kill()


def shown(wire, **arguments):
    return json.loads(outcome(wire, "show", **arguments)["structuredContent"]["tail"])


def test_the_tools_are_listed_with_typed_parameters(wire):
    (tool,) = [tool for tool in wire.request("tools/list", {})["tools"] if tool["name"] == "show"]
    fields = tool["inputSchema"]["properties"]
    assert (tool["description"], tool["inputSchema"]["required"]) == ("Prints its arguments.", ["text"])
    assert fields["text"] == {"type": "string", "description": "Any text"}
    assert fields["dry-run"] == {"type": "boolean", "default": False}
    assert fields["count"]["anyOf"][0] == {"type": "integer", "maximum": 10}
    assert fields["mode"]["anyOf"][0]["enum"] == ["-a", "-b"]


@pytest.mark.parametrize(
    "text", ["two words", "$(touch x); `y` | * > z", "{from} ${HOME}", "a\n'b\"", "", '["a"]', "é"]
)
def test_a_value_is_one_argument(wire, text):
    assert shown(wire, text=text) == [text, "--from=here"]


def test_optional_words_come_with_their_parameter(wire):
    arguments = {"text": "t", "from": "-x", "count": 0, "dry-run": True, "file": "sub/a", "ratio": 2, "mode": "-b"}
    assert shown(wire, **arguments) == ["t", "--from=-x", "-n", "0", "--dry-run", "sub/a", "2", "-b"]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"text": "--help"}, "would read as an option"),
        ({"text": "-"}, "would read as an option"),
        ({"count": -9}, "would read as an option"),
        ({"ratio": -0.5}, "would read as an option"),
        ({"text": "@options"}, "file of options"),
        ({"text": "a\0b"}, "NUL"),
        ({"text": ["a", "b"]}, "valid string"),
        ({"count": 11}, "less than or equal to 10"),
        ({"ratio": "nan"}, "finite"),
        ({"mode": "-c"}, "one of '-a', '-b'"),
        ({"file": "../elsewhere"}, "inside the command's working directory"),
        ({"file": "/tmp"}, "inside the command's working directory"),
        ({"file": "outside/x"}, "inside the command's working directory"),
        ({"file": ""}, "cannot be empty"),
    ],
)
def test_a_bad_value_is_refused_before_a_task_exists(wire, arguments, cause):
    result = wire.call("show", **{"text": "t"} | arguments)
    assert result["isError"]
    assert cause in text_of(result)
    assert f"\n{next(iter(arguments))}\n" in text_of(result)


def test_folder_environment_and_failure(wire, project):
    result = outcome(wire, "place", note="${HOME}")
    line = f"{project}/sub|hello {{note}} ${{HOME}}|[secret]|unset|{{kept}}"
    assert result["isError"]
    assert (result["structuredContent"]["exit_code"], result["structuredContent"]["tail"]) == (4, line)
    assert text_of(result).startswith("The command exited with 4.")
    assert line in read(wire, result["structuredContent"]["log_uri"])


def test_timeout(wire):
    result = outcome(wire, "slow")
    assert result["isError"]
    assert "stopped at its timeout" in text_of(result)


def test_concurrency(wire, tmp_path):
    first = wire.start("alone", file=str(tmp_path / "go"))
    wire.says(first, "waiting")
    second = wire.start("alone", file="/")
    wire.says(second, "Queued")
    (tmp_path / "go").touch()
    assert not wire.ended(second)["result"]["isError"]


@pytest.mark.parametrize("answer", [accept(ok=False), {"action": "decline"}, {"action": "cancel"}])
def test_the_question_shows_every_value_and_only_a_yes_runs_it(wire, project, answer):
    task = wire.start("ship", version="1\n\nls\u202e", who="a b")
    (question,) = wire.questions(task).values()
    ask, _, command, place = question["params"]["message"].split("\n")
    assert (ask, place) == (r"Ship 1\n\nls\u202e?", f"in {project}")
    assert command.startswith("WHO='a b' sh -c ")
    assert command.endswith(r" sh $'1\n\nls\u202e'")
    wire.answer(task, answer)
    assert "not approved" in text_of(wire.ended(task))
    assert not (project / "shipped").exists()


def test_an_approval_survives_a_restart_and_covers_one_run_of_the_command_shown(serve, tmp_path):
    file = write_project(tmp_path / "project")
    server = serve(file, GREETING="")
    wire, shipped = server.wire(), file.with_name("shipped")
    task = wire.start("ship", version="1.0")
    (stale,) = wire.questions(task)
    server.kill()
    file.write_text(TOOLS.replace('"sh", "{version}"', '"sh", "v{version}"'))
    server.start()
    wire.update(task, {stale: accept(ok=True)})
    wire.until(task, lambda seen: "v1.0" in str(seen.get("inputRequests")))
    assert not shipped.exists()
    wire.answer(task, accept(ok=True))
    pid, _ = eventually(lambda: shipped.exists() and shipped.read_text().split())
    server.restart()
    assert "may or may not have had its effect" in text_of(wire.ended(task))
    assert shipped.read_text() == f"{pid} v1.0\n"
    eventually(lambda: not is_alive(int(pid)))


def tool(lines: str = "", argv: str = '["echo"]') -> str:
    return f'[tools.t]\ndescription = "d"\nargv = {argv}\n{lines}'


def with_x(keys: str = "", argv: str = '["echo", "{x}"]') -> str:
    return tool(f"parameters.x = {{ {keys} }}", argv)


MISTAKES = [
    ("", "tools: this key is required"),
    ('[tool.t]\nargv = ["a"]', "tool: there is no such key; write tools"),
    ("[tools.t", "not valid TOML"),
    (tool("cwd = “sub”"), "line 4, column 7). Use straight quotes"),
    (tool('cwd = "C:\\work"\n'), "backslashes in single quotes"),
    ('[[tools]]\nname = "t"', "tools: this must be a table"),
    (tool().replace("tools.t", 'tools."a b"'), "tools.a b: a name takes"),
    (tool().replace("tools.t", "tools.task_wait"), "tools.task_wait: There is already a tool"),
    ('[tools.t]\nargv = ["a"]', "tools.t.description: this key is required"),
    (tool("Confirm = true"), "tools.t.Confirm: there is no such key; write confirm"),
    (tool('confirm = "false"'), "tools.t.confirm: this must be true or false"),
    (tool('confirm = ""'), "tools.t.confirm: this must be true or false"),
    (tool('confirm = "Ship {x}?"'), "tools.t.confirm: {x} is not one of the tool's parameters"),
    (tool('timeout = "10m"'), "tools.t.timeout: this must be a number"),
    (tool("concurrency = 0"), "tools.t.concurrency: this must be greater than 0"),
    (tool("env.CI = 1"), "tools.t.env.CI: this must be text in quotes"),
    (tool('env.A = "${NOT_SET_ANYWHERE}"'), "tools.t.env.A: the variable NOT_SET_ANYWHERE is not set"),
    (tool(argv='"make test"'), "tools.t.argv: this must be a list of words"),
    (tool(argv='["make test"]'), 'tools.t.argv: there is no program "make test"'),
    (tool(argv='["sleep", 5]'), "tools.t.argv: every word must be text"),
    (tool(argv='["a", "&&", "b"]'), "tools.t.argv: no shell reads these words"),
    (tool(argv='["echo", "{y}"]'), "tools.t.argv: {y} is not one of"),
    (with_x(argv='["echo"]'), "tools.t.parameters.x: neither argv nor env uses {x}"),
    (with_x() + '\ncwd = "{x}"', "tools.t.cwd: this cannot hold a parameter"),
    (with_x('type = "str"'), "tools.t.parameters.x.type: this must be 'string', 'path'"),
    (with_x('choice = ["a"]'), "tools.t.parameters.x.choice: there is no such key; write choices"),
    (with_x('flag = "-v"'), "tools.t.parameters.x.flag: this goes with the type boolean"),
    (with_x('pattern = "("'), "tools.t.parameters.x.pattern: this is not a regular expression"),
    (with_x("default = 3"), "tools.t.parameters.x.default: 3 does not fit: it must be a valid string"),
    (with_x('choices = ["a"], default = "b"'), "tools.t.parameters.x.default: 'b' does not fit"),
    (with_x('type = "integer", choices = ["1"]'), "tools.t.parameters.x.choices: '1' does not fit"),
    (with_x("optional = true"), "tools.t.argv: put the optional {x} in a list"),
    (with_x(argv='["{x}"]'), "would let the caller pick the program"),
    (with_x(argv='["ls", "--{x}"]'), "would let the caller pick an option"),
    (with_x(argv='["ls", "-l{x}"]'), "would let the caller pick an option"),
    (with_x('type = "integer"', '["kill", "-{x}"]'), "would let the caller pick an option"),
    (with_x(argv='["sh", "-c", "echo {x}"]'), "{x} would become code"),
    (with_x(argv='["sudo", "/bin/bash", "-eo", "pipefail", "-lc", "--", "{x}"]'), "{x} would become code"),
    (with_x(argv='["bash", "--rcfile", "rc", "+x", "-c", "{x}"]'), "{x} would become code"),
    (with_x(argv='["python3.12", "-u", "-c", "print({x})"]'), "{x} would become code"),
    (with_x(argv='["make", "{x}"]'), "as make interprets its arguments"),
    (with_x(argv='["ssh", "host", "deploy", "{x}"]'), "as ssh interprets its arguments"),
]


@pytest.mark.parametrize(("text", "message"), MISTAKES, ids=[message for _, message in MISTAKES])
def test_a_mistake_gets_its_key_and_cause(tmp_path, text, message):
    (file := tmp_path / "longcall.toml").write_text(text)
    with pytest.raises(ConfigurationError) as refused:
        load(file)
    assert message in str(refused.value).split("\n")[0]


@pytest.mark.parametrize(
    "text",
    [
        with_x('choices = ["test", "lint"]', '["make", "{x}"]'),
        with_x('type = "integer"', '["make", "-j{x}"]'),
        with_x(argv='["python", "-m", "pytest", "-c", "{x}"]'),
        with_x(argv='["bash", "deploy.sh", "-c", "{x}"]'),
        tool(argv='["find", "-exec", "ls", "{}", ";", "{{.Id}}", "${HOME}"]'),
        "\ufeff" + tool().replace("\n", "\r\n"),
    ],
)
def test_what_is_safe_loads(tmp_path, text):
    (file := tmp_path / "chores.toml").write_bytes(text.encode())
    assert load(file).name == "chores"


def test_a_mistake_stops_serve_without_a_traceback(tmp_path):
    (tmp_path / "longcall.toml").write_text(tool(), encoding="utf-16")
    ran = subprocess.run([*LONGCALL, "serve", "longcall.toml"], cwd=tmp_path, capture_output=True, text=True)
    assert ran.returncode == 1
    assert ran.stderr == "Error: longcall.toml is not UTF-8, which TOML requires. Save it as UTF-8.\n"


def test_two_files_of_one_name_have_their_own_default_stores(tmp_path):
    locations = set()
    for folder in ("a", "b", "a"):
        (tmp_path / folder).mkdir(exist_ok=True)
        (file := tmp_path / folder / "longcall.toml").write_text('name = "same"\n' + tool())
        locations.add(load(file).new_store().location)
    assert len(locations) == 2
