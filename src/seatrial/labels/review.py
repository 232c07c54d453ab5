"""List the judged answers that need a human label, and draw random samples of them."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Literal, NamedTuple

from msgspec.structs import astuple
from rich.console import Console

from seatrial.core.base import Record
from seatrial.core.calibration import Label, label_that_counts
from seatrial.core.run import Run
from seatrial.core.trace import for_people
from seatrial.labels.answers import Answer, Answers, answers_of, distinct, judge_of
from seatrial.labels.files import write_sheet
from seatrial.labels.people import is_disputed
from seatrial.report.terminal import fact_table, plain, print_more
from seatrial.scoring.judge.evidence import gather
from seatrial.scoring.turns import turn_alone
from seatrial.store import labels
from seatrial.store.store import Store
from seatrial.verdict.judge.ratings import Key, key_of, trials_at

View = Literal["waiting", "others", "disputed", "mine", "every"]
"""What needs a label, what only others labelled, what people disagree on, one's own, or everything."""

_FEW_CASES = 20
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
    """Whose label `label` is. Of several people's, it is the one that counts."""
    comment: str


class SampleProgress(Record, frozen=True):
    """How much of the largest random sample of a run is labelled."""

    trials: int
    labelled: int


class Queue(NamedTuple):
    """A run's judged answers, with the labels that they have now."""

    answers: Answers
    known: Mapping[str, Sequence[Label]]
    draws: tuple[int, ...]

    @property
    def drawn(self) -> int:
        return min(max(self.draws, default=0), self.answers.drawable)

    @property
    def progress(self) -> SampleProgress | None:
        if not (drawn := self.drawn):
            return None
        return SampleProgress(drawn, drawn - len(self.answers.unlabelled_places(self.known, drawn)))

    def own(self, answer: Answer, person: str) -> Label | None:
        return next((each for each in self.known.get(answer.subject, ()) if each.by == person), None)

    def why(self, answer: Answer) -> str:
        # Whoever labels a sample should not learn what the judge made of it.
        return (
            "drawn at random"
            if answer.place < self.drawn
            else "; ".join(map(_WHY.__getitem__, answer.doubts))
        )

    def of(self, view: View, person: str = "") -> Sequence[Answer]:
        """Return the answers of a view, each subject once."""
        known, drawn = self.known, self.drawn
        if view == "every":
            return self.answers.distinct
        if view == "waiting":
            wanted = (each for each in self.answers.listed if each.doubts or each.place < drawn)
            return distinct(each for each in wanted if each.subject not in known)
        labelled = [each for each in self.answers.distinct if each.subject in known]
        if view == "disputed":
            return [each for each in labelled if is_disputed(known[each.subject])]
        return [each for each in labelled if bool(self.own(each, person)) == (view == "mine")]

    def sample(self, size: int) -> list[Answer]:
        return distinct(each for each in self.answers.listed if each.place < size)


def queue_of(store: Store, run: Run) -> Queue:
    return Queue(answers_of(store, run), labels.all_labels(store.db), labels.draw_sizes(store.db, run.id))


def draw_sample(store: Store, run: Run, size: int) -> None:
    """Draw trials at random. The same size draws the same trials again."""
    judge_of(store, run)
    labels.add_draw(store.db, run.id, size)


def cancel_sample(store: Store, run: Run) -> None:
    """Give up the samples that are not labelled in full. Their labels stay."""
    queue = queue_of(store, run)
    if gaps := queue.answers.unlabelled_places(queue.known, queue.drawn):
        labels.cancel_draws(store.db, run.id, larger_than=min(gaps))


def review_items(
    store: Store, run: Run, *, sample: int | None = None, view: View = "waiting", by: str | None = None
) -> list[ReviewItem]:
    """Return the answers of a view. With `sample`, draw that many trials at random and return their answers."""
    if sample:
        draw_sample(store, run, sample)
    queue = queue_of(store, run)
    return items_of(store, run, queue, queue.sample(sample) if sample else queue.of(view, by or ""), by)


def items_of(
    store: Store, run: Run, queue: Queue, answers: Sequence[Answer], by: str | None = None
) -> list[ReviewItem]:
    """Read the text of these answers. With `by`, they show that person's labels and nobody else's."""
    judge, ids = judge_of(store, run), {each.case for each in answers}
    suite = store.suite_of(run.id) if len(ids) > _FEW_CASES else None
    cases = (
        {case.id: case for case in suite.cases} if suite else {id: store.case_of(run.id, id) for id in ids}
    )
    by_trial: dict[Key, list[Answer]] = {}
    for answer in answers:
        by_trial.setdefault((answer.case, answer.repeat), []).append(answer)
    items = {}
    for trial in trials_at(store, run, by_trial):
        case = cases[trial.result.case]
        assert case
        for answer in by_trial[key_of(trial)]:
            alone = turn_alone(case, trial.trace, answer.turn)
            assert alone
            evidence = gather(*alone, judge.trace_tokens)
            questions = {each.name: each.description for each in judge.dimensions_by_turn(case)[answer.turn]}
            given = [each for each in queue.known.get(answer.subject, ()) if by in (None, each.by)]
            label = label_that_counts(given) if given else None
            items[answer] = ReviewItem(
                id=answer.id,
                label=label.score if label else None,
                question=questions[answer.dimension],
                task="\n\n".join(filter(None, (evidence.task, evidence.background))),
                expected=evidence.reference,
                calls="\n".join(filter(None, [*evidence.steps, evidence.files])),
                answer=evidence.answer,
                case=answer.case,
                repeat=answer.repeat,
                dimension=answer.dimension,
                why=queue.why(answer),
                by=label.by if label else "",
                comment=label.comment if label else "",
            )
    return [items[each] for each in answers]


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
            "Task": for_people(item.task),
            "Expected": item.expected,
            "Calls": for_people(item.calls),
            "Answer": for_people(item.answer) if item.answer.startswith('Turn 1, user: "') else item.answer,
            "Label": f"{item.label:g} {item.by}" if item.label else "",
            "Comment": item.comment,
        }
        console.print(fact_table((name, text) for name, text in shown.items() if text))
        console.print()
    print_more(console, len(items) - _MOST_SHOWN, "--out labels.csv writes them all")
    console.print(f"Score each from 1 to 5, where 4 passes: seatrial label {run.id} ID SCORE")
