"""Searching runs and trials, by the API and on the pages."""

import html
import re
from datetime import UTC, datetime, timedelta

import pytest
from msgspec.structs import replace

from seatrial.core.case import CaseInfo
from seatrial.core.run import AgentInfo, Plan, Run
from seatrial.core.trace import Trace
from seatrial.history import search
from seatrial.scoring.scores import decided
from tests.pages.stored import a_trial
from tests.server.serving import serving

CASES = [
    CaseInfo(f"c{n}", "", tags=("odd",) * (n % 2), difficulty="hard" if n < 2 else None) for n in range(12)
]


def trial_of(number, repeat=0, good=False):
    trace = Trace("x" * 3000 + " Größe" if number == 5 else f"answer {number}", latency_ms=number or None)
    score = decided("contains[refund]", "no refund" if number in (1, 2, 10) and not good else None)
    if number == 3 and not good:
        score = decided("forbidden_calls[erase]", "called erase", "safety")
    return a_trial(f"c{number}", trace, repeat=repeat, scores=[score])


def fill(store):
    """`older` is as earlier versions stored it, with no names of checks in its results."""
    own = [trial_of(number) for number in range(12)]
    for day, (id, label, agent, trials, fields) in enumerate(
        [
            ("good", "main", "bot", [trial_of(number, good=True) for number in range(12)], {}),
            (
                "older",
                "v10",
                "rival",
                [replace(each, result=replace(each.result, checks=())) for each in own[:4]],
                {},
            ),
            (
                "new",
                "feature/Straße",
                "bot",
                [*own, trial_of(1, 1), trial_of(1, 2)],
                {"baseline": "good", "plan": Plan(1)},
            ),
        ]
    ):
        started = datetime(2026, 1, 1, 23, tzinfo=UTC) + timedelta(day)
        info = AgentInfo(agent, "python", entry=f"{id}.py:run")
        store.import_run(Run(id, "s", info, started, 12, "finished", label=label, **fields), CASES, trials)


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with serving(store=tmp_path_factory.mktemp("store")) as served:
        fill(served.store)
        yield served


@pytest.fixture(autouse=True)
def _may_pause_after_any_run(monkeypatch):
    monkeypatch.setattr(search, "LEAST_RUNS", 1)


def everything(server, path, limit=2):
    items, after = [], ""
    while after is not None:
        page = (
            server.http.get(f"/api{path}&limit={limit}{after and '&after='}{after}").raise_for_status().json()
        )
        items, after = items + page["items"], page["next"]
    return items


@pytest.mark.parametrize(
    ("query", "cases"),
    [
        ("status=failed", "1 2 3 10 1 1"),
        ("status=failed&extra=false&tag=&search=", "1 2 3 10"),
        ("extra=true", "1 1"),
        ("cause=1&extra=false", "1 2 10"),
        ("cause=ERASE", "3"),
        ("check=forbidden_calls", "3"),
        ("check=contains[refund]&tag=odd", "1 1 1"),
        ("dimension=safety", "3"),
        ("difficulty=hard&extra=false", "0 1"),
        ("search=GRÖSSE", "5"),
        ("search=refund c1&extra=false", "1 10"),
        ('search="answer 2"', "2"),
        ("search=%25", ""),
        ("reason=safety_violation", "3"),
        ("change=regressed&extra=false&sort=-case", "10 3 2 1"),
        ("change=added&baseline=good", ""),
        ("difficulty=hard&extra=false&sort=latency", "1 0"),
        ("sort=-latency&status=passed", "11 9 8 7 6 5 4 0"),
    ],
)
def test_the_api_and_the_page_find_the_same_trials(server, query, cases):
    wanted, path = [f"c{number}" for number in cases.split()], f"/runs/new/trials?{query}"
    assert [each["result"]["case"] for each in everything(server, path)] == wanted
    assert re.findall(r"trial\?case=(\w+)", server.http.get(path).raise_for_status().text) == wanted


@pytest.mark.parametrize(
    ("query", "ids"),
    [
        ("search=", "new older good"),
        ("search=STRASSE", "new"),
        ("search=older.py rival", "older"),
        ("agent=bot&sort=started", "good new"),
        ("sort=pass_rate", "older new good"),
        ("sort=-name", "older good new"),
        ("sort=-agent", "older new good"),
        ("since=2026-01-02&until=2026-01-02", "older"),
        ("since=2026-01-02T00:00%2B02:00&until=2026-01-02T23:59+02:00", "good"),
        ("check=forbidden_calls", "new older"),
        ("cause=erase&agent=rival", "older"),
        ("tag=none", ""),
    ],
)
def test_the_api_and_the_page_find_the_same_runs(server, query, ids, monkeypatch):
    monkeypatch.setattr(search, "SECONDS_TO_SEARCH", 600)
    listed = re.findall(r'class="name">\s*<a href="/runs/(\w+)"', server.http.get(f"/?{query}").text)
    assert listed == ids.split()
    monkeypatch.setattr(search, "SECONDS_TO_SEARCH", 0)
    assert [each["run"]["id"] for each in everything(server, f"/runs?{query}")] == ids.split()


@pytest.mark.parametrize("seconds", [0, 600])
@pytest.mark.parametrize("limit", [1, 2, 3, 50])
def test_a_search_of_many_runs_misses_nothing_wherever_it_pauses(server, monkeypatch, seconds, limit):
    monkeypatch.setattr(search, "SECONDS_TO_SEARCH", seconds)
    found = everything(server, "/trials?check=contains&extra=false", limit)
    assert [f"{each['run']['id']} {each['trial']['result']['case']}" for each in found] == [
        *("new c1", "new c2", "new c10", "older c1", "older c2")
    ]
    assert len(everything(server, "/trials?agent=rival&until=2026-01-02", limit)) == 4


def test_extra_trials_are_marked_and_counted_apart(server):
    page = html.unescape(server.http.get("/runs/new/trials?status=failed").text)
    assert page.count("extra trial, repeat") == 2
    assert "4 of the suite's own" in page and "2 extra" in page


@pytest.mark.parametrize(
    "path",
    [
        "/runs/new/trials?cause=9",
        "/runs/new/trials?sort=nothing",
        "/runs/new/trials?sort=case&after=999",
        "/runs/good/trials?change=regressed",
        "/runs?since=yesterday",
        "/runs?until=0001-01-01T00:00%2B09:00",
        "/runs?search=a b c d e f g h i j k",
        "/trials?after=x",
    ],
)
def test_a_bad_search_is_refused(server, path):
    assert server.http.get(f"/api{path}").status_code in (404, 422)
