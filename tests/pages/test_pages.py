"""What the pages say, without a browser."""

import html
import json
import re

import pytest

from seatrial.core.score import Score
from seatrial.core.trace import Trace
from seatrial.core.world import Change, WorldRecord
from seatrial.scoring.scores import errored
from tests.pages.stored import a_trial, add_run

SECTIONS = ("/", "/compare", "/trends", "/leaderboard", "/flaky", "/review", "/calibration", "/start")


@pytest.fixture
def server(serve):
    return serve()


def words(server, path):
    markup = server.http.get(path).raise_for_status().text.partition("<main")[2]
    return " ".join(html.unescape(re.sub("<[^>]*>", " ", markup)).split())


def follow(server, path, relation):
    found = re.search(rf'rel="{relation}" href="([^"]*)"', server.http.get(path).text)
    return found and html.unescape(found[1])


def plotted(server, path):
    found = re.findall(r'data-plot="(\w+)" data-points="([^"]*)"', server.http.get(path).text)
    return {name: json.loads(html.unescape(points)) for name, points in found}


def test_an_empty_store_has_empty_states_and_loads_no_plots(server):
    for path in SECTIONS:
        page = server.http.get(path).raise_for_status().text
        assert 'class="empty"' in page and "plotly" not in page, path


def test_unknown_is_never_zero(server):
    unknown = [a_trial(scores=[errored("judge", "it was down")])]
    add_run(server.store, "old", unknown, tags=("tag",))
    add_run(server.store, "new", unknown, tags=("tag",), day=1, baseline="old")
    run_pages = ("/runs/new", "/runs/new/trials", "/runs/new/trial?case=c")
    both = ("/compare?baseline=old&candidate=new", "/compare/case?baseline=old&candidate=new&case=c")
    for path in (*SECTIONS, *run_pages, *both):
        assert not re.search(r"\$0|\b0\.0+\b|\b0 ms", words(server, path)), path
    assert "Pass rate unknown" in words(server, "/runs/new")
    assert "Cost unknown" in words(server, "/runs/new")


def test_filters_survive_paging(server):
    for day in range(7):
        add_run(server.store, f"run-{day}", [a_trial()], day=day, verdict="block" if day % 2 else "ship")
    first = "/?verdict=ship&limit=2&suite=&status="
    assert re.findall(r"run-\d", words(server, first)) == ["run-6", "run-4"]
    assert re.findall(r"run-\d", words(server, follow(server, first, "next"))) == ["run-2", "run-0"]
    assert "No run matches" in words(server, "/?label=none")


def test_every_regressed_case_can_be_reached(server):
    add_run(server.store, "old", [a_trial(f"case-{number}") for number in range(60)])
    add_run(server.store, "new", [a_trial(f"case-{number}", fault="wrong") for number in range(60)], day=1)
    path, seen = "/compare?baseline=old&candidate=new", []
    while path:
        seen += re.findall(r"(case-\d+) 100.0% → 0.0%", words(server, path))
        path = follow(server, path, "next")
    assert len(seen) == len(set(seen)) == 60


def test_a_case_opens_at_its_worst_trial(server):
    add_run(server.store, "run", [a_trial(), a_trial(repeat=1, fault="wrong"), a_trial(repeat=2)])
    assert re.search("repeat 1 .* Why it failed .* wrong", words(server, "/runs/run/trial?case=c"))
    assert "repeat 2" in words(server, "/runs/run/trial?case=c&repeat=2")


def test_the_state_diff_and_the_needles_link(server):
    change = Change(
        "orders", "A1", {"kept": 1, "total": 40, "paid": 1}, {"kept": 1, "total": "40", "paid": True}
    )
    needle = Score("needles[x]", "correctness", "failed", 0, "lost", {"link": "not_said"})
    add_run(server.store, "run", [a_trial(trace=Trace("?", world=WorldRecord((change,))), scores=[needle])])
    shown = words(server, "/runs/run/trial?case=c")
    assert 'orders[A1] changed total 40 → "40" paid 1 → true' in shown
    assert "Asked → Retrieved → Not said" in shown


def test_plots_mark_a_changed_golden_and_leave_out_unknown_costs(server):
    for day, (golden, cost) in enumerate([("a", 1), ("a", None), ("b", 2), ("b", 3)]):
        trials = [a_trial(trace=Trace("Hello", cost_usd=cost))]
        add_run(server.store, f"run-{day}", trials, day=day, golden=golden, label=f"v{day}")
    add_run(server.store, "unpriced", [a_trial()], day=4, golden="b", label="v4")
    costs = plotted(server, "/trends")["cost_usd"]
    assert [point["y"] for point in costs] == [1, None, 2, 3, None]
    assert [point["edited"] for point in costs] == [False, False, True, False, False]
    assert {point["x"]: point["marked"] for point in plotted(server, "/leaderboard")["frontier"]} == {
        2: True,
        3: False,
    }


@pytest.mark.parametrize(
    "path",
    [
        "/runs/none",
        "/runs/run/trial?case=none",
        "/runs/run/trial?case=c&repeat=99999999999999999999",
        "/runs/run/body?case=c&repeat=0&event=5",
        "/runs/run/trials?after=x",
        "/compare?baseline=none&candidate=run",
        "/trends?last=0",
        "/static/none.js",
    ],
)
def test_a_wrong_address_gets_a_page_that_says_so(server, path):
    add_run(server.store, "run", [a_trial()])
    answer = server.http.get(path)
    assert answer.status_code in (404, 422) and 'role="alert"' in answer.text
