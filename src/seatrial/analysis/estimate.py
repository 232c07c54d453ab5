"""What a run is likely to cost and take, going by an earlier one."""

from collections.abc import Sequence
from statistics import fmean

from seatrial.core.base import Record
from seatrial.core.providers import Providers
from seatrial.core.score import Result
from seatrial.wire.limiter import SHARE


class Forecast(Record, frozen=True):
    usd: float
    seconds: float
    rate_limited: bool
    """Whether a provider's limit sets the duration, and not the concurrency."""


def estimate(
    earlier: Sequence[Result], spent_usd: float, trials: int, concurrency: int, providers: Providers
) -> Forecast:
    """Which provider served each call is not in a result, so all are counted against the tightest limit."""
    latency = fmean(result.latency_ms or 0 for result in earlier) / 1000
    calls = fmean(result.model_calls + result.judge_calls for result in earlier)
    tokens = fmean((result.input_tokens or 0) + (result.output_tokens or 0) for result in earlier)
    minutes = [
        trials * used / (limit * SHARE)
        for each in (providers.openai, providers.anthropic)
        for used, limit in ((calls, each.requests_per_minute), (tokens, each.tokens_per_minute))
        if limit
    ]
    working, waiting = latency * max(1, trials / concurrency), max(minutes, default=0) * 60
    return Forecast(spent_usd / len(earlier) * trials, max(working, waiting), waiting > working)
