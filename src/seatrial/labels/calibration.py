"""Measure judges against human labels, from a labelled run or a file of recorded outputs."""

import asyncio
import secrets
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from contextlib import AsyncExitStack
from pathlib import Path

from msgspec.structs import replace
from rich.console import Console
from rich.text import Text

from seatrial.core.base import Record, batched
from seatrial.core.calibration import (
    Biases,
    Estimate,
    JudgeCalibration,
    PairFindings,
    Rated,
    RatedPair,
    RunMean,
    ScoreFindings,
    Skill,
    is_lenient,
)
from seatrial.core.errors import InputError, PlatformError
from seatrial.core.judgement import Calibration, Side
from seatrial.core.providers import same_model
from seatrial.core.run import Run
from seatrial.core.score import Trial
from seatrial.core.text import counted
from seatrial.labels.answers import id_of, judge_of
from seatrial.labels.files import PairRow, ScoreRow, read_recorded
from seatrial.labels.people import PeopleAgreement, agreement_between
from seatrial.labels.review import SampleProgress, queue_of
from seatrial.providers.client import Client
from seatrial.report.format import percent
from seatrial.report.terminal import fact_table, plain, print_rows, table
from seatrial.runner.project import ProjectAt
from seatrial.runner.standalone import open_upstream
from seatrial.scoring.judge.judging import Judging
from seatrial.store.store import Store
from seatrial.verdict.evaluate import finalize_run
from seatrial.verdict.judge.agreement import pair_findings, score_findings
from seatrial.verdict.judge.learning import add_sample, sample_of
from seatrial.verdict.judge.ratings import RatedRun, judgements_of, key_of, rate, rate_run, run_means
from seatrial.verdict.judge.stored import load_calibration

_AT_ONCE = 32
_SIDES: dict[str | None, Side] = {"a": "a", "1": "a", "b": "b", "2": "b", "tie": "tie"}
_SKILLS: dict[Skill, Text] = {
    "above_chance": Text("better than chance", "green"),
    "chance": Text("no better than chance", "red"),
    "unknown": Text("too few random labels of good and of bad work to tell its skill", "yellow"),
}
SCORE_UNITS = (
    "points more in the standard order",
    "points more for twice the length",
    "points more for its own model",
)
_PAIR_UNITS = (
    "lead in wins for the answer shown first",
    "more wins for the longer answer than people give",
    "more wins for its own model than people give",
)


class CalibrationReport(Record, frozen=True, omit_defaults=False):
    run: str
    judge_models: tuple[str, ...]
    standing: JudgeCalibration
    means: tuple[RunMean, ...]
    sample: SampleProgress | None
    """Null if no random sample was drawn from the run."""
    people: tuple[PeopleAgreement, ...]
    """How each two people compare on the run's answers."""


async def calibrate_run(
    store: Store, reference: str, project_at: ProjectAt, *, ask_again: bool = False
) -> CalibrationReport:
    """Update the judge's calibration from a run's labels. `ask_again` judges the labelled trials again."""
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
            fresh = await _judge_again(store, run, rated, calibration, project_at)
            add_sample(store, run, sample_of(secrets.token_hex(6), fresh), asked_afresh=True)
            finalize_run(store, run)
    return calibration_of(store, run)


class RecordedReport(Record, frozen=True, omit_defaults=False):
    """The findings on one judge in a file of recorded outputs."""

    judge: str
    dimensions: tuple[ScoreFindings, ...] = ()
    pairwise: PairFindings | None = None


def calibration_of(store: Store, run: Run) -> CalibrationReport:
    """Return the current calibration of the run's judge, without writing anything."""
    known, calibration = load_calibration(store, run)
    queue = queue_of(store, run)
    answers = queue.answers
    # Reading every trial is slow, and tells nothing until a sample is labelled in full.
    smallest = min((*queue.draws, answers.drawable))
    has_sample = calibration and not answers.unlabelled_places(queue.known, smallest)
    means = run_means(run, rate_run(store, run, calibration)) if calibration and has_sample else ()
    people = agreement_between(
        given for subject, given in queue.known.items() if id_of(subject) in answers.by_id
    )
    standing = known.on_questions(answers.rubrics)
    return CalibrationReport(run.id, run.judge_models, standing, tuple(means), queue.progress, people)


def skill_of(found: ScoreFindings) -> Text:
    """Return the judge's skill in words, in the colour that it deserves."""
    if found.skill != "chance" and is_lenient(found.bad, found.bad_passed):
        return Text("too lenient", "red")
    return _SKILLS[found.skill]


def leniency_of(found: ScoreFindings, calibration: JudgeCalibration | None = None) -> str:
    """Say how many bad answers the judge lets through."""
    if not found.bad:
        return "people have failed no answer yet"
    text = f"it passed {found.bad_passed:,} of {counted(found.bad, 'answer')} that people failed"
    if calibration and calibration.correction_of(found.name):
        bad, passed = calibration.bad_answers(found.name)
        return f"{text}, and passes {passed:,} of {bad:,} once corrected"
    return text


def why_uncorrected(report: CalibrationReport, name: str) -> str:
    """Say why a dimension's labels cannot correct the judge on this run. Empty if they can."""
    if any(each.name == name for each in report.standing.questions.values()):
        return ""
    if report.sample and report.sample.labelled < report.sample.trials:
        return "These labels correct nothing until the random sample is labelled in full."
    if name in report.standing.picked:
        return "These labels were not drawn at random, so they correct nothing."
    return "The random labels are on other questions than this run's, so they correct nothing here."


