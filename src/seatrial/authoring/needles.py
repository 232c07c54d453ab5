"""Generate seeded needle cases for a snapshot, and report a run's recall by source and depth."""

import random
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import cycle, islice, product
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import msgspec

from seatrial.core.base import Json, Record
from seatrial.core.case import Case
from seatrial.core.errors import InputError, Problem, did_you_mean
from seatrial.core.expect import Expect
from seatrial.core.matching.text import searchable
from seatrial.core.planted import Fact, Needle
from seatrial.core.score import Trial
from seatrial.core.text import counted
from seatrial.files.output import replacing
from seatrial.report.format import percent
from seatrial.world.data.snapshot import read_snapshot
from seatrial.world.rows import SharedTable
from seatrial.world.tables import share
from seatrial.world.validate import table_of

if TYPE_CHECKING:
    from rich.console import Console

    from seatrial.store.store import Store


DEPTHS = (0.0, 0.25, 0.5, 0.75, 1.0)

_PROSE_WORDS = 12
"""A field holds prose if its values have this many words on average."""
_TITLES = ("title", "subject", "name", "headline")
_SYLLABLES = [consonant + vowel for consonant in "bdfgklmnprstvz" for vowel in "aeiou"]
LINKS = ("found", "never_asked", "missed", "not_said", "decoy", "buried", "no_answer", "errored")
_BANDS = 5


class _Kind(NamedTuple):
    question: str
    statement: str
    value: str


_KINDS = (
    _Kind("What is the budget for project {}?", "The budget for project {} is {} euros.", "{:,}"),
    _Kind("How many licences does project {} need?", "We agreed that project {} needs {} licences.", "{:,}"),
    _Kind("What is the purchase order for project {}?", "The purchase order for project {} is PO-{}.", "{}"),
    _Kind("What is the door code for the {} office?", "The door code for the {} office is now {}.", "{}"),
)


class _Source(NamedTuple):
    table: SharedTable
    field: str
    rows: list[str]


def generate_cases(
    tables: Mapping[str, SharedTable],
    *,
    sources: Sequence[str] = (),
    count: int = 20,
    decoys: int = 2,
    queries: Sequence[str] = (),
    seed: int = 0,
) -> list[Case]:
    """Generate cases that cycle through every source and depth. By default each prose field is a source."""
    chosen = [_source(tables, name) for name in sources or _prose_fields(tables)]
    if not chosen:
        raise InputError("No field of this snapshot holds prose. Name one with --source TABLE.FIELD.")
    places = islice(cycle(product(DEPTHS, chosen)), count)
    return [
        _case(f"needle-{seed}-{number}", source, depth, decoys, tuple(queries))
        for number, (depth, source) in enumerate(places, 1)
    ]


def _case(case_id: str, source: _Source, depth: float, decoys: int, queries: tuple[str, ...]) -> Case:
    rng = random.Random(case_id)
    kind, table, field = rng.choice(_KINDS), source.table.name, source.field
    subjects = [_invented_name(number) for number in rng.sample(range(len(_SYLLABLES) ** 4), decoys + 1)]
    values = [kind.value.format(number) for number in rng.sample(range(10_000, 100_000), decoys + 1)]
    texts = list(map(kind.statement.format, subjects, values))
    row = rng.choice(source.rows)
    # The first decoy shares the needle's row, so repeating that row gives a wrong answer too.
    rows = [row, row, *rng.choices(source.rows, k=decoys)]
    others = tuple(
        Fact(table=table, row=key, field=field, text=text, answer=(value,), depth=round(rng.random(), 2))
        for key, text, value in islice(zip(rows, texts, values, strict=False), 1, None)
    )
    needle = Needle(
        table=table,
        row=row,
        field=field,
        text=texts[0],
        answer=(values[0],),
        depth=depth,
        decoys=others,
        queries=queries,
    )
    where = f"Look in the {table.replace('_', ' ')}{_title(source.table.rows[row], field)}"
    question = f"{kind.question.format(subjects[0])} {where}. Give only that value."
    return Case(case_id, question, Expect(needles=(needle,)), tags=("needle",))


