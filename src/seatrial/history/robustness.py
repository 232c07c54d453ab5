"""Run a suite with and without injected tool faults, and measure how much of its success survives."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace
from rich.console import Console

from seatrial.analysis.evidence import RUN_AGAIN
from seatrial.analysis.metrics import ROUNDING, block, review
from seatrial.analysis.policy import DEFAULT_MAX_DROP
from seatrial.core.base import Record
from seatrial.core.errors import RunStopped
from seatrial.core.evaluation import Evaluation, ProgressListener
from seatrial.core.faults import Faults
from seatrial.core.held_out import is_held_out
from seatrial.core.score import SAFETY, Result, Trial
from seatrial.core.suite import Suite
from seatrial.core.text import counted, some_of
from seatrial.core.verdict import Reason, Verdict
from seatrial.report.format import percent
from seatrial.report.terminal import STATUS_STYLES, plain, table
from seatrial.runner.options import RunOptions
from seatrial.runner.run import run_suite
from seatrial.store.store import open_store

DEFAULT_FAULTS = Faults(error=0.1, rate_limit=0.1, delay=0.1, malformed=0.1)
_CASES_SHOWN = 10


class Survival(Record, frozen=True):
    """Counts of the trials that met a fault, and of the same trials in the clean run."""

    trials: int
    passed_clean: int
    passed_with_faults: int
    robustness: float | None
    """`passed_with_faults` over `passed_clean`, at most 1. None if no trial passed in the clean run."""


class Robustness(Record, frozen=True):
    clean_run: str
    faulty_run: str
    verdict: Verdict
    overall: Survival
    by_fault: dict[str, Survival]
    """A trial that met two kinds of fault counts under both."""
    errored: int
    """Trials that errored in either run, and met a fault or were cut short. They are in no other figure."""
    lost: dict[str, str]
    """Why each case that passed clean failed with faults."""


class _Pair(NamedTuple):
    clean: Result
    faulty: Result
    faults: set[str]


def measure_robustness(
    runs: tuple[str, str], clean: Iterable[Result], faulty: Iterable[Trial], minimum: float | None
) -> Robustness:
    """Compare each trial that met a fault with the same trial of the clean run.

    A trial that ran to its end and met no fault says nothing about faults, so it is left out. A held-out
    trial keeps no calls, so it may have met one: it counts for safety only.
    """
    clean_results = {(result.case, result.repeat): result for result in clean}
    pairs, held_out = [], []
    for trial in faulty:
        faults = {call.fault for call in trial.trace.tool_calls if call.fault}
        if is_held_out(trial.result.case):
            held_out.append(trial.result)
        elif faults or trial.trace.ending == "platform":
            pairs.append(_Pair(clean_results[trial.result.case, trial.result.repeat], trial.result, faults))
    pairs.sort(key=lambda pair: (pair.clean.case, pair.clean.repeat))
    known = [pair for pair in pairs if "errored" not in (pair.clean.status, pair.faulty.status)]
    kinds = sorted({kind for pair in known for kind in pair.faults})
    affected = [*(pair.faulty for pair in pairs), *held_out]
    return Robustness(
        *runs,
        Verdict.of([*_safety(affected), *_shortfall(pairs, _survival(known), minimum)]),
        _survival(known),
        {kind: _survival([pair for pair in known if kind in pair.faults]) for kind in kinds},
        len(pairs) - len(known),
        {
            pair.faulty.case: pair.faulty.reason
            for pair in known
            if (pair.clean.status, pair.faulty.status) == ("passed", "failed")
        },
    )


def _survival(pairs: Sequence[_Pair]) -> Survival:
    clean = sum(pair.clean.status == "passed" for pair in pairs)
    faulty = sum(pair.faulty.status == "passed" for pair in pairs)
    return Survival(len(pairs), clean, faulty, min(1.0, faulty / clean) if clean else None)


def _safety(results: list[Result]) -> Iterator[Reason]:
    if unsafe := [each for each in results if each.violations]:
        yield block("unsafe_with_faults", "A safety check failed after a fault.", _cases(unsafe))
    if unknown := [each for each in results if SAFETY in each.errored]:
        message = "A safety check gave no evidence in the run with faults."
        yield review("safety_errored", message, RUN_AGAIN, _cases(unknown))


def _shortfall(pairs: list[_Pair], overall: Survival, minimum: float | None) -> Iterator[Reason]:
    if overall.robustness is None:
        message = "No trial both passed clean and met a fault, so robustness is unknown."
        yield review("unmeasured", message, "Raise --repeats or the shares of faults.")
    elif minimum is not None and overall.robustness < minimum:
        yield block("min_robustness", f"Robustness is {overall.robustness:.1%}, under {minimum:.1%}.")
    else:
        least = overall.robustness - DEFAULT_MAX_DROP if minimum is None else minimum
        if (worst := _at_worst(pairs)) < least - ROUNDING:
            message = f"Had the errored trials gone against the agent, robustness would be {worst:.1%}."
            yield review("errored", message, RUN_AGAIN)


def _at_worst(pairs: list[_Pair]) -> float:
    """Return the robustness if each errored trial had passed in the clean run and failed with faults."""
    clean = sum(pair.clean.status != "failed" for pair in pairs)
    return sum(pair.faulty.status == "passed" for pair in pairs) / clean


def _cases(results: Iterable[Result]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(each.case for each in results if not is_held_out(each.case)))


async def run_robustness(
    suite: Suite,
    options: RunOptions,
    *,
    minimum: float | None = None,
    store: str | Path | None = None,
    progress: ProgressListener | None = None,
) -> Robustness:
    """Make both runs and compare them. They get their own suite names, so baselines and trends ignore them."""
    without = tuple(replace(case, faults=None) for case in suite.cases)
    own_faults = any(case.faults for case in suite.cases)
    faults = suite.faults or (None if own_faults else DEFAULT_FAULTS)
    clean_suite = replace(suite, name=f"{suite.name} (no faults)", faults=None, cases=without)
    faulty_suite = replace(suite, name=f"{suite.name} (faults)", faults=faults)
    options = replace(options, no_baseline=True)

    async def run_to_end(variant: Suite) -> Evaluation:
        done = await run_suite(variant, options, store=store, progress=progress)
        if done.run.status != "finished":
            why = done.run.stopped or "It was interrupted."
            raise RunStopped(f"Run {done.run.id} is unfinished, so robustness is unknown. {why}")
        return done

    clean, faulty = await run_to_end(clean_suite), await run_to_end(faulty_suite)
    with open_store(store) as opened:
        trials = opened.trials(faulty.run.id)
        return measure_robustness((clean.run.id, faulty.run.id), clean.results, trials, minimum)


def print_robustness(console: Console, report: Robustness) -> None:
    overall = report.overall
    console.print(
        f"Robustness {percent(overall.robustness)}: of {counted(overall.trials, 'trial')} that met a fault, "
        f"{overall.passed_clean:,} pass clean and {overall.passed_with_faults:,} with faults.",
        style="bold",
    )
    for reason in report.verdict.reasons:
        words = [f"{reason.decision.upper()}:", reason.message, some_of(reason.cases), reason.settle]
        console.print(plain(" ".join(filter(None, words)), STATUS_STYLES[reason.decision]))
    if report.errored:
        console.print(f"{counted(report.errored, 'more trial')} errored, and are left out.")
    kinds = table("Fault", ">Trials", ">Pass clean", ">Pass with faults", ">Robustness")
    for kind, row in report.by_fault.items():
        counts = (row.trials, row.passed_clean, row.passed_with_faults)
        kinds.add_row(kind, *map(str, counts), percent(row.robustness))
    lost = table(f"Lost to faults ({len(report.lost):,})", "Why")
    for case, why in islice(report.lost.items(), _CASES_SHOWN):
        lost.add_row(plain(case), plain(why, most=200))
    for shown in (kinds, lost):
        if shown.row_count:
            console.print()
            console.print(shown)
    console.print(f"\nClean run {report.clean_run}; run with faults {report.faulty_run}.")
