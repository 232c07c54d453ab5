"""A provider that a suite names by import path, against a scripted loopback server."""

import json
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from seatrial.core.errors import InputError, PlatformError
from seatrial.core.providers import ProviderSettings, same_model
from seatrial.providers.base import NOT_RELAYED
from seatrial.providers.loading import load_providers
from seatrial.providers.streams import StreamReader
from seatrial.suites.load import parse_suite
from tests.gateway import acme
from tests.gateway.harness import Harness

KEY = "acme-real-key-0123"
SOURCE = Path(acme.__file__).read_text()
INSTALLED = {"providers": {"acme": ProviderSettings(api="tests.gateway.acme:Acme")}}
SUITE = {
    "name": "s",
    "providers": {"acme": {"api": "acme.py:Acme"}},
    "prices": {"brain": {"input": 10, "output": 100}},
}
CASE = {"id": "a", "input": "hi", "expect": {"contains": ["Hello"]}}
AGENT = """
import json, os
from urllib.request import urlopen

def run(task):
    body = json.dumps({"script": [{"words": task.input}]}).encode()
    whole = json.load(urlopen(os.environ["ACME_URL"] + "/brains/brain:speak", body))
    frames = urlopen(os.environ["ACME_URL"] + "/brains/brain:trickle", body).read()
    return f"{whole['said']} {frames.hex()} {os.environ['ACME_PASS']}"
"""
FRAMES = acme.frame({"said": "Hel"}) + acme.frame({"said": "lo.", "meter": [100, 10]})


def fitting(schema):
    """A value that fits a judge's or a simulated user's schema, with the highest score and nothing more to say."""
    if "enum" in schema:
        return max(schema["enum"])
    if schema.get("type") == "object":
        return {name: fitting(each) for name, each in schema["properties"].items()}
    return {"integer": 5, "number": 1, "array": ["Hello."]}.get(schema.get("type"), "")


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        server, raw = self.server, self.rfile.read(int(self.headers["content-length"]))
        server.requests.append((self.path, body := json.loads(raw), time.monotonic()))
        reply = {"said": "Hello.", "end": "FINISHED", "meter": [100, 10]}
        if self.headers["acme-signature"] != acme.signature(KEY, server.url + self.path, raw):
            self.send(400, {"trouble": "DENIED", "why": "Bad signature."})
        elif server.troubles:
            self.send(400, {"trouble": server.troubles.pop(), "why": f"Not now, {KEY}."})
        elif self.path.endswith(":trickle"):
            self.send(200, FRAMES, acme.Speak.stream_type)
        elif body.get("mould"):
            self.send(200, reply | {"said": json.dumps(fitting(body["mould"]))})
        elif body.get("gadgets") and not any(line["answers"] for line in body["script"]):
            self.send(200, reply | {"wants": [["1", body["gadgets"][0], {"id": 7}]]})
        else:
            self.send(200, reply)

    def send(self, status, body, kind="application/json"):
        self.send_response(status)
        for name, value in {"content-type": kind, **self.server.limits}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body if isinstance(body, bytes) else json.dumps(body).encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def server(project):
    project.write("acme.py", SOURCE)
    project.write("agent.py", AGENT)
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.url = f"http://127.0.0.1:{server.server_port}"
        server.environ = {"ACME_URL": server.url, "ACME_PASS": KEY}
        server.requests, server.troubles, server.limits = [], [], {}
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def test_an_agents_calls_are_signed_retried_priced_recorded_and_replayed(project, server):
    expect = {"contains": ["Hello", FRAMES.hex(), "placeholder"]}
    project.write("suite.yaml", SUITE | {"agent": "agent.py:run", "expect": expect, "cases": [CASE]})
    server.troubles = ["BUSY"]
    live = project.json("run", "suite.yaml", "--record", "calls", env=server.environ, exit_code=0)
    assert (live["trials"]["passed"], live["tokens"]["input"], len(server.requests)) == (1, 200, 3)
    assert "0.004" in json.dumps(live["cost_usd"])
    assert KEY not in "".join(path.read_text() for path in (project.folder / "calls").glob("*.json"))
    again = project.json("run", "suite.yaml", "--replay", "calls", exit_code=0)
    assert all(again[key] == live[key] for key in ("trials", "tokens", "cost_usd"))
    assert len(server.requests) == 3


def test_a_refused_key_stops_the_run_and_is_not_shown(project, server):
    project.write("suite.yaml", SUITE | {"agent": "agent.py:run", "cases": [CASE]})
    server.troubles = ["DENIED"]
    stopped = project.seatrial("run", "suite.yaml", env=server.environ, exit_code=4)
    assert "Not now, [redacted]" in stopped.stderr and "Check ACME_PASS" in stopped.stderr


