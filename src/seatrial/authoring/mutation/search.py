"""Decide from noisy trials whether a case catches a mutant, and choose the trials that tell most.

A catch needs evidence that the case fails more often with the fault than without. The evidence is a likelihood
ratio whose denominator is the best fit that has no such difference (Wasserman, Ramdas and Balakrishnan,
arXiv:1912.11436). By Ville's inequality it may be read after every round, whichever trials were chosen.
"""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

ALPHA = 0.01
"""The most that a mutant which changes nothing is called caught. It is split among the mutant's cases."""
FAILURES_TO_SET_ASIDE = 4
"""A case that fails this often without a fault, and never passes, can catch nothing."""
ERRORS_TO_GIVE_UP = 3

_RATES_WITH_FAULT = {0.99: 0.4, 0.9: 0.3, 0.6: 0.2, 0.3: 0.1}
_RATES_WITHOUT = {0.005: 0.5, 0.1: 0.3, 0.3: 0.15, 0.6: 0.05}
"""The failure rates that the evidence bets on, with their weights. They affect its speed, not its validity."""
_EFFECT = 0.6
"""A case is cleared of spoiling this share of the trials that would have passed."""
_ODDS_TO_CLEAR = 10
_MOST_TRIALS = 40
_FIRST_CASES = 3
"""Every mutant meets this many of its likeliest cases before any meets the rest."""

Status = Literal["caught", "missed", "undecided"]


@dataclass(slots=True)
class Tally:
    passed: int = 0
    failed: int = 0
    errored: int = 0

    @property
    def count(self) -> int:
        return self.passed + self.failed

    @property
    def is_broken(self) -> bool:
        return self.errored >= ERRORS_TO_GIVE_UP + self.count

    @property
    def never_passes(self) -> bool:
        return not self.passed and self.failed >= FAILURES_TO_SET_ASIDE

    def add(self, passed: bool | None) -> None:
        """None is a trial that gave no evidence."""
        self.errored += passed is None
        self.passed += passed is True
        self.failed += passed is False

    def log_likelihood(self, failure_rate: float) -> float:
        terms = ((self.failed, failure_rate), (self.passed, 1 - failure_rate))
        return sum(count * math.log(chance) for count, chance in terms if count)


def is_catch(mutated: Tally, control: Tally, cases: int) -> bool:
    if mutated.failed * control.count <= control.failed * mutated.count:
        return False
    pooled = (mutated.failed + control.failed) / (mutated.count + control.count)
    alike = mutated.log_likelihood(pooled) + control.log_likelihood(pooled)
    apart = _mixture(mutated, _RATES_WITH_FAULT) + _mixture(control, _RATES_WITHOUT)
    return apart - alike >= math.log(cases / ALPHA)


def _mixture(tally: Tally, rates: dict[float, float]) -> float:
    terms = [tally.log_likelihood(rate) + math.log(weight) for rate, weight in rates.items()]
    return max(terms) + math.log(sum(math.exp(each - max(terms)) for each in terms))


def _is_cleared(mutated: Tally, control: Tally) -> bool:
    """Wald's test of a case that has failed under the fault: is that its usual noise?"""
    usual = (control.failed + 0.2) / (control.count + 2)
    odds = mutated.log_likelihood(usual) - mutated.log_likelihood(usual + _EFFECT * (1 - usual))
    return odds >= math.log(_ODDS_TO_CLEAR)


class Wanted(NamedTuple):
    mutant: int | None
    """None for a trial with no fault."""
    case: str


class Search:
    """Holds every tally. Ask for a round, `record` all of it, and ask again, so that order cannot bias it."""

    def __init__(self) -> None:
        self.controls: dict[str, Tally] = defaultdict(Tally)
        """By case, the trials with no fault. Stored ones do not count: a model can change behind its name."""
        self.is_noisy = False
        """Whether any case has both passed and failed under the same conditions."""
        self.tallies: list[dict[str, Tally]] = []
        """For each mutant, by case, the likeliest to catch it first."""
        self.caught_by: dict[int, str] = {}
        self._topics: list[str] = []
        self._telling: set[tuple[str, str]] = set()
        """Each topic, with a case that has caught one of its mutants."""

    def add_mutant(self, cases: Sequence[str], topic: str) -> int:
        """`topic` is the rule or tool. A case that catches one of its mutants is likely to catch the others."""
        self._topics.append(topic)
        self.tallies.append({case: Tally() for case in cases})
        return len(self.tallies) - 1

    def record(self, outcomes: Sequence[tuple[Wanted, bool | None]]) -> None:
        for (mutant, case), passed in outcomes:
            tally = self.controls[case] if mutant is None else self.tallies[mutant][case]
            tally.add(passed)
            self.is_noisy = self.is_noisy or bool(tally.passed and tally.failed)
        for mutant, tallies in enumerate(self.tallies):
            for case, tally in tallies.items() if mutant not in self.caught_by else ():
                if tally.failed and is_catch(tally, self.controls[case], len(tallies)):
                    self.caught_by.setdefault(mutant, case)
                    self._telling.add((self._topics[mutant], case))

    def status(self, mutant: int) -> Status:
        if mutant in self.caught_by:
            return "caught"
        usable = any(not self.controls[case].never_passes for case in self.tallies[mutant])
        return "missed" if usable and not self.unsettled(mutant) else "undecided"

    def unsettled(self, mutant: int) -> dict[str, Tally]:
        """Return the cases that may yet catch the mutant."""
        return {
            case: each for case, each in self.tallies[mutant].items() if not self._is_settled(mutant, case)
        }

    def _is_settled(self, mutant: int, case: str) -> bool:
        tally = self.tallies[mutant][case]
        if self.controls[case].never_passes:
            return True
        if tally.failed:
            return _is_cleared(tally, self.controls[case])
        # Where there is noise, a pass may be luck.
        return tally.passed >= (1 if not self.is_noisy else 4 if self._is_telling(mutant, case) else 2)

    def _is_telling(self, mutant: int, case: str) -> bool:
        return (self._topics[mutant], case) in self._telling

    def next_round(self, most: int) -> list[Wanted]:
        """Return up to `most` trials, the most telling first. None are left once all that can be is decided."""
        ranked = sorted(
            (each for mutant in range(len(self.tallies)) for each in self._wanted(mutant)),
            key=lambda each: each[0],
        )
        return list(dict.fromkeys(wanted for _, wanted in ranked))[:most]

    def _wanted(self, mutant: int) -> Iterator[tuple[tuple[int, int], Wanted]]:
        if mutant in self.caught_by:
            return
        left = {
            case: tally
            for case, tally in self.unsettled(mutant).items()
            if not tally.is_broken and tally.count < _MOST_TRIALS
            if not (tally.failed and self.controls[case].is_broken)
        }
        if suspects := [case for case, tally in left.items() if tally.failed]:
            case = max(suspects, key=lambda each: left[each].failed - left[each].passed)
            # Trials with no fault serve every mutant, so they are the cheaper half of the evidence.
            if (behind := 2 * left[case].count - self.controls[case].count) >= 0:
                yield (0, 0), Wanted(None, case)
            if behind <= 0:
                yield (0, 1), Wanted(mutant, case)
            return
        tried = sum(bool(tally.count) for tally in self.tallies[mutant].values())
        # After the likeliest cases, finish the mutants that are nearest to done, in case the budget runs out.
        rank = (1, tried) if tried < _FIRST_CASES else (2, len(left))
        likeliest = sorted(left, key=lambda each: (not self._is_telling(mutant, each), left[each].count))
        for case in likeliest[: 1 + tried // 2]:
            yield rank, Wanted(mutant, case)
