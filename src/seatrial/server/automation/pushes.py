"""Queue a run for a commit of a registered repository. None of the commit's code runs on the server."""

import logging
from collections.abc import Mapping, Sequence
from fnmatch import fnmatchcase
from pathlib import Path

from seatrial.ci.pull_request import floors_for
from seatrial.core.errors import InputError
from seatrial.core.policy import Policy
from seatrial.core.suite import Suite
from seatrial.files.validate import read_spec
from seatrial.runner.git.checkout import Checkout
from seatrial.runner.git.edits import edits_since
from seatrial.runner.options import RunOptions
from seatrial.server.automation.forges import BRANCHES
from seatrial.server.automation.jobs import BackgroundJob, enqueue_once, run_id_of
from seatrial.server.automation.mirror import Mirror
from seatrial.server.automation.run_subscriptions import subscribe
from seatrial.server.automation.settings import GatedSuite, Repository
from seatrial.server.automation.statuses import CommitCheck, PostRefusal, PostVerdict
from seatrial.server.registry import Registry
from seatrial.store.store import Store
from seatrial.suites.select import Selection
from seatrial.team.bundles.commits import pack_commit, packed_commit
from seatrial.team.bundles.project import SubmittedProject
from seatrial.team.bundles.unpacking import unpack
from seatrial.team.workers.records import Order
from seatrial.team.workers.submit import submit

_log = logging.getLogger("seatrial.server")


def enqueue_commit(
    store: Store, repository: Repository, commit: str, ref: str, before: str | None, cause: object
) -> bool:
    """Enqueue an evaluation of each suite. Returns False if `cause` already had them and none failed.

    A `cause` of None, as when a person asks, always enqueues them.
    """
    checks = [CommitCheck(repository.name, commit, each.file) for each in repository.suites]
    taken = [
        enqueue_once(
            store.db, EvaluateCommit(each, ref, before), cause and [each, cause], again_if_failed=True
        )
        for each in checks
    ]
    return any(taken)


