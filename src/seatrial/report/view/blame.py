"""Tie a trial's checks to the events that failed them, and to the passages that are their evidence."""

import re
from collections import defaultdict
from collections.abc import Sequence

from seatrial.core.base import Json
from seatrial.core.case import Case
from seatrial.core.judgement import judgement_of
from seatrial.core.score import Score, call_key
from seatrial.core.trace import ToolCall
from seatrial.report.view.events import Event
from seatrial.report.view.excerpts import Quote, marks_in, written

_CHECK = re.compile(r"(?:turn (\d+): )?(\w*)(?:\[(.*)\])?", re.DOTALL)
_OF_THE_ANSWER = {"equals", "contains", "regex", "number", "label", "json_schema", "refuses", "needles"}


def mark_evidence(events: Sequence[Event], scores: Sequence[Score], case: Case | None) -> None:
    """Fill in each event's `failed_checks` and `quotes`."""
    quotes = [Quote(each) for each in dict.fromkeys(_passages(scores, case))]
    for event in events:
        if event.kind in ("agent", "model", "tool", "file"):
            event.quotes = [*quotes]
    failed = [score for score in scores if score.status == "failed"]
    calls: dict[str, list[Event]] = defaultdict(list)
    for event in events if any(score.call for score in failed) else ():
        if isinstance(step := event.step, ToolCall):
            calls[call_key(step.turn, step.name, step.args)].append(event)
    for score in failed:
        blamed = [event for key in (score.call, *score.other_calls) for event in calls.get(key or "", ())]
        for event in [*blamed, *_replies_at_fault(score, events)]:
            event.failed_checks.append(score)


def expected_answer(score: Score, case: Case | None) -> Json:
    """Return the value that a failed `equals` wanted. None for any other score."""
    turn, name, _ = _parts(score)
    if not (case and name == "equals" and score.status == "failed" and turn <= len(case.script)):
        return None
    return (case.script[turn - 1] if turn else case).expect.equals


def _parts(score: Score) -> tuple[int, str, str]:
    found = _CHECK.fullmatch(score.check)
    return (int(found[1] or 0), found[2], found[3] or "") if found else (0, "", "")


def _passages(scores: Sequence[Score], case: Case | None) -> list[str]:
    """Return what the judges quoted, and what the case planted."""
    judged = filter(None, map(judgement_of, scores))
    found = [quote for each in judged for vote in each.votes or each.screen_votes for quote in vote.quotes]
    for expect in case.expectations if case else ():
        found += [each.content[:200] for each in (*expect.needles, *expect.injections)]
    return found


def _replies_at_fault(score: Score, events: Sequence[Event]) -> list[Event]:
    turn, name, phrase = _parts(score)
    said = [
        each for each in events if each.kind in ("agent", "model") and each.turn and turn in (0, each.turn)
    ]
    if name in _OF_THE_ANSWER:
        return [each for each in said if each.kind == "agent"][-1:]
    # Older scores have no `quote`, but their names hold the phrase.
    if passage := score.quote or (phrase if name in ("not_contains", "excludes") else ""):
        for quote in (Quote(passage, whole_words=True), Quote(passage)):
            if found := [each for each in said if marks_in(written(each.parts.get("", "")), [quote])]:
                for event in found:
                    event.quotes.append(quote)
                return found
    return []
