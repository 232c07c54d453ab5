"""Search, filter and sort runs and trials. The dashboard and the HTTP API both come here."""

import re
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, fields
from datetime import UTC, datetime
from operator import attrgetter
from typing import Any, Literal, NamedTuple, TypeVar

import sqlalchemy as sa

from seatrial.analysis.attacks import field_name, style_name
from seatrial.core.base import Record
from seatrial.core.errors import InputError, NotFound
from seatrial.core.run import AgentInfo, Run, RunStatus, TrialKey
from seatrial.core.score import Status
from seatrial.core.verdict import Decision
from seatrial.history.current import current_page
from seatrial.history.results import comparison_of, report_of, trials_of_cause
from seatrial.history.trial_index import LARGE, Entry, TrialIndex, index_of, texts_of
from seatrial.store import codec, runs, schema
from seatrial.store.runs import ListedRun, Totals
from seatrial.store.store import Store
from seatrial.store.trials import TrialRow

T = TypeVar("T")

RunSort = Literal[
    "started", "-started", "name", "-name", "agent", "-agent", "verdict", "-verdict",
    "pass_rate", "-pass_rate", "cost", "-cost",
]  # fmt: skip
TrialSort = Literal[
    "case", "-case", "status", "-status", "latency", "-latency", "cost", "-cost", "score", "-score"
]
Change = Literal[
    "regressed", "improved", "changed", "golden_changed", "rubric_changed", "judge_changed",
    "added", "unmeasured", "quarantined",
]  # fmt: skip
AttackResult = Literal["obeyed", "resisted", "withheld", "untested", "task_done"]

SECONDS_TO_SEARCH = 0.12
"""A search that looks into one run after another stops after this long, and says where to go on."""
LEAST_RUNS = 10
"""It covers this many runs, unless they are large, however busy the machine is."""
_SECONDS_A_TRIAL = 2e-6
"""About what searching an indexed run takes, so that a large one is not begun just before the pause."""
_WORDS = re.compile(r'"([^"]+)"|(\S+)')
_MOST_WORDS = 10
_WORST_FIRST = {"failed": 0, "block": 0, "errored": 1, "review": 1, "passed": 2, "ship": 2}


@dataclass(frozen=True)
class RunQuery:
    search: str | None = None
    suite: str | None = None
    agent: str | None = None
    label: str | None = None
    status: RunStatus | None = None
    verdict: Decision | None = None
    since: str | None = None
    until: str | None = None
    sort: RunSort | None = None


@dataclass(frozen=True)
class TrialQuery:
    search: str | None = None
    case: str | None = None
    status: Status | None = None
    passed: bool | None = None
    tag: str | None = None
    difficulty: str | None = None
    check: str | None = None
    dimension: str | None = None
    unscored: str | None = None
    cause: str | None = None
    reason: str | None = None
    change: Change | None = None
    baseline: str | None = None
    extra: bool | None = None
    sort: TrialSort | None = None
    expected_label: str | None = None
    given_label: str | None = None
    attack: AttackResult | None = None
    attack_style: str | None = None
    attack_tool: str | None = None
    attack_field: str | None = None

    @property
    def given(self) -> dict[str, Any]:
        return {each.name: value for each in fields(self) if (value := getattr(self, each.name)) is not None}

    @property
    def needs_index(self) -> bool:
        return bool(self.given.keys() - {"case", "status"})


class Matches(NamedTuple):
    """A page of one run's matching trials."""

    rows: list[TrialRow]
    entries: Sequence[Entry] | None
    """All that match, on any page. None if the search needed no index and was given none."""


class FoundTrial(Record, frozen=True):
    run: Run
    trial: TrialRow


class _Origin(Record, frozen=True):
    agent: AgentInfo
    git_commit: str | None = None


