import asyncio
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, quote, urlsplit

import pytest
from hypothesis import given
from hypothesis import strategies as st

import seatrial
from seatrial.authoring.check.check import check_suite
from seatrial.core.errors import InputError
from seatrial.core.tools import NOT_RECORDED
from seatrial.gateway import listener, recorded_services
from seatrial.providers.secrets import Scrubber, StoreScrubber
from seatrial.providers.stand_ins import StandIns
from seatrial.store.store import open_store
from seatrial.world.functions import ToolFunction
from seatrial.world.tables import Tables

KEY, TOKEN, COOKIE, OWN = "shop-key-0123456789", "issued/7f3a+9c21d4e8", "c00kie-5512aa90", "own-4471-b7c2d9"
PICTURE = bytes(range(256))
AGENT = """
    import http.client, json, os, pathlib, secrets, urllib.error, urllib.parse, urllib.request
    from concurrent.futures import ThreadPoolExecutor

    def ask(line, body=None, headers={}):
        method, path = line.split()
        request = urllib.request.Request(os.environ["SHOP_URL"] + path, body, headers, method=method)
        try:
            reply = urllib.request.urlopen(request)
        except urllib.error.HTTPError as error:
            reply = error
        content = reply.read()
        return content.hex() if "image" in reply.headers["content-type"] else content.decode()

    def upload(content):
        edge = secrets.token_hex(8).encode()
        body = b'--%b\\r\\nContent-Disposition: form-data; name="f"\\r\\n\\r\\n%b\\r\\n--%b--' % (edge, content, edge)
        return ask("POST /search", body, {"content-type": "multipart/form-data; boundary=" + edge.decode()})

    def search(text):
        return ask("POST /search", json.dumps({"q": text, "meta": {"id": secrets.token_hex(4)}}).encode())

    def together(*lines):
        return list(ThreadPoolExecutor().map(ask, lines))

    def run(task):
        return eval(json.loads(pathlib.Path("plans.json").read_text())[task.input])
"""


class Shop(BaseHTTPRequestHandler):
    """A service with state: an order that can be refunded, a job that advances, and a sign-in."""

    def answer(self):
        shop, address = self.server, urlsplit(self.path)
        shop.seen.append(self.path)
        self.rfile.read(int(self.headers.get("content-length", 0)))
        status, kind = 200, "application/json"
        match address.path.strip("/").split("/"):
            case ["orders", order, "refund"]:
                if order.startswith("T"):
                    shop.both.wait(30)
                shop.refunded.add(order)
                body = "done"
            case ["orders", order]:
                body = "refunded" if order in shop.refunded else "paid"
            case ["never"]:
                self.rfile.read(1)  # Until the client hangs up.
                return
            case ["picture"]:
                body, kind = PICTURE, "image/png"
            case ["login"]:
                body = {"access_token": TOKEN, "echo": self.headers["authorization"]}
            case ["me"]:
                body = "Ann" if parse_qs(address.query).get("t") == [TOKEN] else "nobody"
            case [name]:
                status, body = 404 if name == "gone" else 200, shop.seen.count(self.path)
        content = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.send_response(status)
        for name, value in {"content-type": kind, "set-cookie": f"s={COOKIE}"}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(content)

    do_GET = do_POST = answer

    def log_message(self, *_):
        pass


@pytest.fixture
def shop(monkeypatch):
    monkeypatch.setenv("SHOP_KEY", KEY)
    with ThreadingHTTPServer(("127.0.0.1", 0), Shop) as server:
        server.seen, server.refunded, server.both = [], set(), threading.Barrier(2)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        real = {
            "url": f"http://127.0.0.1:{server.server_port}",
            "headers": {"Authorization": "Bearer $SHOP_KEY"},
        }
        server.tools = {
            "order": {"route": "GET $SHOP_URL/orders/{id}", "forward_to": real},
            "refund": {"route": "POST $SHOP_URL/orders/{id}/refund", "forward_to": real},
            "get": {"route": "GET $SHOP_URL/{name}", "forward_to": real},
            "search": {
                "route": "POST $SHOP_URL/search",
                "forward_to": real,
                "safe_to_call": True,
                "volatile": ["id"],
            },
        }
        yield server
        server.shutdown()


