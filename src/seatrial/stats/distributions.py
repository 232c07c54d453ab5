"""Tail chances. SciPy has them, but importing it takes longer than most comparisons; the tests check against it."""

import math
from functools import lru_cache
from itertools import count
from statistics import NormalDist

normal_cdf, normal_quantile = NormalDist().cdf, NormalDist().inv_cdf


def t_cdf(t: float, df: float) -> float:
    tail = _incomplete_beta(df / 2, 0.5, df / (df + t * t), t * t / (df + t * t)) / 2
    return tail if t < 0 else 1 - tail


@lru_cache(maxsize=1024)
def t_quantile(p: float, df: float) -> float:
    """By Newton's method, which never overshoots from the normal quantile, as that is nearer to 0."""
    if p > 0.5:
        return -t_quantile(1 - p, df)
    peak = math.exp(-_log_beta(df / 2, 0.5)) / math.sqrt(df)
    t, step = normal_quantile(p), math.inf
    while step > 1e-9:
        step = (t_cdf(t, df) - p) / (peak * (1 + t * t / df) ** (-(df + 1) / 2))
        t -= step
    return t


def fair_coin_cdf(heads: int, tosses: int) -> float:
    return _incomplete_beta(tosses - heads, heads + 1, 0.5, 0.5) if heads < tosses else 1.0


def hypergeometric_cdf(seen: int, drawn: int, marked: int, total: int) -> float:
    """The chance that at most `seen` of the `drawn` are marked: the one-sided p-value of Fisher's test."""
    ways = _log_choose(total, drawn)
    return math.fsum(
        math.exp(_log_choose(marked, hits) + _log_choose(total - marked, drawn - hits) - ways)
        for hits in range(max(0, drawn + marked - total), min(seen, drawn, marked) + 1)
    )


def _log_choose(n: int, k: int) -> float:
    return math.lgamma(n + 1) - math.lgamma(k + 1) - math.lgamma(n - k + 1)


def _log_beta(a: float, b: float) -> float:
    return math.lgamma(a) + math.lgamma(b) - math.lgamma(a + b)


def _incomplete_beta(a: float, b: float, x: float, rest: float) -> float:
    """The regularised function, as a continued fraction by Lentz's method. `rest` is 1 - x, unrounded."""
    if x == 0:
        return 0.0
    if x * (b + 1) > rest * (a + 1):  # The fraction converges quickly only on the near side of the mean.
        return 1 - _incomplete_beta(b, a, rest, x)
    fraction, above, below = 1.0, 1.0, 0.0
    for step in count(1):
        m = step // 2
        term = x * (-(a + m) * (a + b + m) if step % 2 else m * (b - m)) / ((a + step - 1) * (a + step))
        above, below = 1 + term / above, 1 / (1 + term * below)
        fraction *= above * below
        if not abs(above * below - 1) > 1e-15:  # Written so that NaN ends it too.
            break
    return math.exp(a * math.log(x) + b * math.log(rest) - _log_beta(a, b)) / (a * fraction)