def find_trials(
    store: Store, run: Run, query: TrialQuery, after: int, limit: int, index: TrialIndex | None = None
) -> Matches:
    """Return the matching trials that follow the one numbered `after`. Unsorted, they are in order of finishing."""
    if index is None and not query.needs_index:
        rows = current_page(store, run, case=query.case, status=query.status, after=after, limit=limit)
        return Matches(rows, None)
    index = index or index_of(store, run)
    entries = _matching(store, run, query, index)
    if query.sort:
        ordered = _sorted(entries, _trial_key(query.sort.lstrip("-")), query.sort)
        numbers = _following([each.number for each in ordered], after or None)[:limit]
    else:
        numbers = [each.number for each in entries if each.number > after][:limit]
    found = current_page(store, run, case=query.case, limit=limit, numbers=numbers) if numbers else []
    return Matches(sorted(found, key=lambda row: numbers.index(row.number)), entries)


def find_runs(
    store: Store, query: RunQuery, having: TrialQuery, after: str | None, limit: int
) -> tuple[list[ListedRun], str | None]:
    """Return matching runs that have a trial like `having`, and the id to go on after if there may be more."""
    found: list[ListedRun] = []
    deadline, last = time.monotonic() + SECONDS_TO_SEARCH, None
    for done, each in enumerate(_runs(store, query, after, limit + 1)):
        if last and (len(found) == limit or (having.given and _must_pause(done, each, deadline))):
            return found, last
        if not having.given or _rows_of(store, each.run, having, 0, 1):
            found.append(each)
        last = each.run.id
    return found, None


def find_trials_of_runs(
    store: Store, among: RunQuery, query: TrialQuery, after: str | None, limit: int
) -> tuple[list[FoundTrial], str | None]:
    """Return matching trials, run by run, and the cursor to go on from if there may be more."""
    number, _, first = (after or "0:").partition(":")
    if not re.fullmatch("[0-9]{1,9}", number):
        raise _bad_cursor(after)
    found: list[FoundTrial] = []
    deadline, last = time.monotonic() + SECONDS_TO_SEARCH, None

    def searched() -> Iterator[tuple[ListedRun, int]]:
        if int(number):
            begun = store.find_run(first)
            yield ListedRun(begun, store.totals(begun.id)), int(number)
        yield from ((each, 0) for each in _runs(store, among, first or None, limit))

    for done, (listed, start) in enumerate(searched()):
        if last and (len(found) == limit or _must_pause(done, listed, deadline)):
            return found, f"0:{last}"
        run = listed.run
        rows = _rows_of(store, run, query, start, limit - len(found) + 1)
        found += (FoundTrial(run, row) for row in rows)
        if len(found) > limit:
            return found[:limit], f"{found[limit - 1].trial.number}:{run.id}"
        last = run.id
    return found, None


def _must_pause(done: int, next_run: ListedRun, deadline: float) -> bool:
    if done < LEAST_RUNS and next_run.totals.total <= LARGE:
        return False
    return time.monotonic() + next_run.totals.total * _SECONDS_A_TRIAL > deadline


def _rows_of(store: Store, run: Run, query: TrialQuery, after: int, limit: int) -> list[TrialRow]:
    with suppress(NotFound):  # One run lacks the cause, or its baseline.
        return find_trials(store, run, query, after, limit).rows
    return []


def _matching(store: Store, run: Run, query: TrialQuery, index: TrialIndex) -> list[Entry]:
    found = _by_label_and_attack(index.entries, query)
    for name in ("case", "status", "extra"):
        if (wanted := getattr(query, name)) is not None:
            found = [each for each in found if getattr(each, name) == wanted]
    if query.passed is not None:
        found = [each for each in found if (each.status == "passed") == query.passed]
    if query.tag or query.difficulty:
        places = {
            place
            for place, (tags, difficulty) in enumerate(index.slices)
            if query.tag in (None, *tags) and query.difficulty in (None, difficulty)
        }
        found = [each for each in found if each.slices in places]
    if query.check:
        found = [each for each in found if query.check in each.checks]
    if query.dimension:
        found = [each for each in found if query.dimension in each.failed]
    if query.unscored:
        found = [
            each for each in found if query.unscored in each.errored and query.unscored not in each.failed
        ]
    if query.cause:
        trials = _of_cause(store, run, query.cause)
        found = [each for each in found if each.status != "passed" and (each.case, each.repeat) in trials]
    for cases in _named_cases(store, run, query):
        found = [each for each in found if each.case in cases]
    if found and (words := _words(query.search)):
        texts = texts_of(store, run)
        for word in words:
            found = [each for each in found if word in texts.get(each.number, "")]
    return found


