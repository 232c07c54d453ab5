"""List the judged answers that need a human label, and store the labels."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import astuple
from rich.console import Console

from seatrial.core.base import Record
from seatrial.core.calibration import Label
from seatrial.core.errors import InputError, Problem, did_you_mean
from seatrial.core.evaluation import Evaluation
from seatrial.core.judge import Judge
from seatrial.core.judgement import NEEDS_REVIEW
from seatrial.core.run import Run
from seatrial.files.text import capped
from seatrial.labels.files import LabelRow, write_sheet
from seatrial.report.terminal import fact_table, plain, print_more
from seatrial.scoring.judge.evidence import gather
from seatrial.scoring.turns import turn_alone
from seatrial.store import labels
from seatrial.store.store import Store
from seatrial.verdict.evaluate import finalize_run
from seatrial.verdict.judge.ratings import Key, in_drawing_order, judgements_of, key_of, trials_at

_MOST_SHOWN = 20
_WHY = {
    "no_majority": "the votes had no majority",
    "order": "the score changed with the order of presentation",
    "panel_split": "the judges disagreed",
    "invented_evidence": "a judge quoted what is not there",
}


class ReviewItem(Record, frozen=True, omit_defaults=False):
    """One answer for a person to label. It leaves out the judge's score, which would bias the label."""

    id: str
    label: float | None
    question: str
    task: str
    expected: str
    calls: str
    answer: str
    case: str
    repeat: int
    dimension: str
    why: str
    by: str


def judge_of(store: Store, run: Run) -> Judge:
    """Return the judge that scored the run. Raises `InputError` if there was none."""
    if (judge := store.judge_of(run.id)) is None:
        raise InputError(f"No judge scored run {run.id}. Add a `judge` to its suite, and rescore it.")
    return judge


def review_items(
    store: Store, run: Run, *, sample: int | None = None, every: bool = False
) -> list[ReviewItem]:
    """Return the disputed or sampled answers that have no label.

    With `sample`, draw that many trials at random and return their answers. With `every`, return them all.
    """
    judge, suite = judge_of(store, run), store.suite_of(run.id)
    assert suite
    if sample:
        labels.add_draw(store.db, run.id, sample)
    drawn = _drawn(store, run, sample or max(labels.draw_sizes(store.db, run.id), default=0))
    cases, known = {case.id: case for case in suite.cases}, labels.all_labels(store.db)
    items: dict[str, ReviewItem] = {}
    for trial in trials_at(store, run, drawn) if sample else store.judged_trials(run.id):
        case, is_drawn = cases[trial.result.case], key_of(trial) in drawn
        for judgement in judgements_of(trial):
            label, flags = known.get(judgement.subject), sorted(NEEDS_REVIEW.intersection(judgement.flags))
            # Whoever labels a sample should not learn what the judge made of it.
            why = "drawn at random" if is_drawn else "; ".join(_WHY[flag] for flag in flags)
            wanted = is_drawn if sample else every or (why and not label)
            if wanted and judgement.subject not in items:
                alone = turn_alone(case, trial.trace, judgement.turn)
                assert alone
                evidence = gather(*alone, judge.trace_tokens)
                asked = judge.dimensions_by_turn(case)[judgement.turn]
                questions = {each.name: each.description for each in asked}
                items[judgement.subject] = ReviewItem(
                    id=_id_of(judgement.subject),
                    label=label.score if label else None,
                    question=questions[judgement.name],
                    task="\n\n".join(filter(None, (evidence.task, evidence.background))),
                    expected=evidence.reference,
                    calls="\n".join(filter(None, [*evidence.steps, evidence.files])),
                    answer=evidence.answer,
                    case=case.id,
                    repeat=trial.result.repeat,
                    dimension=judgement.name,
                    why=why,
                    by=label.by if label else "",
                )
    return sorted(items.values(), key=lambda item: (item.case, item.repeat))


def give_labels(
    store: Store, run: Run, rows: Sequence[tuple[int | None, LabelRow]], by: str, file: Path | None = None
) -> tuple[int, Evaluation]:
    """Store all the labels or none. Returns their number, and the run's new evaluation."""
    index, now = _Index(store, run), datetime.now(UTC)
    given: dict[str, Label] = {}
    problems = []
    for line, row in rows:
        try:
            label = Label(row.label, row.by or by, now)
            earlier = given.setdefault(index.subject_of(row), label)
            if earlier.score != label.score:
                raise LookupError(
                    f"An earlier row labels this answer {earlier.score:g}, not {label.score:g}. Keep one."
                )
        except LookupError as error:
            problems.append(Problem(str(error), str(file) if file else None, line))
    if problems:
        raise capped(problems)
    with store.claim(run.id):
        labels.save_labels(store.db, given)
        return len(given), finalize_run(store, run)


