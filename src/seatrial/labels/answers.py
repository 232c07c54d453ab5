"""Index a run's judged answers, so that finding or listing them reads no trace."""

import threading
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cached_property, lru_cache

import msgspec

from seatrial.core.base import digest
from seatrial.core.errors import InputError, PlatformError, did_you_mean
from seatrial.core.judge import Judge
from seatrial.core.judgement import NEEDS_REVIEW, Calibration, Flag
from seatrial.core.run import Run
from seatrial.labels.files import LabelRow
from seatrial.scoring.judge.counting import flags_of
from seatrial.store import codec, figures
from seatrial.store.store import Store
from seatrial.verdict.judge.ratings import in_drawing_order, judgements_of, key_of
from seatrial.verdict.judge.stored import record_of

_FORMAT = 1
NEVER_DRAWN = 2**62


class Answer(msgspec.Struct, frozen=True, array_like=True, gc=False):
    """One judged score of one trial. Trials that give the same answer to one question share a `subject`."""

    subject: str
    case: str
    repeat: int
    turn: int
    dimension: str
    rubric: str
    doubts: tuple[Flag, ...]
    place: int
    """A random sample holds the trials whose place is under its size."""

    @property
    def id(self) -> str:
        return id_of(self.subject)


def id_of(subject: str) -> str:
    # The letter keeps a spreadsheet from reading it as a number.
    return f"q{subject[:12]}"


def distinct(answers: Iterable[Answer]) -> list[Answer]:
    """Return the first answer of each subject."""
    found: dict[str, Answer] = {}
    for each in answers:
        found.setdefault(each.subject, each)
    return list(found.values())


class Answers:
    """A run's judged answers, in order of case and repeat."""

    def __init__(self, run_id: str, listed: Sequence[Answer]) -> None:
        self._run_id, self.listed = run_id, listed

    @cached_property
    def by_id(self) -> dict[str, Answer]:
        return {each.id: each for each in reversed(self.listed)}

    @cached_property
    def distinct(self) -> list[Answer]:
        return distinct(self.listed)

    @cached_property
    def rubrics(self) -> set[str]:
        return {each.rubric for each in self.listed}

    @cached_property
    def drawable(self) -> int:
        """How many trials a random sample can hold."""
        return max((each.place + 1 for each in self.listed if each.place != NEVER_DRAWN), default=0)

    @cached_property
    def _by_case(self) -> dict[str, list[Answer]]:
        found = defaultdict(list)
        for each in self.listed:
            found[each.case].append(each)
        return found

    def unlabelled_places(self, labelled: Collection[str], size: int) -> set[int]:
        """Return the places of the trials, in a sample of `size`, that lack a label."""
        return {each.place for each in self.listed if each.place < size and each.subject not in labelled}

    def named(self, reference: str) -> Answer:
        """Return the answer with this id, or the only one of this case."""
        try:
            return self.of_row(LabelRow(1, id=reference))
        except LookupError as error:
            raise InputError(str(error)) from None

    def of_row(self, row: LabelRow) -> Answer:
        """Return the answer that a row labels. `id` may also hold a case's id.

        Raises `LookupError` unless exactly one answer matches.
        """
        if row.id and (answer := self.by_id.get(row.id.lower())):
            return answer
        # An id from another run's sheet must not fall back on its case: that run's answer was different.
        case = row.id or row.case
        if case is None:
            raise LookupError("This row does not say what it labels. Give an `id` or a `case`.")
        if case not in self._by_case:
            hint = did_you_mean(case, self._by_case) or " Its review queue lists them."
            raise LookupError(f"Run {self._run_id} has no judged answer with the id or case {case!r}.{hint}")
        matches = {each.subject: each for each in self._matching(case, row)}
        if len(matches) != 1:
            choices = ", ".join(
                f"{each.id} (repeat {each.repeat}, {each.dimension})" for each in self._by_case[case][:6]
            )
            fit = f"{len(matches)} of the judged scores of case {case!r} fit"
            raise LookupError(f"{fit}. Name one by its id, or by `repeat` and `dimension`: {choices}.")
        return matches.popitem()[1]

    def _matching(self, case: str, row: LabelRow) -> Iterator[Answer]:
        for each in self._by_case[case]:
            if (
                row.repeat in (None, each.repeat)
                and (row.dimension or each.dimension).lower() == each.dimension.lower()
            ):
                yield each


def judge_of(store: Store, run: Run) -> Judge:
    """Return the judge that scored the run. Raises `InputError` if there was none."""
    if (judge := store.judge_of(run.id)) is None:
        raise InputError(f"No judge scored run {run.id}. Add a `judge` to its suite, and rescore it.")
    return judge


class _Held:
    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.version = ""
        self.answers = Answers("", ())


@lru_cache(maxsize=4)
def _held(*_key: str) -> _Held:
    return _Held()


def answers_of(store: Store, run: Run) -> Answers:
    """Return the index. It is kept in the store and in memory, and a label does not outdate it."""
    if not run.judge:
        judge_of(store, run)
    corrections, held = record_of(store, run).corrections(), _held(store.db.name, store.team, run.id)
    position = store.position_of(run.id).last_number
    version = digest([_FORMAT, run.started_at, run.rescored_at, position, corrections])
    with held.lock:
        if held.version != version:
            held.answers, held.version = Answers(run.id, _stored(store, run, corrections, version)), version
        return held.answers


def _stored(store: Store, run: Run, corrections: Calibration, version: str) -> list[Answer]:
    name = digest(["answers", run.id])
    with suppress(PlatformError):
        if content := figures.load(store.db, name, version):
            return codec.decode(content, list[Answer])
    listed = _read(store, run, corrections)
    with suppress(PlatformError):
        figures.save(store.db, name, version, codec.encode(listed))
    return listed


def _read(store: Store, run: Run, corrections: Calibration) -> list[Answer]:
    found = defaultdict(list)
    for trial in store.judged_trials(run.id):
        for each in judgements_of(trial):
            doubts = tuple(flag for flag in flags_of(each, corrections) if flag in NEEDS_REVIEW)
            found[key_of(trial)].append((each.subject, each.turn, each.name, each.rubric, doubts))
    places = {key: place for place, key in enumerate(in_drawing_order(run, list(found)))}
    return [
        Answer(subject, *key, turn, name, rubric, doubts, places.get(key, NEVER_DRAWN))
        for key in sorted(found)
        for subject, turn, name, rubric, doubts in found[key]
    ]