def test_it_serves_as_model_agent_simulated_user_and_judge(project, server):
    user = {"model": "acme:user", "goal": "Ask about order 7.", "max_turns": 2}
    expect = {"calls": [{"tool": "look_up", "args": {"id": 7}}], "criteria": "Is polite."}
    suite = {
        "tools": {"look_up": {"returns": "Shipped."}},
        "judge": {"models": ["acme:judge"]},
        "cases": [CASE | {"simulated_user": user, "expect": expect}],
    }
    project.write("suite.yaml", SUITE | suite)
    run = project.json("run", "suite.yaml", "--agent", "acme:brain", env=server.environ)
    assert run["trials"]["passed"] == 1, project.trials(run["run"])
    assert {path for path, *_ in server.requests} == {
        f"/brains/{each}:speak" for each in ("brain", "user", "judge")
    }
    lines = [line for _, body, _ in server.requests for line in body["script"]]
    assert {"who": "tool", "words": "Shipped.", "answers": "1"} in lines


async def test_it_keeps_to_a_limit_that_its_own_headers_give(server):
    server.limits = {"acme-requests-limit": "600", "acme-requests-remaining": "118"}
    async with Harness(server.environ, suite=INSTALLED) as harness:
        for _ in range(2):
            await harness.post("/acme/brains/b%3A1:speak", {"script": []})
        trace = await harness.finish()
    assert server.requests[1][2] - server.requests[0][2] > 0.3
    assert [(step.api, step.model, step.status) for step in trace.steps] == [("acme-speak", "b:1", 200)] * 2
    assert trace.cost_usd is None


async def test_a_bug_in_its_class_is_not_blamed_on_the_agent(server, monkeypatch):
    monkeypatch.setattr(acme.Speak, "read", lambda *_: {}["oops"])
    async with Harness(server.environ, suite=INSTALLED) as harness:
        with pytest.raises(PlatformError, match="oops"):
            await harness.gateway.client.complete("acme:brain", [])
        with pytest.raises(Exception, match="disconnected"):
            await harness.post("/acme/brains/brain:speak", {"script": []})
        assert (await harness.finish()).ending == "platform"


@pytest.mark.parametrize(
    "path",
    ["/keys", "/brains/a/b:speak", "/brains/..%2Fkeys%2F:speak", "/brains/a#:speak", "/brains/{model}:speak"],
)
def test_only_its_routes_are_relayed(path):
    assert acme.Acme("acme", {}).request(path, {}).format is NOT_RELAYED


@given(st.integers(1, len(FRAMES)), st.integers(0, len(FRAMES)))
def test_binary_frames_pass_intact_and_a_cut_is_an_error(size, length):
    reader, content = StreamReader(acme.Speak("s"), bytes, hide_usage=False), FRAMES[:length]
    passed = b"".join(reader.feed(content[at : at + size]) for at in range(0, length, size))
    rest, reply = reader.end(cut=False)
    assert passed + rest == content
    assert (reply.error is None) == (reply.text == "Hello.") == (content == FRAMES)


@pytest.mark.parametrize(
    ("name", "source", "message"),
    [
        ("Acne", "", "has no 'Acne'. Did you mean 'Acme'"),
        ("Speak", "", "must be a subclass of seatrial.provider_api.ProviderApi"),
        (
            "Bare",
            "class Bare(ProviderApi): ...",
            "base_url_variables.*key_variable.*routes.*`compose` method",
        ),
        ("Acme", "Acme.routes = {'/speak': Speak}", "incomplete. Give it `routes`"),
        ("Acme", "Acme.key_variable = 'OPENAI_API_KEY'", "uses OPENAI_API_KEY, as openai does"),
        ("Acme", "del Speak.read", "a `read` method in Speak"),
        ("Acme", "Acme.keys = None", "Could not create"),
    ],
)
def test_an_unusable_class_is_named(project, name, source, message):
    project.write("acme.py", SOURCE + source)
    with pytest.raises(InputError, match=rf"providers\.acme\.api: .*{message}"):
        load_providers({"acme": ProviderSettings(api=f"acme.py:{name}")}, {}, project.folder)


@pytest.mark.parametrize("command", ["run", "check"])
def test_a_missing_file_is_an_input_error(project, command):
    project.write("suite.yaml", SUITE | {"agent": {"model": "acme:brain"}, "cases": [CASE]})
    done = project.seatrial(command, "suite.yaml", exit_code=2)
    assert "acme.py" in done.stdout + done.stderr


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"providers": {"opnai": {}}}, "Did you mean 'openai'"),
        ({"providers": {"openai": {"api": "a.py:A"}}}, "is built in"),
        ({"providers": {"tools": {"api": "a.py:A"}}}, "cannot be called 'tools'"),
        ({"agent": {"model": "acne:m"}}, "or acme:MODEL"),
        ({"judge": {"models": ["acne:m"]}}, "or acme:MODEL"),
        ({"embeddings": "acne:m"}, "or acme:MODEL"),
        ({"cases": [CASE | {"simulated_user": {"model": "acne:m", "goal": "g"}}]}, "or acme:MODEL"),
    ],
)
def test_an_unknown_provider_is_refused_on_loading(settings, message):
    with pytest.raises(InputError, match=message):
        parse_suite(SUITE | {"cases": [CASE]} | settings)


def test_a_judge_is_known_by_its_models_name_whatever_its_provider():
    assert same_model("acme:llama3:8b", "llama3:8b") and same_model("gpt-4o-2024-08-06", "openai:gpt-4o")
    assert not same_model("llama3:8b", "qwen:8b")