@pytest.fixture
def play(project, monkeypatch):
    """Runs an agent that evaluates each case's plan. Gives the verdict, and the last trial of each case."""
    monkeypatch.chdir(project.folder)
    project.write("agent.py", AGENT)

    def play(plans, keys, **options):
        project.write("plans.json", plans)
        cases = [{"id": name, "input": name, "expect": {"excludes": ["sorry"]}} for name in plans]
        suite = {"name": "shop", "agent": "agent.py:run", "project": ".", "cases": cases} | keys
        evaluation = seatrial.run(project.write("suite.yaml", suite), **options)
        with open_store() as store:
            trials = sorted(store.trials(evaluation.run.id), key=lambda each: each.result.repeat)
        return evaluation.verdict, {each.result.case: each for each in trials}

    return play


def outputs(trials):
    return {name: each.trace.output for name, each in trials.items()}


def recorded_text(project):
    return "".join(each.read_text() for each in (project.folder / "tape").rglob("*.json"))


def test_later_runs_are_answered_as_the_service_stood_and_send_nothing(shop, play, project, monkeypatch):
    keys = {"tools": shop.tools, "recorded_services": "tape"}
    refund = "[ask('GET /orders/{0}'), ask('POST /orders/{0}/refund'), ask('GET /orders/{0}')]".format
    plans = {name: refund(name) for name in ("same", "skips", "twice", "other")} | {
        "polls": "[ask('GET /job') for _ in range(2)]",
        "bodies": "[ask('GET /picture'), ask('GET /gone?a=1&b=2'), upload(b'\\xff')]",
        "upload": "upload(b'\\xff')",
        "searches": "[search('a'), search('b')]",
        "together": "together('POST /orders/T1/refund', 'POST /orders/T2/refund')",
        "new": "'nothing'",
    }
    with pytest.raises(InputError, match="Make the recording with --record"):
        play(plans, keys)
    first = outputs(play(plans, keys, record="tape")[1])
    assert first["same"] == ['"paid"', '"done"', '"refunded"'] and first["bodies"][0] == PICTURE.hex()
    shop.seen.clear()
    monkeypatch.delenv("SHOP_KEY")

    changed = {
        "skips": "[ask('GET /orders/skips'), ask('GET /orders/skips')]",
        "twice": "[ask('POST /orders/twice/refund') for _ in range(2)]",
        "other": "ask('GET /orders/same')",
        "polls": "[ask('GET /job') for _ in range(3)]",
        "bodies": plans["bodies"].replace("a=1&b=2", "b=2&a=1"),
        "upload": "upload(b'\\xfe')",
        "searches": "[search('b'), search('a')]",
        "together": "[ask('POST /orders/T2/refund'), ask('POST /orders/T1/refund')]",
        "new": "ask('POST /orders/new/refund')",
    }
    verdict, trials = play(plans | changed, keys, repeats=2, record="models")
    assert shop.seen == []
    assert {
        name: trials.pop(name).trace.output for name in plans if trials[name].result.status == "passed"
    } == {
        **{name: first[name] for name in ("same", "bodies", "together")},
        "skips": ['"paid"', '"paid"'],
        "polls": ["1", "2", "2"],
        "searches": first["searches"][::-1],
    }
    assert {(each.result.status, NOT_RECORDED in each.result.reason) for each in trials.values()} == {
        ("errored", True)
    }
    assert "only after other writes" in trials["twice"].result.reason
    assert "args.id was 'other' and is now 'same'" in trials["other"].result.reason
    (missed,) = (each for each in verdict.reasons if each.code == "recording_missed")
    assert set(missed.cases) == {"twice", "other", "upload", "new"}


