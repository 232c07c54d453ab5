"""Pairwise precision and recall of entity resolution. Run as `python -m benchmarks.entity_resolution`."""

import tempfile
from collections import defaultdict
from pathlib import Path

from tests.crm import messy

SEEDS = range(3000, 3010)
COMPANIES = 300


def measure(label, kinds, seeds=SEEDS, twins=0.01):
    counts, rows = defaultdict(list), defaultdict(int)
    for seed in seeds:
        with tempfile.TemporaryDirectory() as folder:
            resolved, doubts = messy.resolve(Path(folder), seed, kinds, COMPANIES, twins)
            for kind, labelled in resolved.items():
                counts[kind].append(messy.pair_counts(labelled, doubts))
                rows[kind] += len(labelled)
    for kind, each in counts.items():
        right, merged, same, listed = map(sum, zip(*each, strict=True))
        figures = f"precision {right / merged:.4f}  recall {right / same:.4f}  listed {listed / same:.4f}"
        print(f"{label:22} {kind:10} {figures}  ({rows[kind]:,} rows, {same:,} true pairs)")


if __name__ == "__main__":
    measure("tuned kinds", messy.TUNED)
    measure("all kinds", messy.ALL)
    measure("all, 5% twin companies", messy.ALL, twins=0.05)
