"""A run's running totals, kept beside its trials so that lists need not read them."""

import math
from collections.abc import Iterable

from seatrial.core.base import Record
from seatrial.core.run import Run
from seatrial.core.score import Result


class Totals(Record, frozen=True):
    """As in a summary, reruns of cases that got worse count only towards the cost."""

    total: int = 0
    passed: int = 0
    failed: int = 0
    errored: int = 0
    reruns: int = 0
    priced: int = 0
    """Trials whose cost is known."""
    known_cost_usd: float = 0

    @property
    def pass_rate(self) -> float | None:
        """The share of trials that passed, of those that gave evidence."""
        scored = self.passed + self.failed
        return self.passed / scored if scored else None

    @property
    def cost_usd(self) -> float | None:
        """Of all trials together; None unless each one's is known."""
        return self.known_cost_usd if self.total and self.priced == self.total + self.reruns else None

    def plus(self, run: Run, results: Iterable[Result], sign: int = 1) -> "Totals":
        counts = {"passed": self.passed, "failed": self.failed, "errored": self.errored}
        reruns, priced, cost = self.reruns, self.priced, self.known_cost_usd
        first_rerun = run.plan.max_repeats if run.plan else math.inf
        for result in results:
            if result.repeat < first_rerun:
                counts[result.status] += sign
            else:
                reruns += sign
            if result.cost_usd is not None and math.isfinite(cost + result.cost_usd):
                priced += sign
                cost += sign * result.cost_usd
        return Totals(total=sum(counts.values()), reruns=reruns, priced=priced, known_cost_usd=cost, **counts)
