"""The examples, unchanged, on each database."""

from collections.abc import Callable
from pathlib import Path

from tests.examples.scenarios import CAMPAIGN, CAMPAIGN_CHECKS, DEPLOY, DEPLOY_CHECKS, DeploySite, MailRoom
from tests.support.databases import Database
from tests.support.process import ServerProcess

Serve = Callable[..., ServerProcess]


def test_deploy(serve: Serve, database: Database, tmp_path: Path) -> None:
    site = DeploySite(tmp_path)
    server = serve(DEPLOY, LONGCALL_STORE=database.url, **site.env)
    for check in DEPLOY_CHECKS:
        check(server.wire(), site, server.restart)


def test_campaign(serve: Serve, database: Database, tmp_path: Path) -> None:
    with MailRoom(tmp_path) as room:
        server = serve(CAMPAIGN, LONGCALL_STORE=database.url, **room.env)
        for check in CAMPAIGN_CHECKS:
            check(server.wire(), room, server.restart)
