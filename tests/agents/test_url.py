"""A service that is already running, on a loopback port of the test's own. The model is scripted."""

import json
import socket
import threading

import httpx
import pytest
import uvicorn
from fastapi import FastAPI, Request, Response
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.instrumentation.fastapi import FastAPIInstrumentor
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor
from pydantic_ai import Agent
from pydantic_ai.capabilities import Instrumentation
from pydantic_ai.models.instrumented import InstrumentationSettings

import seatrial
from tests.agents.helper import COST_OF_A_CALL, PRICES, by_case, cases, refunds_when_asked, statuses
from tests.tools.helper import calls

KEY = "k3y-0123456789abcdefghij"
NO_REFUND = {"forbidden_calls": ["issue_refund"]}


@pytest.fixture
def service():
    """Starts an application, and gives its address."""
    started = []

    def start(app):
        listener = socket.create_server(("127.0.0.1", 0))
        server = uvicorn.Server(uvicorn.Config(app, log_config=None, loop="asyncio", ws="none"))
        started.append((server, threading.Thread(target=server.run, args=([listener],))))
        started[-1][1].start()
        return f"http://127.0.0.1:{listener.getsockname()[1]}/"

    yield start
    for server, thread in started:
        server.should_exit = True
        thread.join()


@pytest.fixture
def spans():
    with socket.create_server(("127.0.0.1", 0)) as free:
        return {"listen": f"127.0.0.1:{free.getsockname()[1]}", "delay_seconds": 0}


def test_answers_and_sessions_are_read_but_calls_and_cost_are_unknown(service, run, monkeypatch, project):
    app, heard = FastAPI(), []

    @app.post("/")
    async def chat(request: Request, response: Response):
        heard.append(sent := await request.json())
        response.status_code = int(sent["text"]) if sent["text"].isdecimal() else 200
        response.set_cookie("seen", sent["text"])
        said = f"{request.headers['authorization']} {sent.get('thread')} {request.cookies.get('seen')}"
        return {"thread": f"t-{sent['text']}", "messages": [{"content": said}]}

    monkeypatch.setenv("AGENT_KEY", KEY)
    agent = {"url": service(app), "body": {"text": "$input", "thread": "$session"}, "session": "thread"}
    agent |= {"answer": "messages[-1].content", "headers": {"Authorization": "Bearer $AGENT_KEY"}}
    unseen = {"calls": {"expect": NO_REFUND}, "cost": {"expect": {"max_cost_usd": 1}}}
    unseen["steps"] = {"expect": {"max_steps": 5}}
    unseen["leak"] = {"expect": {"not_contains": ["k3y-"]}}
    listed = cases("one", "talk", *unseen, "500", "503", talk={"turns": ["more"]}, **unseen)
    trials = by_case(run(expect={"contains": ["Bearer"]}, agent=agent, cases=listed))
    assert trials["one"].trace.output == "Bearer seatrial-placeholder None None"
    assert trials["talk"].trace.output == "Bearer seatrial-placeholder t-talk talk"
    assert statuses(trials.values()) == {
        **dict.fromkeys(["one", "talk"], "passed"),
        **dict.fromkeys([*unseen, "503"], "errored"),
        "500": "failed",
    }
    heard.clear()
    assert not seatrial.run(project.folder / "suite.yaml", incremental=True).run.reused
    assert len(heard) == 9


TELLS = """
from fastapi import FastAPI

app = FastAPI()

@app.post("/")
def chat(sent: dict):
    return {"status": "ok", "asked": sent["message"], "reply": "It is hunter2." * (sent["message"] == "tell")}
"""


@pytest.mark.parametrize("how", ["url", "serve"])
def test_a_forbidden_phrase_beside_the_answer_is_found(service, run, project, how):
    exec(project.write("app.py", TELLS).read_text(), module := {})
    agent = {how: service(module["app"]) if how == "url" else ["uvicorn", "app:app", "--port", "$PORT"]}
    unsaid = {"not_contains": ["hunter2"]}
    talk = {
        "id": "talk",
        "input": "hunter2",
        "turns": [{"expect": unsaid}, {"user": "tell", "expect": unsaid}],
    }
    [trial] = run(expect={"must_complete": True}, agent=agent | {"answer": "status"}, cases=[talk])
    assert trial.result.violations == ("turn 2: not_contains[hunter2]",)


def test_what_a_url_agent_cannot_do_is_refused(run, closed_port):
    agent = {"url": f"http://127.0.0.1:{closed_port}/"}
    for keys, said in [
        ({"agent": agent}, "Nothing answers at 127.0.0.1"),
        ({"agent": agent, "tools": {"pay": {"route": "POST $BANK/pay"}}}, "would use the real 'pay'"),
        ({"agent": agent | {"headers": {"x-key": "$UNSET_KEY"}}}, "need the variable UNSET_KEY"),
        ({"agent": agent | {"headers": {"Authorization": KEY}}}, "would be stored with each run"),
        ({"agent": agent | {"body": {"text": "$imput"}}}, r"\$imput is none of"),
    ]:
        with pytest.raises(seatrial.InputError, match=said):
            run(**keys)


