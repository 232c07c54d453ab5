"""Build and cache what a search of one run's trials reads, so that no search decodes results or traces."""

import re
from collections import Counter
from collections.abc import Callable, Iterable
from typing import TypeVar

from seatrial.analysis.attacks import task_done
from seatrial.core.base import Record, as_text
from seatrial.core.run import Run, TrialKey
from seatrial.core.score import Attack, Result, Status
from seatrial.history.cache import cached, peek_cache
from seatrial.history.current import current_outputs, current_page
from seatrial.store.store import Store

T = TypeVar("T")

LARGE = 2000
"""Trials. Above this, a page does not wait for an index unless its search needs one."""
_SMALL = 200
"""Trials. Up to this, building an index costs less than saving it."""
_TEXT_OF_A_RUN, _LEAST_TEXT = 20_000_000, 200
_ROWS_AT_ONCE = 5000
_KIND = re.compile(r"(?:turn \d+: )?([^\[]*)")


class Entry(Record, frozen=True, gc=False, array_like=True):
    number: int
    case: str
    repeat: int
    status: Status
    extra: bool
    latency: float | None
    cost: float | None
    score: float | None
    slices: int
    """The place of its case's tags and difficulty in `TrialIndex.slices`."""
    checks: tuple[str, ...] = ()
    """The name and the kind of each check that did not pass."""
    failed: tuple[str, ...] = ()
    errored: tuple[str, ...] = ()
    """Dimensions, as in its result."""
    label: tuple[str, str] | None = None
    attacks: tuple[Attack, ...] = ()
    task_done: bool | None = None
    """Set only if it had attacks."""


class TrialIndex(Record, frozen=True):
    entries: list[Entry]
    slices: list[tuple[tuple[str, ...], str | None]]
    checks: list[str]
    """The kinds of check that did not pass, the commonest first."""

    @property
    def tags(self) -> list[str]:
        return sorted({tag for tags, _ in self.slices for tag in tags})


def index_of(store: Store, run: Run) -> TrialIndex:
    return _kept(store, "trial index", run, TrialIndex, lambda: _index(store, store.find_run(run.id)))


def index_at_hand(store: Store, run: Run) -> TrialIndex | None:
    """Return the index if it is cached or quick to build."""
    if store.position_of(run.id).last_number <= LARGE:
        return index_of(store, run)
    return peek_cache(store, "trial index", [run], TrialIndex)


def texts_of(store: Store, run: Run) -> dict[int, str]:
    """Return the text of each trial by its number, in folded case: its case's id, its reason, input and answer."""
    return _kept(store, "trial texts", run, dict[int, str], lambda: _texts(store, store.find_run(run.id)))


def _kept(store: Store, name: str, run: Run, kind: type[T], compute: Callable[[], T]) -> T:
    is_small = run.status == "running" or store.position_of(run.id).last_number <= _SMALL
    return compute() if is_small else cached(store, name, [run], kind, compute)


def _results(store: Store, run: Run) -> Iterable[tuple[int, Result]]:
    after = 0
    while rows := current_page(store, run, case=None, after=after, limit=_ROWS_AT_ONCE):
        yield from ((row.number, row.result) for row in rows)
        after = rows[-1].number


def _index(store: Store, run: Run) -> TrialIndex:
    places: dict[tuple[tuple[str, ...], str | None], int] = {((), None): 0}
    slices = {
        case.id: places.setdefault((case.tags, case.difficulty), len(places))
        for case in store.cases_of(run.id)
    }
    results = list(_results(store, run))
    older = _checks_in_traces(store, run, (each for _, each in results))
    entries, kinds = [], Counter[str]()
    for number, each in results:
        names = each.checks or older.get((each.case, each.repeat), ())
        own_kinds = {_KIND.findall(name)[0] for name in names} if names else ()
        if own_kinds:
            kinds.update(own_kinds)
        figures = (each.latency_ms, each.cost_usd, each.score)
        unmet = (tuple({*names, *own_kinds}), each.failed, each.errored)
        key = (number, each.case, each.repeat, each.status, run.is_extra(each.repeat))
        counted = (each.label, each.attacks, task_done(each) if each.attacks else None)
        entries.append(Entry(*key, *figures, slices.get(each.case, 0), *unmet, *counted))
    # Only the tags of listed trials are offered: a held-out case's would lead nowhere.
    used = {each.slices for each in entries}
    listed = [each if place in used else ((), None) for each, place in places.items()]
    return TrialIndex(entries, listed, sorted(kinds, key=lambda kind: (-kinds[kind], kind)))


def _checks_in_traces(store: Store, run: Run, results: Iterable[Result]) -> dict[TrialKey, tuple[str, ...]]:
    """Results that earlier versions stored do not name their checks."""
    cases = {each.case for each in results if (each.failed or each.errored) and not each.checks}
    return {
        (trial.result.case, trial.result.repeat): tuple(
            score.check for score in trial.scores if score.status != "passed"
        )
        for trial in (store.trials(run.id, among=cases) if cases else ())
    }


def _texts(store: Store, run: Run) -> dict[int, str]:
    numbers = {(each.case, each.repeat): each.number for each in index_of(store, run).entries}
    most = max(_TEXT_OF_A_RUN // (2 * len(numbers) or 1), _LEAST_TEXT)
    suite = store.suite_of(run.id)
    inputs = {case.id: as_text(case.input)[:most] for case in (suite.cases if suite else ())}
    return {
        number: f"{each.case}\n{each.reason}\n{inputs.get(each.case, '')}\n{as_text(output)[:most]}".casefold()
        for each, output in current_outputs(store, run)
        if (number := numbers.get((each.case, each.repeat)))
    }
