"""Who gets in, and which requests count."""

import json
import re
import threading
import time
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, urlsplit

import httpx2
import pytest
from starlette.applications import Starlette
from starlette.routing import Mount

from longcall import ConfigurationError, SignIn, TaskServer
from longcall.console import sessions
from longcall.console.options import console_url
from longcall.console.sessions import sign_in_link
from tests.console.support import DESK, QUICK, console_of, fingerprint, link_of, wire_of, words
from tests.support.wire import text_of


def test_nothing_opens_without_signing_in(desk, person):
    wire, stranger = desk.wire(), person(desk)
    (key,) = wire.questions(task := wire.start("confirm"))
    authorization = link_of(wire, wire.start("connect", url="https://provider.test/authorize"))
    for path in ("", "inbox", f"tasks/{task}", f"tasks/{'0' * 32}", authorization):
        reply = stranger.get(path)
        assert (reply.status_code, "longcall console --url" in reply.text, task in reply.text) == (401, True, False)
    for path in (f"answer/{key}", "cancel", "retry"):
        assert stranger.post(f"tasks/{task}/{path}", data={"csrf": "", "field.ok": "true"}).status_code == 401
    assert list(wire.get(task)["inputRequests"]) == [key]


def test_a_sign_in_link_works_once_with_the_right_key_and_in_time(desk, person, monkeypatch):
    link = sign_in_link(console_of(desk), "root")
    first = person(desk)
    assert [first.get(link).status_code, first.get(link).status_code, person(desk).get(link).status_code] == [
        200,
        200,
        401,
    ]
    long_ago = time.time() - sessions.LINK_SECONDS - 5
    with monkeypatch.context() as patch:
        patch.setattr(time, "time", lambda: long_ago)
        old = sign_in_link(console_of(desk), "root")
    cookie_as_ticket = f"sign-in?ticket={first.cookies['longcall-session']}"
    monkeypatch.setenv("LONGCALL_KEY", "n" * 32)
    for bad in (old, sign_in_link(console_of(desk), "root"), cookie_as_ticket, "sign-in?ticket=é", link[:-9]):
        assert person(desk).get(bad).status_code == 401


def test_signing_out(operator):
    assert "You are signed out" in words(operator.submit("sign-out"))
    assert operator.get("").status_code == 401


def test_a_form_counts_only_from_the_consoles_own_page(desk, operator, person):
    wire = desk.wire()
    (key,) = wire.questions(task := wire.start("confirm"))
    path, yes = f"tasks/{task}/answer/{key}", {"field.ok": "true", "csrf": operator.csrf}
    link = link_of(wire, wire.start("log_in"))
    for headers in [
        {"Origin": "https://elsewhere.test"},
        {"Origin": f"http://127.0.0.1:{desk.port + 1}"},
        {"Origin": "null"},
        {"Sec-Fetch-Site": "same-site"},
    ]:
        assert operator.post(path, data=yes, headers=headers).status_code == 403
        assert operator.post(link, data={"value": "planted"}, headers=headers).status_code == 403
    for csrf in ("", "é", person(desk).as_operator().csrf):
        for action in (path, f"tasks/{task}/cancel", f"tasks/{task}/retry", "sign-out"):
            assert operator.post(action, data=yes | {"csrf": csrf}).status_code == 403
    assert operator.get(path, params=yes).status_code == 404
    assert list(wire.get(task)["inputRequests"]) == [key]
    operator.post(path, data=yes, headers={"Origin": f"http://127.0.0.1:{desk.port}"}).raise_for_status()


def test_another_host_name_is_refused_except_for_health(desk, operator):
    for host in ("rebound.test", "127.0.0.1.rebound.test", "rebound.test@127.0.0.1", "127.0.0.1/x", "[", "localhost:x"):
        assert operator.get("", headers={"Host": host}).status_code in (400, 421)
    assert operator.get("signed-out", headers={"Host": "localhost:1"}, follow_redirects=False).status_code < 400
    assert operator.get(f"http://127.0.0.1:{desk.port}/health", headers={"Host": "pod.test"}).json() == {"status": "ok"}


