"""A server that really listens beyond loopback, in a network of the test's own."""

import http.client
import sys
from contextlib import closing

import pytest

from tests.bad_input.target import APP
from tests.server.support import ANN, LAB, bearer
from tests.support.network import add_address, private_network
from tests.support.process import ServerProcess
from tests.support.tools import ROOT

OWN_ADDRESS = "192.0.2.7"
PATHS = ("/mcp", "/console/", "/console/static/console.css")


@pytest.fixture(autouse=True)
def own_network():
    with private_network():
        yield


def status_of(server, path: str, address: str = "127.0.0.2", **headers: str) -> int:
    """Through an address on which a server bound to 127.0.0.1 does not answer."""
    with closing(http.client.HTTPConnection(address, server.port, timeout=60)) as connection:
        own = {"Host": f"tasks.example:{server.port}", "Content-Type": "application/json"}
        connection.request("POST" if path == "/mcp" else "GET", path, "{}", own | headers)
        return connection.getresponse().status


def check_the_host_checks(server, **headers: str) -> None:
    assert 421 not in {status_of(server, path, **headers) for path in PATHS}
    for name in ("other.example", "tasks.example.other.example", "0.0.0.0"):
        assert {status_of(server, path, Host=name, **headers) for path in PATHS} == {421}
    assert status_of(server, "/mcp", Origin="http://other.example", **headers) == 403


def test_without_auth_or_the_opt_out_it_does_not_start(serve):
    with pytest.raises(RuntimeError, match="--allow-anonymous"):
        serve(APP, "--host", "0.0.0.0", LONGCALL_ALLOW_ANONYMOUS="0")


def test_with_the_opt_out_it_keeps_the_host_checks_and_the_console_shut(serve):
    server = serve(APP, "--host", "0.0.0.0", "--allow-anonymous", "--allowed-host", "tasks.example")
    check_the_host_checks(server)
    assert status_of(server, "/console/") in (401, 403)


def test_with_auth_it_keeps_the_host_checks_and_wants_a_token(serve):
    server = serve(LAB, "--host", "0.0.0.0", "--allowed-host", "tasks.example", LAB_ACCOUNTS="1")
    check_the_host_checks(server, **bearer(ANN))
    assert status_of(server, "/mcp") == 401


@pytest.mark.parametrize(("allowed", "status"), [("0", 403), ("1", 400)])
def test_under_somebody_elses_uvicorn_it_needs_the_opt_out_too(tmp_path, allowed, status):
    add_address(OWN_ADDRESS)
    server = ServerProcess(LAB, tmp_path, env={"LONGCALL_ALLOW_ANONYMOUS": allowed})
    options = ["--app-dir", str(ROOT), "--host", "0.0.0.0", "--port", str(server.port)]
    server.command = [sys.executable, "-m", "uvicorn", "tests.server.apps.mounted:app", *options]
    server.start()
    try:
        call = {"Host": "localhost", "Accept": "application/json, text/event-stream"}
        assert status_of(server, "/mcp", OWN_ADDRESS, **call) == status
        assert status_of(server, "/mcp", **call) == 400  # the body is no request
        assert status_of(server, "/health", OWN_ADDRESS) == 200
    finally:
        server.kill()
