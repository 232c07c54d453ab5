"""Measure a judge against people: on a labelled run, or from its recorded outputs."""

import asyncio
import secrets
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import AsyncExitStack
from itertools import islice
from pathlib import Path

from msgspec.structs import replace

from seatrial.analysis.agreement import pair_findings, score_findings
from seatrial.core.calibration import CalibrationReport, Rated, RatedPair, RecordedReport
from seatrial.core.errors import InputError, PlatformError
from seatrial.core.judgement import Calibration, Side
from seatrial.core.model_names import same_model
from seatrial.core.run import Run
from seatrial.core.score import Trial
from seatrial.files.labels import PairRow, ScoreRow, read_recorded
from seatrial.runner.judging.labelling import judged_suite
from seatrial.runner.judging.learning import add_sample, sample_of
from seatrial.runner.judging.ratings import RatedRun, judgements_of, key_of, rate, rate_run, run_means
from seatrial.runner.judging.standing import known_of
from seatrial.runner.results.verdict import conclude
from seatrial.runner.scorers import open_upstream
from seatrial.scoring.judge.judging import Judging
from seatrial.store.store import Store
from seatrial.wire.client import Client

_AT_ONCE = 32
_SIDES: dict[str | None, Side] = {"a": "a", "1": "a", "b": "b", "2": "b", "tie": "tie"}


async def calibrate_run(store: Store, reference: str, *, ask_again: bool = False) -> CalibrationReport:
    run = store.find_run(reference)
    judged_suite(store, run)
    calibration = known_of(store, run)[1] or Calibration()
    rated = rate_run(store, run, calibration)
    if not any(each.label for ratings in rated.trials.values() for each in ratings):
        raise InputError(
            f"No answer of run {run.id} has a label. Start with: seatrial review {run.id} --sample 50 --out labels.csv"
        )
    with store.claim(run.id):
        conclude(store, run)
        if ask_again:
            fresh = await _judged_afresh(store, run, rated, calibration)
            add_sample(store, run, sample_of(secrets.token_hex(6), fresh), asked_afresh=True)
            conclude(store, run)
    return calibration_of(store, run)


def calibration_of(store: Store, run: Run) -> CalibrationReport:
    """What is known now of the run's judge. It writes nothing."""
    standing, calibration = known_of(store, run)
    means = run_means(run, rate_run(store, run, calibration)) if calibration else ()
    return CalibrationReport(run.id, run.judge_models, standing, tuple(means))


async def _judged_afresh(store: Store, run: Run, rated: RatedRun, calibration: Calibration) -> RatedRun:
    """The labelled trials, put to both the screen and the panel with no cache."""
    suite = judged_suite(store, run)
    assert suite.judge
    cases, fresh = {case.id: case for case in suite.cases}, {}
    labelled = (
        trial
        for trial in store.trials(run.id)
        if any(each.label for each in rated.trials.get(key_of(trial), ()))
    )
    async with AsyncExitStack() as stack:
        client = Client(open_upstream(stack, suite, store, run.id))
        judging = Judging(replace(suite.judge, audit=1), client, None, Calibration())
        await judging.try_models()

        async def judge(trial: Trial) -> None:
            judged = await judging.score(cases[trial.result.case], trial.trace, (), None)
            trial = replace(trial, scores=tuple(judged.scores))
            for each in judgements_of(trial):
                if each.fault and each.rejections[-1].kind == "outage":
                    raise PlatformError(f"The calibration stays as it was, because {each.fault}")
            fresh[key_of(trial)] = tuple(rate(trial, run.judge_models, calibration.labels))

        while batch := list(islice(labelled, _AT_ONCE)):
            await asyncio.gather(*map(judge, batch))
    return rated._replace(trials=fresh)


def calibrate_recorded(path: Path, columns: Mapping[str, str]) -> list[RecordedReport]:
    """A report for each judge in the file. Nothing is stored: these are not the judges of any suite."""
    scores: dict[str, dict[str, list[Rated]]] = defaultdict(lambda: defaultdict(list))
    pairs: dict[str, list[PairRow]] = defaultdict(list)
    spellings: dict[str, str] = {}
    for row in read_recorded(path, columns):
        judge = spellings.setdefault(row.judge.casefold(), row.judge)
        if isinstance(row, ScoreRow):
            scores[judge][row.dimension.casefold()].append(_rated(row))
        else:
            pairs[judge].append(row)
    return [
        *(
            RecordedReport(
                judge, tuple(score_findings(name, ratings) for name, ratings in dimensions.items())
            )
            for judge, dimensions in scores.items()
        ),
        *(RecordedReport(judge, pairwise=pair_findings(_rated_pairs(rows))) for judge, rows in pairs.items()),
    ]


def _rated(row: ScoreRow) -> Rated:
    score, swapped = (each if each and 1 <= each <= 5 else None for each in (row.score, row.swapped_score))
    return Rated(
        subject="",
        name=row.dimension,
        label=row.label,
        panel=score,
        order_gap=score - swapped if score and swapped else None,
        length=row.length,
        own=same_model(row.judge, row.author) if row.author else None,
    )


def _rated_pairs(rows: Sequence[PairRow]) -> list[RatedPair]:
    orders = 2 if any(row.swapped_winner for row in rows) else 1
    return [
        RatedPair(
            label=_SIDES[row.label],
            choices=(_SIDES.get(row.winner), _SIDES.get(row.swapped_winner))[:orders],
            longer=_greater(row.length_a, row.length_b),
            own=_greater(*(same_model(row.judge, author or "") for author in (row.author_a, row.author_b))),
        )
        for row in rows
    ]


def _greater(a: int | None, b: int | None) -> Side | None:
    return None if a is None or b is None or a == b else "a" if a > b else "b"
