"""Search a change for the smallest sets of edits that bring a failure back. All I/O is the oracle's.

Quick tests that may err narrow the change down, as in Zeller's delta debugging. An edit is named only after
fresh pairs of trials, with and without it, have shown that it matters.
"""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import cycle, islice
from math import ceil, log
from typing import Literal, NamedTuple, Protocol

Version = frozenset[int]
"""The edits that are applied to the baseline, by number."""
Outcome = Literal["passed", "failed", "broken", "errored"]
"""`broken` is a crash that the run did not have, as when a name is used without the edit that defines it."""

BASELINE: Version = frozenset()

_ODDS = 100
"""A comparison confirms an edit that makes no difference at most once in this many times."""
_BETS = (0.95, 0.5)
_QUICK_ODDS = 20
_ATTEMPTS = 4
_TRIALS_TO_CONFIRM = 30
_MOST_AT_ONCE = 16
_MOST_CUTS = 64
_MOST_ERRORS = 20
_FAINTEST_GAP = 0.2


class Stopped(Exception):
    """The search cannot go on. The message says why."""


class Oracle(Protocol):
    async def starts(self, version: Version) -> bool:
        """Return whether the version's files parse and its agent loads."""

    async def trials(self, versions: Sequence[Version], cases: Sequence[str]) -> list[list[Outcome]]:
        """Return a row for each case, with a new trial of each version. May raise `Stopped`."""


class Count(NamedTuple):
    failed: int = 0
    trials: int = 0

    @property
    def rate(self) -> float:
        """The share that failed, drawn a little towards a half so that no outcome is taken for impossible."""
        return (self.failed + 0.5) / (self.trials + 1)


class Confirmed(NamedTuple):
    """Edits that could not be told apart, with the trials that confirmed them."""

    edits: Version
    present: Count
    absent: Count


class Finding(NamedTuple):
    """One cause: parts that bring the failure back only together."""

    parts: list[Confirmed]
    needs: Version
    """The edits without which those do not run."""
    cases: tuple[str, ...]

    @property
    def edits(self) -> Version:
        return BASELINE.union(*(part.edits for part in self.parts))


@dataclass
class Searched:
    findings: list[Finding] = field(default_factory=list)
    trials: int = 0
    baseline: Count = field(default_factory=Count)
    whole: Count = field(default_factory=Count)
    rest: Count = field(default_factory=Count)
    """Of the change without the findings."""
    failing_anyway: list[str] = field(default_factory=list)
    """The cases that mostly fail without any of the change."""
    stopped: str | None = None
    """Why a cause may remain to be found."""


class _Probe(NamedTuple):
    """Cases that tell a version with the cause from one without, and how often they fail in each."""

    cases: tuple[str, ...]
    low: float
    high: float

    @property
    def gap(self) -> float:
        return self.high - self.low


async def search(
    oracle: Oracle, levels: Sequence[Sequence[Hashable]], cases: Sequence[str], most_trials: int
) -> Searched:
    """Find the causes of the failures of `cases`, the likeliest to have regressed first.

    Each of `levels` gives every edit's group, from the coarsest grouping to the finest. Single edits come last.
    The baseline and the whole change must both start.
    """
    state = _Search(oracle, levels, tuple(cases), most_trials)
    try:
        await state.find_all()
    except Stopped as error:
        state.result.stopped = str(error)
    return state.summed_up()