def test_bodies_are_capped_and_bad_ones_explained(operator):
    assert operator.post("sign-out", content=iter([b"a" * 65536] * 5)).status_code == 413
    for body in (b"\xff", b"csrf=%ff", b"a=1&" * 3000):
        assert operator.post("sign-out", content=body).status_code == 400


def test_odd_addresses_get_a_page_and_no_crash(desk, operator):
    task = desk.wire().start("echo", text="\ud7ff\x00\u202e")
    for path in (
        "?state=x&id=%00&older=%ff&server=x",
        "?tool=%00",
        "inbox?answered=x-y&older=-",
        f"tasks/{task}?until=-1",
    ):
        assert operator.get(path).status_code == 200
    assert "\ud7ff\\x00\\u202e" in operator.get(f"tasks/{task}").text
    for path in ("tasks/x", f"tasks/{'a' * 5000}", "static/..%2fapp.py", "static/app.py", "done/x", "nothing"):
        assert operator.get(path).status_code == 404


def test_every_reply_has_the_strict_policy_and_every_asset_is_local(operator):
    page = operator.get("")
    assets = re.findall(r'(?:src|<link[^>]* href)="([^"]+)"', page.text)
    assert len(assets) >= 3
    assert all(asset.startswith("/console/static/") for asset in assets)
    for reply in (page, operator.get("nothing"), *(operator.get(each.removeprefix("/console/")) for each in assets)):
        policy = reply.headers["Content-Security-Policy"]
        assert "default-src 'none'" in policy
        assert "frame-ancestors 'none'" in policy
        assert "unsafe" not in policy
    assert page.headers["Cache-Control"] == "no-store"


def test_owners_see_their_own_tasks_and_operators_all(office, person, job):
    job.set("break lock")
    failed = wire_of(office, "bob").start("migrate", folder=job.path)
    without_issuer, hers = wire_of(office, "bob!").start("confirm"), wire_of(office, "carol").start("confirm")
    wire_of(office, "bob").ended(failed)
    bob, olga = person(office).as_user("bob"), person(office).as_user("olga")
    for browser, expected in [(bob, [True, True, False]), (olga, [True] * 3)]:
        assert [task in browser.get("").text for task in (failed, without_issuer, hers)] == expected
    assert hers not in bob.get("", params={"id": hers[:8]}).text
    assert words(bob.get(f"tasks/{hers}")) == words(bob.get(f"tasks/{'0' * 32}"))
    assert bob.submit(f"tasks/{hers}/cancel").status_code == 404
    assert "lock is broken" not in bob.get(f"tasks/{failed}").text
    assert "lock is broken" in olga.get(f"tasks/{failed}").text
    assert bob.submit(f"tasks/{failed}/retry").status_code == 403
    bob.submit(f"tasks/{without_issuer}/cancel")
    olga.submit(f"tasks/{hers}/cancel")
    assert "by its owner" in wire_of(office, "bob!").ended(without_issuer)["statusMessage"]
    assert "by an operator" in wire_of(office, "carol").ended(hers)["statusMessage"]


def test_no_operator_opens_an_owners_secret_page(office, person):
    wire = wire_of(office, "bob")
    link = link_of(wire, task := wire.start("log_in"))
    for browser in (person(office).as_user("olga"), person(office).as_operator()):
        assert [browser.get(link).status_code, browser.submit(link, value="theirs").status_code] == [404, 404]
        assert link.rpartition("/")[2] not in browser.get(f"tasks/{task}").text + browser.get("inbox").text
    assert person(office).post(link, data={"value": "nobody's"}).status_code == 401
    bob = person(office).as_user("bob")
    assert bob.post(link, data={"value": "no token"}).status_code == 403
    bob.submit(link, value="his")
    assert text_of(wire.ended(task)) == fingerprint("his")


