"""Schedule interim analyses and split the 5% error budget among them."""

import hashlib
import math

import msgspec

from seatrial.analysis.trials import Trials
from seatrial.core.run import Run

SMALL_SUITE = 100
"""Below this many cases, those that got worse are rerun."""

FALSE_BLOCKS = 0.05
EARLY_STOP_RISK = 0.015
RERUN_RISK = 0.01

# The chance of shipping a drop of max_drop, at each of one, two or three looks. One look alone agrees
# with the 95% interval that is shown. The last look has most data, so it gets most of the 5%.
_SHIP_RISKS = {1: (0.025,), 2: (0.025, 0.025), 3: (0.01, 0.015, 0.025)}


class Risks(msgspec.Struct, frozen=True):
    """One-sided, for the look that a run has reached."""

    block: float
    ship: float


def repeat_levels(run: Run) -> list[int]:
    """The repeats after which the results are tested. Three at most, so that no look is starved."""
    most = max(run.repeats, run.plan.max_repeats if run.plan else 0)
    return sorted({run.repeats, math.ceil((run.repeats + most) / 2), most})


def current_look(trials: Trials) -> int:
    """The index of the level that the run has reached, or is on its way to."""
    levels = repeat_levels(trials.run)
    if len(levels) == 1:
        return 0
    highest = max((each.repeat for each in trials.regular), default=0)
    return sum(level <= highest for level in levels)


def reruns_allowed(trials: Trials) -> bool:
    return trials.run.plan is not None and len(trials.cases) < SMALL_SUITE


def stops_early(run: Run) -> bool:
    return run.plan is not None and run.plan.early_stop


def has_fixed_schedule(run: Run, cases: int) -> bool:
    """Whether no result can change which trials the run makes, so that it needs no planner."""
    plan = run.plan
    return plan is None or not (
        plan.early_stop or plan.both_sides or plan.max_repeats > run.repeats or cases < SMALL_SUITE
    )


def risks(trials: Trials) -> Risks:
    looks = len(repeat_levels(trials.run))
    left = FALSE_BLOCKS - EARLY_STOP_RISK * stops_early(trials.run) - RERUN_RISK * reruns_allowed(trials)
    return Risks(left / looks, _SHIP_RISKS[looks][current_look(trials)])


def random_order(trials: Trials) -> list[list[str]]:
    """The groups of cases in an order that the run's id fixes, on any machine and Python."""
    groups: dict[str, list[str]] = {}
    for case in trials.results.cases:
        groups.setdefault(f"case {case.id}" if case.group is None else f"group {case.group}", []).append(
            case.id
        )

    def place(name: str) -> bytes:
        return hashlib.sha256(f"{trials.run.id} {name}".encode(errors="replace")).digest()

    return [groups[name] for name in sorted(groups, key=place)]
