"""Checks of a batch agent's answer: one label, or a ranked list."""

import re
from collections.abc import Collection, Iterator
from contextlib import suppress

import msgspec

from seatrial.core.base import Json, as_text
from seatrial.core.expect import Expect, Ranking
from seatrial.core.matching.reading import answer_in, wording_of
from seatrial.core.matching.text import plain_label
from seatrial.core.score import CORRECTNESS, Result, Score
from seatrial.core.text import brief
from seatrial.core.trace import Trace
from seatrial.scoring.checks import Subject, scores
from seatrial.scoring.scores import decided
from seatrial.stats.measures import ndcg, reciprocal_rank

_LONGEST_WRONG_LABEL = 80


@scores("label", order=80)
def label(subject: Subject) -> Iterator[Score]:
    expected, output = subject.expect.label, subject.trace.output
    assert expected is not None
    right = _label(output, expected) == plain_label(expected)
    yield decided("label", None if right else f"expected the label {brief(expected)}, got {brief(output)}")


@scores("ranking", order=90)
def ranking(subject: Subject) -> Iterator[Score]:
    assert subject.expect.ranking is not None
    yield _check_ranking(subject.expect.ranking, subject.trace.output)


def with_prediction(result: Result, expect: Expect, trace: Trace) -> Result:
    """Add the inputs of accuracy and NDCG to `result`. A crash counts as a wrong answer."""
    if (expect.label is None and expect.ranking is None) or trace.ending == "platform":
        return result
    output = trace.output if trace.ending == "completed" else None
    if expect.label is not None:
        expected, given = plain_label(expect.label), _label(output, expect.label)
        if given != expected and len(given) > _LONGEST_WRONG_LABEL:
            given = given[:_LONGEST_WRONG_LABEL] + "…"
        result = msgspec.structs.replace(result, label=(expected, given))
    if expect.ranking is not None:
        result = msgspec.structs.replace(result, measures=_measures(expect.ranking, output))
    return result


def _check_ranking(ranking: Ranking, output: Json) -> Score:
    found = _measures(ranking, output)["ndcg"]
    if found >= ranking.min_ndcg:
        return Score("ranking", CORRECTNESS, "passed", found)
    wanted = f"expected {brief(ranking.relevant)} with an NDCG of {ranking.min_ndcg:g} or more"
    return Score("ranking", CORRECTNESS, "failed", found, f"{wanted}, got {found:.3f} for {brief(output)}")


def _measures(ranking: Ranking, output: Json) -> dict[str, float]:
    gains = ranking.gains
    ranked = _items(output, gains)
    return {"ndcg": ndcg(ranked, gains, ranking.k), "mrr": reciprocal_rank(ranked, gains, ranking.k)}


def _label(output: Json, expected: str) -> str:
    return _item(_answer(output, "label"), [plain_label(expected)])


def _item(value: Json, known: Collection[str]) -> str:
    """Normalise a label or a ranked item. Its markup and bullet go, unless a known one is written with them."""
    text = as_text(value)
    if (written := plain_label(text)) in known:
        return written
    return plain_label(wording_of(re.sub(r"^\s*+(?:[-*•]|\d{1,3}[.)]) ", "", text)))


def _items(output: Json, known: Collection[str]) -> list[str]:
    answer = _answer(output, "ranking")
    if not isinstance(answer, list):
        text = as_text(answer).strip()
        answer = text.splitlines() if "\n" in text else text.split(",")
    return [item for each in answer if (item := _item(each, known))]


def _answer(output: Json, key: str) -> Json:
    """Parse the output if it is a JSON object or list, and take the value under `key` if there is one."""
    output = answer_in(output)
    if isinstance(output, str) and output.lstrip().startswith(("{", "[")):
        with suppress(msgspec.DecodeError, RecursionError):
            output = msgspec.json.decode(output)
    return output.get(key, output) if isinstance(output, dict) else output