def test_a_sign_in_finishes_only_in_the_browser_that_began_it(office, person):
    alice, bob = person(office), person(office)
    at_provider = alice.get("sign-in", params={"next": "//elsewhere.test"})
    assert {"code_challenge", "nonce", "state"} <= parse_qs(at_provider.url.query.decode()).keys()
    way_back = alice.post(at_provider.url, data={"sub": "alice"}, follow_redirects=False).headers["Location"]
    assert bob.get(way_back).status_code == 400
    assert alice.get(way_back, follow_redirects=False).headers["Location"] == "/console/"
    assert alice.get(way_back).status_code == 400
    assert "did not sign you in" in words(bob.post(bob.get("sign-in").url, data={"action": "deny"}))
    state = parse_qs(bob.get("sign-in").url.query.decode())["state"]
    assert bob.get("signed-in", params={"state": state, "code": "made up"}).status_code == 502


def test_a_session_from_another_provider_does_not_count(office, desk, person):
    session = person(office).as_user("olga").cookies["longcall-session"]
    assert person(desk).get("", headers={"Cookie": f"longcall-session={session}"}).status_code == 401
    content = sessions.unseal("session", session, 600)
    assert sessions.viewer_of(content, SignIn(client_id="console", issuer="https://other.test")) is None


def test_accounts_without_a_way_to_sign_in_keep_the_secret_page_shut(serve, issuer, person):
    server = serve(DESK, ISSUER=issuer, OPTIONS='{"sign_in": null}', **QUICK)
    wire = wire_of(server, "bob")
    reply = person(server).post(link_of(wire, wire.start("log_in")), data={"value": "anyone's"})
    assert (reply.status_code, "sign_in=SignIn" in words(reply)) == (403, True)


def test_an_authorization_adds_pkce_and_takes_a_refusal(desk, operator):
    wire = desk.wire()
    link = link_of(wire, task := wire.start("connect", url="https://provider.test/a?client_id=c&state=mine"))
    (onward,) = re.findall(r'href="(https://provider[^"]+)"', operator.get(link).text)
    query = parse_qs(urlsplit(onward.replace("&amp;", "&")).query)
    assert query["redirect_uri"] == [f"{console_of(desk)}/authorized"]
    assert (query["client_id"], query["code_challenge_method"], len(query["state"])) == (["c"], ["S256"], 1)
    assert operator.get("authorized", params={"state": query["state"][0] + "x", "code": "c"}).status_code == 403
    assert "said: busy" in words(operator.get("authorized", params={"state": query["state"], "error": "busy"}))
    operator.get("authorized", params={"state": query["state"], "error": "access_denied"})
    assert text_of(wire.ended(task)) == "Declined"
    assert "https://" in text_of(wire.ended(wire.start("connect", url="javascript:alert(1)")))


def test_behind_a_proxy_that_strips_a_prefix(serve, issuer, person):
    class Proxy(BaseHTTPRequestHandler):
        def do_GET(self):
            upstream = HTTPConnection("127.0.0.1", server.port)
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            headers = {name: value for name, value in self.headers.items() if name != "Host"}
            assert self.path.startswith("/ship/")
            upstream.request(self.command, self.path.removeprefix("/ship"), body, headers)
            reply = upstream.getresponse()
            self.send_response_only(reply.status)
            for header in reply.getheaders():
                self.send_header(*header)
            self.end_headers()
            self.wfile.write(reply.read())
            upstream.close()

        do_POST = do_GET

    with ThreadingHTTPServer(("127.0.0.1", 0), Proxy) as proxy:
        origin = f"http://127.0.0.1:{proxy.server_port}"
        server = serve(DESK, "--public-url", f"{origin}/ship", ISSUER=issuer, **QUICK)
        threading.Thread(target=proxy.serve_forever, daemon=True).start()
        wire, bob = wire_of(server, "bob"), person(f"{origin}/ship/console").as_user("bob")
        link = link_of(wire, task := wire.start("log_in"))
        assert link.startswith(f"{origin}/ship/console/secret/")
        addresses = re.findall(r'(?:href|src|action)="([^"#]+)"', bob.get(f"{origin}/ship/console").text)
        assert all(address.startswith("/ship/console/") for address in addresses)
        assert len(addresses) > 10
        assert "Sent" in words(bob.post(link, data={"csrf": bob.csrf, "value": "x"}, headers={"Origin": origin}))
        assert text_of(wire.ended(task)) == fingerprint("x")
        proxy.shutdown()


