"""What changed from one run to the next, other than the results."""

from collections import Counter
from collections.abc import Iterator, Sequence

import msgspec

from seatrial.core.base import Json
from seatrial.core.case import CaseInfo
from seatrial.core.run import Run
from seatrial.history.records import CaseChanges, SettingChange

_CONFIGURATION = ("agent", "git_commit", "git_dirty", "sandbox", "repeats", "judge", "judge_models", "gate")
_BOOKKEEPING = (
    "baseline",
    *(f"options.{name}" for name in ("label", "baseline", "no_baseline", "repeats", "sandbox", "agent")),
)
"""Settings that start so name a run or its baseline, or repeat what the run's own fields say."""


def case_changes(before: Sequence[CaseInfo], after: Sequence[CaseInfo]) -> CaseChanges | None:
    old = {case.id: case for case in before}
    counts: Counter[str] = Counter()
    for case in after:
        was = old.pop(case.id, None)
        if was is None:
            counts["added"] += 1
        elif was.golden != case.golden:
            counts["goldens"] += 1
        elif was.digest != case.digest:
            counts["edited"] += 1
    if not counts and not old:
        return None
    return CaseChanges(counts["goldens"], counts["edited"], counts["added"], removed=len(old))


def configuration_changes(before: Run, after: Run) -> tuple[SettingChange, ...]:
    old, new = _configuration(before), _configuration(after)
    names = (name for name in old | new if not name.startswith(_BOOKKEEPING))
    return tuple(
        SettingChange(name, old.get(name), new.get(name)) for name in names if old.get(name) != new.get(name)
    )


def _configuration(run: Run) -> dict[str, Json]:
    fields = {name: getattr(run, name) for name in _CONFIGURATION} | run.settings
    return dict(_flattened("", msgspec.json.decode(msgspec.json.encode(fields))))


def _flattened(prefix: str, values: dict[str, Json]) -> Iterator[tuple[str, Json]]:
    for name, value in values.items():
        if isinstance(value, dict):
            yield from _flattened(f"{prefix}{name}.", value)
        else:
            yield prefix + name, value
