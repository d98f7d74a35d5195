"""The status, the tail and the log."""

from pathlib import Path
from urllib.parse import quote

import pytest
from hypothesis import given
from hypothesis import strategies as st

from longcall.runtime.command_output import TAIL_CHARS, Output
from longcall.runtime.vault import Vault
from longcall.server.command_log import PAGE_BYTES
from tests.commands.support import LAB, as_user, outcome, python, read
from tests.support.wire import RpcError, eventually, text_of

THEN_WAIT = '; until test -e "$0/finish"; do sleep 0.05; done'


def output_to(log: Path, *secrets: str) -> tuple[Output, list[str]]:
    vault, shown = Vault("task"), []
    for secret in secrets:
        vault.add(secret)
    return Output(log, shown.append, vault), shown


def test_the_status_and_the_log_are_live(wire, build):
    script = r"printf 'first\n\033[32mcopying 10%%\r\033[Kcopying 90%%\033[0m'" + THEN_WAIT
    task = wire.start("run", argv=["sh", "-c", script, str(build.folder)])
    assert wire.says(task, "90%")["statusMessage"] == "copying 90%"
    assert read(wire, f"longcall://tasks/{task}/log").startswith("[sh started]\nfirst\n")


@pytest.mark.parametrize(
    ("printed", "tail"),
    [
        (b"one\r\ntwo\r\n\r\n", "one\ntwo"),
        (b"10%\r50%\r100%\ndone\n", "100%\ndone"),
        (b"\x1b]0;title\x07a\x1b[1;31mb\x1b(B\x1b[m\x00\x08", "ab"),
        (b"caf\xe9 \xc3", "caf\ufffd \ufffd"),
        (b"x" * 1_000_000, "x" * TAIL_CHARS),
    ],
    ids=["CRLF", "redrawn", "escapes", "not UTF-8", "one long line"],
)
def test_the_tail_is_plain_text(tmp_path, printed, tail):
    output, shown = output_to(tmp_path / "log")
    output.feed(printed, final=True)
    assert output.tail(50) == tail
    assert shown == [tail.split("\n")[-1]]


def test_a_log_that_cannot_be_written_is_reported_with_the_tail(tmp_path):
    output, _ = output_to(tmp_path)
    output.feed(b"built\n", final=True)
    assert output.tail(50) == "built\n[The log is incomplete: Is a directory]"


@given(st.data(), st.lists(st.text("ab é\n", min_size=1, max_size=5), min_size=1, max_size=3))
def test_however_reads_split_the_output_it_is_masked_as_a_whole(tmp_path_factory, data, secrets):
    pieces = st.sampled_from([*secrets, *map(quote, secrets), "a", "b", "é", " "])
    printed = "".join(data.draw(st.lists(pieces, max_size=12))).encode()
    cuts = sorted(data.draw(st.lists(st.integers(0, len(printed)))))
    folder = tmp_path_factory.mktemp("logs")
    split, whole = output_to(folder / "split", *secrets)[0], output_to(folder / "whole", *secrets)[0]
    for start, end in zip([0, *cuts], [*cuts, len(printed)], strict=True):
        split.feed(printed[start:end])
    split.feed(b"", final=True)
    whole.feed(printed, final=True)
    assert (folder / "split").read_bytes() == (folder / "whole").read_bytes()


def test_a_secret_with_a_colour_in_it_stays_out_of_the_tail_and_status(tmp_path):
    output, shown = output_to(tmp_path / "log", "hunter22")
    output.feed(b"key hun\x1b[31mter\x1b[0m22\n", final=True)
    assert [output.tail(50)] == shown == ["key [secret]"]


def test_a_secret_reaches_the_command_and_nothing_else(wire, build):
    script = 'echo "$TOKEN" > "$0/got"; printf "ready\nkey hunt"' + THEN_WAIT + "; echo er22"
    task = wire.start("run_with_secret", argv=["sh", "-c", script, str(build.folder)], secret="hunter22")
    assert wire.says(task, "key")["statusMessage"] == "key"
    assert read(wire, f"longcall://tasks/{task}/log").endswith("\nkey ")
    build.finish()
    result = wire.ended(task)["result"]["structuredContent"]
    assert (build.folder / "got").read_text() == "hunter22\n"
    assert result["tail"] == "ready\nkey [secret]"
    assert "\nkey [secret]\n" in read(wire, result["log_uri"])
    assert "Use env=" in text_of(outcome(wire, "secret_as_argument"))


def test_the_pages_of_a_long_log_join_up(wire):
    printed = "".join(f"{number}€😀" for number in range(70_000))
    code = "import sys; sys.stdout.buffer.write(''.join(f'{n}€😀' for n in range(70_000)).encode())"
    uri = outcome(wire, "run", argv=["env", *python(code)])["structuredContent"]["log_uri"]
    whole = f"[env started]\n{printed}\n[env exited with 0]\n"
    heading, _, end = read(wire, uri).partition("\n")
    assert heading.endswith(f"{uri}/1 to {uri}/4]")
    assert whole.endswith(end)
    assert len(end.encode()) > PAGE_BYTES - 4
    assert "".join(read(wire, f"{uri}/{page}") for page in range(1, 5)) == whole
    for page in (0, 5):
        with pytest.raises(RpcError, match="pages 1 to 4"):
            read(wire, f"{uri}/{page}")


def test_anyone_else_gets_what_an_unknown_id_gets(command_lab, wire):
    task = wire.start("run", argv=["echo", "private"])
    wire.ended(task)

    def refusal(task_id, page):
        with pytest.raises(RpcError) as refused:
            read(as_user(command_lab, "bob"), f"longcall://tasks/{task_id}/log{page}")
        return str(refused.value.error).replace(task_id, "ID")

    for page in ("", "/1"):
        assert "private" in read(wire, f"longcall://tasks/{task}/log{page}")
        assert refusal(task, page) == refusal("0" * 32, page)


def test_a_task_without_a_command_has_no_log(wire):
    with pytest.raises(RpcError, match="has run no command"):
        read(wire, f"longcall://tasks/{wire.start('run_each', commands=[])}/log")


def test_the_log_is_private_outlives_the_server_and_goes_with_the_task(serve, tmp_path):
    server = serve(LAB)
    wire = as_user(server)
    uri = outcome(wire, "run", argv=["echo", "kept"])["structuredContent"]["log_uri"]
    server.restart()
    assert "kept" in read(wire, uri)
    (log,) = (tmp_path / "tasks.db.files").glob("*.log")
    assert log.parent.stat().st_mode & 0o077 == 0
    server.env["LONGCALL_RETENTION_SECONDS"] = "0.1"
    server.restart()
    eventually(lambda: not log.exists())
