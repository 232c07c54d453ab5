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
    (
        "Your parcel was handed to the courier.",
        "The courier has been given your parcel.",
        "Your parcel was returned by the courier.",
    ),
    (
        "The meeting was moved to an earlier time.",
        "We brought the meeting forward to an earlier slot.",
        "The meeting was moved to a later time.",
    ),
    (
        "Two-factor login is now enabled.",
        "Two-factor login has been turned on.",
        "Two-factor login is now disabled.",
    ),
    (
        "We moved $300 from savings to checking.",
        "$300 went to checking from savings.",
        "We moved $300 from checking to savings.",
    ),
    (
        "Your table is booked at the Lisbon branch.",
        "You have a table reserved at our Lisbon branch.",
        "Your table is booked at the Porto branch.",
    ),
    ("Order B17 has shipped.", "We have shipped order B17.", "Order B71 has shipped."),
    (
        "The supplier must pay the buyer.",
        "The buyer must be paid by the supplier.",
        "The buyer must pay the supplier.",
    ),
    (
        "Revenue rose in the third quarter.",
        "Revenue went up in the third quarter.",
        "Revenue fell in the third quarter.",
    ),
    (
        "Breakfast is included in the price.",
        "The price includes breakfast.",
        "Breakfast costs extra on top of the price.",
    ),
    (
        "Take the tablet with food.",
        "Take the tablet together with a meal.",
        "Take the tablet on an empty stomach.",
    ),
    (
        "The contract renews automatically.",
        "The contract will automatically renew.",
        "The contract must be renewed by hand.",
    ),
    ("Your password has not been changed.", "Your password is unchanged.", "Your password has been changed."),
    (
        "The invoice is due in 30 days.",
        "You have thirty days to pay the invoice.",
        "The invoice is due in 60 days.",
    ),
    (
        "Only managers can approve expenses.",
        "Expenses can be approved only by managers.",
        "Anyone can approve expenses.",
    ),
    (
        "Your subscription has been cancelled.",
        "We have cancelled your subscription.",
        "Your subscription has been renewed.",
    ),
    (
        "The office is closed on public holidays.",
        "The office is not open on public holidays.",
        "The office is open on public holidays.",
    ),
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
