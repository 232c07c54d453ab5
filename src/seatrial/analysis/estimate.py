"""Estimate a run's cost and duration from an earlier run."""

from collections.abc import Mapping, Sequence

from seatrial.analysis.metrics import LATENCY, mean
from seatrial.analysis.summary import known_values
from seatrial.core.base import Record
from seatrial.core.providers import ProviderSettings
from seatrial.core.score import Result
from seatrial.providers.limiter import SHARE


class Forecast(Record, frozen=True):
    usd: float
    seconds: float | None
    """None if no earlier trial was timed, or a limit on tokens applies and none were counted."""
    rate_limited: bool
    """Whether a provider's limit sets the duration, and not the concurrency."""

    @property
    def in_words(self) -> str:
        cost = f"cost ${self.usd:,.2f}"
        if self.seconds is None:
            return cost
        time = f"{self.seconds / 60:,.0f} min" if self.seconds >= 90 else f"{self.seconds:.0f} s"
        return f"{cost} and take {time}{', set by the rate limit' * self.rate_limited}"


def estimate(
    earlier: Sequence[Result],
    spent_usd: float,
    trials: int,
    concurrency: int,
    providers: Mapping[str, ProviderSettings],
) -> Forecast:
    """Which provider served each call is not in a result, so all are counted against the tightest limit."""
    usd, latency_ms = spent_usd / len(earlier) * trials, mean(known_values(earlier, LATENCY))
    measured = [each for each in earlier if each.status != "errored"]
    calls = mean([each.model_calls + each.judge_calls for each in measured])
    counts = [(each.input_tokens, each.output_tokens) for each in measured]
    tokens = mean([read + written for read, written in counts if read is not None and written is not None])
    if latency_ms is None:
        return Forecast(usd, None, False)
    working, waiting = latency_ms / 1000 * max(1, trials / concurrency), 0.0
    for each in providers.values():
        for used, per_minute in ((calls, each.requests_per_minute), (tokens, each.tokens_per_minute)):
            if per_minute:
                if used is None:
                    return Forecast(usd, None, False)
                waiting = max(waiting, 60 * trials * used / (per_minute * SHARE))
    return Forecast(usd, max(working, waiting), waiting > working)