def withdraw_label(store: Store, run: Run, reference: str) -> Evaluation:
    """Remove the label of an id or a case. Returns the run's new evaluation."""
    try:
        subject = _Index(store, run).subject_of(LabelRow(1, id=reference))
    except LookupError as error:
        raise InputError(str(error)) from None
    with store.claim(run.id):
        labels.remove_labels(store.db, [subject])
        return finalize_run(store, run)


def _drawn(store: Store, run: Run, size: int) -> set[Key]:
    judged = [key_of(trial) for trial in store.judged_trials(run.id) if judgements_of(trial)] if size else []
    return set(in_drawing_order(run, judged)[:size])


def _id_of(subject: str) -> str:
    # The letter keeps a spreadsheet from reading it as a number.
    return f"q{subject[:12]}"


class _Question(NamedTuple):
    subject: str
    repeat: int
    dimension: str


class _Index:
    """Finds a run's judged answers by id or by case."""

    def __init__(self, store: Store, run: Run) -> None:
        judge_of(store, run)
        self._run = run
        self._by_case: dict[str, list[_Question]] = defaultdict(list)
        self._by_id: dict[str, str] = {}
        for trial in store.judged_trials(run.id):
            for each in judgements_of(trial):
                self._by_case[trial.result.case].append(
                    _Question(each.subject, trial.result.repeat, each.name)
                )
                self._by_id[_id_of(each.subject)] = each.subject

    def subject_of(self, row: LabelRow) -> str:
        """Return the answer that a row labels. `id` may also hold a case's id.

        Raises `LookupError` unless exactly one answer matches.
        """
        if row.id and (subject := self._by_id.get(row.id.lower())):
            return subject
        # An id from another run's sheet must not fall back on its case: that run's answer was different.
        case = row.id or row.case
        if case is None:
            raise LookupError("This row does not say what it labels. Give an `id` or a `case`.")
        if case not in self._by_case:
            hint = did_you_mean(case, self._by_case) or f" `seatrial review {self._run.id} --all` lists them."
            raise LookupError(f"Run {self._run.id} has no judged answer with the id or case {case!r}.{hint}")
        subjects = set(self._matching(case, row))
        if len(subjects) != 1:
            choices = ", ".join(
                f"{_id_of(each.subject)} (repeat {each.repeat}, {each.dimension})"
                for each in self._by_case[case][:6]
            )
            fit = f"{len(subjects)} of the judged scores of case {case!r} fit"
            raise LookupError(f"{fit}. Name one by its id, or by `repeat` and `dimension`: {choices}.")
        return subjects.pop()

    def _matching(self, case: str, row: LabelRow) -> Iterator[str]:
        for each in self._by_case[case]:
            if (
                row.repeat in (None, each.repeat)
                and (row.dimension or each.dimension).lower() == each.dimension.lower()
            ):
                yield each.subject


def write_queue(path: Path, items: Sequence[ReviewItem]) -> None:
    """Write the items as a spreadsheet, which `read_labels` reads once it is filled in."""
    write_sheet(path, ReviewItem.__struct_fields__, map(astuple, items))


def print_queue(console: Console, run: Run, items: Sequence[ReviewItem]) -> None:
    if not items:
        console.print(f"Nothing waits for a label. To check the judge: seatrial review {run.id} --sample 50")
        return
    for item in items[:_MOST_SHOWN]:
        console.print(plain(f"{item.id}  {item.case}, repeat {item.repeat}, {item.dimension}", "bold"))
        shown = {
            "Why": item.why,
            "Question": item.question,
            "Task": item.task,
            "Expected": item.expected,
            "Calls": item.calls,
            "Answer": item.answer,
            "Label": f"{item.label:g} {item.by}" if item.label else "",
        }
        console.print(fact_table((name, text) for name, text in shown.items() if text))
        console.print()
    print_more(console, len(items) - _MOST_SHOWN, "--out labels.csv writes them all")
    console.print(f"Score each from 1 to 5, where 4 passes: seatrial label {run.id} ID SCORE")
