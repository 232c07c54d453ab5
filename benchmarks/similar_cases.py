"""Time the search for similar cases, and count how many of the true ten nearest it finds.

    python benchmarks/similar_cases.py STORE FOLDER [CASES]

The vectors are made up: 384 numbers each, scattered about one topic for every 50 cases.
"""

import sys
import time

import numpy as np

from seatrial.authoring import vector_index
from seatrial.store.store import open_store

SIZE, SEARCHES = 384, 100


def main(location, artifacts, cases="50000"):
    rng, count = np.random.default_rng(0), int(cases)
    topics = rng.normal(size=(count // 50, SIZE))
    drawn = topics[rng.integers(len(topics), size=count + SEARCHES)] + rng.normal(
        size=(count + SEARCHES, SIZE)
    )
    drawn = (drawn / np.linalg.norm(drawn, axis=1, keepdims=True)).astype(np.float32)
    stored, asked = drawn[:count], drawn[count:]
    with open_store(location, artifacts=artifacts) as store:
        vector_index.prepare(store.db)
        started = time.perf_counter()
        entries = [vector_index.Entry(str(number), "text", each) for number, each in enumerate(stored)]
        vector_index.replace_suite(store.db, "made-up", "input", "made-up", entries)
        print(f"Indexed {count:,} cases in {time.perf_counter() - started:.0f} s")
        seconds, hits = [], 0
        for vector in asked:
            started = time.perf_counter()
            found = vector_index.nearest(store.db, "input", "made-up", vector, [], 10)
            seconds.append(time.perf_counter() - started)
            hits += len({int(each.case) for each in found} & set(np.argsort(-(stored @ vector))[:10]))
    print(f"A search takes {1000 * np.median(seconds):.0f} ms, and finds {hits / SEARCHES / 10:.1%}")


if __name__ == "__main__":
    main(*sys.argv[1:])
