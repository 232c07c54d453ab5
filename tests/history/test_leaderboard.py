import csv
import json
import random

import numpy as np
import pytest
from msgspec.structs import replace

from seatrial.core.case import CaseInfo
from seatrial.core.run import AgentInfo
from seatrial.history.leaderboard.ranking import leaderboard, significant_wins
from seatrial.history.leaderboard.report import Unranked
from tests.history.runs import outcomes, passing, save


def entry(name, marks, cost=None, **more):
    return outcomes(marks, name, **{"label": name, "each": {"cost_usd": cost}} | more)


def test_entries_that_the_evidence_cannot_separate_are_tied():
    board = leaderboard([entry("weak", passing(40)), entry("good", passing(80)), entry("best", passing(82))])
    assert [(each.name, each.rank, each.worst_rank, each.tied_with) for each in board.entries] == [
        ("bot best", 1, 2, ("good",)),
        ("bot good", 1, 2, ("best",)),
        ("bot weak", 3, 3, ()),
    ]


def test_a_clean_sweep_of_few_cases_or_few_groups_is_a_tie():
    assert leaderboard([entry("a", "1111"), entry("b", "0000")]).entries[1].rank == 1
    runs = [entry("a", passing(100)), entry("b", passing(0))]
    grouped = tuple(replace(case, group=str(number % 4)) for number, case in enumerate(runs[0].cases))
    assert leaderboard(runs).entries[1].rank == 2
    assert leaderboard(replace(run, cases=grouped) for run in runs).entries[1].rank == 1


def test_accuracy_per_dollar_needs_a_known_cost():
    costs = [(90, 0.5), (80, None), (70, 0.6), (60, 0.1), (10, 0.0)]
    entries = leaderboard(entry(str(count), passing(count), cost) for count, cost in costs).entries
    assert [each.accuracy_per_dollar for each in entries] == pytest.approx([1.8, None, 0.7 / 0.6, 6, None])
    assert [each.frontier for each in entries] == [True, None, False, True, True]


def test_a_run_cannot_lead_by_erroring_or_by_meeting_other_cases():
    board = leaderboard(
        [
            entry("honest", passing(50)),
            entry("outage", "1" * 50 + "e" * 50),
            entry("stale", passing(100), edited=range(20)),
            entry("extra", passing(40) + "1" * 100),
        ]
    )
    assert [(each.run, each.pass_rate) for each in board.entries] == [("honest", 0.5), ("extra", 0.4)]
    assert board.unranked == (Unranked("bot outage", "outage", 50), Unranked("bot stale", "stale", 80))
    assert leaderboard([entry("outage", "ee")]).entries == ()


def test_errors_win_no_place():
    repeated = {"repeats": 2}
    board = leaderboard(
        [entry("honest", ["11"] * 80 + ["10"] * 20, **repeated), entry("shy", ["1e"] * 100, **repeated)]
    )
    assert [(each.run, each.rank, each.least_pass_rate) for each in board.entries] == [
        ("honest", 1, 0.9),
        ("shy", 2, 0.5),
    ]


def test_an_odd_run_leaves_the_boards_cases_and_nameless_imports_each_enter(project):
    def nameless(id, marks, day):
        return outcomes(marks, id, day=day, agent=AgentInfo("support", "imported", entry=f"{id}.json"))

    save(nameless("a", passing(50), 0), nameless("b", passing(70), 1), nameless("small", "1" * 10, 2))
    board = project.json("leaderboard")
    assert (board["cases"], [each["name"] for each in board["entries"]]) == (100, ["b.json", "a.json"])
    assert [each["run"] for each in board["unranked"]] == ["small"]
    save(nameless("large", "1" * 300, 3))
    assert [each["run"] for each in project.json("leaderboard")["entries"]] == ["large", "b", "a"]


@pytest.mark.parametrize("label", ["main", None])
def test_a_small_run_does_not_take_its_entrys_place(project, label):
    save(outcomes(passing(50), "other", label="v1"), outcomes(passing(60), "old", label=label, day=1))
    save(outcomes(passing(90), "full", label=label, day=2))
    save(*(outcomes("1" * 10, f"small{day}", label=label, day=day) for day in (3, 4)))
    board = project.json("leaderboard")
    assert ([each["run"] for each in board["entries"]], board["unranked"]) == (["full", "other"], [])


def test_equal_agents_are_seldom_told_apart():
    generator = np.random.default_rng(random.Random(3).getrandbits(32))
    cases = [CaseInfo(str(number), "") for number in range(100)]
    boards = (generator.random((6, 100)) < generator.random(100) for _ in range(300))
    assert sum(significant_wins(rates.astype(float), cases).any() for rates in boards) <= 15


def test_an_entry_has_its_pass_rate_with_wilsons_interval():
    [only] = leaderboard([entry("a", passing(50))]).entries
    assert [only.pass_rate, only.ci_low, only.ci_high] == pytest.approx([0.5, 0.40383, 0.59617], abs=1e-5)


def test_swe_bench_gives_the_published_scores_and_the_exact_tests_ties(public_data):
    folder = public_data / "swe-bench-verified"
    rows = map(json.loads, (folder / "responses.jsonl").read_text().splitlines())
    marks = {row["subject_id"]: [str(mark) for _, mark in sorted(row["responses"].items())] for row in rows}
    board = {each.run: each for each in leaderboard(entry(*item) for item in marks.items()).entries}
    for name, expected in json.loads((folder / "expected.json").read_text()).items():
        assert board[name].pass_rate * 100 == pytest.approx(expected["percent"])
        assert [board[name].ci_low, board[name].ci_high] == pytest.approx(expected["wilson95"])
    pairs = list(csv.DictReader((folder / "expected_pairs.csv").read_text().splitlines()))
    for pair in pairs:
        tied, exact_p = pair["b"] in board[pair["a"]].tied_with, float(pair["mcnemar_exact_p"])
        assert exact_p > 1e-6 if tied else exact_p < 0.001


def test_the_command_takes_the_newest_whole_run_of_each_label(project):
    save(
        entry("old", passing(99), label="v1"),
        entry("new", passing(50), 0.25, label="v1", day=1),
        entry("part", passing(99), label="v1", day=2, partial=True),
        entry("second", passing(90), label="[red]v2"),
    )
    assert [each["run"] for each in project.json("leaderboard")["entries"]] == ["second", "new"]
    chosen = project.json("leaderboard", "--run", "v1", "--run", "old")
    assert [each["run"] for each in chosen["entries"]] == ["old", "new"]
    shown = project.seatrial("leaderboard", "support", exit_code=0).stdout
    assert "[red]v2" in shown and "* $0.25" in shown
    assert "Did you mean 'support'" in project.seatrial("leaderboard", "suport", exit_code=2).stderr