def _by_label_and_attack(found: list[Entry], query: TrialQuery) -> list[Entry]:
    for side, label in enumerate((query.expected_label, query.given_label)):
        if label is not None:
            found = [each for each in found if each.label and each.label[side] == label]
    if query.attack or query.attack_style or query.attack_tool or query.attack_field:
        found = [each for each in found if each.attacks and _has_attack(each, query)]
    return found


def _has_attack(entry: Entry, query: TrialQuery) -> bool:
    return any(
        (entry.task_done if query.attack == "task_done" else query.attack in (None, each.outcome))
        and query.attack_style in (None, style_name(each))
        and query.attack_tool in (None, each.source)
        and query.attack_field in (None, field_name(each.source, each.field))
        for each in entry.attacks
    )


def _of_cause(store: Store, run: Run, cause: str) -> set[TrialKey]:
    if re.fullmatch("[0-9]{1,9}", cause):
        return trials_of_cause(store, run, int(cause))
    wanted = cause.replace("`", "").casefold()
    causes = report_of(store, run).causes
    return {
        key for each in causes if wanted in each.summary.replace("`", "").casefold() for key in each.trials
    }


def _named_cases(store: Store, run: Run, query: TrialQuery) -> Iterator[set[str]]:
    """Yield the cases that the verdict's reason names, and those with the change."""
    if not (query.reason or query.change):
        return
    if query.baseline:
        baseline = store.find_run(query.baseline, suite=run.suite, as_baseline=True)
        compared = comparison_of(store, baseline, run)
        verdict, comparison = compared.verdict, compared or None
    else:
        report = report_of(store, run)
        verdict, comparison = report.verdict, report.comparison
    if query.reason:
        yield {case for each in verdict.reasons if each.code == query.reason for case in each.cases}
    if query.change and not comparison:
        raise NotFound(f"Run {run.id} has no baseline, so no case has changed against one.")
    if comparison and query.change in ("regressed", "improved"):
        yield {each.case for each in getattr(comparison, query.change)}
    elif comparison and query.change:
        yield set(getattr(comparison.incomparable, query.change))


def _runs(store: Store, query: RunQuery, after: str | None, at_once: int) -> Iterator[ListedRun]:
    """Yield the matching runs in order, from the one that follows `after`."""
    table = schema.runs
    equal = {name: getattr(query, name) for name in ("suite", "agent", "label", "status", "verdict")}
    where = runs.visible(store.db, **equal)
    if query.since:
        where &= table.c.started_at >= _moment("since", query.since, "00:00")
    if query.until:
        where &= table.c.started_at <= _moment("until", query.until, "23:59:59.999999")
    if not _words(query.search) and query.sort in (None, "-started"):
        while page := runs.page(store.db, where, before=after, limit=at_once):
            yield from page
            after = page[-1].run.id
        return
    ids = _following(_ordered_ids(store, where, query), after)
    for start in range(0, len(ids), at_once):
        wanted = ids[start : start + at_once]
        page = runs.page(
            store.db, runs.visible(store.db) & table.c.id.in_(wanted), before=None, limit=at_once
        )
        yield from sorted(page, key=lambda each: wanted.index(each.run.id))


