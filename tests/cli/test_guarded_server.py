"""The commands against a longcall server that wants a token and has large results."""

import json
from pathlib import Path

import pytest

from tests.cli.terminal import piped
from tests.client.support import TOKEN
from tests.support.process import ServerProcess, free_port

HEADER = ("-H", f"Authorization: {TOKEN['Authorization']}")


@pytest.mark.parametrize("issuer", ["registers nobody", "is down"])
def test_without_a_token_the_advice_is_for_a_terminal(guarded: ServerProcess, issuer: str) -> None:
    if issuer == "is down":
        guarded.env |= {"ISSUER": f"http://127.0.0.1:{free_port()}", "RESOURCE": guarded.url}
    call = ("call", guarded.start().url, "ask_first")
    refused = piped(*call)
    assert refused.returncode == 6
    assert piped(*call, *HEADER, "--detach").returncode == 0
    [task] = json.loads(piped("tasks", "--json").stdout)
    assert list(task) == ["taskId", "status", "tool", "server", "startedAt", "note"]
    for message in (refused.stderr, task["note"], piped("attach", task["taskId"]).stderr):
        assert "--header 'Authorization: Bearer …'" in message
        assert "ServerSettings" not in message


def test_a_result_over_16_mib_is_printed_whole_or_can_be_read_later(guarded: ServerProcess, tmp_path: Path) -> None:
    call = ("call", guarded.start().url, "repeat", "text=0123456789", "times=1700000", *HEADER)
    done = piped(*call)
    assert (done.returncode, done.stdout == "0123456789" * 1_700_000 + "\n") == (0, True), done.stderr

    (tmp_path / "withhold").touch()
    unread = piped(*call)
    assert (unread.returncode, unread.stdout.count("longcall://tasks/")) == (6, 17)
    assert "could not be read: not today" in unread.stdout
    (tmp_path / "withhold").unlink()
    again = piped("attach", unread.stderr.split("longcall attach ")[1].strip(), "--json", *HEADER)
    assert (again.returncode, json.loads(again.stdout)["result"]["content"][0]["text"] + "\n" == done.stdout) == (
        0,
        True,
    )
