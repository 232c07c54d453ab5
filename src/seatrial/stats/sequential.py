"""A test that may be read after every observation (Waudby-Smith and Ramdas, arXiv:2010.09686)."""

from collections.abc import Iterable

# One bettor suits noisy differences and the other clean ones. They share the starting capital.
_STAKES = (0.55, 0.8)


def first_sure_drop(differences: Iterable[float], alpha: float, at_least: float) -> int | None:
    """After how many differences, each within -1 to 1, a drop is first shown and averages `at_least`.

    Bets on a drop do not gain on average if there is none, so by Ville's inequality the capital ever
    grows 1/alpha times with a chance of at most alpha.
    """
    capitals = [1 / len(_STAKES)] * len(_STAKES)
    total = 0.0
    for seen, difference in enumerate(differences, 1):
        if difference:
            total += difference
            capitals = [
                held * (1 - stake * difference) for held, stake in zip(capitals, _STAKES, strict=True)
            ]
            if sum(capitals) >= 1 / alpha and total <= -at_least * seen:
                return seen
    return None
