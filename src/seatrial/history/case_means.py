"""Reduce each run to one mean per case, so that many runs fit in memory and can be aligned."""

from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import NDArray

from seatrial.analysis.metrics import trial_values
from seatrial.analysis.pairing import means_by_place
from seatrial.analysis.trials import split_extra
from seatrial.core.run import RunResults
from seatrial.core.score import Result

Floats = NDArray[np.float64]
Reading = Callable[[Sequence[Result]], Sequence[float | None]]
"""A function that returns one value for each trial, or None where the trial has none."""


def reading_of(metric: str) -> Reading:
    return lambda results: trial_values(results, metric)


class CaseMeans:
    """Assigns each version of each case a column, which is the same in every run."""

    def __init__(self) -> None:
        self._columns: dict[tuple[str, str], int] = {}

    def of(self, results: RunResults, readings: Sequence[Reading]) -> tuple[NDArray[np.intp], list[Floats]]:
        """Return each case's column, and a row of the cases' means for each reading. NaN means unknown."""
        known = self._columns
        columns = [known.setdefault((case.id, case.digest), len(known)) for case in results.cases]
        place = {case.id: index for index, case in enumerate(results.cases)}
        regular, _ = split_extra(results)
        places = np.array([place[result.case] for result in regular], dtype=np.intp)
        means = [means_by_place(places, reading(regular), len(columns)) for reading in readings]
        return np.array(columns, dtype=np.intp), means

    def aligned(self, columns: NDArray[np.intp], means: Floats, wanted: NDArray[np.intp]) -> Floats:
        """Rearrange a row from `of` into the columns `wanted`, which are another run's cases."""
        spread = np.full(len(self._columns), np.nan)
        spread[columns] = means
        row: Floats = spread.take(wanted)
        return row