class _Search:
    def __init__(
        self, oracle: Oracle, levels: Sequence[Sequence[Hashable]], cases: tuple[str, ...], most_trials: int
    ) -> None:
        self._oracle, self._cases, self._most_trials = oracle, cases, most_trials
        self._whole = self._rest = frozenset(range(len(levels[0])))
        self._levels = [*levels, range(len(self._whole))]
        self._seen: dict[tuple[Version, str], Counter[Outcome]] = defaultdict(Counter)
        self._errors = self._misses = 0
        self.result = Searched()

    async def find_all(self) -> None:
        """Find a cause, take it out of the change, and look again until what is left does no harm."""
        suspects, faintest = list(self._cases), _FAINTEST_GAP
        pooled = True
        while probe := await self._clear_case(suspects) or (pooled and await self._pool(faintest)):
            if finding := await self._isolate(probe):
                self.result.findings.append(finding)  # First, so that reaching a limit does not lose it.
                self.result.findings[-1] = finding = await self._look_into_needs(finding, probe)
                self._rest = await self._without(finding.edits, self._rest, probe)
                self._misses, pooled, faintest = 0, len(probe.cases) > 1, max(_FAINTEST_GAP, probe.gap / 2)
                if not self._rest:
                    break
            elif (misses := self._misses + 1) < _ATTEMPTS:
                self._misses, pooled = misses, True
            else:
                raise Stopped("The results vary too much to pin the failure on any lines.")
        await self._drop_halves_of_harmless_edits()

    def summed_up(self) -> Searched:
        self.result.baseline = self._count(BASELINE, self._cases)
        self.result.whole = self._count(self._whole, self._cases)
        self.result.rest = self._count(self._rest, self._cases) if self.result.findings else Count()
        self.result.failing_anyway = [case for case in self._cases if self._lead(BASELINE, case) >= 3]
        return self.result

    async def _clear_case(self, suspects: list[str]) -> _Probe | None:
        """Return a case that the rest of the change nearly always breaks. Removes the others that it tries."""
        while suspects and self._rest:
            if self.result.findings:  # Most now pass, so try them all at once.
                for _ in range(2):
                    unsure = [each for each in suspects if abs(self._lead(self._rest, each)) < 2]
                    await self._run([self._rest], unsure)
            case = suspects[0]
            if await self._fails(self._rest, _Probe((case,), 0.1, 0.9), _QUICK_ODDS):
                wanted = 3 + 3 * self._misses
                while True:
                    before, after = self._count(BASELINE, [case]), self._count(self._rest, [case])
                    pairs, probe = min(before.trials, after.trials), _Probe((case,), before.rate, after.rate)
                    if pairs >= wanted and probe.gap >= 0.6:
                        return probe
                    if (
                        pairs >= wanted + 4
                        or (pairs >= wanted and probe.gap < 0.3)
                        or self._is_broken(BASELINE, [case])
                    ):
                        break
                    behind = [BASELINE] if before.trials < after.trials else [self._rest, BASELINE]
                    await self._run(behind, [case] * max(1, min(wanted, after.trials) - pairs))
            suspects.pop(0)
            suspects[:] = [each for each in suspects if self._lead(self._rest, each) > -2]
        return None

    async def _pool(self, faintest: float) -> _Probe | None:
        """Return all the cases as one probe, for a cause that makes each only somewhat likelier to fail."""
        if not self._rest:
            await self._run([BASELINE], list(islice(cycle(self._cases), max(10, len(self._cases)))))
            return None
        if counts := await self._compare(self._rest, BASELINE, self._cases, faintest):
            return _Probe(self._cases, counts[1].rate, counts[0].rate)
        return None

    async def _isolate(self, probe: _Probe) -> Finding | None:
        """Find and confirm one cause. Returns None if the quick tests went astray."""
        parts, kept, failing = [], BASELINE, self._rest
        while kept != failing:
            passing, failing = await self._narrow(kept, failing, probe)
            parts.append(failing - passing)
            kept = await self._made_to_run(kept | parts[-1], failing, probe)
            if await self._fails(kept, probe, self._odds):
                break
            # Else one false alarm would have every remaining edit added in turn.
            if not await self._fails(failing, probe, self._odds * 9 ** len(parts)):
                return None
        confirmed = []
        for part in parts:
            if not await self._runs(kept - part, probe):
                continue
            if not (counts := await self._compare(kept, kept - part, probe.cases, probe.gap)):
                return None
            confirmed.append(Confirmed(part, *counts))
        needs = kept.difference(*(each.edits for each in confirmed))
        return Finding(confirmed, needs, probe.cases) if confirmed else None

    async def _look_into_needs(self, finding: Finding, probe: _Probe) -> Finding:
        """A call to a new function brings the failure back, but the mistake may be one line of that function."""
        kept, until = finding.edits | finding.needs, self.result.trials + _TRIALS_TO_CONFIRM
        hunks = (_groups(hunk, self._levels[-1]) for hunk in _groups(finding.needs, self._levels[-2]))
        for cut in islice((chunk for lines in hunks if lines[1:] for chunk in _chunks(lines)), _MOST_CUTS):
            if self.result.trials >= until or self._trials_left < 2 * _TRIALS_TO_CONFIRM:
                break
            if await self._fails(kept - cut, probe, self._odds) is False:
                passing, failing = await self._narrow(kept - cut, kept, probe)
                if counts := await self._compare(failing, passing, probe.cases, probe.gap):
                    part = Confirmed(failing - passing, *counts)
                    return Finding([*finding.parts, part], finding.needs - part.edits, finding.cases)
        return finding

    async def _narrow(self, passing: Version, failing: Version, probe: _Probe) -> tuple[Version, Version]:
        """Move two versions together, until no version between them runs."""
        for level in self._levels:
            moved = True
            while moved:
                moved = False
                for middle in _between(passing, failing, _groups(failing - passing, level)):
                    if level is self._levels[-1] and self._trials_left < _TRIALS_TO_CONFIRM:
                        break  # A confirmed hunk is worth more than an unconfirmed line.
                    if (fails := await self._fails(middle, probe, self._odds)) is not None:
                        passing, failing = (passing, middle) if fails else (middle, failing)
                        moved = True
                        break
        return passing, failing

    async def _made_to_run(self, wanted: Version, running: Version, probe: _Probe) -> Version:
        """Return `wanted` with as few other hunks of `running` as it needs to run."""
        if await self._runs(wanted, probe):
            return wanted
        for level in self._levels[:-1]:
            for chunk in _chunks(_groups(running - wanted, level)):
                if chunk & running and await self._runs(running - chunk, probe):
                    running -= chunk
        return running

    async def _without(self, edits: Version, version: Version, probe: _Probe) -> Version:
        """Take edits out of a version, with whatever cannot run without them."""
        for level in reversed(self._levels):
            groups = {level[each] for each in edits}
            rest = frozenset(each for each in version if level[each] not in groups)
            if await self._runs(rest, probe):
                return rest
        raise Stopped(
            "The rest of the change does not run without these lines, so it may hold another cause."
        )

    async def _drop_halves_of_harmless_edits(self) -> None:
        """Half of a renaming can fail without a crash. It is no cause if undoing another finding cures its case."""
        findings = self.result.findings
        for finding in list(findings):
            probe = _Probe(finding.cases, finding.parts[0].absent.rate, finding.parts[0].present.rate)
            for other in findings:
                if (
                    other is not finding
                    and await self._fails(self._whole - other.edits, probe, 10 * _ODDS) is False
                ):
                    findings.remove(finding)
                    self._rest = self._whole.difference(*(each.edits for each in findings))
                    break

    async def _runs(self, version: Version, probe: _Probe) -> bool:
        if version and not await self._oracle.starts(version):
            return False
        while not self._count(version, probe.cases).trials:
            if self._is_broken(version, probe.cases):
                return False
            await self._run([version], self._least_tried(version, probe.cases, 2))
        return True

    async def _fails(self, version: Version, probe: _Probe, odds: float) -> bool | None:
        """Wald's sequential test between the probe's two rates. Returns None if the version does not run."""
        if not await self._runs(version, probe):
            return None
        # Rates near 0 or 1 come from a handful of trials, and would let a single one decide.
        low, high = min(max(probe.low, 0.1), 0.8), min(max(probe.high, probe.low + 0.1, 0.2), 0.9)
        up, down = log(high / low), log((1 - low) / (1 - high))
        while True:
            failed, trials = self._count(version, probe.cases)
            evidence = failed * up - (trials - failed) * down
            if (missing := log(odds) - abs(evidence)) <= 0:
                return evidence > 0
            if self._is_broken(version, probe.cases):
                return None
            await self._run([version], self._least_tried(version, probe.cases, ceil(missing / max(up, down))))

    async def _compare(
        self, present: Version, absent: Version, cases: Sequence[str], gap: float
    ) -> tuple[Count, Count] | None:
        """Return new trials that show `present` to fail more often, or None once a difference of `gap` is unlikely.

        It bets on each pair that differs. If the versions are alike the bets are fair, whatever the noise, so
        they multiply the stake by `_ODDS` at most once in `_ODDS` times (Ville's inequality).
        """
        rows: list[list[Outcome]] = []
        worse = better = 0
        while _winnings(worse, better) < _ODDS:
            if worse - better < gap * len(rows) / 2 - 1.5 - 0.5 / gap or len(rows) > 40 / gap**2:
                return None
            least = next(
                (n for n in range(1, _MOST_AT_ONCE) if _winnings(worse + n, better) >= _ODDS), _MOST_AT_ONCE
            )
            rows += await self._run([present, absent], self._least_tried(present, cases, min(least, 5)))
            worse, better = rows.count(["failed", "passed"]), rows.count(["passed", "failed"])
        first, second = (Counter(column) for column in zip(*rows, strict=True))
        return _counted(first), _counted(second)

    async def _run(self, versions: Sequence[Version], cases: Sequence[str]) -> list[list[Outcome]]:
        if not cases:
            return []
        if not (cases := cases[: self._trials_left // len(versions)]):
            raise Stopped(f"It used its {self._most_trials:,} trials. Allow more with --max-trials.")
        rows = await self._oracle.trials(versions, cases)
        self.result.trials += len(versions) * len(cases)
        for case, row in zip(cases, rows, strict=True):
            for version, outcome in zip(versions, row, strict=True):
                self._seen[version, case][outcome] += 1
            self._errors = self._errors + 1 if "errored" in row else 0
        if self._errors >= _MOST_ERRORS:
            raise Stopped(f"{self._errors} trials in a row errored, and so gave no evidence.")
        return rows

    @property
    def _odds(self) -> float:
        """What a quick test asks for. Each search that goes astray makes the next one more careful."""
        return float(_QUICK_ODDS * 9**self._misses)

    @property
    def _trials_left(self) -> int:
        return self._most_trials - self.result.trials

    def _outcomes(self, version: Version, cases: Sequence[str]) -> Counter[Outcome]:
        return sum((self._seen[version, case] for case in cases), Counter())

    def _count(self, version: Version, cases: Sequence[str]) -> Count:
        return _counted(self._outcomes(version, cases))

    def _lead(self, version: Version, case: str) -> int:
        """Return how many more trials failed than passed."""
        return self._seen[version, case]["failed"] - self._seen[version, case]["passed"]

    def _is_broken(self, version: Version, cases: Sequence[str]) -> bool:
        seen = self._outcomes(version, cases)
        return seen["broken"] >= 2 + 2 * (seen["passed"] + seen["failed"])

    def _least_tried(self, version: Version, cases: Sequence[str], wanted: int) -> list[str]:
        ordered = sorted(cases, key=lambda case: self._seen[version, case].total())
        return list(islice(cycle(ordered), min(wanted, _MOST_AT_ONCE)))


def _counted(seen: Counter[Outcome]) -> Count:
    return Count(seen["failed"], seen["failed"] + seen["passed"])


def _winnings(worse: int, better: int) -> float:
    return sum((1 + bet) ** worse * (1 - bet) ** better for bet in _BETS) / len(_BETS)


def _groups(edits: Version, level: Sequence[Hashable]) -> list[Version]:
    grouped = defaultdict(list)
    for each in sorted(edits):
        grouped[level[each]].append(each)
    return list(map(frozenset, grouped.values()))


def _chunks(groups: list[Version]) -> Iterator[Version]:
    """Yield the halves of `groups`, then the quarters, and so on down to each one."""
    size = len(groups)
    while size:
        size = ceil(size / 2)
        yield from (BASELINE.union(*groups[start : start + size]) for start in range(0, len(groups), size))
        size = 0 if size == 1 else size


def _between(passing: Version, failing: Version, groups: list[Version]) -> Iterator[Version]:
    """Yield versions strictly between two, those that would tell the most first."""
    for chunk in _chunks(groups) if groups[1:] else ():
        yield passing | chunk
        yield failing - chunk
