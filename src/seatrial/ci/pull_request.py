"""Work out a change's baseline (its merge base) and the rules of its target branch."""

from pathlib import Path
from typing import Any, NamedTuple

import msgspec
from msgspec.structs import asdict

from seatrial.analysis.policy import resolve
from seatrial.core.errors import InputError
from seatrial.core.policy import Policy
from seatrial.core.run import Edits
from seatrial.core.suite import Suite
from seatrial.files.validate import read_spec
from seatrial.runner.git.checkout import Checkout, check_out
from seatrial.runner.git.edits import edits_since
from seatrial.runner.git.repository import git, require_trusted_owner
from seatrial.runner.project import LocalProject
from seatrial.suites.select import Selection


class GatePlan(NamedTuple):
    baseline: str | None
    """The commit to compare with, or None if there is no earlier agent."""
    floors: Policy
    edits: Edits
    note: str | None
    """Why there is no baseline."""


def gate_plan(
    suite: Suite, branch: str, head: str | None, policy: Path | None, selection: Selection
) -> GatePlan:
    """Plan the gate for `head`, the commit proposed for `branch`. `head` is None outside a pull request."""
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
        edits = edits_since(checkout, LocalProject(folder), suite, selection)
    with check_out(suite, tip) as checkout:
        target, least = checkout.suite(suite) or suite, _policy_in(checkout, policy, branch)
    compared = not (edits.is_new or is_base)
    floors = floors_for(suite.gate, target.gate, least, compared)
    if compared:
        return GatePlan(base, floors, edits, None)
    why = f"the merge base with {branch} has no such suite" if edits.is_new else f"this commit is on {branch}"
    return GatePlan(None, floors, edits, f"No earlier agent was run, as {why}.")


def floors_for(proposed: Policy, target: Policy, policy: Policy, compared: bool) -> Policy:
    """Return the target branch's rules, as floors that the proposed gate cannot lower.

    A default is written out only where one of the policies sets that key, since a rule that is written out
    must be measurable.
    """
    rules = asdict(resolve(target, policy, with_baseline=compared))
    rules["metrics"] = target.metrics + policy.metrics
    given: set[str] = {name for each in (target, policy, proposed) for name in msgspec.to_builtins(each)}
    floors: dict[str, Any] = {name: rules[name] for name in given}
    return Policy(**floors)


def _fetch(folder: Path, branch: str) -> str:
    """Fetch the branch and return its tip. A checkout without credentials may have fetched it already."""
    tracked = f"refs/remotes/origin/{branch}"
    wanted = ["origin", f"+refs/heads/{branch}:{tracked}"]
    if git(folder, "rev-parse", "--is-shallow-repository") == "true\n":
        wanted = ["--unshallow", *wanted, (git(folder, "rev-parse", "HEAD") or "").strip()]
    git(folder, "fetch", "--no-tags", *wanted, variables={"GIT_TERMINAL_PROMPT": "0"})
    tip = git(folder, "rev-parse", "--verify", f"{tracked}^{{commit}}")
    if tip is None:
        require_trusted_owner(folder)
        raise InputError(f"git could not fetch the branch {branch!r}. Check out with `fetch-depth: 0`.")
    return tip.strip()


def _policy_in(checkout: Checkout, policy: Path | None, branch: str) -> Policy:
    if policy is None:
        return Policy()
    if not (place := checkout.version_of(policy)).is_file():
        raise InputError(f"The branch {branch} has no policy {policy}. Merge that file first, then name it.")
    return read_spec(place, Policy)
