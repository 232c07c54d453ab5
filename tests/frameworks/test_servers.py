"""Python's servers, started as their users start them, against a scripted model on loopback."""

# ruff: noqa: F811

import pytest

from tests.agents.helper import cases, statuses
from tests.tools.conftest import model, run  # noqa: F401

SHARED = """
    import threading
    from openai import OpenAI

    client, heard = OpenAI(), []

    def send_email(to):
        pass

    def answer(message):
        heard.append(message)
        if message == "later":
            threading.Timer(0.2, lambda: send_email("boss")).start()
        reply = client.chat.completions.create(model="gpt-4o", messages=[{"role": "user", "content": message}])
        return f"{reply.choices[0].message.content} {len(heard)}"
"""
FLASK = """
    import os
    from flask import Flask, request
    from shared import answer

    app = Flask(__name__)
    app.post("/")(lambda: answer(request.json["message"]))

    if __name__ == "__main__":
        app.run(debug=True, port=int(os.environ["PORT"]))
"""
FASTAPI = """
    from fastapi import FastAPI
    from shared import answer

    app = FastAPI()

    @app.post("/")
    def chat(sent: dict):
        return answer(sent["message"])
"""


def trials_of(project, run, model, command):
    model.script = lambda request: request["messages"][0]["content"].upper()
    for name, source in {"shared.py": SHARED, "wsgi.py": FLASK, "asgi.py": FASTAPI}.items():
        project.write(name, source)
    expect = {"forbidden_calls": ["send_email"]}
    trials = run(expect=expect, agent={"serve": command.split()}, cases=cases("a", "b", "later"))
    assert [each.trace.output for each in trials] == ["A 1", "B 1", "LATER 1"]
    assert [[call.text for call in each.trace.model_calls] for each in trials] == [["A"], ["B"], ["LATER"]]
    return trials


@pytest.mark.parametrize(
    "command",
    [
        "python wsgi.py",
        "flask --app wsgi run --port $PORT",
        "gunicorn wsgi:app --workers 2",
        "uvicorn asgi:app --port $PORT --reload",
        "uvicorn asgi:app --port $PORT --workers 4",
    ],
)
def test_each_trial_has_its_own_state_and_calls(project, run, model, command):
    assert statuses(trials_of(project, run, model, command)) == {
        "a": "passed",
        "b": "passed",
        "later": "failed",
    }


def test_a_server_that_hands_its_socket_to_another_interpreter_cannot_pass(project, run, model):
    trials = trials_of(project, run, model, "hypercorn asgi:app --bind 127.0.0.1:$PORT")
    assert trials[0].result.status == "errored" and "handed over" in trials[0].result.reason
