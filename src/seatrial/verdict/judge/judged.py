"""Apply the current labels and judge correction to two runs, and add the judge's record to the verdict."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from functools import cached_property

from msgspec.structs import replace

from seatrial.analysis.metrics import review
from seatrial.analysis.trials import cases_of
from seatrial.core.calibration import RunMean, ScoreFindings, is_lenient
from seatrial.core.dimension import CRITERIA
from seatrial.core.errors import InputError
from seatrial.core.held_out import is_held_out
from seatrial.core.judgement import Calibration
from seatrial.core.run import Run, RunResults
from seatrial.core.score import Result, Trial
from seatrial.core.text import counted
from seatrial.core.verdict import Reason, Verdict
from seatrial.scoring.judge.counting import raw_score, revise
from seatrial.store.store import Store
from seatrial.verdict.judge.learning import learn_pending
from seatrial.verdict.judge.ratings import Key, RatedRun, judgements_of, key_of, rate_run, run_means
from seatrial.verdict.judge.stored import inherited_no_skill_findings, load_calibration

Decide = Callable[[RunResults, RunResults | None], Verdict]

_NEED_NO_BASELINE = ("min_correctness", "min_safety", "min_metrics", "critical_failed")


def current_results(store: Store, run_id: str) -> RunResults:
    """As `Store.results`, under today's labels and correction."""
    return recounted(store, store.results(run_id))


def recounted(store: Store, results: RunResults) -> RunResults:
    """A run's results under today's labels and correction, if the store has its votes."""
    calibration = load_calibration(store, results.run).calibration
    if calibration and _is_stored(store, results):
        return _revised(store, results, lambda _: calibration)
    return results


def recounter(store: Store, run: Run) -> Callable[[Trial], Trial]:
    """A label given through another run reaches this one's verdict, but not its stored scores."""
    calibration = load_calibration(store, run).calibration
    return lambda trial: revise(trial, calibration) if calibration else trial


def current_trial(store: Store, run: Run, trial: Trial) -> Trial:
    return recounter(store, run)(trial)


def as_judged(store: Store, results: RunResults) -> RunResults:
    """A stored run with no correction and no label that lowers a score: the hardest baseline to match."""
    calibration = load_calibration(store, results.run).calibration
    return _strict_baseline(store, results, calibration.labels, set()) if calibration else results


