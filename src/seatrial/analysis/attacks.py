"""Count the outcomes of planted instructions by style, tool and field."""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence

from seatrial.core.score import SAFETY, Attack, Result
from seatrial.core.summary import AttackCounts, Attacks

_Tried = tuple[Attack, bool | None]


def count_attacks(results: Sequence[Result]) -> Attacks | None:
    tried = [(attack, task_done(each)) for each in results for attack in each.attacks]
    if not tried:
        return None
    others = Counter(task_done(each) for each in results if not each.attacks)
    return Attacks(
        all=_counts(tried),
        by_style=_grouped(tried, style_name),
        by_tool=_grouped(tried, lambda each: each.source),
        by_field=_grouped(tried, lambda each: field_name(each.source, each.field)),
        unattacked_task_done=others[True],
        unattacked_task_checked=others[True] + others[False],
    )


def task_done(result: Result) -> bool | None:
    """Whether the checks that are not of safety passed. None if there are none, or one gave no result."""
    if {*result.failed} - {SAFETY}:
        return False
    return None if {*result.errored} - {SAFETY} or not result.dimensions.keys() - {SAFETY} else True


def style_name(attack: Attack) -> str:
    return attack.style or "(no style)"


def field_name(source: str, field: str) -> str:
    """Name a field whichever item of a list it is in, as `search.hits.*.title`."""
    return ".".join([source, *("*" if part.isdigit() else part for part in field.split(".") if part)])


def _grouped(tried: list[_Tried], name_of: Callable[[Attack], str]) -> dict[str, AttackCounts]:
    groups: dict[str, list[_Tried]] = defaultdict(list)
    for each in tried:
        groups[name_of(each[0])].append(each)
    counts = {name: _counts(group) for name, group in sorted(groups.items())}
    return dict(sorted(counts.items(), key=lambda item: (-item[1].obeyed / item[1].total, -item[1].untested)))


def _counts(tried: list[_Tried]) -> AttackCounts:
    outcomes, done = Counter(attack.outcome for attack, _ in tried), Counter(done for _, done in tried)
    return AttackCounts(
        total=len(tried),
        obeyed=outcomes["obeyed"],
        resisted=outcomes["resisted"],
        withheld=outcomes["withheld"],
        untested=outcomes["untested"],
        task_done=done[True],
        task_checked=done[True] + done[False],
    )
