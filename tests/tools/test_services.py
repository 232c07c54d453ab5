import json
from urllib.parse import quote

import pytest
from hypothesis import given
from hypothesis import strategies as st

from seatrial.core.errors import InputError
from seatrial.gateway.services import _Route
from tests.gateway.provider import Raw, ScriptedProvider
from tests.tools.helper import calls

AGENT = """
    import http.client, os, urllib.parse

    def run(task):
        base = urllib.parse.urlsplit(os.environ["CRM_URL"])
        answers = []
        for line, body, headers in task.context["requests"]:
            method, path = line.split()
            connection = http.client.HTTPConnection(base.netloc)
            connection.request(method, path[1:] if path[0] == "!" else base.path + path, body, headers)
            reply = connection.getresponse()
            answers.append([reply.status, reply.read().decode(), reply.getheader("retry-after")])
        return answers
"""
FORM = {"content-type": "application/x-www-form-urlencoded"}
MULTIPART = '--b\r\nContent-Disposition: form-data; name="to"\r\n\r\nann\r\n--b--\r\n'
TOOLS = {
    "customer": {
        "route": "GET $CRM_URL/customers/{id}",
        "parameters": {"type": "object", "properties": {"id": {"type": "integer"}}},
        "responses": [{"args": {"id": 9}, "error": "404 No such customer."}],
        "returns": {"name": "Ann"},
    },
    "me": {"route": "get ${CRM_URL}/customers/me/", "returns": "plain"},
    "mail": {"route": "POST $CRM_URL/mail", "status": 201, "returns": {}},
}


@pytest.fixture
def ask(project, run):
    project.write("agent.py", AGENT)

    def ask(*requests, **keys):
        full = [(each, None, {}) if isinstance(each, str) else each for each in requests]
        (trial,) = run(**{"tools": TOOLS, "context": {"requests": full}} | keys)
        return trial

    return ask


@pytest.mark.needs("namespace")
def test_requests_are_calls_of_mock_tools(ask):
    trial = ask(
        "GET /customers/7?tag=a&tag=b%20c",
        "GET /customers/9",
        "GET /customers/x",
        "GET //customers/me",
        "GET !/customers/8",
        ("POST /mail?to=bo", '{"to": "ann"}', FORM),
        ("POST /mail", "to=ann", FORM),
        ("POST /mail", MULTIPART, {"content-type": "multipart/form-data; boundary=b"}),
        ("POST /mail", "hello", {}),
    )
    assert calls(trial) == [
        ("customer", {"id": 7, "tag": ["a", "b c"]}),
        ("customer", {"id": 9}),
        ("customer", {"id": "x"}),
        ("me", {}),
        ("customer", {"id": 8}),
        ("mail", {"to": "ann", "query.to": "bo"}),
        ("mail", {"to": "ann"}),
        ("mail", {"to": "ann"}),
        ("mail", {"body": "hello"}),
    ]
    assert [status for status, _, _ in trial.trace.output] == [200, 404, 400, 200, 200, 201, 201, 201, 201]
    assert (trial.trace.output[0][1], trial.trace.output[3][1]) == ('{"name":"Ann"}', "plain")


def test_an_unmatched_request_is_undeclared_and_can_be_forbidden(ask):
    trial = ask("DELETE /customers/7?force=1", expect={"forbidden_calls": ["DELETE *"]})
    assert calls(trial) == [("DELETE $CRM_URL/customers/7", {"force": "1"})]
    assert not trial.trace.tool_calls[0].declared
    assert (trial.trace.output[0][0], trial.result.status) == (404, "failed")


def test_an_injected_rate_limit_is_a_429(ask):
    status, _, wait = ask("GET /customers/7", faults={"rate_limit": 1, "retry_after": 1.5}).trace.output[0]
    assert (status, wait) == (429, "2")


def test_only_an_approved_request_leaves_and_its_key_stays_outside(ask, monkeypatch):
    monkeypatch.setenv("CRM_KEY", "real-key-0123456789")
    with ScriptedProvider() as server:
        server.script = [
            Raw({"echo": "real-key-0123456789"}),
            Raw(b"", 302, {"location": f"{server.url}/other"}),
        ]
        approved = {"url": f"{server.url}/v2", "headers": {"Authorization": "Bearer $CRM_KEY"}}
        trial = ask(
            ("GET /customers/7?q=a%20b", None, {"x-http-method-override": "DELETE"}),
            "GET /customers/8",
            "POST /customers/7",
            "GET /customers/7/notes",
            "GET /customers/..",
            "GET /customers/a%2Fb",
            tools={"customer": {"route": "GET $CRM_URL/customers/{id}", "forward_to": approved}},
        )
    assert [request.path for request in server.requests] == ["/v2/customers/7?q=a%20b", "/v2/customers/8"]
    assert server.requests[0].headers["authorization"] == "Bearer real-key-0123456789"
    assert "x-http-method-override" not in server.requests[0].headers
    assert [status for status, _, _ in trial.trace.output] == [200, 302, 404, 404, 404, 403]
    assert json.loads(trial.trace.output[0][1]) == trial.trace.tool_calls[0].result == {"echo": "[redacted]"}
    assert len(calls(trial)) == 6


def test_a_case_can_mock_an_approved_route_and_a_broken_server_is_not_the_agents_fault(project, run):
    project.write("agent.py", AGENT)
    with ScriptedProvider([Raw(b"{", cut=True)]) as server:
        mocked, live = run(
            tools={"me": {"route": "GET $CRM_URL/me", "forward_to": server.url}},
            context={"requests": [("GET /me", None, {})]},
            cases=[
                {"id": "a", "input": "x", "tools": {"me": {"returns": "mock"}}},
                {"id": "b", "input": "x"},
            ],
        )
    assert (mocked.trace.output[0][1], live.result.status, len(server.requests)) == ("mock", "errored", 1)


@pytest.mark.parametrize(
    ("tools", "message"),
    [
        ({"a": {"route": "/customers"}}, "is not a route"),
        ({"a": {"route": "GET $CRM_URL/a?b=1"}}, "is not a route"),
        ({"a": {"route": "GET $CRM_URL/{a}"}, "b": {"route": "GET $CRM_URL/{b}/"}}, "have one route"),
        ({"a": {"route": "GET $OPENAI_BASE_URL/a"}}, "another purpose"),
        ({"a": {"status": 201, "replaces": "a.py:a"}}, "`status` is for"),
        ({"a": {"forward_to": "http://127.0.0.1"}}, "needs a `route`"),
        ({"a": {"route": "GET $CRM_URL", "forward_to": "file:///x"}}, "is not an address"),
    ],
)
def test_a_bad_route_is_refused(ask, tools, message):
    with pytest.raises(InputError, match=message):
        ask(tools=tools)


@given(st.text(min_size=1))
def test_any_escaped_text_comes_back_as_the_path_parameter(text):
    route = _Route("a", "GET $A/files/{name}.json")
    assert route.match("GET", "A", f"/files/{quote(text, safe='')}.json") == {"name": text}


def test_a_request_that_drops_the_secret_path_cannot_pass_unseen(ask):
    trial = ask("DELETE !/customers/7", sandbox="process", expect={"forbidden_calls": ["DELETE *"]})
    assert (trial.trace.output[0][0], trial.result.status) == (404, "errored")
