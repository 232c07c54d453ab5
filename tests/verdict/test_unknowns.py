"""What was not measured is never taken for a zero or a pass."""

import pytest

from seatrial.analysis.estimate import estimate
from seatrial.core.providers import ProviderSettings
from seatrial.core.score import Trial
from seatrial.core.trace import ToolCall, Trace
from seatrial.history.robustness import measure_robustness
from tests.verdict.runs import run_of, trial

STRUCK = Trace(steps=(ToolCall(0, "pay", {}, fault="error"),))
LIMITED = {"openai": ProviderSettings(tokens_per_minute=1000)}


@pytest.mark.parametrize(
    ("clean", "faulty", "minimum", "decision"),
    [
        ("P" * 10, "P" + "E" * 9, None, "review"),
        ("P" * 10, "P" + "-" * 9, None, "review"),
        ("P" + "E" * 9, "P" + "F" * 9, 0.9, "review"),
        ("P" * 20, "P" * 19 + "E", None, "ship"),
        ("P" * 10, "P" * 8 + "EE", 0.8, "ship"),
        ("P" * 10, "P" + "F" * 9, None, "ship"),
    ],
)
def test_errors_that_could_change_the_robustness_need_review(clean, faulty, minimum, decision):
    """A dash is a trial that the platform cut short before its first call."""
    results = run_of(faulty.replace("-", "E")).results
    traces = (Trace(ending="platform") if kind == "-" else STRUCK for kind in faulty)
    trials = [Trial(result, trace, (), "") for result, trace in zip(results, traces, strict=True)]
    assert measure_robustness(("a", "b"), run_of(clean).results, trials, minimum).verdict.decision == decision


def test_a_forecast_goes_by_the_trials_that_were_measured():
    earlier = [trial("a", 0, "P", latency_ms=2000, input_tokens=700, output_tokens=100), trial("b", 0, "P")]
    assert estimate(earlier, 1, 10, 1, {}).seconds == 20
    assert estimate(earlier, 1, 10, 1, LIMITED).seconds == 600


def test_a_forecast_gives_no_time_that_it_cannot_know():
    assert estimate([trial("a", 0, "P")], 1, 10, 1, {}).in_words == "cost $10.00"
    assert estimate([trial("a", 0, "P", latency_ms=5)], 1, 10, 1, LIMITED).seconds is None
