"""What the default embedding model makes of some answers, and how long `duplicates` takes.

python benchmarks/similarity.py [CASES]
"""

import asyncio
import random
import sys
import time

from seatrial.core.case import Case
from seatrial.core.suite import Embeddings
from seatrial.scoring.embedding import Embedder
from seatrial.scoring.similarity import near_duplicates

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
    golden, *vectors = await embedder.embed([GOLDEN, *ANSWERS])
    for answer, vector in zip(ANSWERS, vectors, strict=True):
        print(f"| {answer} | {vector @ golden:.2f} |")
    words, pick = " ".join(ANSWERS).split(), random.Random(0).choices
    cases = [Case(str(number), " ".join(pick(words, k=12))) for number in range(count)]
    for state in ("embedding", "with embeddings kept"):
        start = time.process_time()
        await near_duplicates(embedder, cases, 0.9)
        print(f"{count:,} cases, {state}: {time.process_time() - start:.1f} s of CPU")


if __name__ == "__main__":
    asyncio.run(main(int(sys.argv[1]) if sys.argv[1:] else 2000))
