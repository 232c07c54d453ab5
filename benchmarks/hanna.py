"""How well 100 random labels correct a judge's mean, on HANNA's 960 machine-written stories.

python benchmarks/hanna.py DATA/hanna

HANNA: Chhun, Colombo, Suchanek and Clavel (COLING 2022), MIT licence.
"""

import csv
import json
import sys
from pathlib import Path
from typing import NamedTuple

import numpy as np

from seatrial.stats.agreement import powered_mean

JUDGES = ("Beluga-13B", "ChatGPT", "Llama-13B")
CRITERIA = {
    "RE": "Relevance",
    "CH": "Coherence",
    "EM": "Empathy",
    "SU": "Surprise",
    "EG": "Engagement",
    "CX": "Complexity",
}
LABELS = 100


class Figures(NamedTuple):
    coverage: float
    raw_coverage: float
    width: float
    """As a share of the width from the labels alone."""
    error: float
    raw_error: float


def ratings(folder):
    """People's and the judge's, for each judge, criterion and prompt."""
    with (folder / "hanna_metric_scores_llm.csv").open(encoding="utf-8") as file:
        rows = [row for row in csv.DictReader(file) if row["Model"] != "Human"]

    def column(name):
        return np.array([score for row in rows for score in json.loads(row[name])], float)

    names = (
        (f"{judge} {short} {prompt}", short) for judge in JUDGES for short in CRITERIA for prompt in "1234"
    )
    return {name: (column(CRITERIA[short]), column(name)) for name, short in names}


def measure(people, judge, draws, random):
    truth, found, alone = people.mean(), [], []
    for _ in range(draws):
        drawn = random.choice(len(people), LABELS, replace=False)
        found.append(powered_mean(people[drawn], judge[drawn], judge, bounds=(1, 5)))
        alone.append(powered_mean(people[drawn], np.ones(LABELS), np.ones(len(people)), bounds=(1, 5)))
    raw_error = abs(judge.mean() - truth)
    return Figures(
        coverage=np.mean([each.low <= truth <= each.high for each in found]),
        raw_coverage=float(raw_error <= 1.96 * judge.std(ddof=1) / len(judge) ** 0.5),
        width=sum(each.high - each.low for each in found) / sum(each.high - each.low for each in alone),
        error=np.mean([abs(each.value - truth) for each in found]),
        raw_error=raw_error,
    )


def main(folder):
    random = np.random.default_rng(0)
    table = {name: measure(*both, 1000, random) for name, both in ratings(folder).items()}
    print(f"{'':18}", *(f"{name:>12}" for name in Figures._fields))
    for name, figures in table.items():
        print(f"{name:18}", *(f"{each:12.3f}" for each in figures))
    values = np.array(list(table.values()))
    for name, summary in (("mean", values.mean(0)), ("least", values.min(0)), ("most", values.max(0))):
        print(f"{name:18}", *(f"{each:12.3f}" for each in summary))
    biased = {name: each.error / each.raw_error for name, each in table.items() if each.raw_error > 0.1}
    print("Coverage under 93%:", [name for name, each in table.items() if each.coverage < 0.93])
    print("Wider than labels alone:", [name for name, each in table.items() if each.width > 1])
    print(
        f"Of {len(biased)} with a bias over 0.1, the error is at most {max(biased.values()):.2f} of the raw one."
    )


if __name__ == "__main__":
    main(Path(sys.argv[1]))
