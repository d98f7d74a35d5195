"""Mails everyone in a CSV file: a test mail, a confirmation, then the rest. Nobody gets two, whatever crashes.

    python -m aiosmtpd -n -l 127.0.0.1:8025 &     # prints each mail instead of delivering it
    longcall serve examples/campaign.py

CAMPAIGN_FOLDER  where the CSV files are (default: examples, which has recipients.csv)
CAMPAIGN_SMTP    the mail server (default: 127.0.0.1:8025)
CAMPAIGN_FROM    the sender, who also gets the test mail (default: news@example.com)
"""

import csv
import io
import os
import re
import smtplib
from collections.abc import Iterator
from email.headerregistry import Address
from email.message import EmailMessage
from pathlib import Path
from typing import Annotated

from mcp.server.mcpserver.exceptions import ToolError
from pydantic import Field

from longcall import StepInterrupted, TaskServer, Workflow, idempotency_key

server = TaskServer("campaign")

FOLDER = Path(os.environ.get("CAMPAIGN_FOLDER", Path(__file__).parent))
SMTP = os.environ.get("CAMPAIGN_SMTP", "127.0.0.1:8025")
SENDER = os.environ.get("CAMPAIGN_FROM", "news@example.com")
COLUMNS = {"email": "email", "emailaddress": "email", "mail": "email", "name": "name", "fullname": "name"}


def read_rows(text: str) -> Iterator[tuple[int, dict[str | None, str]]]:
    """The numbered rows below the header, which is the first line to name both columns, with whichever separator."""
    lines = io.StringIO(text)
    for number, line in enumerate(lines, 1):
        for separator in ",;\t|":
            titles = next(csv.reader([line], delimiter=separator))
            header = [COLUMNS.get(re.sub(r"[\W_]", "", title.lower())) for title in titles]
            if sorted(filter(None, header)) == ["email", "name"]:
                # Strict, or a quote that is never closed would swallow the rest of the list.
                rows = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
                for row in rows:
                    if any(cells := [re.sub(r"[\s\0-\x1f]+", " ", cell).strip() for cell in row]):
                        yield number + rows.line_num, dict(zip(header, cells, strict=False))
                return
    raise ToolError('The file needs a header row with one column "name" and one column "email".')


def read_recipients(file: str) -> list[tuple[str, str]]:
    try:
        rows = list(read_rows((FOLDER / file).read_text("utf-8-sig")))
    except UnicodeDecodeError:
        raise ToolError(f'{file} is not UTF-8. Save it as "CSV UTF-8".') from None
    except csv.Error as error:
        raise ToolError(f"{file} has a stray or missing quote: {error}.") from None
    except OSError as error:
        raise ToolError(f"Cannot read {file}: {error.strerror}.") from None
    recipients: dict[str, tuple[str, str]] = {}
    for line, row in rows:
        if not re.fullmatch(r"[\w+'-]+(\.[\w+'-]+)*@[\w-]+(\.[\w-]+)+", address := row.get("email", ""), re.ASCII):
            raise ToolError(f"{file}, line {line}: {address[:80]!r} is not a mail address. Nothing was sent.")
        recipients.setdefault(address.lower(), (row.get("name", ""), address))
    if not recipients:
        raise ToolError(f"{file} has no recipients.")
    return list(recipients.values())


def send(name: str, address: str, subject: str, body: str) -> None:
    mail = EmailMessage()
    mail["From"], mail["To"], mail["Subject"] = SENDER, Address(name, addr_spec=address), subject
    mail["Message-ID"] = f"<{idempotency_key()}@{SENDER.partition('@')[2]}>"
    mail.set_content(body.replace("{name}", name))
    with smtplib.SMTP(SMTP, local_hostname="localhost", timeout=30) as connection:
        connection.send_message(mail, SENDER, [address])


@server.workflow(dedupe_on="name")
async def campaign(
    name: Annotated[str, Field(description="Names this campaign. The same call again sends nothing more.")],
    file: Annotated[str, Field(pattern=r"^\w[^/\\]*$", description="A CSV file with the columns name and email")],
    subject: Annotated[str, Field(pattern=r"^[^\r\n]+$")],
    body: Annotated[str, Field(description="{name} stands for the recipient's name")],
    flow: Workflow,
) -> str:
    """Sends a test mail and then, once a person has approved, one mail to each recipient."""
    recipients = await flow.step("read recipients", read_recipients, file)
    try:
        await flow.step("send test mail", send, recipients[0][0], SENDER, f"[Test] {subject}", body)
    except OSError as error:
        raise ToolError(f"The test mail failed, so nothing was sent: {error}. Try again under a new name.") from None
    if not await flow.confirm(f'A test mail went to {SENDER}. Send "{subject}" to {len(recipients)} recipients?'):
        return "not sent: it was not approved"

    trouble = []
    for done, (person, address) in enumerate(recipients):
        flow.progress(done, len(recipients), "sending")
        try:
            await flow.step("send", send, person, address, subject, body, at_most_once=True)  # SMTP cannot deduplicate
        except StepInterrupted:
            trouble.append(f"{address} may or may not have got it: the server stopped while sending")
        except OSError as error:
            trouble.append(f"{address} failed: {error}")
    return "\n".join([f"sent {len(recipients) - len(trouble)} of {len(recipients)}", *trouble])
