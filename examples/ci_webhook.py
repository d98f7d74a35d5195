"""Hands a build to an outside CI, and waits at no cost until that calls back.

    CI_URL=https://ci.example.com/builds longcall serve examples/ci_webhook.py --public-url https://mcp.example.com

The CI is sent {"branch": ..., "callback_url": ...}. The last line of its job reports back:

    curl --retry 5 --json '{"passed": true, "log_url": "https://ci.example.com/builds/17"}' "$CALLBACK_URL"
"""

import json
import os
from urllib.request import Request, urlopen

from pydantic import BaseModel

from longcall import EventTimeout, TaskServer, Workflow, idempotency_key

server = TaskServer("ci")


class Verdict(BaseModel):
    passed: bool
    log_url: str = ""


def start_build(branch: str, callback_url: str) -> None:
    body = json.dumps({"branch": branch, "callback_url": callback_url}).encode()
    headers = {"Content-Type": "application/json", "Idempotency-Key": idempotency_key()}
    urlopen(Request(os.environ["CI_URL"], body, headers), timeout=30).close()


@server.workflow()
async def check_branch(branch: str, flow: Workflow) -> str:
    """Runs a branch's tests in CI, and says whether they passed."""
    # Whoever has this address can deliver the verdict, so it goes to the CI and never into a status or result.
    callback_url = await flow.callback_url("verdict")
    await flow.step("start build", start_build, branch, callback_url, retries=3)
    try:
        verdict = Verdict.model_validate(await flow.event("verdict", timeout=2 * 3600))
    except EventTimeout:
        return f"CI gave no verdict on {branch} within two hours"
    return f"{branch} {'passed' if verdict.passed else 'failed'} {verdict.log_url}".strip()
