"""Reduce each run to one mean a case, so that many runs fit in memory and can be aligned."""

from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import NDArray

from seatrial.analysis.metrics import trial_values
from seatrial.analysis.pairing import means_by_place
from seatrial.analysis.trials import split_reruns
from seatrial.core.run import RunResults
from seatrial.core.score import Result

Floats = NDArray[np.float64]
Reading = Callable[[Sequence[Result]], Sequence[float | None]]
"""One figure of each trial, or None where it has none."""


def reading_of(metric: str) -> Reading:
    return lambda results: trial_values(results, metric)


class CaseMeans:
    """Gives each version of each case a column, the same in every run."""

    def __init__(self) -> None:
        self._columns: dict[tuple[str, str], int] = {}

    def of(self, results: RunResults, readings: Sequence[Reading]) -> tuple[NDArray[np.intp], list[Floats]]:
        """The column of each case, and a row of their means for each reading. NaN is unknown."""
        known = self._columns
        columns = [known.setdefault((case.id, case.digest), len(known)) for case in results.cases]
        place = {case.id: index for index, case in enumerate(results.cases)}
        regular, _ = split_reruns(results)
        places = np.array([place[result.case] for result in regular], dtype=np.intp)
        means = [means_by_place(places, reading(regular), len(columns)) for reading in readings]
        return np.array(columns, dtype=np.intp), means

    def lined_up(self, columns: NDArray[np.intp], means: Floats, wanted: NDArray[np.intp]) -> Floats:
        """One row of `of`, for the cases of another run."""
        spread = np.full(len(self._columns), np.nan)
        spread[columns] = means
        return spread.take(wanted)
