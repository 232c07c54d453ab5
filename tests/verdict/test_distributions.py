import subprocess
import sys

from hypothesis import given
from hypothesis import strategies as st
from pytest import approx
from scipy import stats

from seatrial.stats.agreement import chance_of_shift, spearman
from seatrial.stats.distributions import fair_coin_cdf, hypergeometric_cdf, t_cdf, t_quantile

freedoms = st.integers(1, 30) | st.floats(1, 1e6)
sizes = st.integers(0, 30) | st.integers(0, 100_000)
scores = st.lists(st.integers(1, 5), min_size=20, max_size=60)


def near(expected):
    return approx(expected, rel=1e-7, abs=1e-250)


@given(st.floats(-8, 8) | st.floats(-1e14, 1e14), freedoms)
def test_t_tails(t, df):
    assert t_cdf(t, df) == near(stats.t.cdf(t, df))


@given(st.floats(1e-6, 0.4) | st.floats(0.6, 1 - 1e-6), freedoms)
def test_t_quantiles(p, df):
    assert t_quantile(p, df) == near(stats.t.ppf(p, df))


@given(sizes, st.integers(0, 500))
def test_fair_coins(heads, lead):
    assert fair_coin_cdf(heads, 2 * heads + lead) == near(stats.binom.cdf(heads, 2 * heads + lead, 0.5))


@given(st.tuples(*[st.integers(0, 300)] * 4))
def test_fishers_test(cells):
    a, b, c, d = cells
    expected = stats.fisher_exact([[a, b], [c, d]], alternative="less").pvalue
    assert hypergeometric_cdf(a, a + b, a + c, sum(cells)) == near(expected)


@given(scores, scores)
def test_rank_tests(before, after):
    varied = len({*before, *after}) > 1
    assert chance_of_shift(before, after) == approx(stats.mannwhitneyu(before, after).pvalue if varied else 1)
    if len({*before[:20]}) > 1 < len({*after[:20]}):
        assert spearman(before[:20], after[:20]) == approx(stats.spearmanr(before[:20], after[:20])[0])


def test_no_analysis_loads_scipy():
    code = "import sys; from seatrial.analysis import calibration, compare, trend; sys.exit('scipy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
