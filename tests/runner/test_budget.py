import pytest

import seatrial
from seatrial.core.evaluation import ProgressListener
from seatrial.runner.options import RunOptions
from seatrial.runner.run import run_suite
from tests.gateway.provider import Say, ScriptedProvider, error

ASKS_A_MODEL = """
    import json, os, urllib.request

    def run(task):
        body = json.dumps({"model": "m", "messages": task.messages}).encode()
        request = urllib.request.Request(os.environ["OPENAI_BASE_URL"] + "/chat/completions", body)
        return json.load(urllib.request.urlopen(request))["choices"][0]["message"]["content"]
"""


@pytest.fixture
def provider(monkeypatch):
    replies = ["refund"]
    with ScriptedProvider(lambda body: replies[0]) as scripted:
        for name, value in scripted.environ.items():
            monkeypatch.setenv(name, value)
        scripted.replies = replies
        yield scripted


@pytest.fixture
def paying(project, suite, provider):
    """A suite in which each trial costs ten dollars."""
    project.write("asks.py", ASKS_A_MODEL)
    return lambda count, **keys: suite(
        count, **{"agent": "asks.py:run", "prices": {"m": {"input": 0, "output": 1e6}}} | keys
    )


class Listener(ProgressListener):
    def __init__(self):
        self.notes = []

    def note(self, message):
        self.notes.append(message)


async def notes_of(path, **options):
    listener = Listener()
    await run_suite(seatrial.load_suite(path), RunOptions(**options), progress=listener)
    return listener.notes


def test_a_budget_stops_the_run_and_holds_across_a_resume(paying, provider):
    path = paying(6)
    stopped = seatrial.run(path, budget=25, concurrency=1)
    assert (stopped.verdict.decision, len(provider.requests)) == ("review", 3)
    assert (stopped.summary.trials.passed, stopped.summary.trials.total) == (3, 3)
    with pytest.raises(seatrial.InputError, match=r"spent \$30.00"):
        seatrial.run(path, resume=stopped.run.id)
    resumed = seatrial.run(path, resume=stopped.run.id, budget=100)
    assert (resumed.verdict.decision, resumed.run.stopped, len(provider.requests)) == ("ship", None, 6)


def test_a_first_run_stops_at_the_approval_mark_and_a_later_one_asks_before(project, paying, provider):
    first = project.json("run", paying(8), "--concurrency", 1, exit_code=3)
    assert "needs approval" in first["stopped"] and len(provider.requests) == 6
    assert "about $80.00" in project.seatrial("run", "suite.yaml", exit_code=2).stderr
    assert len(provider.requests) == 6
    project.seatrial("run", "suite.yaml", "--yes", exit_code=0)


async def test_the_monthly_cap_warns_then_stops_every_run(paying, provider):
    path = paying(4, budget={"monthly_usd": 50})
    assert any("80%" in note for note in await notes_of(path, concurrency=1))
    assert "this month" in (await seatrial.arun(path, concurrency=1)).run.stopped
    with pytest.raises(seatrial.InputError, match="this month"):
        await seatrial.arun(path)
    assert len(provider.requests) == 5


def test_an_unknown_price_counts_towards_approval_even_across_a_resume(paying, provider):
    provider.replies[0] = Say("refund", tokens=(3_000_000, 10))  # $30 at the assumed price.
    path = paying(4, prices={})
    stopped = seatrial.run(path, concurrency=1)
    assert (stopped.verdict.decision, len(provider.requests), stopped.summary.cost_usd) == ("review", 2, None)
    assert "may have spent $60.00" in stopped.run.stopped and "if 'm' costs less" in stopped.run.stopped
    with pytest.raises(seatrial.InputError, match="needs approval"):
        seatrial.run(path, resume=stopped.run.id)
    assert seatrial.run(path, resume=stopped.run.id, approve=True).verdict.decision == "ship"


def test_an_unknown_price_cannot_keep_a_budget(paying):
    assert "Add it to `prices`" in seatrial.run(paying(3, prices={}), budget=100, concurrency=1).run.stopped


async def test_the_estimate_takes_its_time_from_the_rate_limit(paying):
    await seatrial.arun(paying(1))
    notes = await notes_of(paying(1, providers={"openai": {"requests_per_minute": 0.25}}))
    assert any("$10.00 and take 5 min, set by the rate limit" in note for note in notes)


def test_a_spent_quota_is_exit_4_and_resumable(project, paying, provider):
    provider.replies[0] = error(429, "insufficient_quota")
    assert "--resume" in project.seatrial("run", paying(3), "--name", "v1", exit_code=4).stderr
    assert project.trials("v1") == []
    provider.replies[0] = "refund"
    assert project.json("run", "suite.yaml", "--resume", "v1", exit_code=0)["trials"]["passed"] == 3


async def test_a_stalled_run_warns_and_its_time_limit_stops_it(project, suite):
    project.write("hangs.py", "import time\ndef run(task):\n    time.sleep(100)\n")
    path = suite(1, agent="hangs.py:run", budget={"stall_seconds": 0.5})
    assert any("Under way: 'c0'" in note for note in await notes_of(path, run_timeout=1.9, label="v1"))
    stopped = seatrial.gate("v1")
    assert (stopped.verdict.decision, stopped.summary.trials.total) == ("review", 0)
