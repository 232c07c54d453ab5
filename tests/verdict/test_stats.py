import itertools
import math
import random

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx
from scipy import stats

from seatrial.stats.intervals import (
    Z95,
    cases_needed,
    detectable_drop,
    effective_size,
    percentile,
    repeats_needed,
    standard_error,
    wilson,
)
from seatrial.stats.measures import pass_at_k, pass_hat_k
from seatrial.stats.paired import Differences, holm, welch_and_cohen
from seatrial.stats.sequential import first_sure_drop

counts = st.integers(0, 40)


def changes(losses, gains, same):
    return Differences(np.array([-1.0] * losses + [1.0] * gains + [0.0] * same))


@given(counts, st.integers(1, 40))
def test_wilson_agrees_with_scipy(passes, fails):
    expected = stats.binomtest(passes, passes + fails).proportion_ci(method="wilson")
    assert wilson(passes, passes + fails) == approx(tuple(expected), abs=1e-12)


@given(st.lists(st.floats(0, 1e6), min_size=1), st.floats(0, 1))
def test_percentiles_agree_with_numpy(values, share):
    assert percentile(sorted(values), share) == approx(np.quantile(values, share), abs=1e-6)


@given(counts, st.integers(1, 40), counts)
def test_passes_and_failures_get_the_exact_test(losses, gains, same):
    assert changes(losses, gains, same).p_value == approx(stats.binomtest(gains, gains + losses).pvalue)


@pytest.mark.parametrize("n", [3, 10, 500])
def test_continuous_values_agree_with_scipy(n):
    rng = np.random.default_rng(n)
    old, new = rng.normal(5, 1, n), rng.normal(5.3, 3, n)
    diff, paired = Differences(new - old, limit=None), stats.ttest_rel(new, old)
    assert diff.p_value == approx(paired.pvalue)
    assert (diff.lower(0.025), diff.upper(0.025)) == approx(tuple(paired.confidence_interval()))
    assert welch_and_cohen(old, new)[0] == approx(stats.ttest_ind(old, new, equal_var=False).pvalue)


@given(counts, counts, st.integers(1, 200))
def test_the_bound_is_where_tangos_score_statistic_reaches_z(losses, gains, same):
    n, bound = losses + gains + same, changes(losses, gains, same).lower(0.025)
    b = -gains - losses + (2 * n - gains + losses) * bound
    lost = (math.sqrt(b * b + 8 * n * losses * bound * (1 - bound)) - b) / (4 * n)
    z = (gains - losses - n * bound) / math.sqrt(n * (2 * lost + bound * (1 - bound)))
    assert z == approx(Z95, rel=1e-4)


@pytest.mark.parametrize(
    ("n", "lose", "gain"), [(10, 0.2, 0), (20, 0.08, 0.03), (40, 0.05, 0), (15, 0.3, 0.3)]
)
def test_the_interval_covers_at_small_sizes(n, lose, gain):
    covered = 0
    for losses, gains in itertools.product(range(n + 1), range(n + 1 if gain else 1)):
        if (same := n - losses - gains) >= 0:
            diff = changes(losses, gains, same)
            chance = stats.multinomial.pmf([losses, gains, same], n, [lose, gain, 1 - lose - gain])
            covered += chance * (diff.lower(0.025) <= gain - lose <= diff.upper(0.025))
    assert covered >= 0.94


@given(st.lists(st.floats(-1, 1), min_size=1, max_size=30))
def test_an_interval_has_width_holds_the_mean_and_mirrors(values):
    diff, mirrored = (Differences(sign * np.array(values)) for sign in (1, -1))
    low, high = diff.lower(0.025), diff.upper(0.025)
    assert low <= diff.mean <= high
    assert high - low > 0.1
    assert mirrored.upper(0.025) == approx(-low)
    assert 0 < diff.p_value <= 1


def test_copies_in_a_group_add_no_evidence():
    values = np.random.default_rng(0).uniform(-0.6, 0.5, 30)
    groups = np.repeat(range(30), 5).tolist()
    copied = Differences(np.repeat(values, 5), groups=groups)
    assert copied.p_value == approx(Differences(values).p_value)
    assert standard_error(copied.values.tolist(), groups) == approx(stats.sem(values))
    assert copied.lower(0.025) == approx(Differences(values).lower(0.025), abs=0.02)
    assert effective_size([1.0] * 150, groups) == 30


def test_holm():
    assert holm([0.01, 0.04, 0.03, 0.5]) == approx([0.04, 0.09, 0.09, 0.5])


@given(st.lists(st.booleans(), min_size=1, max_size=7))
def test_pass_k_is_the_share_of_draws(attempts):
    tally = {(sum(attempts), len(attempts)): 1}
    for k in range(1, len(attempts) + 1):
        draws = list(itertools.combinations(attempts, k))
        assert pass_hat_k(tally)[k] == approx(sum(map(all, draws)) / len(draws))
        assert pass_at_k(tally)[k] == approx(sum(map(any, draws)) / len(draws))


def test_looking_after_every_case_keeps_the_error_rate():
    rng = random.Random(0)
    alarms = [first_sure_drop(rng.choices([-1, 1], k=200), 0.05, 0) for _ in range(2000)]
    assert 0 < sum(map(bool, alarms)) <= 100


@pytest.mark.parametrize(("n", "noise"), [(30, 0), (100, 0.06), (200, 0.14)])
def test_the_detectable_drop_is_detected_four_times_in_five(n, noise):
    drop = detectable_drop(n, noise)
    draws = np.random.default_rng(n).multinomial(n, [noise / 2 + drop, noise / 2, 1 - noise - drop], 1000)
    found = sum(
        losses > gains and changes(losses, gains, same).p_value <= 0.1 for losses, gains, same in draws
    )
    assert 720 <= found <= 880
    assert cases_needed(drop, noise) == approx(n)
    assert repeats_needed(drop * 1.0001, n, noise) == approx(1 if noise else 0, abs=0.01)
