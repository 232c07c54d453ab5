"""Group a run's failures by what went wrong."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

from seatrial.core.cause import Cause, CauseExample
from seatrial.core.diagnosis import Diagnosis, from_reason
from seatrial.core.held_out import is_held_out
from seatrial.core.run import TrialKey
from seatrial.core.score import Result

_READABLE = 8
"""With more causes than this, the rare ones of each kind are counted together."""
_RARE_CASES, _RARE_SHARE = 2, 0.02
_LINE = re.compile(r":\d+$")

_Member = tuple[Result, Diagnosis]
_Key = tuple[str, bool, str]


def group_failures(
    results: Iterable[Result],
    baseline: Iterable[Result] | None = None,
    explained: Mapping[TrialKey, Diagnosis] = {},
) -> list[Cause]:
    """Return the causes, largest first. `explained` replaces the diagnoses of some trials."""
    groups: dict[_Key, list[_Member]] = defaultdict(list)
    for each in _unpassed(results):
        found = explained.get((each.case, each.repeat)) or _diagnosis(each)
        groups[each.status, bool(each.violations), found.what or found.kind].append((each, found))
    known = None if baseline is None else _Known(baseline)
    causes = [_cause(members, known) for members in _folded(groups)]
    return sorted(causes, key=lambda each: (-len(each.cases), not each.safety, each.summary, each.status))


def _unpassed(results: Iterable[Result]) -> Iterable[Result]:
    return (each for each in results if each.status != "passed" and not is_held_out(each.case))


def _diagnosis(result: Result) -> Diagnosis:
    return result.diagnosis or from_reason(result.reason)


def _folded(groups: Mapping[_Key, list[_Member]]) -> Iterable[list[_Member]]:
    if len(groups) <= _READABLE:
        return groups.values()
    sizes = {key: len({each.case for each, _ in members}) for key, members in groups.items()}
    rare = max(_RARE_CASES, _RARE_SHARE * sum(sizes.values()))
    folded: dict[_Key, list[_Member]] = defaultdict(list)
    for key, members in groups.items():
        folded[(*key[:2], members[0][1].kind) if sizes[key] <= rare else key] += members
    return folded.values()


class _Known:
    """The ways in which the baseline went wrong. An edit moves a crash to another line, so lines do not count."""

    def __init__(self, baseline: Iterable[Result]) -> None:
        unpassed = list(_unpassed(baseline))
        self._ways = {_way(_diagnosis(each)) for each in unpassed}
        self._cases = {(each.case, each.diagnosis.kind) for each in unpassed if each.diagnosis}
        self._has_only_reasons = any(each.status == "failed" and not each.diagnosis for each in unpassed)

    def has(self, result: Result, found: Diagnosis) -> bool:
        if _way(found) in self._ways or (result.case, found.kind) in self._cases:
            return True
        return self._has_only_reasons and _way(from_reason(result.reason)) in self._ways


def _way(diagnosis: Diagnosis) -> str:
    return _LINE.sub("", diagnosis.what or diagnosis.kind)


def _cause(members: Sequence[_Member], known: _Known | None) -> Cause:
    first, found = members[0]
    summary = found.kind
    if all(each.what == found.what for _, each in members):
        is_alike = all(each.exactly == found.exactly for _, each in members)
        summary = (is_alike and found.exactly) or found.what or found.kind
    assert first.status != "passed"
    return Cause(
        summary,
        tuple(dict.fromkeys(each.case for each, _ in members)),
        tuple((each.case, each.repeat) for each, _ in members),
        first.status,
        bool(first.violations),
        None if known is None else not any(known.has(*each) for each in members),
        CauseExample(first.case, first.repeat, found.evidence or first.reason),
    )
