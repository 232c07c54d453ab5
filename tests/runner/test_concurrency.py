import threading
import time
from types import SimpleNamespace

import pytest

import seatrial
from seatrial.core.score import Result, Trial
from seatrial.core.trace import ModelCall, Trace
from seatrial.providers.window import Windows
from seatrial.runner import concurrency as module
from seatrial.runner.concurrency import Concurrency
from tests.gateway.provider import ScriptedProvider
from tests.runner.test_budget import ASKS_A_MODEL

CASE = SimpleNamespace(id="a", timeout=None, expect=SimpleNamespace(max_latency_ms=1500))


@pytest.fixture
def control(monkeypatch):
    """The controller on a machine of two cores, with no sandbox behind it."""
    monkeypatch.setattr(module, "_cores", lambda: 2)
    monkeypatch.setattr(module, "_spare_bytes", lambda: (runner.spare, 1000))
    runner = SimpleNamespace(windows=Windows(), most_slots=256, providers={}, spare=1000, usd=1e9)
    runner.meter, runner.suite = SimpleNamespace(counted_usd=0), SimpleNamespace(timeout=120)
    runner.widen = lambda slots, windows, is_spoilt: setattr(runner, "is_spoilt", is_spoilt)
    return Concurrency([runner], lambda: runner.usd), runner


def trial(model_ms, own_ms, **result):
    steps = (ModelCall(turn=0, api="chat", model="m", request={}, duration_ms=model_ms),)
    fields = {"case": "a", "repeat": 0, "status": "failed" if result else "passed"} | result
    return Trial(Result(**fields), Trace(steps=steps, latency_ms=model_ms + own_ms), (), "")


def limits(concurrency, timing, rounds=12):
    seen = []
    for _ in range(rounds):
        concurrency.update(limit := concurrency.limit)
        for _ in range(limit // 2):
            concurrency.finished(trial(*timing(limit)), time.monotonic())
        seen.append(concurrency.limit)
    return seen


def test_trials_that_wait_for_a_model_soon_fill_every_slot(control):
    assert limits(control[0], lambda limit: (2000, 20))[:3] == [64, 256, 256]


def test_trials_that_compete_for_the_cpu_stay_few(control):
    assert max(limits(control[0], lambda limit: (0, 100 * limit))) <= 25


def test_memory_and_money_set_a_ceiling(control):
    concurrency, runner = control
    runner.spare = 750
    assert limits(concurrency, lambda limit: (2000, 20), rounds=1) == [32]
    runner.spare, runner.meter.counted_usd, runner.usd = 1000, 24, 80
    assert limits(concurrency, lambda limit: (2000, 20), rounds=1) == [40]


def test_only_a_trial_that_others_made_late_is_run_again(control):
    concurrency, runner = control
    late = {"checks": ("max_latency_ms",)}
    assert not runner.is_spoilt(CASE, trial(2000, 20, **late), 0, 16, 10)  # The model was slow.
    assert not runner.is_spoilt(CASE, trial(0, 2000, **late), 0, 16, 10)  # The agent slept.
    assert not runner.is_spoilt(CASE, trial(0, 16000, **late), 0, 16, 2000)  # It is too slow alone.
    assert not runner.is_spoilt(CASE, trial(0, 3200, checks=("equals", "max_latency_ms")), 0, 16, 400)
    assert not runner.is_spoilt(CASE, trial(0, 3200, violations=("rules",), **late), 0, 16, 400)
    assert concurrency.limit == 16
    again = [runner.is_spoilt(CASE, trial(200, 3200, **late), 0, 16, 400) for _ in range(3)]
    assert (again, concurrency.limit) == ([True, True, False], 3)


def test_a_server_that_takes_one_call_at_a_time_is_not_sent_a_queue(project, suite, monkeypatch):
    lock, arrived, depths = threading.Lock(), [], []

    def one_at_a_time(body):
        arrived.append(body)
        depths.append(len(arrived))
        with lock:
            time.sleep(0.25)
            arrived.pop()
        return "refund"

    project.write("asks.py", ASKS_A_MODEL)
    with ScriptedProvider(one_at_a_time) as provider:
        for name, value in provider.environ.items():
            monkeypatch.setenv(name, value)
        assert seatrial.run(suite(12, agent="asks.py:run")).summary.trials.passed == 12
        assert max(depths) <= 4
        seatrial.run(suite(6, agent="asks.py:run"), concurrency=6)
        assert max(depths) > 4
