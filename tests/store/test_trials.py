from concurrent.futures import ThreadPoolExecutor

import pytest
from msgspec.structs import replace

from seatrial.core.case import Case, CaseInfo
from seatrial.core.errors import InputError, PlatformError
from seatrial.core.expect import Expect
from seatrial.core.judge import Judge
from seatrial.core.run import Plan
from seatrial.core.suite import Suite
from seatrial.store.runs import Totals
from tests.store.records import a_run, a_trial, add_scores, infos

RUN = "run-1"


@pytest.fixture
def store(store):
    store.create_run(a_run(verdict="ship"), infos("a", "b"), None)
    return store


def packs(tmp_path):
    return sorted((tmp_path / "store").glob("artifacts/*/traces/*/*"))


def test_trials_come_back_whole_and_results_in_the_order_of_the_suite(store):
    trials = [a_trial("b", 0, "failed", output={"n": 2**70}), a_trial("a", 1), a_trial("a", 0, "errored")]
    store.add_trials(RUN, trials)
    assert list(store.trials(RUN)) == trials
    assert list(store.trials(RUN, case="a")) == [trials[2], trials[1]]
    assert list(store.trials(RUN, status="failed")) == [trials[0]]
    assert store.results(RUN).results == [trial.result for trial in reversed(trials)]
    assert store.results(RUN).cases == infos("a", "b")
    assert store.finished_trials(RUN) == {("a", 0), ("a", 1), ("b", 0)}


def test_a_second_copy_changes_neither_trials_nor_totals(store):
    first = a_trial("a", cost_usd=0.5)
    assert store.add_trials(RUN, [first, a_trial("a", status="failed")]) == 1
    assert store.add_trials(RUN, [a_trial("a", status="errored"), a_trial("b", cost_usd=0.25)]) == 1
    assert store.add_trials(RUN, []) == 0
    assert next(store.trials(RUN)) == first
    assert store.totals(RUN) == Totals(total=2, passed=2, priced=2, known_cost_usd=0.75)


def test_one_unknown_cost_makes_the_total_unknown(store):
    store.add_trials(RUN, [a_trial("a", cost_usd=0.5)])
    assert store.totals(RUN).cost_usd == 0.5
    store.add_trials(RUN, [a_trial("b")])
    assert store.totals(RUN).cost_usd is None


def test_a_figure_that_is_no_number_cannot_make_a_run_unreadable(store):
    store.add_trials(RUN, [a_trial("a", cost_usd=float("inf"))])
    with pytest.raises(PlatformError, match="malformed Result"):
        store.add_trials(RUN, [a_trial("b", dimensions={"correctness": float("nan")})])
    assert [result.cost_usd for result in store.results(RUN).results] == [None]
    assert store.list_runs()[0].totals.cost_usd is None


def test_reruns_count_only_towards_the_cost(store):
    store.update_run(a_run(plan=Plan(max_repeats=1)))
    store.add_trials(RUN, [a_trial("a", 0, cost_usd=1.0), a_trial("a", 1, "failed", cost_usd=1.0)])
    totals = store.totals(RUN)
    assert (totals.total, totals.reruns, totals.pass_rate, totals.cost_usd) == (1, 1, 1, 2)


def test_threads_that_write_the_same_trials_store_each_once(store):
    batches = [[a_trial("a", repeat) for repeat in range(start, start + 20)] for start in range(0, 200, 5)]
    with ThreadPoolExecutor(4) as pool:
        assert sum(pool.map(lambda batch: store.add_trials(RUN, batch), batches)) == 215
    assert store.totals(RUN).total == len(store.results(RUN).results) == 215


def test_streams_cross_pages_and_packs(store, tmp_path):
    trials = [a_trial("a", repeat, output=f"{repeat} " * 1000) for repeat in range(2100)]
    store.add_trials(RUN, trials)
    assert len(packs(tmp_path)) == 3
    assert list(store.trials(RUN)) == list(store.trials(RUN, case="a")) == trials
    assert list(store.outputs(RUN, case="a")) == [(trial.result, trial.trace.output) for trial in trials]


def test_short_outputs_need_no_trace_and_a_lost_or_damaged_one_is_explained(store, tmp_path):
    store.add_trials(RUN, [a_trial("a", output=None), a_trial("b", output="fine")])
    [pack] = packs(tmp_path)
    content = pack.read_bytes()
    for damaged in (content[:-9], content[:-1] + bytes([content[-1] ^ 1]), b""):
        pack.write_bytes(damaged)
        with pytest.raises(PlatformError, match="cannot be read"):
            list(store.trials(RUN))
    pack.unlink()
    with pytest.raises(PlatformError, match="SEATRIAL_ARTIFACTS"):
        list(store.trials(RUN))
    assert [output for _, output in store.outputs(RUN)] == [None, "fine"]


