import shutil

import pytest
from mcp.server.mcpserver.exceptions import ToolError

from longcall.testing import Sandbox, crash_at_every_step
from tests.examples.scenarios import CAMPAIGN, CAMPAIGN_CHECKS, EXAMPLES, MailRoom, campaign_call
from tests.support.process import free_port

TWO = [("Müller, Zoë", "zoe@example.com"), ("Li", "li@example.org")]


@pytest.fixture
def room(tmp_path):
    with MailRoom(tmp_path) as room:
        yield room


@pytest.fixture
def read(example, tmp_path):
    read_recipients = example("campaign", CAMPAIGN_FOLDER=str(tmp_path))["read_recipients"]

    def read(text, encoding="utf-8"):
        (tmp_path / "list.csv").write_bytes(text.encode(encoding))
        return read_recipients("list.csv")

    return read


def test_the_checks_that_every_store_must_pass(serve, room):
    server = serve(CAMPAIGN, **room.env)
    for check in CAMPAIGN_CHECKS:
        check(server.wire(), room, server.restart)


async def test_the_sample_list_is_mailed_by_name_and_a_refusal_stops_nobody_else(example, room):
    with open(shutil.copy(EXAMPLES / "recipients.csv", room.folder), "a") as more:
        more.write('Gone,gone@example.com\n"Eve\nBcc: all@example.com",eve@example.com\n')
    async with Sandbox(example("campaign", **room.env)["server"]) as box:
        task = await box.run("campaign", campaign_call("recipients"), answers=[True])
    assert task.text.startswith("sent 4 of 5\ngone@example.com failed: (550")
    recipients, mail = room.mails[2]
    assert (recipients, mail["To"].addresses[0].display_name) == (["zoe@example.com"], "Müller, Zoë")
    assert mail.get_content().strip() == "Hello Müller, Zoë"
    assert (room.mails[-1][0], room.mails[-1][1]["Bcc"]) == (["eve@example.com"], None)


async def test_a_mail_server_that_is_down_is_named_before_anyone_is_asked(example):
    async with Sandbox(example("campaign", CAMPAIGN_SMTP=f"127.0.0.1:{free_port()}")["server"]) as box:
        task = await box.run("campaign", campaign_call("recipients"))
    assert "The test mail failed, so nothing was sent" in task.text
    assert "refused" in task.text


async def test_after_a_crash_at_any_step_each_gets_one_mail_or_is_named(example, room):
    addresses = room.write_list("news", 2)
    for box in crash_at_every_step(example("campaign", **room.env)["server"]):
        room.mails.clear()
        async with box:
            task = await box.run("campaign", campaign_call("news"), answers=[True])
            for address in addresses:
                assert room.received("news")[address] in ((0, 1) if address in task.text else (1,))


@pytest.mark.parametrize(
    "text",
    [
        '\ufeffname,email\r\n"Müller, Zoë",zoe@example.com\r\nLi,li@example.org',
        "sep=;\nE-Mail;Full Name\nzoe@example.com;Müller, Zoë\n;\nli@example.org;Li\n",
        "Readers, by email\n\nNAME\tEmail address\t\nMüller, Zoë\tzoe@example.com\t\nLi\t li@example.org\xa0\t\n",
        'name, email\r"Müller, Zoë", zoe@example.com\r\rLi, li@example.org\rAgain, LI@example.org\r',
    ],
)
def test_a_list_as_a_spreadsheet_saves_it(read, text):
    assert read(text) == TWO


@pytest.mark.parametrize(
    ("text", "encoding", "cause"),
    [
        ("name,email\nZoë,zoe@example.com", "cp1252", 'Save it as "CSV UTF-8"'),
        ("Li,li@example.org", "utf-8", "needs a header row"),
        ("name,email,e-mail\nLi,li@example.org,li@example.com", "utf-8", "needs a header row"),
        ("name,email\n", "utf-8", "has no recipients"),
        ("name,email\n\nMüller, Zoë,zoe@example.com", "utf-8", "line 3: 'Zoë' is not a mail address"),
        ("name,email\nLi", "utf-8", "line 2: '' is not a mail address"),
        ('name,email\nLi,"li@example.org, all@example.org"', "utf-8", "line 2"),
        ('name,email,note\nLi,li@example.org,"open\nZoë,zoe@example.com,\n', "utf-8", "stray or missing quote"),
    ],
)
def test_a_list_that_would_need_a_guess_is_refused(read, text, encoding, cause):
    with pytest.raises(ToolError, match=cause):
        read(text, encoding)
