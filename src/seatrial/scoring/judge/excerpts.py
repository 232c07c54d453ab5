"""Shorten long texts to the passages that bear on an answer."""

import heapq
import math
import re
from collections import Counter
from collections.abc import Sequence
from itertools import groupby

_PASSAGE = 400
"""Characters."""
_SENTENCE = re.compile(r".*?(?:[.!?]\s+|[。\n]+|\Z)", re.DOTALL)
_PIECE = re.compile(rf".{{1,{_PASSAGE - 1}}}(?:\s|\Z)|.{{1,{_PASSAGE}}}", re.DOTALL)
# Scripts without spaces are read two characters at a time.
_WORD = re.compile(r"[\u0e00-\u0e7f\u3040-\u9fff]{1,2}|\d+|[^\W\d_]{4,}")


def excerpts(
    texts: Sequence[str], room: int, work: str, question: str, shown: int = 0
) -> tuple[list[str], int]:
    """Fit `texts` in `room` characters. Also return the least room that would hold what cannot be left out.

    Each word and number of `work` that is in the texts keeps a passage that has it. The remaining room goes to
    the passages that share the rarest words with `work` and `question`. The first `shown` texts are partly shown
    elsewhere, so they get none of that room, and are empty if they keep no passage.
    """
    if sum(map(len, texts)) <= room:
        return list(texts), 0
    passages = [(number, each) for number, whole in enumerate(texts) for each in _passages(whole)]
    claimed = _words(work)
    sought = claimed | _words(question)
    shared = [_words(each) & sought for _, each in passages]
    counts = Counter(word for words in shared for word in words)
    weights = {word: math.log(1 + len(passages) / count) for word, count in counts.items()}

    def weight(words: set[str]) -> float:
        return math.fsum(weights[word] for word in words)

    # A greedy set cover. A passage's gain only falls, so it is computed again only when it leads.
    kept, uncovered = set[int](), claimed & counts.keys()
    queue = sorted((-weight(words & uncovered), at) for at, words in enumerate(shared))
    while uncovered:
        stale, at = heapq.heappop(queue)
        if (gain := -weight(shared[at] & uncovered)) == stale:
            kept.add(at)
            uncovered -= shared[at]
        else:
            heapq.heappush(queue, (gain, at))
    used = needed = sum(len(passages[at][1]) for at in kept)
    for at in sorted(range(len(passages)), key=lambda at: -weight(shared[at])):
        if at not in kept and passages[at][0] >= shown and used + len(passages[at][1]) <= room:
            kept.add(at)
            used += len(passages[at][1])

    shortened = [""] * len(texts)
    for (number, is_kept), run in groupby(range(len(passages)), lambda at: (passages[at][0], at in kept)):
        joined = "".join(passages[at][1] for at in run)
        shortened[number] += joined if is_kept else f" [{len(joined)} characters left out] "
    for number in set(range(shown)) - {passages[at][0] for at in kept}:
        shortened[number] = ""
    return shortened, needed


def _words(text: str) -> set[str]:
    """Return the numbers, and the first letters of each longer word, so that its forms count as one."""
    return {word if word.isdigit() else word[:6] for word in _WORD.findall(text.casefold())}


def _passages(text: str) -> list[str]:
    """Split `text` between sentences where it can. The pieces join to give it back."""
    found = [""]
    for sentence in _SENTENCE.findall(text):
        for piece in _PIECE.findall(sentence):
            if len(found[-1]) + len(piece) > _PASSAGE:
                found.append("")
            found[-1] += piece
    return found