def test_awkward_text_is_kept(store):
    names = ["a\0b", "a\x010000b", "'; DROP TABLE runs; --", "%s ? :x\n", "é😀"]
    store.add_trials(RUN, [a_trial(name, output=name, reason=name) for name in names])
    assert store.finished_trials(RUN) == {(name, 0) for name in names}
    for name in names:
        add_scores(store, RUN, [a_trial(name, status="failed")])
        assert [(each.trace.output, each.result.status) for each in store.trials(RUN, name)] == [
            (name, "failed")
        ]
        store.create_run(a_run(f"../{name}", suite=name, agent=name, label=name), (), None)
        assert store.find_run(name, suite=name, agent=name).id == f"../{name}"


def test_half_a_surrogate_pair_is_spelt_out(store):
    store.add_trials(RUN, [a_trial("\udc80", output={"\ud83d": ["cut \ud83d"]}, reason="\ud83d")])
    [trial] = store.trials(RUN, case="\udc80")
    assert (trial.trace.output, trial.result.reason) == ({"\\ud83d": ["cut \\ud83d"]}, "\\ud83d")
    assert store.finished_trials(RUN) == {("\udc80", 0)}


def test_the_newest_scores_are_current_also_when_going_back(store):
    original = a_trial("a", output="kept")
    store.add_trials(RUN, [original, a_trial("b")])
    for scorer, status in [("second", "failed"), ("first", "passed"), ("second", "failed")]:
        rescored = a_trial("a", status=status, scorer=scorer, output="ignored")
        add_scores(store, RUN, [a_trial("a", status="errored"), rescored])
        assert list(store.trials(RUN, case="a", status=status)) == [replace(rescored, trace=original.trace)]
        assert store.results(RUN).results[0] == rescored.result
    assert store.totals(RUN) == Totals(total=2, passed=1, failed=1)
    assert store.find_run(RUN).verdict is None


def test_scores_of_a_trial_that_never_ran_are_refused(store):
    store.add_trials(RUN, [a_trial("a")])
    with pytest.raises(InputError, match="no repeat 3 of case 'a'"):
        add_scores(store, RUN, [a_trial("a", status="failed"), a_trial("a", 3)])
    assert store.totals(RUN).failed == 0


def test_a_rescoring_takes_effect_whole(store):
    store.add_trials(RUN, [a_trial("a"), a_trial("b")])
    before = store.results(RUN)
    suite = Suite("support", (Case("a", "Hi", Expect(equals=None)),))
    with store.rescoring(RUN, infos("a", "b", digest="v2"), suite) as add:
        for case in "ab":
            add([a_trial(case, status="failed")])
            assert (store.results(RUN), store.suite_of(RUN)) == (before, None)
    after = store.results(RUN)
    assert (after.cases, store.suite_of(RUN)) == (infos("a", "b", digest="v2"), suite)
    assert [result.status for result in after.results] == ["failed", "failed"]


def test_a_rescoring_that_skips_a_changed_case_changes_nothing(store):
    store.add_trials(RUN, [a_trial("a"), a_trial("b")])
    before = store.results(RUN)
    with (
        pytest.raises(InputError, match="'b' changed"),
        store.rescoring(RUN, infos("a", "b", digest="v2")) as add,
    ):
        add([a_trial("a", status="failed")])
    assert store.results(RUN) == before


def test_an_import_is_whole_or_absent(store, tmp_path):
    def trials(fail):
        yield from (a_trial("a", repeat) for repeat in range(600))
        assert [each.run.id for each in store.list_runs()] == [RUN]
        if fail:
            raise InputError("bad row")

    with pytest.raises(InputError, match="bad row"):
        store.import_run(a_run("imported"), infos("a"), trials(fail=True))
    assert not packs(tmp_path)
    store.import_run(a_run("imported"), infos("a"), trials(fail=False))
    with pytest.raises(InputError, match="already has"):
        store.import_run(a_run("imported"), infos("a"), [])
    assert store.totals(store.find_run("imported").id).total == 600


def test_many_runs_read_together_are_as_each_is_alone(store, monkeypatch):
    monkeypatch.setattr("seatrial.store.trials._TRIALS_AT_ONCE", 5)
    for size in range(7):
        cases = [f"c{number}" for number in range(size)]
        trials = [a_trial(case, latency_ms=size) for case in reversed(cases)]
        store.import_run(a_run(f"r{size}"), infos(*cases), trials)
    ids = ["r2", "r0", "r1", "r1", "r6", "r3", "r5", "r4"]
    assert list(store.results_of(ids)) == [store.results(id) for id in ids]
    with pytest.raises(InputError, match="No run has the id"):
        list(store.of_team("other").results_of(ids))


def test_the_judge_and_its_trials_are_read_without_the_rest(store):
    judge, cases = Judge(("openai:m",)), (CaseInfo("a\0", "v1", judge="j"), CaseInfo("b", "v1"))
    suite = Suite("support", (Case("b", "?"),), judge=judge)
    store.import_run(a_run("judged"), cases, [a_trial("b"), a_trial("a\0")], suite)
    assert (store.judge_of("judged"), list(store.judged_trials("judged"))) == (judge, [a_trial("a\0")])
