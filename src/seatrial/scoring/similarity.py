"""Score `similar_to` by cosine similarity, and find near-duplicate cases."""

from collections.abc import Sequence

import numpy as np

from seatrial.core.base import Record, as_text
from seatrial.core.case import Case
from seatrial.core.errors import PlatformError
from seatrial.core.matching.contradiction import contradiction
from seatrial.core.matching.reading import answer_in, wording_of
from seatrial.core.score import CORRECTNESS, Score
from seatrial.core.text import brief
from seatrial.core.trace import Trace
from seatrial.scoring.embedding import Embedder, Vector
from seatrial.scoring.scores import decided, errored

_CHECK = "similar_to"
_LONGEST_ANSWER = 100_000
_ROWS_AT_ONCE = 256


class NearDuplicate(Record, frozen=True):
    """A case whose input is very similar to an earlier case's."""

    case: str
    earlier: str
    """The most similar of the cases before it."""
    similarity: float
    same_checks: bool


class Similarity:
    """The scorer of `similar_to`."""

    def __init__(self, embedder: Embedder) -> None:
        self._embedder = embedder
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
        if passed and (differs := contradiction(wording_of(wanted.text), wording_of(answer))):
            passed, reason = False, f"the answer is like {brief(wanted.text)}, but {differs}"
        details = {"similarity": found}
        return [Score(_CHECK, CORRECTNESS, "passed" if passed else "failed", float(passed), reason, details)]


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
