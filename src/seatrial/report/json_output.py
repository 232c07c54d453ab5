"""Build the `--json` output for runs, trials and comparisons."""

from collections.abc import Iterable, Iterator

import msgspec
from msgspec.structs import asdict

from seatrial.core.base import Json
from seatrial.core.comparison import Comparison
from seatrial.core.evaluation import Evaluation
from seatrial.core.run import Run
from seatrial.core.score import Result, Trial
from seatrial.core.verdict import Verdict
from seatrial.store.runs import ListedRun, Totals


def run_data(run: Run) -> dict[str, Json]:
    facts = asdict(run) | {"agent": asdict(run.agent)}
    return {"run": facts.pop("id"), **facts}


def listed_run_data(listed: ListedRun) -> dict[str, Json]:
    return run_data(listed.run) | totals_data(listed.totals) | {"cost_usd": listed.totals.cost_usd}


def totals_data(totals: Totals) -> dict[str, Json]:
    trials = {name: getattr(totals, name) for name in ("total", "passed", "failed", "errored")}
    return {"trials": trials, "pass_rate": totals.pass_rate}


def evaluation_data(evaluation: Evaluation) -> dict[str, Json]:
    comparison = evaluation.comparison
    return {
        **run_data(evaluation.run),
        **_verdict_data(evaluation.verdict),
        **asdict(evaluation.summary),
        "causes": evaluation.causes,
        "judge_use": evaluation.judge_use,
        "baseline": comparison and comparison.baseline,
        "comparison": comparison and comparison_data(comparison),
    }


def comparison_data(comparison: Comparison) -> dict[str, Json]:
    incomparable = asdict(comparison.incomparable)
    return asdict(comparison) | _verdict_data(comparison.verdict) | {"incomparable": incomparable}


def result_data(result: Result, output: Json) -> dict[str, Json]:
    return asdict(result) | {"output": output}


def result_lines(outputs: Iterable[tuple[Result, Json]]) -> Iterator[bytes]:
    return (msgspec.json.encode(result_data(result, output)) + b"\n" for result, output in outputs)


def trial_data(trial: Trial) -> dict[str, Json]:
    return result_data(trial.result, trial.trace.output) | {"checks": trial.scores, "trace": trial.trace}


def _verdict_data(verdict: Verdict) -> dict[str, Json]:
    reasons = [asdict(reason) for reason in verdict.reasons]
    return {
        "verdict": verdict.decision,
        "reasons": reasons,
        "notes": verdict.notes,
        "accepted": verdict.accepted,
    }
