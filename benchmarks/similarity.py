"""What the default embedding model makes of some answers, and how long `duplicates` takes.

python -m benchmarks.similarity [CASES]
"""

import asyncio
import random
import sys
import time

from benchmarks.similarity_pairs import HELD_OUT, TUNING
from seatrial.core.case import Case
from seatrial.core.suite import Embeddings
from seatrial.scoring.embedding import Embedder
from seatrial.scoring.entailment import load_entailment
from seatrial.scoring.similarity import contradiction, near_duplicates

GOLDEN = "Your refund will arrive on Friday."
ANSWERS = (
    "You will get your refund on Friday.",
    "Your refund will arrive on Monday.",
    "Your refund will not arrive on Friday.",
    "The money comes back on Friday.",
    "We open at nine.",
)


class Memory(dict):
    async def get(self, key):
        return super().get(key)

    async def put(self, key, value):
        self[key] = value


async def main(count):
    embedder = Embedder(Embeddings(), None, Memory())
    model = load_entailment()
    golden, *vectors = await embedder.embed([GOLDEN, *ANSWERS])
    for answer, vector in zip(ANSWERS, vectors, strict=True):
        print(f"| {answer} | {vector @ golden:.2f} | {contradiction(model, GOLDEN, answer)} |")
    for name, triples in (("tuning", TUNING), ("held-out", HELD_OUT)):
        for column, kind in ((1, "rewordings"), (2, "wrong answers")):
            pairs = [(each[0], each[column]) for each in triples]
            embedded = [await embedder.embed(pair) for pair in pairs]
            similar = {pair for pair, (one, other) in zip(pairs, embedded, strict=True) if one @ other >= 0.8}
            start = time.process_time()
            agreed = {pair for pair in pairs if not contradiction(model, *pair)}
            print(
                f"Of {len(pairs)} {name} {kind}, {len(similar)} are similar, {len(agreed)} show no contradiction "
                f"and {len(similar & agreed)} pass ({(time.process_time() - start) / len(pairs):.2f} s of CPU each)."
            )
            print(*(agreed if column == 2 else set(pairs) - (similar & agreed)), sep="\n")
    words, pick = " ".join(ANSWERS).split(), random.Random(0).choices
    cases = [Case(str(number), " ".join(pick(words, k=12))) for number in range(count)]
    for state in ("embedding", "with embeddings kept"):
        start = time.process_time()
        await near_duplicates(embedder, cases, 0.9)
        print(f"{count:,} cases, {state}: {time.process_time() - start:.1f} s of CPU")


if __name__ == "__main__":
    asyncio.run(main(int(sys.argv[1]) if sys.argv[1:] else 2000))
