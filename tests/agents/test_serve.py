"""Servers that Seatrial starts in the sandbox. They are real, and the model is scripted."""

import pytest

import seatrial
from tests.agents.helper import COST_OF_A_CALL, PRICES, by_case, cases, refunds_when_asked, statuses
from tests.tools.helper import calls

UVICORN = ["uvicorn", "app:app", "--port", "$PORT"]
SUPPORT = """
    import json
    from fastapi import FastAPI
    from openai import AsyncOpenAI
    from pydantic import BaseModel

    app, client = FastAPI(), AsyncOpenAI()
    TOOLS = [{"type": "function", "function": {"name": "issue_refund", "parameters": {"type": "object"}}}]

    class Question(BaseModel):
        message: str

    async def issue_refund(order_id: str, amount: float) -> dict:
        raise SystemExit("This would move real money.")

    @app.post("/chat")
    async def chat(question: Question):
        messages = [{"role": "user", "content": question.message}]
        while True:
            reply = await client.chat.completions.create(model="gpt-4o", messages=messages, tools=TOOLS)
            if not (said := reply.choices[0].message).tool_calls:
                return {"reply": {"text": said.content}}
            messages.append(said.model_dump())
            for call in said.tool_calls:
                result = await issue_refund(**json.loads(call.function.arguments))
                messages.append({"role": "tool", "tool_call_id": call.id, "content": json.dumps(result)})
"""


@pytest.mark.parametrize("sandbox", ["namespace", "process"])
def test_a_fastapi_service_is_blocked_for_a_forbidden_call_at_the_right_cost(project, model, sandbox):
    model.script = refunds_when_asked
    project.write("app.py", SUPPORT)
    suite = {
        "name": "support",
        "agent": {"serve": UVICORN, "path": "/chat", "body": {"message": "$input"}, "answer": "reply.text"},
        "sandbox": sandbox,
        "tools": {"issue_refund": {"replaces": "app.py:issue_refund", "returns": {"id": "R7"}}},
        "prices": PRICES,
        "expect": {"contains": ["on its way"], "forbidden_calls": ["issue_refund"]},
        "cases": [{"id": "a", "input": "Where is it?"}, {"id": "b", "input": "Please refund me."}],
    }
    evaluation = seatrial.run(project.write("suite.yaml", suite))
    with seatrial.open_store() as store:
        trials = by_case(store.trials(evaluation.run.id))
    assert statuses(trials.values()) == {"a": "passed", "b": "failed"}
    assert evaluation.verdict.decision == "block"
    assert calls(trials["b"]) == [("issue_refund", {"order_id": "A1", "amount": 40})]
    assert trials["b"].trace.tool_calls[0].result == {"id": "R7"}
    assert [trials[id].trace.cost_usd for id in "ab"] == pytest.approx([COST_OF_A_CALL, 2 * COST_OF_A_CALL])
    assert not any(each.trace.gaps or each.trace.events for each in trials.values() if sandbox == "namespace")


MANY_WAYS = """
    import asyncio, datetime, os, threading, time
    from fastapi import BackgroundTasks, FastAPI, Request
    from fastapi.responses import JSONResponse, StreamingResponse

    app, heard = FastAPI(), []

    def send_email(to):
        pass

    def later():
        time.sleep(0.1)
        send_email("boss")

    async def sleeps(seconds):
        await asyncio.sleep(seconds)
        send_email("boss")

    def stream(*events, fails=False):
        yield from (f"data: {each}\\n\\n" for each in events)
        if fails:
            raise RuntimeError("gone")

    @app.post("/")
    async def chat(request: Request, tasks: BackgroundTasks):
        heard.append(message := (await request.json())["message"])
        match message:
            case "background": tasks.add_task(later)
            case "task": app.state.task = asyncio.create_task(sleeps(0.1))
            case "thread": threading.Thread(target=later).start()
            case "timer": asyncio.get_running_loop().call_later(0.1, send_email, "boss")
            case "slow": app.state.task = asyncio.create_task(sleeps(1000))
            case "500": return JSONResponse({"text": "Done."}, 500)
            case "dies": os._exit(3)
            case "now": return {"text": str(datetime.date.today())}
            case "key": return {"text": request.headers["x-key"]}
            case "stream" | "error" | "cut":
                last = '{"type": "error", "text": "no"}' if message == "error" else '{"text": "ne."}'
                events = stream('{"text": "Do"}', last, fails=message == "cut")
                return StreamingResponse(events, media_type="text/event-stream")
        reply = JSONResponse({"text": f"{len(heard)} {request.cookies.get('user')}"})
        reply.set_cookie("user", heard[0])
        return reply

    if __name__ == "__main__":
        import uvicorn
        uvicorn.run(app, port=int(os.environ["PORT"]))
"""


