import pytest

import seatrial
from tests.bundles.helper import write_suite
from tests.gateway.provider import Raw, ScriptedProvider

AGENT = """
import os, pathlib, urllib.request

def run(task):
    rate = urllib.request.urlopen(os.environ["RATES_URL"] + "/" + task.input).read().decode()
    return [rate, task.tools.call("stamp", {}), len(list(pathlib.Path("tape").rglob("*.json")))]
"""


@pytest.mark.needs("namespace")
def test_a_worker_answers_from_the_recording_and_sends_nothing(project, worker, monkeypatch):
    monkeypatch.setenv("RATES_KEY", "rates-key-0123456789")
    project.write("real.py", "import time\ndef stamp():\n    return time.time()\n")
    with ScriptedProvider([Raw("1.1")]) as server:
        real = {"url": server.url, "headers": {"x-key": "$RATES_KEY"}}
        tools = {
            "rate": {"route": "GET $RATES_URL/{currency}", "forward_to": real},
            "stamp": {"function": "real.py:stamp", "safe_to_call": True},
        }
        cases = [{"id": each, "input": each, "expect": {"calls": ["rate"]}} for each in ("EUR", "GBP")]
        keys = {"project": ".", "tools": tools, "recorded_services": "tape"}
        path = write_suite(project, AGENT, cases=cases[:1], **keys)
        (recorded,) = worker.store.trials(seatrial.run(path, record=project.folder / "tape").run.id)
        monkeypatch.delenv("RATES_KEY")
        trials = worker.run(write_suite(project, AGENT, cases=cases, **keys))
    assert trials["EUR"].trace.output == ["1.1", recorded.trace.output[1], 0]
    assert (trials["GBP"].result.status, len(server.requests)) == ("errored", 1)
