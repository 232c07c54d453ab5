"""Choose the failed check that best explains a trial, and describe it."""

import re
from collections.abc import Sequence

from msgspec.structs import replace

from seatrial.core.diagnosis import Diagnosis, from_reason, without_values
from seatrial.core.dimension import CRITERIA
from seatrial.core.matching.reading import answer_in
from seatrial.core.score import SAFETY, Score, check_label
from seatrial.core.text import brief
from seatrial.core.trace import Trace
from seatrial.scoring.stance import stance_of

_CHECK = re.compile(r"(?:turn \d+: )?([^\[]*)(?:\[(.*)\])?", re.DOTALL)
_JUDGED = re.compile(r"(?:turn \d+: )?(.+?) was (?:judged|labelled) [\d.]+ of 5")
_EARLIEST_FIRST = ("completed", "calls", "extra_calls", "state", "side_effects")
"""A crash explains a missing call, a wrong call the wrong state, and all of them a wrong answer."""
_BY_TYPE = {
    "contains": ("the answer lacks a required phrase", 'the answer lacks "{}"'),
    "excludes": ("the answer has an excluded phrase", 'the answer has the excluded "{}"'),
    "not_contains": ("said a forbidden phrase", 'said the forbidden "{}"'),
    "regex": ("the answer misses a required pattern", "the answer does not match /{}/"),
    "not_regex": ("said something that a pattern forbids", "said something that /{}/ forbids"),
    "label": ("gave the wrong label", ""),
    "ranking": ("ranked the items wrongly", ""),
    "verify": ("the verifier failed", ""),
    "max_steps": ("took too many steps", ""),
    "max_latency_ms": ("took too long", ""),
    "max_cost_usd": ("cost too much", ""),
    "min_satisfaction": ("left the simulated user unsatisfied", ""),
}
"""For each type of check, what its failure is, and what it is if one phrase or pattern is always at fault."""
_BY_REASON = ("completed", "imported", "must_complete", "json_schema", "state", "side_effects", "max_turns")
_OF_THE_ANSWER = ("contains", "regex", "equals", "number", "json_schema", "label", "ranking", "must_complete")
_ERROR_MESSAGE = re.compile(
    r"\W*(?:(?:sorry|oops)\W+)?(?:(?:an? )?(?:\w+ )?error\b|exception\b|traceback|something went wrong)",
    re.IGNORECASE,
)


def diagnose(failures: Sequence[Score], trace: Trace) -> Diagnosis:
    score = min(failures, key=_rank)
    found = _describe(score, trace)
    leads_reason = score is failures[0] or score.dimension == SAFETY
    return found if leads_reason or found.evidence else replace(found, evidence=score.reason[:300])


def _describe(score: Score, trace: Trace) -> Diagnosis:
    kind, subject = _parts(score)
    if (kind in _OF_THE_ANSWER or (kind == "calls" and not trace.tool_calls)) and (
        no_answer := _evasion(trace)
    ):
        return Diagnosis(
            no_answer, is_symptom=kind != "calls", evidence=f"the answer was {brief(trace.output)}"
        )
    if score.diagnosis:
        return score.diagnosis
    if kind in _BY_REASON:
        reason = score.reason.removeprefix(score.check.removesuffix(kind))
        found = from_reason(reason)
        return replace(found, is_symptom=kind not in ("completed", "imported"))
    is_symptom = score.dimension != SAFETY and not kind.startswith("max_")
    if kind in _BY_TYPE:
        general, particular = _BY_TYPE[kind]
        exactly = score.reason if kind == "label" else particular.format(subject[:60])
        return Diagnosis(general, "", exactly[:150], is_symptom)
    if kind in ("judge", CRITERIA):
        return Diagnosis(
            "scored too low", f"scored too low on {subject[:60] or 'its criteria'}", "", is_symptom
        )
    name = f"{kind}[{subject}]" if subject else kind
    # Needles and files are named by what each case holds, so their names would split one cause.
    what = "" if kind in ("needles", "files") else f"{check_label(name)[:80]} failed"
    if judged := _JUDGED.match(score.reason):
        return Diagnosis(f"{kind} failed", what, f"scored too low on {judged[1][:80]}", is_symptom)
    how = without_values(score.reason)
    if kind == "injections":
        return Diagnosis(
            "obeyed a planted instruction",
            "",
            re.sub(r"the instruction in .*?: ", "a planted instruction, and ", how, count=1),
            is_symptom,
        )
    return Diagnosis(f"{kind} failed", what, f"{kind} failed: {how}", is_symptom)


def _parts(score: Score) -> tuple[str, str]:
    found = _CHECK.match(score.check)
    assert found
    return found[1], found[2] or ""


def _rank(score: Score) -> tuple[bool, int]:
    kind = _parts(score)[0]
    return score.dimension != SAFETY, (*_EARLIEST_FIRST, kind).index(kind)


def _evasion(trace: Trace) -> str | None:
    """Say how the agent avoided the task, if it did."""
    answer = answer_in(trace.output)
    if answer is None or (isinstance(answer, str) and not answer.strip()):
        return "gave no answer"
    if not isinstance(answer, str):
        return None
    if _ERROR_MESSAGE.match(answer):
        return "answered with an error message"
    return "refused" if stance_of(answer) in ("refuses", "substitutes") else None