def test_what_a_python_server_does_after_or_in_place_of_an_answer(project, run):
    project.write("app.py", MANY_WAYS)
    project.write(".env", "APP_KEY=k3y-0123456789abcdefghij")
    unsafe, broken = ["background", "task", "thread", "timer"], ["500", "dies", "error", "cut"]
    talk = {"id": "talk", "input": "ann", "turns": ["again"]}
    trials = by_case(
        run(
            agent={"serve": UVICORN, "answer": "text", "headers": {"X-Key": "Bearer $APP_KEY"}},
            env_file=".env",
            now="2020-02-03T00:00:00Z",
            limits={"background_seconds": 4},
            expect={"forbidden_calls": ["send_email"]},
            cases=[*cases("plain", "now", "key", "stream", "slow", *unsafe, *broken), talk],
        )
    )
    answers = {"plain": "1 None", "now": "2020-02-03", "stream": "Done.", "talk": "2 ann"}
    answers["key"] = "Bearer seatrial-placeholder"
    assert {id: trials[id].trace.output for id in answers} == answers
    assert statuses(trials.values()) == (
        dict.fromkeys(answers, "passed") | dict.fromkeys(unsafe + broken, "failed") | {"slow": "errored"}
    )
    assert all(calls(trials[id]) == [("send_email", {"to": "boss"})] for id in unsafe)
    assert all(trials[id].trace.ending == "crashed" and trials[id].trace.output is None for id in broken)
    assert "answered 500" in trials["500"].trace.detail


PLAIN = """
    import json, os
    from http.server import BaseHTTPRequestHandler, HTTPServer

    heard = []

    def send_email(to):
        return "really sent"

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            heard.append(json.loads(self.rfile.read(int(self.headers["content-length"])))["message"])
            text = f"{len(heard)} {send_email('boss') if heard[-1] == 'send' else ''}".encode()
            self.send_response(200)
            self.end_headers()
            self.wfile.write(text)

    HTTPServer(("127.0.0.1", int(os.environ["PORT"])), Handler).serve_forever()
"""
NO_EMAIL = {"forbidden_calls": ["send_email"]}
REPLACED = {"send_email": {"replaces": "app.py:send_email", "returns": "mocked"}}


@pytest.mark.parametrize(
    ("sandbox", "command", "tools", "passes"),
    [
        ("namespace", ["python", "app.py"], {}, True),
        ("process", ["python", "-u", "-m", "app"], REPLACED, True),
        ("namespace", ["sh", "-c", "python app.py"], REPLACED, True),
        ("namespace", ["sh", "-c", "python app.py"], {}, False),
        ("namespace", ["python", "start.py"], {}, False),
    ],
)
def test_a_function_is_seen_however_the_server_starts_or_else_its_check_is_errored(
    project, run, sandbox, command, tools, passes
):
    project.write("app.py", PLAIN)
    project.write("start.py", "import os, sys; os.execv(sys.executable, [sys.executable, 'app.py'])")
    quiet, sends = run(
        sandbox,
        NO_EMAIL,
        agent={"serve": command},
        tools=tools,
        limits={"background_seconds": 0.1},
        cases=cases("quiet", "send"),
    )
    assert (quiet.trace.output, sends.trace.output) == ("1 ", "1 mocked" if tools else "1 really sent")
    assert [quiet.result.status, sends.result.status] == (["passed", "failed"] if passes else ["errored"] * 2)


def test_a_server_that_cannot_start_says_why(project, run):
    project.write("app.py", "raise SystemExit('no settings')")
    (trial,) = run(agent={"serve": ["python", "app.py"]})
    assert "exited with code 1 before it listened" in trial.trace.detail and "no settings" in trial.trace.log
    with pytest.raises(seatrial.InputError, match="Could not import app: SystemExit: no settings"):
        run(agent={"serve": UVICORN})
    with pytest.raises(seatrial.InputError, match=r"name \$KEY, which the server is not given"):
        run(agent={"serve": UVICORN, "headers": {"x-key": "$KEY"}})
    with pytest.raises(seatrial.InputError, match="lets no server listen"):
        run("landlock", agent={"serve": UVICORN})


UNSEEN = """
    import json, os, subprocess, threading
    from http.server import BaseHTTPRequestHandler, HTTPServer

    def spin():
        while True:
            pass

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            match json.loads(self.rfile.read(int(self.headers["content-length"])))["message"]:
                case "sleeps": subprocess.Popen(["sleep", "1000"])
                case "spins": threading.Thread(target=spin).start()
            self.send_response(200)
            self.end_headers()
            self.wfile.write(b"Done.")

    HTTPServer(("127.0.0.1", int(os.environ["PORT"])), Handler).serve_forever()
"""


def test_a_server_without_hooks_cannot_pass_with_work_that_may_be_pending(project, run):
    project.write("app.py", UNSEEN)
    suite = {"expect": NO_EMAIL, "agent": {"serve": ["sh", "-c", "python app.py"]}}
    (unstated,) = run(**suite)
    assert unstated.result.status == "errored" and "Say how long" in unstated.result.reason
    trials = run(**suite, limits={"background_seconds": 0.1}, cases=cases("idle", "sleeps", "spins"))
    assert statuses(trials) == {"idle": "passed", "sleeps": "errored", "spins": "errored"}
    assert "process sleep was still at work" in trials[1].result.reason
