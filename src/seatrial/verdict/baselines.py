"""Find the baseline of a run: by id, by label, from a file, or the promoted one."""

from collections import Counter
from pathlib import Path

from seatrial.core.errors import InputError
from seatrial.core.run import Run, RunResults
from seatrial.store import baselines
from seatrial.store.runs import Totals
from seatrial.store.store import Store
from seatrial.verdict.baseline_file import read_baseline, write_baseline
from seatrial.verdict.judge.judged import as_judged

BY_OWN_LABEL = "own-label:"


class CrashedBaseline(InputError):
    """The baseline commit's agent no longer runs, say for lack of an untracked file. Any candidate would beat it."""

    def __init__(self, old: Run) -> None:
        commit = (old.git_commit or "")[:10]
        self.problem = f"The agent at commit {commit} crashed in most trials, so it is no baseline."
        self.advice = (
            f"See why with `seatrial show {old.id} --trials`. Resuming would keep those trials, so start a "
            "new run, against a commit that works or with --baseline RUN."
        )
        super().__init__(f"{self.problem} {self.advice}")


def crashed_baseline(store: Store, run: Run) -> CrashedBaseline | None:
    """Why a run against a commit can never finish, if that is so."""
    if not (run.baseline and run.settings.get("options", {}).get("baseline_ref")):
        return None
    totals = store.totals(run.baseline)
    if totals.passed * 2 >= totals.total:
        return None
    endings = Counter(trial.trace.ending for trial in store.trials(run.baseline))
    return CrashedBaseline(store.find_run(run.baseline)) if endings["crashed"] > endings.total() / 2 else None


def promoted_for(store: Store, run: Run) -> Run | None:
    """Return the promoted baseline for this run's suite and agent. A suite renamed within its file keeps it."""
    promoted = baselines.promoted(store.db, run.suite, run.agent.name)
    if not promoted and run.suite_path:
        promoted = [each for each in baselines.promoted(store.db) if _only_renamed(each.run, run)]
    newest = max(promoted, key=lambda each: each.promoted_at, default=None)
    return newest.run if newest and newest.run.id != run.id else None


def _only_renamed(then: Run, now: Run) -> bool:
    """An agent with no name of its own takes its suite's."""
    unnamed = then.agent.name == then.suite and now.agent.name == now.suite
    return then.suite_path == now.suite_path and (unnamed or then.agent.name == now.agent.name)


def find_baseline(store: Store, reference: str, candidate: Run) -> Run | RunResults:
    """A stored run, by its id or a label of the candidate's suite and agent; or all that an exported file holds."""
    path = Path(reference)
    if path.suffix.lower() != ".json":
        try:
            return store.find_run(
                reference, suite=candidate.suite, agent=candidate.agent.name, as_baseline=True
            )
        except InputError:
            if not path.is_file():
                raise
    baseline = read_baseline(path)
    baselines.require_whole(baseline.run, Totals().plus(baseline.run, baseline.results))
    return baseline


def pinned_reference(found: Run, reference: str, label: str | None) -> str:
    """Return a reference to the stored run that `reference` found, for a candidate with this label.

    The server passes this on in place of a request's text, which could name a file. An id alone would accept
    a run that was held back, so the result also says whether the candidate's own label found it.
    """
    return BY_OWN_LABEL + found.id if reference == label else found.id


def results_of(store: Store, baseline: Run | RunResults) -> RunResults:
    return store.results(baseline.id) if isinstance(baseline, Run) else baseline


def export_baseline(
    store: Store, reference: str | None, path: Path, *, suite: str | None = None, agent: str | None = None
) -> RunResults:
    """Write a run to a file; with no `reference`, the promoted baseline."""
    if reference is None:
        run = _only_promoted(store, suite, agent).run
    else:
        run = store.find_run(reference, suite=suite, agent=agent, as_baseline=True)
    baselines.require_whole(run, store.totals(run.id))
    results = as_judged(store, store.results(run.id))
    write_baseline(results, path)
    return results


def _only_promoted(store: Store, suite: str | None, agent: str | None) -> baselines.Promotion:
    promoted = baselines.promoted(store.db, suite, agent)
    if not promoted:
        raise InputError("There is no promoted baseline. Name a run, or use `seatrial baseline promote RUN`.")
    if len(promoted) > 1:
        choices = (f"  suite {each.run.suite!r}, agent {each.run.agent.name!r}" for each in promoted)
        raise InputError("Say with --suite and --agent which baseline you mean:", *choices)
    return promoted[0]