def test_on_a_public_address_a_link_alone_opens_nothing(serve, person):
    server = serve(DESK, LONGCALL_PUBLIC_URL="https://Ship.test/a/mcp", **QUICK)
    wire, browser = server.wire(), person(f"http://127.0.0.1:{server.port}/a/console")  # a proxy that keeps the prefix
    browser.follow_redirects, browser.headers["Host"] = False, "ship.test"
    path = link_of(wire, task := wire.start("log_in")).removeprefix("https://ship.test/a/console/")
    assert browser.post(path, data={"value": "x"}).status_code == 401
    cookie = browser.get(sign_in_link(browser.console, "root")).headers["Set-Cookie"]
    assert re.fullmatch(r"__Host-\S+; HttpOnly; Max-Age=\d+; Path=/; SameSite=lax; Secure", cookie)
    browser.headers["Cookie"] = cookie.partition(";")[0]
    fields = {"csrf": browser.csrf, "value": "x"}
    assert browser.post(path, data=fields, headers={"Origin": "http://ship.test"}).status_code == 403
    assert browser.post(path, data=fields, headers={"Origin": "https://ship.test"}).status_code == 303
    assert text_of(wire.ended(task)) == fingerprint("x")


def test_a_proxy_on_loopback_does_not_make_a_visitor_local(desk, person):
    link = link_of(wire := desk.wire(), wire.start("log_in"))
    assert person(desk).get(link, headers={"Forwarded": "for=203.0.113.9"}).status_code == 401


@pytest.mark.anyio
async def test_mounted_in_another_app():
    server = TaskServer("mounted")
    app = Starlette(routes=[Mount("/tools", server.streamable_http_app())])
    transport = httpx2.ASGITransport(app)
    async with httpx2.AsyncClient(transport=transport, base_url="http://localhost", follow_redirects=True) as browser:
        assert (await browser.get("/tools/health")).status_code == 503
        async with server.session_manager.run():
            page = await browser.get(sign_in_link("/tools/console", "root"))
            assert (page.url.path, 'href="/tools/console/inbox"' in page.text) == ("/tools/console/", True)


def test_the_console_can_be_switched_off(serve, person, job):
    server = serve(DESK, OPTIONS=json.dumps({"console": False}), **QUICK)
    wire, browser = server.wire(), person(server)
    assert browser.get("").status_code == 404
    assert browser.get(f"http://127.0.0.1:{server.port}/health").status_code == 200
    assert "This server has no pages" in text_of(wire.ended(wire.start("hook", folder=job.path)))


@pytest.mark.parametrize("url", ["https://a.test/x", " HTTPS://A.test:443/x/ ", "https://a.test/x/console/"])
def test_a_public_url_as_people_write_it(url):
    assert console_url(url) == "https://a.test/x/console"


@pytest.mark.parametrize(
    "url", ["a.test", "ftp://a.test", "https://u:p@a.test", "https://a.test?x", "http://a:b", "http://["]
)
def test_a_bad_public_url_is_refused_at_once(url):
    with pytest.raises(ConfigurationError, match="public_url must be"):
        TaskServer("x", public_url=url)


def test_bad_sign_in_settings_are_refused_at_once():
    for settings, cause in [
        ({"issuer": "http://provider.test"}, "https"),
        ({"groups": {"release": "erin"}}, "list of members"),
        ({"scopes": "email"}, "openid"),
        ({}, "needs issuer="),
    ]:
        with pytest.raises(ConfigurationError, match=cause):
            TaskServer("x", sign_in=SignIn(client_id="c", **settings))