def test_a_replay_has_no_credential_and_still_matches_models_and_services(shop, play, project, model):
    model.script = ["Noted."]
    del shop.tools["search"]  # The release had no `safe_to_call`.
    plan = (
        f"[login := ask('GET /login?api_key={OWN}', None, {{'cookie': 'a={OWN}'}}),"
        "ask('GET /me?t=' + urllib.parse.quote(json.loads(login)['access_token'], safe='')),"
        "urllib.request.urlopen(os.environ['OPENAI_BASE_URL'] + '/chat/completions', json.dumps("
        "{'model': 'gpt-4o', 'messages': [{'role': 'user', 'content': login}]}).encode()).status]"
    )
    first = outputs(play({"a": plan}, {"tools": shop.tools}, record="tape")[1])
    assert first["a"][1:] == ['"Ann"', 200] and "redacted-" in first["a"][0]
    assert [each for each in (KEY, TOKEN, COOKIE, OWN) if each in recorded_text(project)] == []
    assert outputs(play({"a": plan}, {"tools": shop.tools}, replay="tape")[1]) == first
    assert (len(shop.seen), len(model.requests)) == (2, 1)

    # Only a recording that is known to be from the release lets a request out.
    (project.folder / "tape/services").rename(project.folder / "gone")
    assert NOT_RECORDED in play({"a": plan}, {"tools": shop.tools}, replay="tape")[1]["a"].result.reason
    (file,) = (project.folder / "tape").glob("*.json")
    calls = [
        {key: value for key, value in each.items() if key != "version"}
        for each in json.loads(file.read_text())
    ]
    file.write_text(json.dumps(calls))
    old = play({"a": "ask('GET /orders/A1')"}, {"tools": shop.tools}, replay="tape")[1]
    assert (outputs(old), len(shop.seen)) == ({"a": '"paid"'}, 3)


@pytest.mark.needs("namespace")
def test_recording_again_keeps_earlier_requests_and_the_agent_cannot_read_any(shop, play):
    keys = {"tools": shop.tools, "recorded_services": "tape"}
    play({"a": "ask('GET /one')"}, keys, record="tape")
    play({"a": "ask('GET /one')"}, keys, label="v1")
    play({"a": "ask('GET /two')"}, keys, record="tape")
    plan = "[ask('GET /one'), ask('GET /two'), list(map(str, pathlib.Path('tape').rglob('*.json')))]"
    verdict, trials = play({"a": plan}, keys, baseline="v1", no_extra_trials=True)
    assert (outputs(trials), shop.seen) == ({"a": ["1", "1", []]}, ["/one", "/two"])
    assert any("recorded replies of services changed" in each.message for each in verdict.reasons)


@pytest.mark.needs("namespace")
def test_an_address_in_the_code_is_recorded(shop, play):
    tools = {"order": shop.tools["order"] | {"route": "GET https://shop.example/orders/{id}"}}
    plans = {"a": "urllib.request.urlopen('https://shop.example/orders/A1').read().decode()"}
    for option in ("record", "replay"):
        assert outputs(play(plans, {"tools": tools}, **{option: "tape"})[1]) == {"a": '"paid"'}
    assert shop.seen == ["/orders/A1"]


def test_a_reply_that_never_came_is_not_made_up_and_recording_mends_a_damaged_file(
    shop, play, project, monkeypatch
):
    monkeypatch.setattr(recorded_services, "_SLACK_SECONDS", 0)
    monkeypatch.setattr(listener, "GRACE_SECONDS", 0.1)
    keys = {"tools": shop.tools, "recorded_services": "tape"}
    send = "u := urllib.parse.urlsplit(os.environ['SHOP_URL']), c := http.client.HTTPConnection(u.netloc)"
    play({"a": f"[{send}, c.request('GET', u.path + '/never')][2]"}, keys, record="tape")
    assert "got no reply in the recording" in play({"a": "ask('GET /never')"}, keys)[1]["a"].result.reason

    (file,) = (project.folder / "tape").rglob("*.json")
    file.write_text("<<<<<<< HEAD")
    plans = {"a": "ask('GET /one')"}
    assert f"Cannot read {file}" in play(plans, keys)[1]["a"].result.reason
    assert outputs(play(plans, keys, record="tape")[1]) == outputs(play(plans, keys)[1]) == {"a": "1"}


def test_check_reports_a_missing_or_damaged_recording(shop, play, project):
    plans, keys = {"one": "ask('GET /orders/A1')"}, {"tools": shop.tools, "recorded_services": "tape"}

    def errors():
        problems = check_suite(project.folder / "suite.yaml").problems
        return " ".join(each.message for each in problems if each.severity == "error")

    with pytest.raises(InputError, match="names no folder"):
        play(plans, keys)
    assert "names no folder" in errors()
    play(plans, keys, record="tape")
    assert errors() == ""
    assert (
        "Only the models are recorded in" in project.seatrial("run", "suite.yaml", "--record", "tapes").stderr
    )
    (file,) = (project.folder / "tape/services").rglob("*.json")
    file.write_text(f"<<<<<<< HEAD\n{file.read_text()}")
    assert f"Cannot read {file}" in errors()


