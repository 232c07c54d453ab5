"""Score `similar_to` by cosine similarity and contradiction, and find near-duplicate cases."""

import asyncio
import re
from collections.abc import Iterator, Sequence
from itertools import accumulate

import numpy as np

from seatrial.core.base import Record, as_text, batched
from seatrial.core.case import Case
from seatrial.core.errors import PlatformError
from seatrial.core.matching.amounts import other_amount
from seatrial.core.matching.reading import answer_in, wording_of
from seatrial.core.score import CORRECTNESS, Score
from seatrial.core.text import brief
from seatrial.core.trace import Trace
from seatrial.scoring.embedding import Embedder, Vector
from seatrial.scoring.entailment import Entailment
from seatrial.scoring.scores import decided, errored

_CHECK = "similar_to"
_LONGEST_ANSWER = 100_000
_ROWS_AT_ONCE = 256
_SENTENCE_END = re.compile(r"(?<=[.!?])(?<!\b[A-Z]\.)(?<!\b[DMS][rst]\.)(?<!Mrs\.)\s+(?![a-z\d])|\n")
_PASSAGE_WORDS = 60
_MOST_SENTENCES = 100
_LEAST_SHARED = 0.3


class NearDuplicate(Record, frozen=True):
    """A case whose input is very similar to an earlier case's."""

    case: str
    earlier: str
    """The most similar of the cases before it."""
    similarity: float
    same_checks: bool


class Similarity:
    """The scorer of `similar_to`."""

    def __init__(self, embedder: Embedder, entailment: Entailment) -> None:
        self._embedder, self._entailment = embedder, entailment
        self._busy = asyncio.Lock()
        self._golden: dict[str, Vector] = {}

    async def start(self, cases: Sequence[Case]) -> None:
        """Embed the golden answers. Raises `PlatformError` if that fails."""
        texts = list(dict.fromkeys(case.expect.similar_to.text for case in cases if case.expect.similar_to))
        self._golden = dict(zip(texts, await self._embedder.embed_once(texts), strict=True))

    async def score(self, case: Case, trace: Trace) -> list[Score]:
        wanted, answer = case.expect.similar_to, as_text(answer_in(trace.output))
        assert wanted is not None
        if not answer.strip():
            return [decided(_CHECK, "the answer is empty")]
        if len(answer) > _LONGEST_ANSWER:
            return [decided(_CHECK, f"the answer is over {_LONGEST_ANSWER:,} characters long")]
        golden = self._golden[wanted.text]
        try:
            (vector,) = await self._embedder.embed([answer])
        except PlatformError as error:
            return [errored(_CHECK, f"the answer could not be embedded: {error}")]
        if vector.shape != golden.shape:
            return [errored(_CHECK, "the model's embeddings have changed in size; serve it under a new name")]
        found = round(float(vector @ golden), 4)
        passed = found >= wanted.at_least
        reason = f"the similarity to {brief(wanted.text)} is {found:g}, and {wanted.at_least:g} is needed"
        if passed:
            async with self._busy:  # One call already uses every core.
                differs = await asyncio.to_thread(contradiction, self._entailment, wanted.text, answer)
            if differs:
                passed, reason = False, f"the answer is like {brief(wanted.text)}, but {differs}"
        details = {"similarity": found}
        return [Score(_CHECK, CORRECTNESS, "passed" if passed else "failed", float(passed), reason, details)]


def contradiction(model: Entailment, reference: str, answer: str) -> str | None:
    """Say how `answer` contradicts `reference`. None does not show that they agree."""
    reference, answer = wording_of(reference), wording_of(answer)
    if differs := other_amount(reference, answer):
        return differs
    if claim := next(_contradicted(model, answer, reference, 0), None):
        return f"it contradicts {brief(claim)}"
    # An answer may add a greeting or an offer of help, on which the reference has no bearing.
    if claim := next(_contradicted(model, reference, answer, _LEAST_SHARED), None):
        return f"it says {brief(claim)}"
    return None


def _contradicted(model: Entailment, text: str, other: str, least_shared: float) -> Iterator[str]:
    """Yield the sentences of `other` that `text` contradicts, among those that share enough words with it.

    The model often takes a change of subject for a contradiction, so it must find one both in the nearest sentence
    and in the passage around that.
    """
    ours, theirs = _sentences(text), _sentences(other)
    known = set().union(*ours.values())
    shared = {each: len(words & known) / len(words) for each, words in theirs.items() if each not in ours}
    claims = [each for each in shared if ours and (shared[each] >= least_shared or len(theirs) == 1)]
    for claim in sorted(claims, key=lambda each: -shared[each])[:_MOST_SENTENCES]:
        nearest = sorted(ours, key=lambda each: (-len(ours[each] & theirs[claim]), len(each)))
        lengths = accumulate(len(each.split()) for each in nearest)
        chosen = {each for each, length in zip(nearest, lengths, strict=True) if length <= _PASSAGE_WORDS}
        passage = " ".join(each for each in ours if each in chosen)
        if all(model.contradicts(each, claim) > 0.5 for each in (nearest[0], passage)):
            yield claim


def _sentences(text: str) -> dict[str, set[str]]:
    """Map each sentence, or each part of a very long one, to the starts of its words."""
    parts = (
        " ".join(part) for each in _SENTENCE_END.split(text) for part in batched(each.split(), _PASSAGE_WORDS)
    )
    return {
        each: words for each in parts if (words := {word[:5] for word in re.findall(r"\w+", each.casefold())})
    }


async def near_duplicates(embedder: Embedder, cases: Sequence[Case], at_least: float) -> list[NearDuplicate]:
    """Find each case whose input is like an earlier one's outside its group, most similar first."""
    cases = [case for case in cases if case.text.strip()]
    vectors = np.array(await embedder.embed_once([case.text for case in cases]))
    groups = np.unique([case.group or case.id for case in cases], return_inverse=True)[1].astype(np.int32)
    found = []
    for start in range(0, len(cases), _ROWS_AT_ONCE):
        end = start + _ROWS_AT_ONCE
        block = vectors[start:end] @ vectors[:end].T
        block[:, start:] = np.tril(block[:, start:], -1)
        block[groups[start:end, None] == groups[:end]] = 0
        for case, row in zip(cases[start:end], block, strict=True):
            earlier, similarity = cases[row.argmax()], round(float(row.max()), 4)
            if similarity >= at_least:
                found.append(NearDuplicate(case.id, earlier.id, similarity, case.expect == earlier.expect))
    return sorted(found, key=lambda each: -each.similarity)
