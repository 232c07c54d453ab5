"""Post commit statuses. A success is a ship, or the cases that the registry selects meeting every rule."""

from seatrial.core.base import Record, digest
from seatrial.history.results import report_of
from seatrial.report.format import printable
from seatrial.server.automation.alerts import link_to
from seatrial.server.automation.forges import State, post_status
from seatrial.server.automation.jobs import BackgroundJob
from seatrial.server.automation.run_subscriptions import newest_of
from seatrial.server.registry import Registry
from seatrial.store.store import Store
from seatrial.team.workers import run_queue


class CommitCheck(Record, frozen=True):
    """One suite of one commit, which has one status."""

    repository: str
    commit: str
    suite_file: str

    @property
    def subject(self) -> str:
        return digest(self)


class _PostStatus(BackgroundJob, frozen=True):
    most_attempts = 30

    check: CommitCheck
    run_id: str

    def perform(self, store: Store, registry: Registry, key: str) -> None:
        """Post the current state, so that a late retry cannot overwrite a newer status with an older one."""
        check = self.check
        with store.db.lock(f"status {check.subject}", wait=True):
            if newest_of(store.db, check.subject) == self.run_id:
                repository = registry.find_repository(store.team, check.repository)
                post_status(repository, check.commit, check.suite_file, *self.status(store))

    def status(self, store: Store) -> tuple[State, str, str | None]:
        raise NotImplementedError


class PostRefusal(_PostStatus, frozen=True):
    """Post an error status for a commit whose run could not start."""

    kind = "Refuse"

    why: str

    def status(self, store: Store) -> tuple[State, str, str | None]:
        return "error", f"No verdict: {self.why}", None


class PostVerdict(_PostStatus, frozen=True):
    """Post a run's progress or verdict as its commit's status."""

    kind = "Report"

    cases: int
    """The number of cases in the whole suite."""
    edited: int
    is_new: bool = False
    """Whether the earlier commit has no such suite."""

    def status(self, store: Store) -> tuple[State, str, str | None]:
        queued, link = run_queue.find(store.db, self.run_id), link_to(self.run_id)
        if queued and not queued.ended:
            return "pending", "Running.", link
        run = store.find_run(self.run_id)
        if run.verdict is None:
            return "error", f"No verdict: {run.stopped or 'the run has none.'}", link
        report = report_of(store, run)
        verdict, totals = report.verdict, report.summary.trials
        parts = ["Selected cases pass" if verdict.is_partial else verdict.decision.capitalize()]
        if run.partial:
            parts.append(f"partial run of {run.planned // run.repeats:,} of {self.cases:,} cases")
        if self.is_new:
            parts.append("new suite, edits not checked")
        if self.edited:
            parts.append(f"{self.edited:,} edited or deleted")
        why = (
            verdict.reasons[0].message
            if verdict.reasons and not verdict.is_partial
            else f"{totals.passed:,} of {totals.total:,} trials passed."
        )
        if accepted := verdict.accepted:
            waived = ", ".join(dict.fromkeys(each.code for each in accepted.waived))
            parts.insert(1, f"accepted by {printable(accepted.by, 40)} despite {waived}")
            why = printable(accepted.reason, 140)
        state: State = "success" if verdict.word in ("ship", "partial") else "failure"
        return state, f"{', '.join(parts)}: {why}", link