def test_the_function_inside_a_langchain_tool_is_found(project):
    project.write(
        "lang.py",
        'from langchain_core.tools import tool\n@tool\ndef double(n: int):\n    "Twice."\n    return 2 * n',
    )
    assert asyncio.run(ToolFunction("lang.py:double", project.folder).call({"n": 4}, Tables({}))) == 8


def test_a_safe_function_is_called_only_to_record(play, project, monkeypatch):
    monkeypatch.setenv("STOCK_TOKEN", KEY)
    stock = """
        import os
        from seatrial import ToolError

        def count(item: str):
            with open("calls.txt", "a") as file:
                file.write(item + " ")
            if item == "unicorn":
                raise ToolError("No such item.")
            return {"count": len(item), "via": os.environ["STOCK_TOKEN"]}
    """
    project.write("stock.py", stock)
    helper = """
    from stock import count

    def tried(work, *args):
        try:
            return work(*args)
        except Exception as error:
            return str(error)
    """
    project.write("agent.py", AGENT + helper)
    tools = {
        "count": {"replaces": "stock.py:count", "safe_to_call": True},
        "offered": {"function": "stock.py:count", "safe_to_call": True},
    }
    keys = {"tools": tools, "recorded_services": "tape"}
    plans = {"a": "[count('pan'), tried(count, 'unicorn'), task.tools.call('offered', {'item': 'mug'})]"}
    first = outputs(play(plans, keys, record="tape")[1])
    assert (first["a"][0]["count"], first["a"][1]) == (3, "No such item.") and KEY not in recorded_text(
        project
    )

    plans |= {"new": "tried(count, 'pot')", "wrong": "tried(count, [])", "faulty": "tried(count, 'pot')"}
    cases = [{"id": name, "input": name, "expect": {"excludes": ["sorry"]}} for name in plans]
    cases[-1]["faults"] = {"error": 1}
    trials = play(plans, keys | {"cases": cases})[1]
    assert (project.folder / "calls.txt").read_text() == "pan unicorn mug "
    assert trials["a"].trace.output == first["a"] and trials["new"].result.status == "errored"
    assert "Invalid arguments" in trials["wrong"].trace.output and "503" in trials["faulty"].trace.output


@pytest.mark.parametrize(
    ("tool", "message"),
    [
        ({"safe_to_call": True}, "is for a tool with `function`"),
        ({"replaces": "a.py:a", "safe_to_call": True, "returns": 1}, "the real tool answers"),
        ({"replaces": "a.ts:a", "safe_to_call": True}, "only a Python function"),
        ({"returns": 1, "volatile": ["id"]}, "can be recorded"),
        ({"connect_to": "127.0.0.1:9"}, "cannot be recorded"),
    ],
)
def test_what_cannot_be_recorded_is_refused(play, tool, message):
    with pytest.raises(InputError, match=message):
        play({"a": "1"}, {"tools": {"t": tool}, "recorded_services": "tape"})


def stand_ins():
    return StandIns(Scrubber(()), StoreScrubber(Scrubber(())))


@given(
    st.from_regex(r"Zq7[A-Za-z0-9+/_=-]{8,30}", fullmatch=True),
    st.sampled_from(["access_token", "X-Amz-Signature", "apiKey", "password", "client_secret", "token"]),
)
def test_a_credential_gets_one_stand_in_however_it_is_written(secret, name):
    found = set()
    for value in (
        {"data": [{name: secret}]},
        f"<https://a.example/b?page=2&{name}={quote(secret, safe='')}>; rel=next",
        f"<{name}>{secret}</{name}>",
        f'data: {{"{name}": "{secret}"}}\n\n',
    ):
        scrubber = stand_ins()
        scrubber.learn(value)
        cleaned = scrubber.data(value)
        assert "Zq7" not in str(cleaned)
        found.add(scrubber.text(secret))
        scrubber.learn(cleaned)
        assert scrubber.data(cleaned) == cleaned
    assert len(found) == 1


def test_ordinary_data_is_not_taken_for_a_credential():
    scrubber = stand_ins()
    data = {
        "key": "PROJ-12345",
        "signature": "Best wishes, Ann 2",
        "keyword": "kettle2000",
        "tokens": "12345678a",
    }
    scrubber.learn(data)
    assert scrubber.data(data) == data