def sample_sentence(sample: SampleProgress) -> str:
    return f"{sample.labelled:,} of {counted(sample.trials, 'trial')} drawn at random have their labels."


async def _judge_again(
    store: Store, run: Run, rated: RatedRun, calibration: Calibration, project_at: ProjectAt
) -> RatedRun:
    """Judge the labelled trials again, with both the screen and the panel, and with no cache."""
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


def calibrate_recorded(path: Path, columns: Mapping[str, str]) -> list[RecordedReport]:
    """Return a report for each judge in the file. Nothing is stored, as they belong to no suite."""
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


def print_calibration(console: Console, report: CalibrationReport) -> None:
    calibration = report.standing
    console.print(plain(f"Judge {', '.join(report.judge_models)}", "bold"))
    means = {each.name: each for each in report.means}
    for findings in calibration.dimensions:
        offset = calibration.correction_of(findings.name)
        more = [("Correction", f"{offset}, on each question that it was learnt on" if offset else "none")]
        if why := why_uncorrected(report, findings.name):
            size = report.sample.trials if report.sample else 50
            more.append(("Labels", f"{why} seatrial review {report.run} --sample {size}"))
        if mean := means.get(findings.name):
            whole = f"if people labelled all {counted(mean.trials, 'trial')} of run {report.run}"
            more += [
                ("Mean", f"{format_estimate(mean.mean, '.2f')} {whole}"),
                ("Pass rate", format_estimate(mean.pass_rate, ".0%")),
            ]
        _print_scores(console, findings, more, calibration)
    if report.sample:
        console.print(f"\n{sample_sentence(report.sample)}")
    if report.people:
        console.print("\nBetween people, on pass or fail:")
        rows = (
            [
                " and ".join(each.people),
                f"{each.answers:,}",
                percent(each.agreement),
                _coefficient(each.kappa),
            ]
            for each in report.people
        )
        print_rows(console, ["People", ">Answers", ">Agreement", ">Kappa"], rows)
    if loss := calibration.screening_loss:
        state = "stays on" if calibration.screening else "is off"
        console.print(
            f"\nScreening {state}: it loses up to {format_estimate(loss, '.1%')} of agreement with people."
        )
    for change in calibration.drift:
        console.print(
            plain(f"\nThe judge has drifted. {change} Older labels no longer correct it.", "yellow")
        )


def print_recorded(console: Console, reports: Sequence[RecordedReport]) -> None:
    for report in reports:
        console.print(plain(f"Judge {report.judge}", "bold"))
        for findings in report.dimensions:
            _print_scores(console, findings, [])
        if report.pairwise:
            _print_pairs(console, report.pairwise)
        console.print()


def _print_scores(
    console: Console,
    found: ScoreFindings,
    more: list[tuple[str, str]],
    calibration: JudgeCalibration | None = None,
) -> None:
    console.print(plain(f"\n{found.name}, on {counted(found.labels, 'label')}:"), skill_of(found))
    facts = [
        ("Agreement", f"{percent(found.agreement)} on pass or fail, kappa {_coefficient(found.kappa)}"),
        ("Leniency", leniency_of(found, calibration)),
        ("Correlation", f"Pearson {_coefficient(found.pearson)}, Spearman {_coefficient(found.spearman)}"),
        offset_fact(found),
        *bias_facts(found.biases, "+.2f", SCORE_UNITS),
    ]
    if found.unscored:
        facts.append(("Unscored", f"the judge gave {found.unscored:,} of them no score from 1 to 5"))
    console.print(fact_table([*facts, *more]))
    confusion = table("People", *(f">Judge {score}" for score in range(1, 6)))
    for label, counts in enumerate(found.confusion, 1):
        confusion.add_row(str(label), *(f"{count:,}" for count in counts))
    console.print()
    console.print(confusion)


def _print_pairs(console: Console, found: PairFindings) -> None:
    console.print(f"On {counted(found.pairs, 'pair')}:", _SKILLS[found.skill])
    facts = [
        ("Accuracy", f"{percent(found.accuracy)}, kappa {' and '.join(map(_coefficient, found.kappa))}"),
        ("Same in both orders", percent(found.order_agreement)),
        *bias_facts(found.biases, "+.0%", _PAIR_UNITS),
        *(
            (
                f"People chose {label}",
                "the judge " + ", ".join(f"{side} {count:,}" for side, count in row.items()),
            )
            for label, row in found.confusion.items()
        ),
    ]
    console.print(fact_table(facts))


def offset_fact(found: ScoreFindings) -> tuple[str, str]:
    return "Human score minus judge score", format_estimate(
        found.offset, "+.2f"
    ) if found.offset else "unknown"


def bias_facts(biases: Biases, form: str, units: Sequence[str]) -> Iterable[tuple[str, str]]:
    """Yield the name and the estimate of each bias, formatted with `form`."""
    found = {"Position": biases.position, "Length": biases.length, "Self-preference": biases.self_preference}
    for (name, estimate), unit in zip(found.items(), units, strict=True):
        yield f"{name} bias", f"{format_estimate(estimate, form)} {unit}" if estimate else "not measured"


def format_estimate(estimate: Estimate, form: str) -> str:
    """Format a value and its interval with the format specification `form`."""
    return f"{estimate.value:{form}} ({estimate.low:{form}} to {estimate.high:{form}})"


def _coefficient(value: float | None) -> str:
    return "undefined" if value is None else f"{value:.2f}"
