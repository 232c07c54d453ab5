"""Make a bundle of the working tree. This needs no store."""

import os
from pathlib import Path

from msgspec.structs import replace

from seatrial.core.errors import InputError
from seatrial.core.suite import Suite
from seatrial.files.cache import cache_folder
from seatrial.files.project import find_project, shared_folders
from seatrial.files.text import read_bytes
from seatrial.runner.git.checkout import Checkout, check_out, with_env_file_of
from seatrial.runner.git.repository import git, head_commit
from seatrial.runner.options import RunOptions
from seatrial.runner.trial.environment import env_file_path, read_environment
from seatrial.store.location import local_paths
from seatrial.suites.private import exposed_files
from seatrial.team.bundles.allowlist import Allowlist
from seatrial.team.bundles.commits import packed_commit
from seatrial.team.bundles.contents import Contents, attached
from seatrial.team.bundles.loader import load_to_send
from seatrial.team.bundles.manifest import Manifest
from seatrial.team.bundles.packed import Companions, Packed


def pack(
    suite_path: Path | str, options: RunOptions | None = None, *, store: Path | str | None = None
) -> tuple[Packed, RunOptions]:
    """Return the bundle and the options to send with it. Refuses now what a worker would refuse later."""
    suite, allowlist = load_to_send(Path(suite_path))
    root, name = allowlist.root, os.path.relpath(suite.source.path, allowlist.root)
    options = (options or RunOptions()).pinned(suite)
    files = {"policy": options.policy} if options.policy else {}
    if options.baseline and os.path.isfile(options.baseline):
        files["baseline"] = options.baseline
    portable = replace(options, baseline_ref=None, **dict.fromkeys(files))
    allowlist.require(portable)
    withheld = _withheld(suite, root, store)
    baseline = _baseline(suite, root, options.baseline_ref, withheld) if options.baseline_ref else None
    attachments = attached(
        {f"{option}/{option}{Path(file).suffix}": read_bytes(Path(file)) for option, file in files.items()}
    )
    variables = read_environment(replace(suite, env={}), {}).agent_env if suite.env_file else None
    commit, dirty = head_commit(root)
    withheld += [os.path.relpath(os.path.realpath(file), root) for file in files.values()]
    about = Manifest(name, variables=variables, commit=commit, dirty=dirty)
    packed = _project(suite, allowlist, withheld).packed(about, Companions(baseline, attachments))
    packed.suite_name = suite.name
    return packed, portable


def _baseline(suite: Suite, root: Path, commit: str, withheld: list[str]) -> Packed:
    """Pack a commit, with the variables that its agent would get from its `env_file`."""
    name, variables, withheld = os.path.relpath(suite.source.path, root), None, list(withheld)
    if suite.env_file or "env_file" in (git(root, "cat-file", "blob", f"{commit}:./{name}") or ""):
        with check_out(suite, commit) as checkout:
            then = with_env_file_of(checkout, suite, _settings_at(checkout, suite))
            variables = read_environment(replace(then, env={}), {}).agent_env
            if path := env_file_path(then):
                withheld.append(os.path.relpath(checkout.copy_of(path), checkout.copy_of(root)))
    return packed_commit(root, commit, name, withheld, variables=variables)


def _settings_at(checkout: Checkout, suite: Suite) -> Suite | None:
    """Load the commit's suite without its datasets, which only the team's store has."""
    path = checkout.suite_file(suite)
    try:
        return load_to_send(path, earlier=True)[0] if path else None
    except InputError:  # The worker says what is wrong with it.
        return None


def _project(suite: Suite, allowlist: Allowlist, withheld: list[str]) -> Contents:
    root, folder = allowlist.root, Path(suite.source.folder)
    contents = Contents(withheld)
    project = (folder / suite.project).resolve() if suite.project else find_project(folder)
    for each in [project] if folder.is_relative_to(project) else [project, folder]:
        if each in shared_folders():
            raise InputError(
                f"{each} is not a project's own folder, so it is not sent. Move the suite and the agent "
                "into a folder of their own."
            )
        contents.add_folder(root, each)
    # Git may well ignore a snapshot, but the suite cannot run without it.
    for path in allowlist.named:
        real = Path(os.path.realpath(path))
        if not contents.takes(name := os.path.relpath(real, root)):
            raise InputError(f"The suite needs {name}, but secrets and the store are never sent. Move it.")
        if real.is_dir():
            contents.add_folder(root, real)
        for step in (real, path, *path.parents):  # With each link on the way to it.
            if (place := Path(os.path.realpath(step.parent), step.name)).is_relative_to(root):
                contents.add_path(root, place)
    named = (path.resolve() for path in allowlist.named if path.is_file())
    contents.drop_credentials(os.path.relpath(path, root) for path in (*exposed_files(suite, folder), *named))
    return contents


def _withheld(suite: Suite, root: Path, store: Path | str | None) -> list[str]:
    paths = [cache_folder(), env_file_path(suite)]
    if named := store or os.environ.get("SEATRIAL_STORE"):
        paths += local_paths(named)
    if artifacts := os.environ.get("SEATRIAL_ARTIFACTS"):
        paths.append(Path(artifacts))
    return [os.path.relpath(path.expanduser().resolve(), root) for path in paths if path]