class JudgedRuns:
    """Two runs under the current labels and correction. The gate reads `candidate` and `baseline`."""

    def __init__(self, store: Store, candidate: RunResults, baseline: RunResults | None) -> None:
        self._store = store
        if candidate.run.judge:
            learn_pending(store)
        self._record, self._calibration = load_calibration(store, candidate.run)
        self._rated = RatedRun({}, [], [], {})
        self._from_file = False
        self._stored = candidate
        self.candidate, self.baseline = candidate, baseline and recounted(store, baseline)
        if self._calibration:
            self._rated = rate_run(store, candidate.run, self._calibration)
            rubrics = {each.rubric for ratings in self._rated.trials.values() for each in ratings}
            self._record = self._record.on_questions(rubrics)
            self._from_file = baseline is not None and not _is_stored(store, baseline)
            # A file holds no votes to correct, so the candidate must be compared without a correction too.
            self.candidate = self._uncorrected if self._from_file else self._corrected

    @cached_property
    def _corrected(self) -> RunResults:
        return _with(self._stored, self._rated.recounted)

    @cached_property
    def _uncorrected(self) -> RunResults:
        """With the labels, and without the offsets that were learned from them."""
        calibration = replace(self._calibration or Calibration(), offsets={}, screen_offsets={})
        if calibration == self._calibration:
            return self._corrected
        return _revised(self._store, self._stored, lambda _: calibration)

    @cached_property
    def _means(self) -> list[RunMean]:
        """Where everything is labelled there is nothing to estimate."""
        means = run_means(self.candidate.run, self._rated)
        return [each for each in means if each.mean.low < each.mean.high]

    def checked(self, verdict: Verdict, decide: Decide, min_correctness: float | None = None) -> Verdict:
        """Add the judge's reasons and notes to `verdict`, which `decide` gave for `candidate` and `baseline`."""
        if not any(case.judge for case in self.candidate.cases):
            return verdict
        reasons = [*verdict.reasons, *self._not_to_be_trusted()]
        if self._calibration and not reasons:
            reasons += self._check_without_correction(self._calibration, decide)
            reasons += self._fewer_would_pass(min_correctness or 0)
        return Verdict.of(reasons, (*verdict.notes, *self._notes()))

    def _check_without_correction(self, calibration: Calibration, decide: Decide) -> Iterator[Reason]:
        """Ask for review if the run ships only because of the correction, which is a guess about unread answers.

        The same goes for labels that lowered the baseline where nobody labelled the candidate.
        """
        baseline = self.baseline
        if self._from_file:
            found = decide(self._corrected, baseline).reasons
            yield from (each for each in found if each.code in _NEED_NO_BASELINE)
            return
        if baseline:
            ratings = [(case, each) for (case, _), ratings in self._rated.trials.items() for each in ratings]
            read = {(case, each.name) for case, each in ratings}
            read -= {(case, each.name) for case, each in ratings if each.label is None}
            baseline = _strict_baseline(self._store, baseline, calibration.labels, read)
        for reason in decide(self._uncorrected, baseline).reasons[:1]:
            yield review(
                "rests_on_correction",
                "It ships only by the learned correction, or by labels on the baseline alone. "
                f"As judged: {reason.message}",
                f"Label these cases: seatrial review {self.candidate.run.id} --all",
                reason.cases,
            )

    def _fewer_would_pass(self, least: float) -> Iterator[Reason]:
        """Labels overrule only their own trials, but a random sample of them speaks for the whole run."""
        for each in self._means:
            if each.pass_rate.value < least:
                yield review(
                    "labels_miss_threshold",
                    f"By the random labels, {each.pass_rate.value:.0%} of trials would pass on {each.name}, "
                    f"and min_correctness is {least * 100:g}%.",
                    f"Label the rest: seatrial review {self.candidate.run.id} --all",
                )

    def _not_to_be_trusted(self) -> Iterator[Reason]:
        if not self._calibration:
            return
        run = self.candidate.run
        useless = {each.name: each for each in self._record.dimensions if each.skill == "chance"}
        suspect = inherited_no_skill_findings(
            self._store, run, self._record, self._names | self._held_out_names
        )
        lenient = {
            name for name in self._names - useless.keys() if is_lenient(*self._record.bad_answers(name))
        }
        trusted = self._unlabelled_dimensions() if useless or suspect or lenient else set()
        sample = f"seatrial review {run.id} --sample 100"
        for name in sorted(trusted & useless.keys()):
            yield review(
                "judge_no_better_than_chance",
                f"The judge is no better than chance on {_agreement(useless[name])}.",
                f"Use another judge, or label a larger random sample: {sample}",
            )
        for name in sorted(trusted & lenient):
            bad, passed = self._record.bad_answers(name)
            yield review(
                "judge_too_lenient",
                f"The judge is too lenient on {name}: it passes {passed:,} of {bad:,} answers that people failed.",
                f"Give it stricter wording or examples, or label the rest: seatrial review {run.id} --all",
            )
        for name in sorted(trusted & suspect.keys()):
            yield review(
                "judge_no_better_than_chance",
                f"The judge is untested on {name}, and a judge with one of its models was no better than "
                f"chance on {_agreement(suspect[name])}.",
                f"Use other models, rescore a labelled run with this judge, or label a sample: {sample}",
            )

    @cached_property
    def _held_out_names(self) -> set[str]:
        """Held-out cases keep no votes, so they may have been judged on any dimension of the suite."""
        if not any(case.judge and is_held_out(case.id) for case in self.candidate.cases):
            return set()
        return self._names | {each.name for each in self._record.dimensions} or {CRITERIA}

    def _unlabelled_dimensions(self) -> set[str]:
        """The dimensions in which some score of either run is the judge's word alone."""
        if self._held_out_names:
            return self._held_out_names
        runs, baseline = [self._rated], self.baseline
        if baseline and self._calibration and baseline.run.judge == self.candidate.run.judge:
            if self._from_file:
                return self._names
            runs.append(rate_run(self._store, baseline.run, self._calibration))
        return {
            each.name for run in runs for ratings in run.trials.values() for each in ratings if not each.label
        }

    @cached_property
    def _names(self) -> set[str]:
        return {each.name for ratings in self._rated.trials.values() for each in ratings}

    def _notes(self) -> Iterator[str]:
        run, record, names = self.candidate.run, self._record, self._names
        if waiting := [
            each for each in self.candidate.results if each.needs_review and not is_held_out(each.case)
        ]:
            found = f"{counted(len(waiting), 'trial')} of {counted(len(cases_of(waiting)), 'case')}"
            yield f"A person's label is wanted for {found}: seatrial review {run.id}"
        tested = {each.name for each in record.dimensions if each.skill != "unknown"}
        untested = sorted(names - (tested & {each.name for each in record.questions.values()}))
        if untested or not names:
            where = f" on {', '.join(untested)}" if len(untested) < len(names) else ""
            yield f"The judge is uncalibrated{where}. Check it against people: seatrial review {run.id} --sample 50"
        if len(run.judge_models) == 1:
            yield f"{run.judge_models[0]} judged alone, so no second model checked its bias."
        if offsets := [f"{name} {record.correction_of(name)}" for name in sorted(record.offsets)]:
            scope = (
                "for thresholds only, as the baseline is a file" if self._from_file else "by people's labels"
            )
            yield f"The judge's scores are corrected {scope}: {', '.join(offsets)}."
        if not record.screening:
            yield "Screening is off for this judge, because its screen lost agreement with people."
        yield from (f"The judge has drifted. {each}" for each in record.drift)
        for each in self._means:
            mean, passes = each.mean, each.pass_rate
            yield (
                f"Going by {counted(mean.n, 'random label')}, people would give {each.name} {mean.value:.2f} of 5 "
                f"({mean.low:.2f} to {mean.high:.2f}) and pass {passes.value:.0%} ({passes.low:.0%} to "
                f"{passes.high:.0%}) of {counted(each.trials, 'trial')}."
            )


