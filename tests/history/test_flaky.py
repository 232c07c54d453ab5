import pytest
from msgspec.structs import replace

from seatrial.core.errors import InputError
from seatrial.core.score import Result, Score, Trial
from seatrial.core.trace import Trace
from seatrial.history.flaky import (
    examine,
    find_flaky,
    list_quarantine,
    quarantine_flaky,
    release_from_quarantine,
)
from seatrial.store import quarantine
from seatrial.store.store import open_store
from tests.history.runs import outcomes, save


def report_on(results, **options):
    def trials_of(case):
        return [Trial(each, Trace(), (), "") for each in results.results if each.case == case]

    return find_flaky(results, trials_of, **options)


def test_flaky_means_under_eighty_percent_whichever_way_errors_had_gone():
    marks = ["11111", "11110", "00001", "1111e", "11100", "11000", "1100e", "1110e", "eeeee", "10"]
    report = report_on(outcomes(marks), quarantined={"c1", "c4"})
    assert [each.case for each in report.flaky] == ["c4", "c5", "c6"]
    assert report.unsettled == ("c7", "c8", "c9")
    assert report.steady_in_quarantine == ("c1",)


def test_unsafe_and_critical_cases_are_never_quarantined():
    results = outcomes(["11100", "11100"])
    results.results[4] = replace(results.results[4], failed=("safety",))
    report = report_on(replace(results, cases=(results.cases[0], replace(results.cases[1], critical=True))))
    assert (report.flaky, report.unsafe, [each.case for each in report.critical]) == ((), ("c0",), ["c1"])


@pytest.mark.parametrize(
    ("trace", "check", "cause"),
    [
        (Trace(ending="timeout"), "contains[yes]", "timeout"),
        (Trace(ending="crashed"), "contains[yes]", "crash"),
        (Trace("yes"), "max_latency_ms", "limit"),
        (Trace("yes"), "calls", "calls"),
        (Trace("sure"), "contains[yes]", "answer"),
        (Trace("yes"), "scorers[mine]", "scoring"),
        (Trace("sure"), "scorers[mine]", "unknown"),
    ],
)
def test_the_suggestion_follows_from_how_the_trials_differ(trace, check, cause):
    passed = Trial(Result("c0", 0, "passed"), Trace("yes"), (), "")
    failed = Trial(Result("c0", 3, "failed", "why"), trace, (Score(check, "correctness", "failed", 0),), "")
    [finding] = find_flaky(outcomes(["11100"]), lambda _: [passed] * 3 + [failed] * 2).flaky
    assert (finding.cause, finding.example) == (cause, "why")


def test_a_quarantine_belongs_to_one_team_suite_agent_and_version_of_the_case():
    run = outcomes(["11100", "11111"])
    save(run)
    with open_store() as store, open_store(team="other") as other:
        assert examine(store, "run").flaky and not quarantine.entries(store.db)
        quarantine_flaky(store, store.find_run("run"), "ann")
        assert quarantine.quarantined_ids(store.db, run) == {"c0"}
        assert not quarantine.quarantined_ids(other.db, run)
        for differing in ({"suite": "sales"}, {"agent": "rival"}, {"edited": [0]}):
            assert not quarantine.quarantined_ids(store.db, outcomes("11", **differing))


def test_a_release_is_exact_or_refused():
    save(
        outcomes(["11100", "11100"], "one"),
        outcomes(["11100"], "two", suite="sales"),
        outcomes("10", "short"),
    )
    with open_store() as store:
        quarantine_flaky(store, store.find_run("one"), "ann")
        quarantine_flaky(store, store.find_run("two"), "ann")
        with pytest.raises(InputError, match="fewer than 5"):
            examine(store, "short")
        with pytest.raises(InputError, match="--suite"):
            release_from_quarantine(store.db, ["c0"], None, None)
        with pytest.raises(InputError, match="'c9' is not in quarantine"):
            release_from_quarantine(store.db, ["c1", "c9"], None, None)
        release_from_quarantine(store.db, ["c0"], "support", None)
        left = [(each.suite, each.finding.case) for each in quarantine.entries(store.db)]
        assert left == [("sales", "c0"), ("support", "c1")]


def test_a_flaky_case_blocks_until_quarantined_and_again_once_released(project):
    project.write("agent.py", "def run(task):\n    return task.tools.call(task.input, {})\n")
    project.write(
        "coin.py",
        "import itertools\nflips = itertools.cycle(['no', 'yes'])\ndef flip():\n    return next(flips)\n",
    )
    project.write(
        "suite.yaml",
        """
        name: support
        owner: payments
        agent: agent.py:run
        tools: {flip: {function: "coin.py:flip"}, steady: {returns: "yes"}}
        expect: {contains: ["yes"]}
        cases:
          - {id: "[red]coin", input: flip}
          - {id: steady, input: steady}
        """,
    )
    run = project.json("run", "suite.yaml", exit_code=1)["run"]
    shown = project.seatrial("flaky", "suite.yaml", exit_code=0).stdout
    assert all(text in shown for text in ("For payments", "[red]coin", "2 of 5", "update the golden answer"))
    assert [each["finding"]["case"] for each in project.json("quarantine")] == ["[red]coin"]
    assert "quarantin" in project.seatrial("gate", run, exit_code=0).stdout
    project.seatrial("quarantine", "release", "--all", "--suite", "suite.yaml", exit_code=0)
    project.seatrial("gate", run, exit_code=1)


def test_one_case_is_quarantined_by_name_with_its_reason_until_it_is_edited(project, monkeypatch):
    monkeypatch.setenv("USER", "ann")
    marks = ["10101", "01010", "11111"]
    save(outcomes(marks, "five"))
    assert "is not flaky" in project.seatrial("quarantine", "add", "c2", "--run", "five", exit_code=2).stderr
    [entry] = project.json("quarantine", "add", "c1", "--run", "five", "--reason", "The mock is random.")
    assert (entry["finding"]["case"], entry["by"], entry["reason"]) == ("c1", "ann", "The mock is random.")
    save(outcomes(marks, "later", edited=[1], day=1))
    with open_store() as store:
        assert [(each.finding.case, each.lapsed) for each in list_quarantine(store)] == [("c1", True)]
