"""Measure a judge against people, on a run that they have labelled."""

import asyncio
import secrets
from contextlib import AsyncExitStack

from msgspec.structs import replace

from seatrial.core.base import Record, batched
from seatrial.core.calibration import JudgeCalibration, RunMean
from seatrial.core.errors import InputError, PlatformError
from seatrial.core.judgement import Calibration
from seatrial.core.run import Run
from seatrial.core.score import Trial
from seatrial.labels.labelling import judge_of
from seatrial.providers.client import Client
from seatrial.runner.project import ProjectAt
from seatrial.runner.standalone import open_upstream
from seatrial.scoring.judge.judging import Judging
from seatrial.store.store import Store
from seatrial.verdict.evaluate import finalize_run
from seatrial.verdict.judge.learning import add_sample, sample_of
from seatrial.verdict.judge.ratings import RatedRun, judgements_of, key_of, rate, rate_run, run_means
from seatrial.verdict.judge.stored import load_calibration

_AT_ONCE = 32


class CalibrationReport(Record, frozen=True, omit_defaults=False):
    run: str
    judge_models: tuple[str, ...]
    standing: JudgeCalibration
    means: tuple[RunMean, ...]


async def calibrate_run(
    store: Store, reference: str, project_at: ProjectAt, *, ask_again: bool = False
) -> CalibrationReport:
    run = store.find_run(reference)
    judge_of(store, run)
    calibration = load_calibration(store, run).calibration or Calibration()
    rated = rate_run(store, run, calibration)
    if not any(each.label for ratings in rated.trials.values() for each in ratings):
        raise InputError(
            f"No answer of run {run.id} has a label. Start with: seatrial review {run.id} --sample 50 --out labels.csv"
        )
    with store.claim(run.id):
        finalize_run(store, run)
        if ask_again:
            fresh = await _judged_afresh(store, run, rated, calibration, project_at)
            add_sample(store, run, sample_of(secrets.token_hex(6), fresh), asked_afresh=True)
            finalize_run(store, run)
    return calibration_of(store, run)


def calibration_of(store: Store, run: Run) -> CalibrationReport:
    """What is known now of the run's judge. It writes nothing."""
    standing, calibration = load_calibration(store, run)
    means = run_means(run, rate_run(store, run, calibration)) if calibration else ()
    return CalibrationReport(run.id, run.judge_models, standing, tuple(means))


async def _judged_afresh(
    store: Store, run: Run, rated: RatedRun, calibration: Calibration, project_at: ProjectAt
) -> RatedRun:
    """The labelled trials, put to both the screen and the panel with no cache."""
    suite = store.suite_of(run.id)
    assert suite and suite.judge
    cases, fresh = {case.id: case for case in suite.cases}, {}
    labelled = (
        trial
        for trial in store.judged_trials(run.id)
        if any(each.label for each in rated.trials.get(key_of(trial), ()))
    )
    async with AsyncExitStack() as stack:
        client = Client(open_upstream(stack, project_at(suite.source.folder), suite, store, run.id))
        judging = Judging(replace(suite.judge, audit=1), client, None, Calibration())
        await judging.try_models()

        async def judge(trial: Trial) -> None:
            judged = await judging.score(cases[trial.result.case], trial.trace, (), None)
            trial = replace(trial, scores=tuple(judged.scores))
            for each in judgements_of(trial):
                if each.fault and each.rejections[-1].kind == "outage":
                    raise PlatformError(f"The calibration stays as it was, because {each.fault}")
            fresh[key_of(trial)] = tuple(rate(trial, run.judge_models, calibration.labels))

        for batch in batched(labelled, _AT_ONCE):
            await asyncio.gather(*map(judge, batch))
    return rated._replace(trials=fresh)
