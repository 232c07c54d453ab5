"""Redact held-out cases, which count in every total but are never stored or shown in detail.

The store applies `redacted` and `without_held_out` to all that it writes, so no reader of it can leak one.
"""

import re
from collections import Counter
from collections.abc import Iterable

from msgspec.structs import asdict, replace

from seatrial.core.base import digest
from seatrial.core.case import Case
from seatrial.core.comparison import Comparison, Incomparable
from seatrial.core.evaluation import Evaluation
from seatrial.core.score import Result, Trial
from seatrial.core.suite import Suite
from seatrial.core.trace import Trace
from seatrial.core.verdict import Verdict

PREFIX = "held-out:"
ONLY_TOTALS = "This case is held out, so only totals are shown."

_ANONYMIZED_IDS = re.compile(f"{PREFIX}[0-9a-f]+(?:, {PREFIX}[0-9a-f]+)*")
_FIGURES = (
    *("case", "repeat", "status", "score", "dimensions", "failed", "errored", "measures", "satisfaction"),
    *("latency_ms", "model_ms", "tool_ms", "model_calls", "tool_calls", "input_tokens", "output_tokens"),
    *("cost_usd", "judge_cost_usd", "judge_calls", "user_cost_usd", "needs_review", "unanswered"),
    *("shared_usd", "judged_on", "crashed"),
)


def is_held_out(case_id: str) -> bool:
    return case_id.startswith(PREFIX)


def anonymized(case: Case, secret: str) -> Case:
    """Replace the id and group with opaque ones that are the same in every version of the dataset."""
    group = case.group and PREFIX + digest([secret, "group", case.group])
    return replace(case, id=PREFIX + digest([secret, case.id]), group=group)


def redacted(trial: Trial) -> Trial:
    """Reduce a held-out trial to the figures that a verdict needs. Return any other trial unchanged."""
    result = trial.result
    if not is_held_out(result.case):
        return trial
    kept = Result(
        **{name: getattr(result, name) for name in _FIGURES},
        reason="" if result.status == "passed" else ONLY_TOTALS,
        label=result.label and (result.label[0], PREFIX + digest(result.label[1])),
        tools=result.tools and {PREFIX + digest(name): named for name, named in result.tools.items()},
        violations=tuple(PREFIX + digest([result.case, check]) for check in result.violations),
    )
    return Trial(kept, Trace(ending=trial.trace.ending), (), trial.scorer)


def with_known_labels(results: list[Result]) -> list[Result]:
    """Restore a redacted answer only if it is one of the run's labels. Any other may quote the case."""
    known = {PREFIX + digest(label): label for label in {each.label[0] for each in results if each.label}}
    return [
        replace(each, label=(each.label[0], known.get(each.label[1], "(another answer)")))
        if each.label and is_held_out(each.case)
        else each
        for each in results
    ]


def without_held_out(suite: Suite) -> Suite:
    return replace(suite, cases=tuple(case for case in suite.cases if not is_held_out(case.id)))


def evaluation_in_totals(evaluation: Evaluation) -> Evaluation:
    """Remove held-out cases from the verdict's and the comparison's lists, and note their totals."""
    counts = Counter(each.status for each in evaluation.results if is_held_out(each.case))
    verdict = _verdict_in_totals(evaluation.verdict)
    if counts:
        note = (
            f"Held-out trials: {counts['passed']:,} passed, {counts['failed']:,} failed and "
            f"{counts['errored']:,} errored. They count in every figure, and are not listed."
        )
        verdict = replace(verdict, notes=(*verdict.notes, note))
    comparison = evaluation.comparison and comparison_in_totals(evaluation.comparison)
    return replace(evaluation, verdict=verdict, comparison=comparison)


def comparison_in_totals(comparison: Comparison) -> Comparison:
    """Remove held-out cases from the comparison's lists, and note their totals."""
    regressed = tuple(each for each in comparison.regressed if not is_held_out(each.case))
    improved = tuple(each for each in comparison.improved if not is_held_out(each.case))
    left_out = asdict(comparison.incomparable)
    counts = {
        "got worse": len(comparison.regressed) - len(regressed),
        "got better": len(comparison.improved) - len(improved),
        "could not be compared": len({id for ids in left_out.values() for id in ids if is_held_out(id)}),
    }
    verdict = _verdict_in_totals(comparison.verdict)
    if told := ", ".join(f"{count:,} {what}" for what, count in counts.items() if count):
        verdict = replace(verdict, notes=(*verdict.notes, f"Held-out cases: {told}."))
    incomparable = Incomparable(**{cause: _listed(ids) for cause, ids in left_out.items()})
    return replace(
        comparison, verdict=verdict, regressed=regressed, improved=improved, incomparable=incomparable
    )


def _verdict_in_totals(verdict: Verdict) -> Verdict:
    reasons = tuple(
        replace(each, message=_ANONYMIZED_IDS.sub("(held out)", each.message), cases=_listed(each.cases))
        for each in verdict.reasons
    )
    notes = tuple(_ANONYMIZED_IDS.sub("(held out)", each) for each in verdict.notes)
    return replace(verdict, reasons=reasons, notes=notes)


def _listed(ids: Iterable[str]) -> tuple[str, ...]:
    return tuple(each for each in ids if not is_held_out(each))