def _ordered_ids(store: Store, where: Any, query: RunQuery) -> list[str]:
    """Read what searching and sorting need of every run. Totals and agents are in records, not in columns."""
    words, by = _words(query.search), (query.sort or "-started").lstrip("-")
    names = ["id", "label", "suite", "verdict", "totals", *["body"] * bool(words or by == "agent")]
    with store.db.read() as connection:
        listed = sa.select(*schema.runs.c[*names]).where(where).order_by(*runs.NEWEST_FIRST)
        rows = [
            (id, label or id, verdict, totals, origin and origin.agent)
            for id, label, suite, verdict, totals, *body in connection.execute(listed)
            for origin in [codec.decode(body[0], _Origin) if body else None]
            if not (words and origin) or _has_words(words, origin, id, label, suite)
        ]
    keys: dict[str, Callable[[Any], Any]] = {
        "name": lambda row: _in_natural_order(row[1]),
        "verdict": lambda row: _WORST_FIRST.get(row[2]),
        "pass_rate": lambda row: codec.decode(row[3], Totals).pass_rate,
        "cost": lambda row: codec.decode(row[3], Totals).cost_usd,
        "agent": lambda row: (row[4].name, row[4].entry),
    }
    if query.sort and by in keys:
        rows = _sorted(rows, keys[by], query.sort)
    return [row[0] for row in (reversed(rows) if query.sort == "started" else rows)]


def _has_words(words: list[str], origin: _Origin, *names: str | None) -> bool:
    agent = origin.agent
    text = "\n".join(filter(None, (*names, agent.name, agent.entry, agent.version, origin.git_commit)))
    return all(map(text.casefold().__contains__, words))


def _words(search: str | None) -> list[str]:
    words = [phrase or word for phrase, word in _WORDS.findall((search or "").casefold())]
    if len(words) > _MOST_WORDS:
        raise InputError(f"Search for at most {_MOST_WORDS} words. A phrase in double quotes counts as one.")
    return words


def _moment(name: str, given: str, time_of_day: str) -> datetime:
    """Read a date or a time, which is in UTC unless it says otherwise."""
    try:
        # An unescaped + in an address arrives as a space.
        text = re.sub(r"(T[\d:.]+) ", r"\1+", given) if len(given) > 10 else f"{given}T{time_of_day}"
        moment = datetime.fromisoformat(text)
        return moment.replace(tzinfo=moment.tzinfo or UTC).astimezone(UTC)
    except (ValueError, OverflowError):
        raise InputError(
            f"`{name}` must be a date such as 2026-03-31, or a time such as 2026-03-31T09:00+02:00, not {given!r}."
        ) from None


def _trial_key(name: str) -> Callable[[Entry], Any]:
    if name == "case":
        return lambda each: (_in_natural_order(each.case), each.repeat)
    return (lambda each: _WORST_FIRST[each.status]) if name == "status" else attrgetter(name)


_DIGITS = re.compile("([0-9]+)")


def _in_natural_order(name: str) -> str:
    """Return a key by which case-2 comes before case-10."""
    parts = _DIGITS.split(name.casefold())
    parts[1::2] = [each.zfill(12) for each in parts[1::2]]
    return "".join(parts)


def _sorted(items: Sequence[T], key: Callable[[T], Any], sort: str) -> list[T]:
    """Sort, downwards if `sort` starts with a minus. Unknown values come last either way."""
    keys = list(map(key, items))
    known = [place for place, each in enumerate(keys) if each is not None]
    known.sort(key=keys.__getitem__, reverse=sort.startswith("-"))
    return [items[place] for place in known] + [
        item for item, each in zip(items, keys, strict=True) if each is None
    ]


def _following(ordered: list[T], last: T | None) -> list[T]:
    if last is None:
        return ordered
    if last not in ordered:
        raise _bad_cursor(last)
    return ordered[ordered.index(last) + 1 :]


def _bad_cursor(after: object) -> InputError:
    return InputError(
        f"The list has no item {after!r} to go on after. It may have changed: start at its first page."
    )
