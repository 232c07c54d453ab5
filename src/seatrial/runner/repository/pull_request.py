"""What a change is held to: the agent at its merge base, and the rules of its target branch."""

from pathlib import Path
from typing import Any, NamedTuple

import msgspec
from msgspec.structs import asdict, replace

from seatrial.analysis.rules import resolve
from seatrial.core.errors import InputError
from seatrial.core.policy import Policy
from seatrial.core.suite import Suite
from seatrial.core.text import some_of
from seatrial.core.verdict import Verdict
from seatrial.files.shape import read_spec
from seatrial.report.by_case import name_of
from seatrial.runner.loading import load_suite
from seatrial.runner.repository.checkout import Checkout, check_out
from seatrial.runner.repository.git import git
from seatrial.suites.digests import describe_cases


class Terms(NamedTuple):
    baseline: str | None
    """A commit. None where there is no earlier agent to compare with."""
    floors: Policy
    changed: list[str]
    """The merge base's cases that the change edits or deletes."""
    protected: list[str]
    """Its critical and safety cases among those, or that are critical no longer."""
    notes: list[str]

    def applied_to(self, verdict: Verdict) -> Verdict:
        """Adds notes only. The run keeps `protected` as its `withdrawn`, which the gate reads."""
        notes = list(self.notes)
        if self.changed:
            names = list(dict.fromkeys(map(name_of, self.changed)))
            notes.append(f"This change edits or deletes these cases: {some_of(names)}.")
        return replace(verdict, notes=(*verdict.notes, *notes))


def terms_of(suite: Suite, branch: str, head: str | None, policy: Path | None) -> Terms:
    """`head` is the commit that is proposed for `branch`; None outside a pull request."""
    folder = Path(suite.source.folder)
    tip = _fetch(folder, branch)
    if head and git(folder, "merge-base", "--is-ancestor", "--end-of-options", head, "HEAD") is None:
        raise InputError(
            f"The checkout lacks the pull request's commit {head[:10]}, so it would gate other code. "
            "Use the `pull_request` event, and leave actions/checkout's `ref` unset."
        )
    base = (git(folder, "merge-base", tip, "HEAD") or "").strip()
    if not base:
        raise InputError(f"This commit shares no history with {branch}. Check out with `fetch-depth: 0`.")
    is_base = base == (git(folder, "rev-parse", "HEAD") or "").strip()
    with check_out(suite, base) as checkout:
        before = _suite_in(checkout, suite)
    compared = before is not None and not is_base
    with check_out(suite, tip) as checkout:
        target, least = _suite_in(checkout, suite), _policy_in(checkout, policy, branch)
    why = f"this commit is on {branch}" if before else f"the merge base with {branch} has no such suite"
    notes = [] if compared else [f"No earlier agent was run, as {why}."]
    return terms_between(suite, before, target or suite, least, base if compared else None)._replace(
        notes=notes
    )


def terms_between(
    suite: Suite, before: Suite | None, target: Suite, policy: Policy, baseline: str | None
) -> Terms:
    """`before` is the suite at the merge base, and `target` the one whose rules apply."""
    changed, protected = _edits(before, suite) if before else ([], [])
    return Terms(baseline, _floors(target.gate, policy, suite.gate, bool(baseline)), changed, protected, [])


def _fetch(folder: Path, branch: str) -> str:
    """The tip of the branch. A checkout that kept no credentials may have fetched it already."""
    tracked = f"refs/remotes/origin/{branch}"
    wanted = ["origin", f"+refs/heads/{branch}:{tracked}"]
    if git(folder, "rev-parse", "--is-shallow-repository") == "true\n":
        wanted = ["--unshallow", *wanted, (git(folder, "rev-parse", "HEAD") or "").strip()]
    git(folder, "fetch", "--no-tags", *wanted, variables={"GIT_TERMINAL_PROMPT": "0"})
    tip = git(folder, "rev-parse", "--verify", f"{tracked}^{{commit}}")
    if tip is None:
        raise InputError(f"git could not fetch the branch {branch!r}. Check out with `fetch-depth: 0`.")
    return tip.strip()


def _suite_in(checkout: Checkout, suite: Suite) -> Suite | None:
    # A link in place of the suite must not lead away from the file that the branch has there.
    path = _place_in(checkout, Path(suite.source.path))
    try:
        return load_suite(path) if path.is_file() else None
    except InputError as error:
        problems = (str(each).replace(f"{checkout.copy}/", "") for each in error.problems)
        raise InputError(
            f"The suite does not load as commit {checkout.commit[:10]} has it:", *problems
        ) from None


def _place_in(checkout: Checkout, path: Path) -> Path:
    place = checkout.place_of(path.parent.resolve() / path.name)
    if not place.is_relative_to(checkout.copy):
        raise InputError(f"{path} is outside the repository, so no branch holds it. Name a committed file.")
    return place


def _policy_in(checkout: Checkout, policy: Path | None, branch: str) -> Policy:
    if policy is None:
        return Policy()
    if not (place := _place_in(checkout, policy)).is_file():
        raise InputError(f"The branch {branch} has no policy {policy}. Merge that file first, then name it.")
    return read_spec(place, Policy)


def _floors(gate: Policy, policy: Policy, proposed: Policy, compared: bool) -> Policy:
    """The target's rules. A default is written out only against a proposal, as it must then be measurable."""
    rules = asdict(resolve(gate, policy, with_baseline=compared))
    rules["metrics"] = gate.metrics + policy.metrics
    given: set[str] = {name for each in (gate, policy, proposed) for name in msgspec.to_builtins(each)}
    floors: dict[str, Any] = {name: rules[name] for name in given}
    return Policy(**floors)


def _edits(before: Suite, now: Suite) -> tuple[list[str], list[str]]:
    old, new = ({info.id: info for info in describe_cases(each, each.cases)} for each in (before, now))
    changed = {id: None for id, info in old.items() if id not in new or new[id].digest != info.digest}
    protected = [
        id
        for id, info in old.items()
        if (info.critical or info.safety) and (id in changed or info.critical > new[id].critical)
    ]
    return list(changed), protected