def _invented_name(number: int) -> str:
    """Make up a name that no model can know anything about."""
    base = len(_SYLLABLES)
    return "".join(_SYLLABLES[number // base**place % base] for place in range(4)).title()


def _title(row: dict[str, Json], field: str) -> str:
    return next((f', under "{row[name]}"' for name in _TITLES if name != field and row.get(name)), "")


def _source(tables: Mapping[str, SharedTable], name: str) -> _Source:
    table_name, _, field = name.partition(".")
    table = table_of(tables, table_name)
    rows = [key for key, row in table.rows.items() if row.get(field) and isinstance(row[field], str | list)]
    if not rows or field == table.key:
        hint = did_you_mean(name, _prose_fields(tables))
        raise InputError(f"{name!r} is not a field of text. Write the source as TABLE.FIELD.{hint}")
    return _Source(table, field, rows)


def _prose_fields(tables: Mapping[str, SharedTable]) -> Iterator[str]:
    for name, table in tables.items():
        spaces: Counter[str] = Counter()
        filled: Counter[str] = Counter()
        for row in table.rows.values():
            for field, value in row.items():
                if _is_text(value):
                    spaces[field] += searchable(value).count(" ")
                    filled[field] += 1
        yield from (f"{name}.{field}" for field in filled if spaces[field] >= _PROSE_WORDS * filled[field])


def _is_text(value: Json) -> bool:
    """Return whether a value is text or a list of objects, such as turns. A list of names or keys is not."""
    return bool(value) and (
        isinstance(value, str) or (isinstance(value, list) and isinstance(value[0], dict))
    )


class Recall(Record, frozen=True, omit_defaults=False):
    needles: int
    """The number of needles with a result. Errored ones are left out."""
    recall: float | None
    links: dict[str, int]


class RecallReport(Record, frozen=True):
    """Needle recall overall, by table and field, and by depth in the text."""

    overall: Recall
    by_source: dict[str, Recall]
    by_depth: dict[str, Recall]


def measure_recall(cases: Iterable[Case], trials: Iterable[Trial]) -> RecallReport:
    """Count the outcome of each needle. In a trial that crashed or timed out, it was not found."""
    needles = {case.id: case.expect.needles for case in cases}
    by_source: defaultdict[str, Counter[str]] = defaultdict(Counter)
    by_depth: defaultdict[int, Counter[str]] = defaultdict(Counter)
    for trial in trials:
        links = {score.check: score.details for score in trial.scores}
        unchecked = "errored" if trial.trace.ending in ("platform", "completed") else "no_answer"
        for needle in needles.get(trial.result.case, ()):
            link = (links.get(needle.check) or {}).get("link", unchecked)
            by_source[f"{needle.table}.{needle.field}"][link] += 1
            if needle.text is not None:
                by_depth[min(int(needle.depth * _BANDS), _BANDS - 1)][link] += 1
    return RecallReport(
        _recall(sum(by_source.values(), Counter())),
        {source: _recall(by_source[source]) for source in sorted(by_source)},
        {
            f"{band / _BANDS:.0%} to {(band + 1) / _BANDS:.0%}": _recall(by_depth[band])
            for band in sorted(by_depth)
        },
    )


def _recall(links: Counter[str]) -> Recall:
    measured = links.total() - links["errored"]
    return Recall(
        measured, links["found"] / measured if measured else None, {link: links[link] for link in LINKS}
    )


def write_needle_cases(snapshot_path: Path, out: Path, **options: Any) -> int:
    """Write needle cases for a snapshot file as JSON Lines. Returns how many."""
    if out.suffix != ".jsonl":
        raise InputError(f"Cases are written as JSON Lines, so name the file {out.with_suffix('.jsonl')}.")
    snapshot = read_snapshot(snapshot_path)
    cases = generate_cases(share(snapshot.tables, snapshot.keys), **options)
    content = msgspec.json.Encoder().encode_lines(cases)
    with replacing(out) as file:
        if out.exists() and out.read_bytes() != content:
            raise InputError(Problem("This file holds other cases. Remove it, or choose another.", str(out)))
        file.write(content)
    return len(cases)


def recall_of(store: "Store", reference: str) -> RecallReport:
    """Measure a stored run's recall. Raises `InputError` if it has no needles."""
    run = store.find_run(reference)
    suite = store.suite_of(run.id)
    report = measure_recall(suite.cases if suite else (), store.trials(run.id))
    if not report.by_source:
        raise InputError(f"No trial of run {run.id} has a needle. `seatrial needles generate` writes some.")
    return report


def print_recall(console: "Console", report: RecallReport) -> None:
    from seatrial.report.terminal import plain, table

    overall = report.overall
    found = f"{overall.links['found']:,} of {counted(overall.needles, 'needle')}"
    console.print(f"Recall {percent(overall.recall)}: found {found}.", style="bold")
    links = [link for link in LINKS if overall.links[link]]
    for title, rows in (("Source", report.by_source), ("Depth", report.by_depth)):
        shown = table(
            title, ">Recall", ">Needles", *(f">{link.replace('_', ' ').capitalize()}" for link in links)
        )
        for name, row in rows.items():
            shown.add_row(
                plain(name), percent(row.recall), str(row.needles), *(str(row.links[each]) for each in links)
            )
        if rows:
            console.print()
            console.print(shown)
