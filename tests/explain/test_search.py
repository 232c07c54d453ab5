"""The search, on made-up changes."""

import random
import statistics

from tests.explain.simulated import Simulated, named

CASES = ["a", "b", "c"]


def change(causes, hunks=range(12), **keys):
    causes = {frozenset(edits): cases for edits, cases in causes}
    return Simulated(random.Random(0), list(hunks), causes, CASES, **{"rates": (0, 1)} | keys)


def test_noise_seldom_hides_a_culprit_and_blames_nothing():
    changes = [Simulated.seeded(seed) for seed in range(60)]
    found = [(each.guilty, each.search()) for each in changes]
    assert sum(named(searched) == guilty for guilty, searched in found) >= 57
    assert all(named(searched) <= guilty for guilty, searched in found)
    assert statistics.median(searched.trials for _, searched in found) <= 150


def test_a_flaky_agent_with_a_harmless_change_has_no_culprit():
    changes = [Simulated.seeded(seed, rates=(0.5, 0.5)) for seed in range(30)]
    assert not any(named(each.search()) for each in changes)


def test_two_edits_that_each_break_the_same_cases_are_two_causes():
    findings = change([({2}, CASES), ({9}, CASES)]).search().findings
    assert [each.edits for each in findings] == [{2}, {9}]


def test_what_a_culprit_needs_to_run_is_listed_apart():
    [finding] = change([({3}, CASES)], needs={3: 10, 5: 3, 0: 7}).search().findings
    assert (finding.edits, finding.needs) == ({3}, {10})


def test_a_mistake_inside_what_a_culprit_needs_is_named_with_it():
    made = change([({0, 5}, CASES)], hunks=[0, 1, 2, 3, 3, 3, 3, 3], needs={0: 3})
    [finding] = made.search().findings
    assert (finding.edits, finding.needs) == ({0, 5}, {3, 4, 6, 7})


def test_half_of_a_renaming_is_no_cause_though_it_fails_alone():
    made = change([({7}, CASES)])
    made.fails = lambda version, case: 7 in version or (1 in version) != (10 in version)
    assert named(made.search()) == {7}


def test_a_small_budget_gives_a_hunk_or_nothing_and_is_kept():
    made = change([({21}, ["a"])], hunks=[number // 16 for number in range(64)])
    for most, expected in ((10, set()), (36, set(range(16, 32))), (100, {21})):
        searched = made.search(most)
        assert named(searched) == expected and searched.trials <= most
        assert expected or "--max-trials" in searched.stopped


def test_a_case_that_fails_without_the_change_is_reported_beside_the_cause():
    searched = change([({4}, ["a"]), (set(), ["b"])]).search()
    assert (named(searched), searched.failing_anyway) == ({4}, ["b"])


def test_errors_are_no_evidence():
    made = change([({1}, CASES)])
    made.outcome = lambda version, case: "errored"
    searched = made.search()
    assert not searched.findings and "errored" in searched.stopped and searched.trials < 30
