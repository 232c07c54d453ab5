"""From a bundle's digest to what a run is made of. No submitted code runs here."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from msgspec.structs import asdict, replace

from seatrial.core.errors import InputError, Problem
from seatrial.core.suite import Suite
from seatrial.runner.git.checkout import Checkout, suite_with_agent_of
from seatrial.runner.options import RunOptions
from seatrial.runner.trial.runner import HostContext
from seatrial.store.store import Store
from seatrial.team.bundles.allowlist import Vetting
from seatrial.team.bundles.loader import load_submitted
from seatrial.team.bundles.manifest import malformed
from seatrial.team.bundles.quotas import held_to_ceilings
from seatrial.team.bundles.unpacking import manifest_at, unpack


class Opened(NamedTuple):
    suite: Suite
    options: RunOptions
    setting: HostContext


def open_bundle(
    store: Store, digest: str, options: RunOptions, variables: Mapping[str, str] = os.environ
) -> list[Opened]:
    """The candidate, then any baseline that runs beside it. `store` is that of the sender's team."""
    root = unpack(store, digest)
    manifest = manifest_at(root)
    suite = held_to_ceilings(suite_in(store, root), variables)
    Vetting(Path(suite.source.folder), root, submitted=True).require(options)
    checkout = _checkout(root, unpack(store, manifest.baseline)) if manifest.baseline else None
    carried = _attached(unpack(store, manifest.attachments)) if manifest.attachments else {}
    settings: dict[str, Any] = asdict(options) | carried
    settings["baseline_ref"] = checkout.commit if checkout else None
    try:
        options = RunOptions(**settings)
    except ValueError as error:
        raise InputError(str(error)) from None
    setting = HostContext(store.paths, variables, commit=manifest.commit, dirty=manifest.dirty)
    opened = [Opened(suite, options, setting)]
    if options.baseline_agent:
        opened.append(Opened(suite, options.for_baseline(), setting))
    elif checkout:
        then = suite_with_agent_of(checkout, suite, store)
        setting = replace(setting, checkout=checkout, commit=checkout.commit, dirty=False)
        opened.append(Opened(then, options.for_baseline(), setting))
    return opened


def suite_in(store: Store, root: Path) -> Suite:
    """That of an unpacked bundle, as it was written."""
    if (file := manifest_at(root).suite) is None:
        raise malformed("it holds no suite")
    try:
        return load_submitted(root / file, store)
    except InputError as error:
        raise InputError(*(_named_as_sent(each, root) for each in error.problems)) from None


def _checkout(today: Path, then: Path) -> Checkout:
    if (commit := manifest_at(then).commit) is None:
        raise malformed("its baseline names no commit")
    return Checkout(commit, today, then)


def _attached(root: Path) -> dict[str, str]:
    files = {file.path.partition("/")[0]: str(root / file.path) for file in manifest_at(root).files}
    return {option: files[option] for option in ("policy", "baseline") if option in files}


def _named_as_sent(problem: Problem, root: Path) -> Problem:
    """The sender knows the files by their place in the project, and not in a worker's cache."""
    prefix = f"{root}/"
    file = problem.file and problem.file.removeprefix(prefix)
    return Problem(problem.message.replace(prefix, ""), file, problem.line)
