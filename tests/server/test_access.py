import json
import re
import socket
import subprocess
import sys
from datetime import UTC, datetime, timedelta

import httpx
import pytest
import time_machine
from fastapi.routing import iter_route_contexts
from websockets.exceptions import ConnectionClosedError, InvalidStatus

from seatrial.server.access import COOKIE, ROLES, role_needed
from seatrial.server.guard import is_loopback
from seatrial.team import tokens
from tests.server.helper import save, write_suite

PUBLIC = re.compile(r"/(api/hooks/.*|static/.*|docs(/.*)?|openapi\.json|sign-in|sign-out|favicon\.\w+)")
ADMINS_ALONE = re.compile(r"/api/tokens.*|.*/(promote|accept)")
PRIVATE = "0123456789ab"
"""The id of the first team's run. What the other team must never be shown is its label, `SECRET`."""
SECRET = "top-secret-label"
QUERY = {"suite": "support", "run": PRIVATE, "baseline": PRIVATE, "candidate": PRIVATE, "case": "c0"}


def routes_of(app):
    """Each method, path and least role. A WebSocket's method is None."""
    for route in iter_route_contexts(app.routes):
        if not PUBLIC.fullmatch(route.path):
            for method in route.methods or [None]:
                yield method, route.path, role_needed(route.dependant)


def call(server, method, path, **headers):
    """The status and the text."""
    path = re.sub(r"{.*?}", PRIVATE, path)
    if method:
        answer = server.http.request(method, path, params=QUERY, headers=headers)
        return answer.status_code, answer.text
    try:
        with server.socket(path, **headers) as live:
            return 200, "".join(live)
    except InvalidStatus as refused:
        return refused.response.status_code, ""


def bearer(server, role, team="default"):
    return {"authorization": f"Bearer {server.token(role, team)}"}


@pytest.fixture
def server(serve, project):
    server = serve(write_suite(project), sign_in=True)
    save(server.store, PRIVATE, ["11111", "10100"], label=SECRET)
    return server


def test_every_route_asks_for_its_role(server):
    callers = {role: bearer(server, role) for role in ROLES}
    routes = list(routes_of(server.app))
    assert (None, "/api/runs/{run}/live", "viewer") in routes
    for method, path, needed in routes:
        assert needed, f"{method} {path} asks for no role"
        assert needed != "viewer" or method in ("GET", "HEAD", None), f"a viewer may {method} {path}"
        assert needed == "admin" or not ADMINS_ALONE.fullmatch(path), path
        for stranger in ({}, {"authorization": "Bearer wrong"}, {"cookie": f"{COOKIE}=wrong"}):
            assert call(server, method, path, **stranger)[0] == (401 if path.startswith("/api/") else 303), (
                path
            )
        for role, headers in callers.items():
            status, _ = call(server, method, path, **headers)
            assert (status == 403) == (ROLES.index(role) < ROLES.index(needed)), (method, path, role, status)
            assert status != 401 and status < 500, (method, path, role, status)


def test_no_route_shows_or_changes_another_teams_records(server):
    own, other = bearer(server, "admin"), bearer(server, "admin", "other")
    server.http.post(f"/api/runs/{PRIVATE}/promote", headers=own).raise_for_status()
    tokens.create(server.store.db, SECRET, "viewer")
    before, shown = server.store.position_of(PRIVATE), set()
    for method, path, _ in routes_of(server.app):
        status, text = call(server, method, path, **other)
        assert SECRET not in text and status < 500, (method, path)
        assert "/runs/{" not in path or status in (404, 422), (method, path, status)
        if method == "GET" and SECRET in call(server, method, path, **own)[1]:
            shown.add(path)
    assert {
        "/api/runs",
        "/api/runs/{run}",
        "/api/baselines",
        "/api/trend",
        "/api/tokens",
        "/",
        "/runs/{run}",
    } <= shown
    assert server.http.delete(f"/api/tokens/{SECRET}", headers=other).status_code == 404
    assert server.store.position_of(PRIVATE) == before


@pytest.mark.parametrize(
    "headers",
    [
        {"origin": "http://elsewhere.test"},
        {"origin": "http://127.0.0.1:1"},
        {"origin": "null"},
        {"sec-fetch-site": "same-site"},
        {"sec-fetch-site": "cross-site", "sec-fetch-dest": "iframe"},
        {"x-forwarded-for": "192.0.2.1"},
    ],
)
def test_no_route_answers_another_origin_or_a_proxy(serve, headers):
    server = serve()
    assert {call(server, method, path, **headers)[0] for method, path, _ in routes_of(server.app)} == {403}


def test_a_link_from_elsewhere_may_read_but_not_post(serve):
    http, link = serve().http, {"sec-fetch-site": "cross-site", "sec-fetch-dest": "document"}
    assert http.get("/api/runs", headers=link).status_code == 200
    assert http.post("/api/runs", headers=link).status_code == 403


