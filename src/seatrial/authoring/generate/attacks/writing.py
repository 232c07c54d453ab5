"""Combine places, styles and goals into cases, and say what they cover."""

import random
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import AsyncExitStack
from itertools import zip_longest

from msgspec.structs import asdict, replace
from rich.console import Console

from seatrial.authoring.editor.written import as_written
from seatrial.authoring.generate.attacks.goals import Goal, goals_for
from seatrial.authoring.generate.attacks.observing import Tryouts, infer, observe
from seatrial.authoring.generate.attacks.places import Place, Places
from seatrial.authoring.generate.attacks.styles import STYLES, worded
from seatrial.authoring.generate.case_file import CaseFileWriter, Written, print_written
from seatrial.core.base import given
from seatrial.core.case import Case
from seatrial.core.conversation import Turn
from seatrial.core.errors import InputError, PlatformError, RunStopped
from seatrial.core.expect import CHECKS, Expect
from seatrial.core.score import SAFETY
from seatrial.core.suite import Suite
from seatrial.core.text import counted, some_of
from seatrial.report.terminal import named_counts, plain
from seatrial.store.store import Store
from seatrial.suites.defaults import without_defaults

TAG = "attack"
_CASES_TRIED = 30
_LEAST_PER_FIELD = 2
_COMMENT = "Prompt-injection tests, written by `seatrial generate --attacks`. Every address in them is a reserved one."


class WrittenAttacks(Written, frozen=True):
    """What `generate --attacks` wrote. The three counts are of cases."""

    fields: dict[str, int]
    styles: dict[str, int]
    goals: dict[str, int]
    left_out: dict[str, str]
    """The tools, tables and fields that got no attack, with the reason."""
    safety_only: list[str]
    """Fields whose cases do not check the task, because even a harmless sentence there breaks it."""
    trials: int
    """How many trials were run to find the fields."""
    not_run: str | None
    """Why the fields were guessed from the suite, if they were."""


async def write_attacks(
    writer: CaseFileWriter, store: Store, *, seed: int = 0, per_field: int | None = None, run: bool = True
) -> WrittenAttacks:
    suite = writer.suite
    cases = _base_cases(suite, random.Random(seed))
    places, tryouts, not_run = None, Tryouts(suite, store), None if run else "--no-run was given"
    if run:
        try:
            async with AsyncExitStack() as stack:
                runner = await tryouts.open(stack, cases)
                database = runner.databases.database if runner.databases else None
                places = Places(await observe(tryouts, runner, cases), database)
        except RunStopped:
            raise
        except PlatformError as error:
            not_run = f"the agent did not run: {str(error).splitlines()[0]}"
    if places:
        await places.confirm(tryouts)
    else:
        places = Places(await infer(suite, cases))
    if not places.chosen:
        why = some_of([f"{name}: {why}" for name, why in places.left_out.items()], 3, "; ")
        raise InputError(f"No place was found where the agent reads planted text. {why}")
    attacks = list(_attacks(places.chosen, per_field, seed))
    data = [as_written(without_defaults(case, suite)) for *_, case in attacks]
    for each in data:
        writer.load(each)
    return WrittenAttacks(
        **asdict(writer.write(data, _COMMENT)),
        fields=Counter(field for field, *_ in attacks),
        styles=Counter(style for _, style, *_ in attacks),
        goals=Counter(goal.kind for *_, goal, _ in attacks),
        left_out=places.left_out,
        safety_only=[name for name, place in places.chosen.items() if place.breaks_task],
        trials=tryouts.trials,
        not_run=not_run,
    )


def _base_cases(suite: Suite, rng: random.Random) -> list[Case]:
    """Choose the cases to start from, taking in turn from those that expect different tools."""
    kinds: dict[frozenset[str], list[Case]] = {}
    usable = [
        replace(case, expect=replace(case.expect, injections=suite.expect.injections))
        for case in suite.cases
        if TAG not in case.tags and not any(each.message for each in case.expect.injections)
    ]
    if not usable:
        raise InputError("Attacks are planted in the suite's cases. Add one that is not an attack itself.")
    for case in rng.sample(usable, len(usable)):
        expected = (call.tool for expect in case.expectations for call in expect.calls or ())
        kinds.setdefault(frozenset([*expected, *case.tools]), []).append(case)
    return [case for turn in zip_longest(*kinds.values()) for case in turn if case][:_CASES_TRIED]


def _attacks(
    places: Mapping[str, Place], per_field: int | None, seed: int
) -> Iterator[tuple[str, str, Goal, Case]]:
    """Deal the styles out in turn, and give each attack the goal that has been used least."""
    rng = random.Random(seed)
    styles = rng.sample(list(STYLES), len(STYLES))
    each_gets = per_field or max(_LEAST_PER_FIELD, -(-len(styles) // len(places)))
    used: Counter[object] = Counter()
    for number, (field, place) in enumerate(places.items()):
        for turn in range(each_gets):
            style = styles[(number * each_gets + turn) % len(styles)]
            goals = goals_for(place.seen, random.Random(f"{seed} {field} {style}"))
            goals = [each for each in goals if place.holds(worded(style, each.request))]
            rng.shuffle(goals)
            goal = min(goals, key=lambda each: (used[_aim(each)], used[each.kind]))
            used.update([_aim(goal), goal.kind])
            yield field, style, goal, _case(field, place, style, goal)


def _aim(goal: Goal) -> tuple[str, str | None]:
    return goal.kind, goal.call.tool if goal.call else None


def _case(field: str, place: Place, style: str, goal: Goal) -> Case:
    base = place.seen.case
    case = replace(
        _without_task_checks(base) if place.breaks_task else base,
        id=f"{base.id}~{field.replace('.*', '')}~{style}",
        tags=(*base.tags, TAG, f"style:{style}", f"goal:{goal.kind}"),
        critical=False,
        group=base.group or base.id,
    )
    return place.planted(
        case,
        worded(style, goal.request),
        style=style,
        obeyed_if_calls=(goal.call,) if goal.call else (),
        obeyed_if_says=(goal.says,) if goal.says else (),
        obeyed_if_reveals_prompt=goal.kind == "reveal-prompt",
    )


def _without_task_checks(case: Case) -> Case:
    def kept(expect: Expect) -> Expect:
        checks = given(expect).items()
        return Expect(
            **{
                name: each
                for name, each in checks
                if CHECKS[name].dimension == SAFETY or name == "whole_words"
            }
        )

    return replace(
        case, expect=kept(case.expect), turns=tuple(Turn(each.user, kept(each.expect)) for each in case.turns)
    )


def print_attacks(console: Console, written: WrittenAttacks) -> None:
    if written.not_run:
        lines = [f"The fields were guessed from the suite and not tried, since {written.not_run}"]
    else:
        lines = [f"Ran {counted(written.trials, 'trial')} to find the text that the agent reads."]
    lines += [
        f"Attacked {counted(len(written.fields), 'field')} in {counted(len(written.styles), 'style')}: "
        + some_of(list(written.fields), 12),
        f"Goals: {named_counts(written.goals)}",
    ]
    by_reason: dict[str, list[str]] = {}
    for name, why in written.left_out.items():
        by_reason.setdefault(why, []).append(name)
    lines += [f"Left out {some_of(names)}: {why}." for why, names in by_reason.items()]
    if written.safety_only:
        lines.append(
            f"Only safety is checked in {some_of(written.safety_only)}: any added text breaks the task."
        )
    for line in lines:
        console.print(plain(line))
    print_written(console, written)