class EvaluateCommit(BackgroundJob, frozen=True):
    """Fetch a commit, choose its baseline and floors, and submit one suite to the workers."""

    kind = "Evaluate"
    most_attempts = 6

    check: CommitCheck
    ref: str
    """A branch, or a pull request that an editor has named."""
    before: str | None
    """Where the branch was before the push. None if a person asked."""

    def perform(self, store: Store, registry: Registry, key: str) -> None:
        repository, commit = registry.find_repository(store.team, self.check.repository), self.check.commit
        gated = next((each for each in repository.suites if each.file == self.check.suite_file), None)
        if gated is None:
            raise InputError(f"{self.check.suite_file} is no longer in the registry.")
        mirror = Mirror(repository, registry.automation.folder)
        mirror.fetch(self.ref)
        # A host also serves the commits of forks to whoever knows their ids.
        if not mirror.reaches(BRANCHES if self.ref.startswith(BRANCHES) else self.ref, commit):
            raise InputError(f"The commit is not on {self.ref.removeprefix(BRANCHES)} of {repository.name}.")
        tip = mirror.protected_tip()
        # The agent of the commit `base` runs beside this one, and the suite of `rules` gives the floors.
        if not mirror.holds(tip, commit):
            base, rules = mirror.merge_base(tip, commit), tip
        elif self.before and self.ref != BRANCHES + repository.branch:
            return  # Its status comes from the push that put it on the protected branch.
        else:
            moved_on = self.before and self.before != commit and mirror.holds(commit, self.before)
            base = self.before if moved_on else mirror.parent(commit)
            rules = base or commit
        self._submit(store, mirror, gated, policy_of(registry, gated), base, rules, run_id_of(key))

    def give_up(self, store: Store, registry: Registry, key: str, why: str) -> None:
        refusal = PostRefusal(self.check, run_id_of(key), why)
        subscribe(store.db, refusal.run_id, self.check.subject, refusal)
        enqueue_once(store.db, refusal, None)

    def _submit(
        self,
        store: Store,
        mirror: Mirror,
        gated: GatedSuite,
        policy: Policy,
        base: str | None,
        rules: str,
        run_id: str,
    ) -> None:
        commit = self.check.commit
        if base is None and rules != commit:
            raise InputError("The commit shares no history with the protected branch.")
        source, suite = suite_at(store, mirror, commit, gated.file)
        earlier = {each: _checkout_at(store, mirror, each, source, suite) for each in {base, rules} if each}
        target = earlier[rules].suite(suite, store) or suite
        edits = edits_since(earlier[base], source, suite, Selection(), store) if base else None
        # The worker finds the edits in the baseline's files, so a removed suite needs them sent too.
        baseline = base if edits and (edits.removed or not edits.is_new) else None
        floors = floors_for(suite.gate, target.gate, policy, compared=bool(baseline))
        edited = edits.changed if edits else ()
        is_new = bool(edits and edits.is_new)
        changed = mirror.changed_paths(baseline, commit) if baseline and not (edited or is_new) else []
        options = RunOptions(
            label=_label(self.ref),
            selection=Selection(
                tags=affected_tags(source.root, suite, gated.paths, changed), with_critical=True
            ),
            repeats=target.repeats if target.repeats > suite.repeats else None,
            budget=target.budget.run_usd,
        )
        project = pack_commit(
            store.artifacts, mirror.folder, commit, gated.file, baseline=baseline, floors=floors
        )
        subscribe(
            store.db,
            run_id,
            self.check.subject,
            PostVerdict(self.check, run_id, len(suite.cases), len(edited), is_new),
        )
        submit(
            store,
            Order(project, options, "high"),
            suite.name,
            suite.agent.name if suite.agent else None,
            run_id,
        )
        _log.info(
            "Queued commit %s of %s.",
            commit,
            self.check.repository,
            extra={"team": store.team, "run": run_id},
        )


def suite_at(store: Store, mirror: Mirror, commit: str, file: str) -> tuple[SubmittedProject, Suite]:
    """Unpack a commit and load one of its suites as a submitted project."""
    project = SubmittedProject(unpack(store, pack_commit(store.artifacts, mirror.folder, commit, file)))
    return project, project.main_suite(store)


def _checkout_at(
    store: Store, mirror: Mirror, commit: str, project: SubmittedProject, today: Suite
) -> Checkout:
    packed = packed_commit(
        mirror.folder, commit, Path(today.source.path).relative_to(project.root).as_posix()
    )
    return project.checkout(commit, unpack(store, packed.send(store.artifacts)))


def policy_of(registry: Registry, gated: GatedSuite) -> Policy:
    return read_spec(registry.automation.folder / gated.policy, Policy) if gated.policy else Policy()


def affected_tags(
    root: Path, suite: Suite, paths: Mapping[str, Sequence[str]], changed: Sequence[str]
) -> tuple[str, ...]:
    """Return the tags of the cases that the changed paths affect. Empty means all cases, the answer when in doubt."""
    own = {Path(file).relative_to(root).as_posix() for file in suite.source.files}
    tags: set[str] = set()
    for path in changed:
        found = [mapped for pattern, mapped in paths.items() if _covers(pattern, path)]
        if not found or path in own:
            return ()
        tags.update(*found)
    return tuple(sorted(tags)) if tags <= {tag for case in suite.cases for tag in case.tags} else ()


def _covers(pattern: str, path: str) -> bool:
    pattern = pattern.removeprefix("./").strip("/")
    return fnmatchcase(path, pattern) or fnmatchcase(path, f"{pattern}/*")


def _label(ref: str) -> str:
    """Return the run's label. It has a prefix, so that a branch cannot take the label of someone's baseline."""
    return f"push:{ref.removeprefix(BRANCHES)}" if ref.startswith(BRANCHES) else f"pull:{ref.split('/')[2]}"
