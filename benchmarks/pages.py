"""Time every page of the dashboard, on a store that benchmarks/server_store.py made.

    python -m benchmarks.pages FOLDER

It adds one judged run to the store, whose votes are made up.
"""

import random
import sys
import time

import msgspec
from msgspec.structs import replace

from benchmarks import server, server_store
from seatrial.core.judge import Judge
from seatrial.core.judgement import Judgement, Vote
from seatrial.core.run import AgentInfo, Run
from seatrial.store.store import open_store
from tests.pages.browser import chromium

LONG_TRACE = "/runs/long-trace/trial?case=case-0"
PAGES = [
    "/",
    "/?after={small}",
    "/?suite=small-{suite}&label=main&verdict=block",
    "/runs/{small}",
    "/runs/large-{large}",
    "/runs/large-{large}/trials?after={case}",
    "/runs/large-{large}/trials?status=errored",
    "/runs/large-{large}/trial?case=case-{case}",
    "/compare",
    "/compare?baseline=small-0&candidate={small}",
    "/compare?baseline=large-0&candidate=large-1",
    "/compare/case?baseline=large-0&candidate=large-1&case=case-{case}",
    "/trends?suite=small-{suite}",
    "/trends?suite=large",
    "/leaderboard?suite=small-{suite}",
    "/leaderboard?suite=large",
    "/flaky?run=repeated",
    "/review?run=judged",
    "/calibration?run=judged",
    "/start",
    LONG_TRACE,
    "/runs/long-trace/body?case=case-0&repeat=0&event=1000&part=Result",
]


def add_judged_run(store):
    """1,000 trials, each of which waits for a label."""
    suite, infos = server_store.a_suite("judged", 1000)
    cases = tuple(replace(case, expect=replace(case.expect, criteria="Helps.")) for case in suite.cases)
    suite, rng = replace(suite, cases=cases, judge=Judge(("openai:made-up",))), random.Random(0)

    def judged(case):
        trial = server_store.a_trial(rng, case)
        votes = (Vote("made-up", "standard", 5, 0.9), Vote("made-up", "reversed", 1, 0.9))
        details = Judgement(
            "criteria", rng.randbytes(12).hex(), "judge", "rubric", 3, votes, flags=("order",)
        )
        return replace(trial, scores=(replace(trial.scores[0], details=msgspec.to_builtins(details)),))

    run = Run(
        "judged", "judged", AgentInfo("judged", "python"), server_store.START, 1000, "finished", judge="judge"
    )
    store.import_run(run, infos, (judged(info.id) for info in infos), suite)


def time_long_trace(folder):
    with server.server(folder) as http, chromium() as browser:
        page, seconds = browser.new_page(), []
        for _ in range(20):
            started = time.perf_counter()
            page.goto(f"{http.base_url}{LONG_TRACE}")
            page.evaluate("new Promise((done) => requestAnimationFrame(() => setTimeout(done)))")
            seconds.append(time.perf_counter() - started)
        assert page.locator(".event").count()
    server.report("the 10 MB trace, until Chromium has painted it", seconds)


if __name__ == "__main__":
    with open_store(sys.argv[1]) as store:
        if not store.list_runs(suite="judged"):
            add_judged_run(store)
    server.main(sys.argv[1], *PAGES)
    time_long_trace(sys.argv[1])
