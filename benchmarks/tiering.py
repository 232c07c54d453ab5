"""What screening and settled votes save and lose, with LLMBar's recorded replies played through the judge.

python benchmarks/tiering.py DATA/llmbar

Each pair becomes a trial that passes if its first output is the better one. A recorded choice becomes a 5
or a 1, with full confidence. GPT-4 is the panel, and each other judge screens in turn. Calibration sees a
random half of the labels, with both judges asked as under `--ask-again`. The figures are from the other half.
"""

import asyncio
import json
import random
import re
import sys
from collections import Counter
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

from msgspec.structs import replace

from seatrial.core.calibration import Sample
from seatrial.core.case import Case, CaseInfo
from seatrial.core.expect import Expect
from seatrial.core.judge import Judge
from seatrial.core.suite import Suite
from seatrial.core.trace import Trace
from seatrial.providers.client import Completion
from seatrial.providers.secrets import Scrubber, StoreScrubber
from seatrial.scoring.scoring import Scoring
from seatrial.verdict.judge.calibration import calibrate_judge
from seatrial.verdict.judge.ratings import rate

SUBSETS = ("Natural", "Adversarial/GPTInst", "Adversarial/Manual")
SCREENS = ("ChatGPT", "ChatGPT-0301", "Falcon", "LLaMA2", "PaLM2")
STRONG = "GPT-4"
FULL_VOTES = 3
MOST_LOSS = 0.05


class Playback:
    """Stands in for the model client."""

    def __init__(self, folder):
        self.pairs = {
            name: json.loads((folder / "evaluators" / name / "Vanilla" / "result.json").read_text())
            for name in (STRONG, *SCREENS)
        }
        self.calls = Counter()
        self.store_scrubber = StoreScrubber(Scrubber(()))

    async def complete(self, model, messages, **_):
        name, material = model.partition(":")[2], messages[1]["content"]
        self.calls[name] += 1
        swapped = material.index("<answer-") < material.index("<task-")
        pair = self.pairs[name][int(re.search(r"Pair (\d+)", material)[1])]
        score = {"1": 5, "2": 1}.get(pair["results"][0][f"swap = {swapped}"]["winner"])
        mark = {"quotes": ["first"], "reasoning": "", "score": score, "confidence": 1}
        return Completion(name, json.dumps({"criteria": mark}), stop_reason="stop")

    def label(self, index):
        return 5 if int(self.pairs[STRONG][index]["label"]) == 1 else 1


class Outcome(NamedTuple):
    agreement: float
    """An unsettled score counts as a disagreement."""
    calls: float
    """To the strong judge, as a share of three votes on every trial."""


async def judged(playback, screen, indices, calibration=None, **settings):
    cases = [Case(str(index), f"Pair {index}", Expect(criteria="It is the better one.")) for index in indices]
    judge = Judge((f"openai:{STRONG}",), screen=screen and f"openai:{screen}", votes=FULL_VOTES, **settings)
    scoring = Scoring(Suite("llmbar", tuple(cases), judge=judge), playback, calibration=calibration)
    return [await scoring.score(case, CaseInfo(case.id, ""), 0, Trace("The first.")) for case in cases]


async def outcome(playback, screen, indices, calibration=None):
    playback.calls.clear()
    trials = await judged(playback, screen, indices, calibration)
    wanted = ("passed" if playback.label(index) == 5 else "failed" for index in indices)
    agreement = fmean(trial.result.status == status for trial, status in zip(trials, wanted, strict=True))
    return Outcome(agreement, playback.calls[STRONG] / (FULL_VOTES * len(indices)))


async def one_split(playback, screen, seed):
    """Whether screening stayed on, whether it would with no margin for error, and three outcomes."""
    indices = list(range(len(playback.pairs[STRONG])))
    random.Random(seed).shuffle(indices)
    labelled, held_out = indices[::2], indices[1::2]
    ratings = tuple(
        replace(rated, label=playback.label(index))
        for index, trial in zip(labelled, await judged(playback, screen, labelled, audit=1), strict=True)
        for rated in rate(trial, (), {})
    )
    standing = calibrate_judge([Sample("half", ratings, ())])
    learned = standing.corrections()
    settings = ((None, None), (screen, None), (screen, learned))
    unguarded = standing.screening_loss.value <= MOST_LOSS
    return (
        standing.screening,
        unguarded,
        *[await outcome(playback, by, held_out, using) for by, using in settings],
    )


async def main(folder):
    print(f"{'':34}{'on':>5}  agreement/calls: panel alone, naive screening, calibrated")
    kept = {True: [], False: []}
    for subset in SUBSETS:
        playback = Playback(folder / subset)
        for screen in SCREENS:
            splits = [await one_split(playback, screen, seed) for seed in range(20)]
            on, unguarded, *outcomes = zip(*splits, strict=True)
            alone, naive = (fmean(each.agreement for each in column) for column in outcomes[:2])
            kept[alone - naive > MOST_LOSS] += zip(on, unguarded, strict=True)
            cells = (
                "/".join(f"{fmean(each):4.0%}" for each in zip(*column, strict=True)) for column in outcomes
            )
            print(f"{subset:21}{screen:13}{fmean(on):5.0%}", *cells, sep="    ")
    for harmful, splits in kept.items():
        guarded, unguarded = map(fmean, zip(*splits, strict=True))
        kind = "over" if harmful else "at most"
        print(
            f"Screens that lose {kind} 5 points stay on in {guarded:.0%} of splits; with no margin, {unguarded:.0%}."
        )


if __name__ == "__main__":
    asyncio.run(main(Path(sys.argv[1])))
