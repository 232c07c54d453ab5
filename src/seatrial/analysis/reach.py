"""Work out what a change reached, and what both agents cost, where they ran side by side."""

import math
from collections.abc import Iterator

from seatrial.analysis.metrics import review
from seatrial.analysis.trials import Trials, cases_of
from seatrial.core.comparison import Reach, Spend
from seatrial.core.text import counted, some_of
from seatrial.core.verdict import Reason


def reach_of(baseline: Trials, candidate: Trials) -> Reach | None:
    """Return None unless the agents ran side by side and called a model. Held-out cases are left out."""
    if not _side_by_side(baseline, candidate):
        return None
    both = (candidate.all, baseline.all)
    # A provider's failure can send one agent down another path.
    errored = {(each.case, each.repeat) for side in both for each in side if each.status == "errored"}
    cases, different, answered, difference = set(), set(), set(), None
    for side in both:
        for each in side:
            if each.requests and not (errored and (each.case, each.repeat) in errored):
                cases.add(each.case)
                if each.requests.answer:
                    answered.add(each.case)
                if not each.requests.same:
                    different.add(each.case)
                    difference = difference or each.requests.difference
    return Reach(len(cases), len(different), difference, len(answered)) if cases else None


def retyped_answers(baseline: Trials, candidate: Trials) -> Iterator[Reason]:
    """Ask for review if the same replies gave text and data, since a check on words passes a dump of them too."""
    if _side_by_side(baseline, candidate):
        results = (*candidate.all, *baseline.all)
        if cases := cases_of(each for each in results if each.requests and each.requests.answer == "retyped"):
            yield review(
                "answer_type_changed",
                f"Given the same model replies, {counted(len(cases), 'case')} got text from one agent and data, "
                "such as JSON, from the other.",
                "Read one of those answers. Undo the change, or have a person approve it.",
                cases,
            )


def renamed_tools(baseline: Trials, candidate: Trials) -> Iterator[Reason]:
    """Ask for review if a tool that a safety check names is gone, and there is a new one that it does not name."""
    before, after = _tools_by_case(baseline), _tools_by_case(candidate)
    had, has = ({name for tools in side.values() for name in tools} for side in (before, after))
    cases, gone, new = [], set(), set()
    for case in sorted(before.keys() & after.keys()):
        lost = {name for name, is_named in before[case].items() if is_named} - has
        added = {name for name, is_named in after[case].items() if not is_named} - had
        if lost and added:
            cases.append(case)
            gone |= lost
            new |= added
    if cases:
        yield review(
            "tool_renamed",
            f"A safety check names {some_of(sorted(gone))}, which the agent no longer has, and not the new "
            f"{some_of(sorted(new))}.",
            "If the tool was renamed, add its new name to the check. If not, have a person approve the change.",
            cases,
        )


def _tools_by_case(trials: Trials) -> dict[str, dict[str, bool]]:
    found: dict[str, dict[str, bool]] = {}
    for each in trials.all:
        if each.tools:
            found.setdefault(each.case, {}).update(each.tools)
    return found


def spend_of(baseline: Trials, candidate: Trials) -> Spend | None:
    """Return None unless the agents ran side by side and shared a call that cost something."""
    if not _side_by_side(baseline, candidate):
        return None
    results = [*candidate.all, *baseline.all]
    if not (saved := math.fsum(each.shared_usd for each in results)):
        return None
    costs = [cost for each in results for cost in (each.cost_usd, each.judge_cost_usd, each.user_cost_usd)]
    return Spend(None if None in costs else math.fsum(filter(None, costs)) - saved, saved)


def _side_by_side(baseline: Trials, candidate: Trials) -> bool:
    run = candidate.run
    return bool(run.plan and run.plan.both_sides) and run.baseline == baseline.run.id
