"""Student's t distribution."""

from scipy import special


def t_cdf(t: float, df: float) -> float:
    return float(special.stdtr(df, t))


def t_quantile(p: float, df: float) -> float:
    return float(special.stdtrit(df, p))
