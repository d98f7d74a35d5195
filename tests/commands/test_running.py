"""What a command is given, and what comes back."""

import pytest

from tests.commands.support import LAB, as_user, outcome, python, read
from tests.support.wire import accept, text_of


def ran(wire, argv, **options):
    return outcome(wire, "run", argv=argv, options=options)["structuredContent"]


def test_exit_code_and_both_streams_come_back_in_order(wire):
    result = ran(wire, "echo one; echo two >&2; printf three; exit 3", shell=True)
    assert (result["exit_code"], result["tail"]) == (3, "one\ntwo\nthree")
    assert read(wire, result["log_uri"]) == "[sh started]\none\ntwo\nthree\n[sh exited with 3]\n"


def test_no_shell_reads_the_words(wire):
    assert ran(wire, ["printf", "%s|", "$HOME", "a b", "*", "; exit 1", "é"])["tail"] == "$HOME|a b|*|; exit 1|é|"


def test_the_tail_is_the_last_lines(wire):
    assert ran(wire, ["seq", "100000"], tail_lines=2)["tail"] == "99999\n100000"


def test_a_signal_gives_a_negative_exit_code(wire):
    assert ran(wire, "kill -KILL 0", shell=True)["exit_code"] == -9


def test_a_prompt_reads_the_end_of_input(wire):
    assert ran(wire, "read answer || echo nobody", shell=True)["tail"] == "nobody"


def test_folder_and_environment(wire, tmp_path):
    script = 'echo "$PWD $INHERITED $ADDED ${HOME-removed} ${LONGCALL_KEY-hidden} ${LONGCALL_STORE-hidden}"'
    result = ran(wire, script, shell=True, cwd=str(tmp_path), env={"ADDED": "a=b", "HOME": None})
    assert result["tail"] == f"{tmp_path} yes a=b removed hidden hidden"


def test_words_larger_than_a_pipe_arrive(wire):
    assert (
        ran(wire, [*python("import sys; print(sum(map(len, sys.argv[1:])))"), *["x" * 50_000] * 4])["tail"] == "200000"
    )


@pytest.mark.parametrize(
    ("argv", "options", "cause"),
    [
        (["no-such-program"], {}, "could not start. No such file or directory: no-such-program"),
        (["true"], {"cwd": "no-such-folder"}, "No such file or directory: no-such-folder"),
        (["/"], {}, "Permission denied: /"),
        ("make test", {}, "takes a list of words"),
        (["make test"], {"shell": True}, "takes a list of words"),
        ([], {}, "takes a list of words"),
        (["echo", 1], {}, "An argument must be text or a path, not int"),
        (["echo", "a\0b"], {}, "NUL"),
        (["true"], {"env": {"A=B": "c"}}, "cannot be empty or hold '='"),
        (["true"], {"timeout": 0}, "timeout must be a number above 0"),
        (["sh", "-c", "echo broken; exit 2"], {"check": True}, "exited with 2. Full log: longcall://tasks/"),
    ],
)
def test_a_command_that_cannot_work_says_why(wire, argv, options, cause):
    result = outcome(wire, "run", argv=argv, options=options)
    assert result["isError"]
    assert cause in text_of(result)


def test_it_is_refused_where_it_would_be_repeated_or_unowned(wire, tmp_path):
    assert "Make it a step" in text_of(outcome(wire, "outside_step", argv=["touch", str(tmp_path / "ran")]))
    assert not (tmp_path / "ran").exists()
    assert wire.call("not_a_task")["isError"]


def test_a_failing_step_is_retried(wire, tmp_path):
    second_time = ["sh", "-c", 'test -e "$0" && echo done || { touch "$0"; exit 1; }', str(tmp_path / "tried")]
    result = outcome(wire, "as_step", argv=second_time, retries=1)["structuredContent"]
    assert read(wire, result["log_uri"]) == "[sh started]\n[sh exited with 1]\n[sh started]\ndone\n[sh exited with 0]\n"


def test_commands_inside_a_step_are_replayed_not_repeated(serve, tmp_path):
    server = serve(LAB)
    wire = as_user(server)
    task = wire.start("inside_step", argv=["sh", "-c", "echo ran | tee -a runs"])
    wire.questions(task)
    server.restart()
    wire.answer(task, accept(ok=True))
    assert text_of(wire.ended(task)) == "ran ran"
    assert (tmp_path / "runs").read_text() == "ran\nran\n"
