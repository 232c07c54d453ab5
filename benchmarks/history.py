"""How often `trend` and `leaderboard` cry wolf, by seeded simulation: `python benchmarks/history.py`."""

import statistics
import sys
import time
from datetime import UTC, datetime

import numpy as np

from seatrial.core.case import CaseInfo
from seatrial.core.run import AgentInfo, Run, RunResults
from seatrial.core.score import Result
from seatrial.history.leaderboard.ranking import leaderboard, significant_wins
from seatrial.history.trend.analysis import trend

RUNS = 20
LASTING = {("lasting", "pass_rate"), ("drift", "pass_rate")}
RUN = Run("run", "suite", AgentInfo("agent", "python"), datetime(2026, 1, 1, tzinfo=UTC), 0, "finished")
generator = np.random.default_rng(0)


def simulated(chances: np.ndarray, cases: tuple[CaseInfo, ...]) -> RunResults:
    """Latency and cost vary by 30% from trial to trial, and by 10% from run to run."""
    amounts = generator.lognormal(generator.normal(0, 0.1, (2, 1)), 0.3, (2, len(cases))).tolist()
    passes = (generator.random(len(cases)) < chances).tolist()
    results = [
        Result(case.id, 0, "passed" if passed else "failed", latency_ms=1000 * slow, cost_usd=0.01 * dear)
        for case, passed, slow, dear in zip(cases, passes, *amounts, strict=True)
    ]
    return RunResults(RUN, cases, results)


def case_list(count: int) -> tuple[CaseInfo, ...]:
    return tuple(CaseInfo(str(number), "") for number in range(count))


def chances_around(rate: float, count: int) -> np.ndarray:
    """Most cases nearly always pass or nearly always fail."""
    return generator.beta(rate, 1 - rate, count)


def row(count: int, rate: float, histories: int) -> str:
    cases, tally = case_list(count), np.zeros(8)

    def alarms(runs: list[RunResults]) -> set[tuple[str, str]]:
        return {(alarm.kind, alarm.metric) for alarm in trend(runs).alarms}

    for _ in range(histories):
        chances = chances_around(rate, count)
        runs = [simulated(chances, cases) for _ in range(RUNS)]
        found = trend(runs)
        *earlier, latest = (point.metrics["pass_rate"] for point in found.points[-6:])
        false = {(alarm.kind, alarm.metric) for alarm in found.alarms}
        # As many passes lost, at random, as make 10 points.
        worse = [chances * (1 - 0.1 / rate * step / (RUNS - 1)) for step in range(RUNS)]
        stepped = trend([*runs[:12], *(simulated(worse[-1], cases) for _ in range(3))]).alarms
        lasting = [alarm for alarm in stepped if (alarm.kind, alarm.metric) in LASTING]
        tally += [
            latest < statistics.mean(earlier) - 2 * statistics.stdev(earlier),
            ("sudden", "pass_rate") in false,
            bool(false & LASTING),
            bool(false),
            ("sudden", "pass_rate") in alarms([*runs[:5], simulated(worse[-1], cases)]),
            bool(alarms([simulated(each, cases) for each in worse]) & LASTING),
            bool(lasting),
            any(alarm.runs == 3 for alarm in lasting),
        ]
    return f"| {count:,} | {rate:.0%} | " + " | ".join(f"{share:.1%}" for share in tally / histories) + " |"


def main(histories: int = 1000) -> None:
    print(
        "| Cases | Pass rate | 2 SD rule | Sudden | Lasting or drift | Any alarm | "
        "Drop found | Drift found | Lasting drop found | And dated exactly |"
    )
    for count, rate in [(20, 0.8), (20, 0.98), (100, 0.8), (100, 0.98), (500, 0.8)]:
        print(row(count, rate, histories), flush=True)
    for count in (20, 100, 500):
        boards = (generator.random((10, count)) < chances_around(0.6, count) for _ in range(histories))
        split = sum(significant_wins(rates.astype(float), case_list(count)).any() for rates in boards)
        print(f"Ten equal agents on {count} cases are not all tied: {split / histories:.1%}")
    large = simulated(chances_around(0.8, 50_000), case_list(50_000))
    for analyse in (trend, leaderboard):
        started = time.process_time()
        analyse([large] * 30)
        print(f"{analyse.__name__} of 30 runs of 50,000 cases: {time.process_time() - started:.1f} s of CPU")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
