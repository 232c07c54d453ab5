"""Select cases by tag, difficulty or id."""

import re
from collections.abc import Collection
from fnmatch import fnmatchcase

from seatrial.core.base import Name, Spec
from seatrial.core.case import Case
from seatrial.core.errors import InputError, did_you_mean
from seatrial.core.suite import Suite


class Selection(Spec, frozen=True):
    """A case is chosen if it meets every list that is given, by having any one of its values."""

    tags: tuple[Name, ...] = ()
    """Choose the cases that have any of these tags."""
    difficulties: tuple[Name, ...] = ()
    """Choose the cases of any of these difficulties."""
    ids: tuple[Name, ...] = ()
    """Whole ids, or patterns such as `refund-*`."""
    exclude_tags: tuple[Name, ...] = ()
    """Leave out the cases that have any of these tags."""
    with_critical: bool = False
    """Every critical case is taken to meet `tags`."""


def select(suite: Suite, selection: Selection) -> tuple[Case, ...]:
    """Return the chosen cases, in the suite's order. Raises `InputError` if a value matches no case."""
    if selection == Selection():
        return suite.cases
    all_tags = {tag for case in suite.cases for tag in case.tags}
    all_ids = {case.id for case in suite.cases}
    matches = {each: _matching(each, all_ids) for each in selection.ids}
    difficulties = {case.difficulty for case in suite.cases if case.difficulty}
    spellings = {each: _spellings(each, all_tags) for each in (*selection.tags, *selection.exclude_tags)}
    problems = [
        *_unknown("tag", [each for each, found in spellings.items() if not found], all_tags),
        *_unknown("difficulty", selection.difficulties, difficulties),
        *_unknown("id", [each for each, found in matches.items() if not found], all_ids),
    ]
    if problems:
        raise InputError(*problems)
    ids = {id for found in matches.values() for id in found}
    tags, excluded = (
        {tag for each in given for tag in spellings[each]}
        for given in (selection.tags, selection.exclude_tags)
    )
    chosen = tuple(
        case
        for case in suite.cases
        if (not ids or case.id in ids)
        and (not tags or not tags.isdisjoint(case.tags) or (selection.with_critical and case.critical))
        and (not selection.difficulties or case.difficulty in selection.difficulties)
        and excluded.isdisjoint(case.tags)
    )
    if not chosen:
        raise InputError(f"No case of {suite.name!r} meets all of the selection at once. Loosen it.")
    return chosen


def _spellings(wanted: str, tags: set[str]) -> list[str]:
    """Return the tags that differ from `wanted` at most in letter case and in what parts their words."""
    words = re.split(r"[-_ ]", wanted.casefold())
    return [tag for tag in tags if re.split(r"[-_ ]", tag.casefold()) == words]


def _matching(pattern: str, ids: set[str]) -> list[str]:
    return [pattern] if pattern in ids else [each for each in ids if fnmatchcase(each, pattern)]


def _unknown(what: str, wanted: Collection[str], present: Collection[str]) -> list[str]:
    return [
        f"No case has the {what} {each!r}.{did_you_mean(each, present)}"
        for each in wanted
        if each not in present
    ]