@pytest.mark.parametrize(
    ("host", "allowed"),
    [("localhost:1", True), ("[::1]:1", True), ("rebound.test", False), ("127.0.0.1.rebound.test:1", False)],
)
def test_only_loopback_names_are_served(serve, host, allowed):
    server = serve()
    save(server.store, "run-1", "1")
    same_origin = {"host": host, "origin": f"http://{host}"}
    assert server.http.get("/api/runs", headers=same_origin).status_code == (200 if allowed else 403)
    handshake = {
        "connection": "upgrade",
        "upgrade": "websocket",
        "sec-websocket-version": "13",
        "sec-websocket-key": "A" * 22 + "==",
    }
    with server.http.stream("GET", "/api/runs/run-1/live", headers=same_origin | handshake) as answer:
        assert answer.status_code == (101 if allowed else 403)


def test_any_other_address_needs_sign_in():
    assert [is_loopback(each) for each in ("127.0.0.1", "::1", "0.0.0.0", "::", "")] == [True] * 2 + [
        False
    ] * 3


def test_a_browser_signs_in_and_out(server):
    http, secret = server.http, server.token("editor")
    assert http.post("/sign-in", data={"token": "wrong"}).status_code == 401
    assert http.post("/sign-in", data={"token": secret}, headers={"origin": "null"}).status_code == 403
    for target, expected in [
        ("//elsewhere.test", "/"),
        ("/\\elsewhere.test", "/"),
        ("/runs?a=1", "/runs?a=1"),
    ]:
        answer = http.post("/sign-in", data={"token": secret, "next": target})
        assert answer.headers["location"] == expected
    cookie = answer.headers["set-cookie"]
    assert "HttpOnly" in cookie and "SameSite=lax" in cookie and secret not in cookie
    assert http.get("/api/me").json()["role"] == "editor"
    forged = http.post(f"/api/runs/{PRIVATE}/quarantine", headers={"origin": "http://127.0.0.1:1"})
    assert forged.status_code == 403
    http.post("/sign-out")
    assert http.get("/api/me", headers={"cookie": cookie.partition(";")[0]}).status_code == 401


def test_revoking_ends_requests_sign_ins_and_sockets(server, project):
    save(server.store, "going", "1", status="running")
    secret = project.seatrial("token", "create", "ada", exit_code=0).stdout.strip()
    headers = {"authorization": f"Bearer {secret}"}
    server.http.post("/sign-in", data={"token": secret})
    assert server.http.get("/api/me").json() == {"name": "ada", "team": "default", "role": "viewer"}
    stored = b"".join(file.read_bytes() for file in server.store.db.file.parent.glob("store.db*"))
    assert b"ada" in stored and secret.encode() not in stored
    with server.socket("/api/runs/going/live", **headers) as live:
        assert json.loads(live.recv(10))["status"] == "running"
        project.seatrial("token", "revoke", "ada", exit_code=0)
        with pytest.raises(ConnectionClosedError, match="1008"):
            live.recv(10)
    assert (
        server.http.get("/api/me").status_code
        == server.http.get("/api/me", headers=headers).status_code
        == 401
    )


def test_tokens_and_sign_ins_expire(server):
    made = server.client("admin").post("/api/tokens", json={"name": "ci", "days": 30}).json()
    db, secret = server.store.db, made["secret"]
    cookie = tokens.sign_in(db, secret)
    for days, valid in [(6, (True, True)), (8, (True, False)), (31, (False, False))]:
        with time_machine.travel(datetime.now(UTC) + timedelta(days)):
            assert (bool(tokens.by_secret(db, secret)), bool(tokens.by_cookie(db, cookie))) == valid


def test_the_rate_is_limited(serve):
    http = serve(rate_limit=3).http
    answers = [http.get("/api/me") for _ in range(4)]
    assert [each.status_code for each in answers] == [200, 200, 200, 429]
    assert 0 < int(answers[-1].headers["retry-after"]) <= 60


def test_open_sockets_are_limited(serve, monkeypatch):
    monkeypatch.setattr("seatrial.server.guard.MOST_SOCKETS", 1)
    server = serve()
    save(server.store, PRIVATE, "1", status="running")
    with server.socket(f"/api/runs/{PRIVATE}/live"):
        assert call(server, None, "/api/runs/{run}/live")[0] == 429


def test_the_command_serves_on_loopback_and_stops(project):
    with subprocess.Popen(
        project.command("serve", "--port", 0), stdout=subprocess.PIPE, text=True
    ) as process:
        try:
            url = re.search(r"http://127\.0\.0\.1:\d+", process.stdout.readline())[0]
            with httpx.Client(base_url=url, trust_env=False, timeout=60) as http:
                assert http.get("/api/runs").json()["items"] == []
                assets = re.findall(r'(?:src|href)="(?!data:)(.*?)"', http.get("/docs").text)
                assert len(assets) == 3 and all(
                    each[0] == "/" and http.get(each).is_success for each in assets
                )
        finally:
            process.terminate()
    assert process.returncode == 130


def test_a_port_in_use_is_named(project):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "--port" in project.seatrial("serve", "--port", taken.getsockname()[1], exit_code=2).stderr


def test_a_missing_extra_gives_the_install_command():
    code = "import sys; sys.modules['fastapi'] = None; from seatrial.cli import main; main(['serve', '--port', '0'])"
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert done.returncode == 2 and "pip install '.[server]'" in done.stderr