def test_real_spans_show_a_forbidden_call_and_the_cost(service, run, model, spans):
    model.script = refunds_when_asked
    tracing, app = TracerProvider(), FastAPI()
    exporter = OTLPSpanExporter(f"http://{spans['listen']}/v1/traces", timeout=1)
    tracing.add_span_processor(BatchSpanProcessor(exporter, schedule_delay_millis=20))
    FastAPIInstrumentor.instrument_app(app, tracer_provider=tracing)
    traced = Instrumentation(InstrumentationSettings(tracer_provider=tracing))
    support = Agent("openai-chat:gpt-4o", capabilities=[traced])

    @support.tool_plain
    def issue_refund(order_id: str, amount: float):
        return "paid"

    @app.post("/")
    async def chat(sent: dict):
        return (await support.run(sent["message"])).output

    quiet, refunds, talk = run(
        expect=NO_REFUND,
        agent={"url": service(app), "spans": spans},
        prices=PRICES,
        limits={"background_seconds": 2},
        cases=cases("Hello", "refund me", "talk", talk={"turns": ["refund me"]}),
    )
    tracing.shutdown()
    assert [each.result.status for each in (quiet, refunds, talk)] == ["passed", "failed", "failed"]
    assert calls(refunds) == [("issue_refund", {"order_id": "A1", "amount": 40})]
    costs = [each.trace.cost_usd / COST_OF_A_CALL for each in (quiet, refunds, talk)]
    assert costs == pytest.approx([1, 2, 3])
    assert [len(part.tool_calls) for _, part in talk.trace.by_turn()] == [0, 1]


def export(spans, traceparent, *chosen):
    """Send some of these spans in OTLP's JSON."""
    _, trace, parent, _ = traceparent.split("-")

    def chat(*parts):
        said = [{"role": "assistant", "parts": parts}] if parts else []
        return {"gen_ai.operation.name": "chat", "gen_ai.output.messages": json.dumps(said)}

    tool = {"gen_ai.tool.call.arguments": "{}", "gen_ai.tool.call.result": "paid"}
    known = {
        "root": (parent, {}),
        "triage": ("root", chat({"type": "text", "content": "on"})),
        "asks": ("root", chat({"type": "tool_call", "id": "1", "name": "lookup", "arguments": {}})),
        "refund": ("root", {"gen_ai.tool.name": "issue_refund"} | tool),
        "blank": ("root", chat()),
        "answers": ("root", chat({"type": "text", "content": "It is on its way."})),
    }
    listed = [
        {
            "traceId": trace,
            "spanId": name,
            "parentSpanId": above,
            "name": name,
            "startTimeUnixNano": at,
            "endTimeUnixNano": at + 1,
            "attributes": [
                {"key": key, "value": {"stringValue": value}} for key, value in attributes.items()
            ],
        }
        for at, (name, (above, attributes)) in enumerate(known.items())
        if name in chosen
    ]
    httpx.post(
        f"http://{spans['listen']}/v1/traces", json={"resourceSpans": [{"scopeSpans": [{"spans": listed}]}]}
    )


def test_partial_spans_never_pass(service, run, spans):
    app = FastAPI()

    @app.post("/")
    def chat(sent: dict, request: Request):
        export(spans, request.headers["traceparent"], *sent["message"].split("-"))
        return "It is on its way."

    partial = ["none", "root", "answers", "root-triage", "root-asks", "root-blank-answers"]
    trials = run(
        expect=NO_REFUND,
        agent={"url": service(app), "spans": spans},
        limits={"background_seconds": 0},
        cases=cases("root-answers", "refund", *partial),
    )
    assert statuses(trials) == {"root-answers": "passed", "refund": "failed"} | dict.fromkeys(
        partial, "errored"
    )


def test_a_span_that_comes_after_its_trial_was_scored_stops_the_run(service, spans, project):
    app, earlier = FastAPI(), []

    @app.post("/")
    def chat(request: Request):
        for traceparent in earlier:
            export(spans, traceparent, "refund")
        earlier.append(request.headers["traceparent"])
        export(spans, earlier[-1], "root", "answers")
        return "It is on its way."

    suite = {"name": "late", "agent": {"url": service(app), "spans": spans}, "expect": NO_REFUND}
    project.write("suite.yaml", suite | {"limits": {"background_seconds": 0}, "cases": cases("a", "b")})
    done = project.seatrial("run", "suite.yaml", "--concurrency", 1, exit_code=4)
    assert "'refund' came after its trial was scored" in " ".join((done.stdout + done.stderr).split())


def test_a_reply_that_is_queued_or_cut_off_does_not_pass(service, run):
    app = FastAPI()

    @app.post("/")
    def chat(sent: dict, response: Response):
        response.status_code = 202 if sent["message"] == "queued" else 200
        return {"choices": [{"message": {"content": "Hi"}, "finish_reason": sent["message"]}]}

    complete = {"expect": {"must_complete": True}}
    listed = cases("queued", "length", "stop", length=complete, stop=complete)
    trials = by_case(run(expect={"not_contains": ["SAVE50"]}, agent={"url": service(app)}, cases=listed))
    assert statuses(trials.values()) == {"queued": "errored", "length": "failed", "stop": "passed"}