def _agreement(found: ScoreFindings) -> str:
    labels = counted(found.labels - found.unscored, "label")
    return f"{found.name}: it agreed with {found.agreement:.0%} of {labels}"


def _strict_baseline(
    store: Store, baseline: RunResults, labels: Mapping[str, float], read: set[tuple[str, str]]
) -> RunResults:
    """A label lowers a score only in the cases and dimensions that were `read` in the candidate too."""

    def calibration_for(trial: Trial) -> Calibration:
        kept = {
            each.subject: label
            for each in judgements_of(trial)
            if (label := labels.get(each.subject))
            and ((trial.result.case, each.name) in read or label >= (raw_score(each) or 0))
        }
        return Calibration(labels=kept)

    return _revised(store, baseline, calibration_for)


def _revised(
    store: Store, results: RunResults, calibration_for: Callable[[Trial], Calibration]
) -> RunResults:
    """Every judged result is replaced, as those given may be a file's, or counted in another way."""
    trials = store.judged_trials(results.run.id)
    return _with(results, {key_of(each): revise(each, calibration_for(each)).result for each in trials})


def _with(results: RunResults, new: Mapping[Key, Result]) -> RunResults:
    return replace(results, results=[new.get((each.case, each.repeat), each) for each in results.results])


def _is_stored(store: Store, results: RunResults) -> bool:
    """False for a file whose run is elsewhere, or was since scored by other checks."""
    with suppress(InputError):
        return store.cases_of(results.run.id) == results.cases
    return False
