"""A made-up change and agent for the search, with no files or processes."""

import asyncio
import random

from seatrial.explain.search import search


class Simulated:
    """`causes` maps each set of edits that does harm to its cases. `needs` maps an edit to one that it uses."""

    def __init__(self, chance, hunks, causes, cases, needs=None, rates=(0.1, 0.9)):
        self.chance, self.hunks, self.causes, self.cases = chance, hunks, causes, cases
        self.needs, self.rates, self.started = needs or {}, rates, set()

    @classmethod
    def seeded(cls, seed, rates=(0.1, 0.9)):
        """5 to 30 hunks of 1 to 4 lines, with one culprit, two separate ones, or two that only work together."""
        chance = random.Random(seed)
        hunks = [hunk for hunk in range(chance.randint(5, 30)) for _ in range(chance.randint(1, 4))]
        first, second, *others = chance.sample(range(len(hunks)), len(hunks))
        sets = chance.choice([[{first}], [{first}], [{first}, {second}], [{first, second}]])
        names = [f"c{number}" for number in range(30)]
        causes = {frozenset(each): chance.sample(names, chance.randint(3, 8)) for each in sets}
        made = cls(chance, hunks, causes, names, dict(zip(others[:3], others[3:6], strict=False)), rates)
        whole = frozenset(range(len(hunks)))
        drops = {
            case: sum(made.fails(whole, case) - made.fails(frozenset(), case) for _ in range(3))
            for case in names
        }
        made.cases = sorted((case for case in names if drops[case] > 0), key=lambda case: -drops[case])
        return made

    def fails(self, version, case):
        harmed = any(edits <= version and case in cases for edits, cases in self.causes.items())
        return self.chance.random() < self.rates[harmed]

    async def starts(self, version):
        self.started.add(version)
        return True

    async def trials(self, versions, cases):
        return [[self.outcome(version, case) for version in versions] for case in cases]

    def outcome(self, version, case):
        if any(edit in version and needed not in version for edit, needed in self.needs.items()):
            return "broken"
        return "failed" if self.fails(version, case) else "passed"

    def search(self, most_trials=600):
        return asyncio.run(search(self, [self.hunks], self.cases, most_trials))

    @property
    def guilty(self):
        return set().union(*self.causes)


def named(searched):
    return {edit for finding in searched.findings for edit in finding.edits}
