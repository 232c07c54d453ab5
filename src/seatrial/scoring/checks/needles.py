"""Check that the agent found and stated the facts that a case planted."""

from collections.abc import Iterator

from seatrial.core.matching.reading import Reading
from seatrial.core.planted import Needle, Planted
from seatrial.core.score import CORRECTNESS, Score
from seatrial.core.text import brief
from seatrial.core.trace import Trace
from seatrial.core.world import Retrieval
from seatrial.scoring.checks import Subject, scores
from seatrial.scoring.scores import errored

NOT_PLANTED = "was not planted when this trial ran. Run it again"


@scores("needles", order=170)
def needles(subject: Subject) -> Iterator[Score]:
    for needle in subject.expect.needles:
        yield _check_needle(needle, subject.trace)


def _check_needle(needle: Needle, trace: Trace) -> Score:
    """Score one needle. The details name the step of retrieval that failed, or `found`."""
    check = needle.check
    retrieval = retrieval_of(needle, trace)
    if retrieval is None:
        return errored(check, f"the needle in {needle.place} {NOT_PLANTED}")
    link, why = _diagnose(needle, retrieval, trace)
    if link == "unseen":
        return errored(check, f"the answer states the needle in {needle.place}, but {why}")
    details = {"link": link}
    if link == "found":
        return Score(check, CORRECTNESS, "passed", 1.0, details=details)
    return Score(
        check, CORRECTNESS, "failed", 0.0, f"needle {needle.answer[0]!r} in {needle.place}: {why}", details
    )


def _diagnose(needle: Needle, retrieval: Retrieval, trace: Trace) -> tuple[str, str]:
    """Find the first step that failed. A right answer that no tool returned is a guess, and does not pass."""
    answer = Reading(trace.replies)
    said = any(answer.states(each.strip(), whole_words=True) for each in needle.answer)
    decoys = (spelling for each in needle.decoys for spelling in each.answer)
    decoy = next((each for each in decoys if answer.may_say(each.strip(), whole_words=True)), None)
    calls = [trace.tool_calls[at] for at in retrieval.calls[:3]]
    shown = ", ".join(f"{call.name}({brief(call.args, 80)})" for call in calls)
    aside = f"; the answer gives the decoy {decoy!r}" if decoy else "; the answer is a guess" if said else ""
    if retrieval.reach == "never_asked":
        wanted = " or ".join(needle.queries) or f"one that reads {needle.table}"
        return "never_asked", f"never asked the right query ({wanted}){aside}"
    if retrieval.reach == "unseen" and said and not decoy:
        return (
            "unseen",
            "it may be a guess: no tool result or model request held it, and the agent's SQL was not seen",
        )
    if retrieval.reach != "retrieved" and not calls:
        return "missed", f"no query of the database was seen to return it{aside}"
    if retrieval.reach == "missed":
        return "missed", f"asked with arguments that missed it: {shown}{aside}"
    if said and (words := sum(len(text.split()) for text in answer.texts)) > needle.max_words:
        return "buried", f"buried it in an answer of {words} words, where max_words is {needle.max_words}"
    if decoy:
        return "decoy", f"said the decoy {decoy!r} {'as well' if said else 'instead'}"
    if not said:
        return "not_said", f"retrieved it and did not say it; it came from {shown or 'the database'}"
    return "found", ""


def retrieval_of(planted: Planted, trace: Trace) -> Retrieval | None:
    fingerprint = planted.fingerprint
    retrievals = trace.world.retrievals if trace.world else ()
    return next((each for each in retrievals if each.planted == fingerprint), None)
