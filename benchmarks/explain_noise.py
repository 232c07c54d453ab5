"""How the search of `explain` fares as a regression gets fainter, on simulated changes with no files or model.

python benchmarks/explain_noise.py
"""

import statistics
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from tests.explain.simulated import Simulated, named

SEEDS = range(5000, 5500)
RATES = [(0, 1), (0.1, 0.9), (0.2, 0.8), (0.1, 0.5), (0.5, 0.5)]
"""How often a harmed case fails without its cause, and with it."""

if __name__ == "__main__":
    for without, with_cause in RATES:
        exact, innocent, trials = 0, 0, []
        for seed in SEEDS:
            change = Simulated.seeded(seed, (without, with_cause))
            guilty, searched = change.guilty if with_cause > without else set(), change.search()
            exact, innocent = exact + (named(searched) == guilty), innocent + bool(named(searched) - guilty)
            trials.append(searched.trials)
        shares = f"exact {exact / len(SEEDS):.1%}, innocent {innocent / len(SEEDS):.1%}"
        print(f"{without:.0%} to {with_cause:.0%}: {shares}, median {statistics.median(trials):g} trials")
