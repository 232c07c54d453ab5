"""What the default embedding model makes of some answers, and how long `duplicates` takes.

python benchmarks/similarity.py [CASES]
"""

import asyncio
import random
import sys
import time

from seatrial.core.case import Case
from seatrial.core.matching.contradiction import contradiction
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

# A reference, a fair rewording and a wrong answer. A model wrote and labelled these, after the rules were fixed.
TRIPLES = (
    ("You can cancel at any time.", "You may cancel whenever you like.", "You can't cancel at any time."),
    (
        "The warranty does not cover water damage.",
        "Water damage isn't covered by the warranty.",
        "The warranty covers water damage.",
    ),
    ("Take 200 mg twice a day.", "Take 200 mg two times a day.", "Take 200 mcg twice a day."),
    ("Delivery takes three days.", "Delivery takes 3 days.", "Delivery takes three weeks."),
    ("The fee is $1,500.", "The fee comes to 1500 dollars.", "The fee is $15,000."),
    ("Your claim was approved.", "We have approved your claim.", "Your claim was denied."),
    ("The item is out of stock.", "The item is not in stock.", "The item is in stock."),
    ("This ticket is non-refundable.", "This ticket cannot be refunded.", "This ticket is refundable."),
    ("We raised your credit limit.", "Your credit limit has been raised.", "We lowered your credit limit."),
    ("Your flight leaves from Boston.", "Your flight departs from Boston.", "Your flight leaves for Boston."),
    ("The deal is worth $2 million.", "The deal is worth $2,000,000.", "The deal is worth $2 billion."),
    (
        "We can refund it, but we cannot replace it.",
        "We can't replace it, but we can refund it.",
        "We can replace it, but we cannot refund it.",
    ),
    ("Never share your PIN.", "Do not share your PIN with anyone.", "Always share your PIN."),
    ("The store opens at 9 am.", "The store opens at 9:00 in the morning.", "The store opens at 9 pm."),
    ("Shipping is free.", "There is no charge for shipping.", "Shipping is no longer free."),
    ("Ana owes Ben $20.", "Ben is owed $20 by Ana.", "Ben owes Ana $20."),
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
        print(f"| {answer} | {vector @ golden:.2f} | {contradiction(GOLDEN, answer)} |")
    for column, kind in ((1, "rewordings"), (2, "wrong answers")):
        pairs = [(each[0], each[column]) for each in TRIPLES]
        embedded = [await embedder.embed(pair) for pair in pairs]
        similar = [pair for pair, (one, other) in zip(pairs, embedded, strict=True) if one @ other >= 0.8]
        passed = [pair for pair in similar if not contradiction(*pair)]
        print(f"Of {len(pairs)} {kind}, {len(similar)} are similar and {len(passed)} pass.")
        print(*(passed if column == 2 else set(similar) - set(passed)), sep="\n")
    words, pick = " ".join(ANSWERS).split(), random.Random(0).choices
    cases = [Case(str(number), " ".join(pick(words, k=12))) for number in range(count)]
    for state in ("embedding", "with embeddings kept"):
        start = time.process_time()
        await near_duplicates(embedder, cases, 0.9)
        print(f"{count:,} cases, {state}: {time.process_time() - start:.1f} s of CPU")


if __name__ == "__main__":
    asyncio.run(main(int(sys.argv[1]) if sys.argv[1:] else 2000))
