"""Copy a workspace or hidden tests once a run, so that an edit during the run reaches no trial."""

import os
import shutil
import stat
from collections.abc import Collection
from pathlib import Path

from seatrial.core.errors import InputError, PlatformError
from seatrial.core.suite import Suite
from seatrial.core.workspace import Verify, Workspace, matches
from seatrial.files.git import git
from seatrial.files.survey import Survey, survey
from seatrial.sandbox.guest.confining.view import has_secret_name
from seatrial.sandbox.workspace.area import Base
from seatrial.sandbox.workspace.folder import MAX_DEPTH, Folder
from seatrial.suites.private import copies_of_cases
from seatrial.suites.workspaces import content_of, empty_folders, folders_of, nearest_folder

_LONG_AGO = "2000-01-01T00:00:00Z"
"""The same files give the same commit, so a model that reads its id gets the same request in every run."""


def stage_workspace(suite: Suite, workspace: Workspace, private: Collection[Path], target: Path) -> Base:
    """Copy the workspace to `target`, less the `private` paths and all else that an agent may not read."""
    folder = Path(suite.source.folder)
    source = (folder / workspace.path).resolve()
    if workspace.ref:
        _export(nearest_folder(workspace, folder)[0], suite.source.digests[workspace.key], target)
        found = survey(target, temporary=True)
    else:
        found = _copy(source, suite.source.digests[workspace.key], target)
    _keep_links_inside(found, source, target)
    suspects = [*found.stores, *found.of_kind("credential"), *found.of_kind("output")]
    suspects += (found.root / name for name in found.files if any(map(has_secret_name, name.split("/"))))
    paths = (source / path.relative_to(found.root) for path in (*suspects, *copies_of_cases(suite, [found])))
    exposed = [(folder / name).resolve() for name in suite.expose]
    withheld = [each for each in paths if not any(map(each.is_relative_to, exposed))]
    for path in (*private, *withheld):
        if path != source and path.is_relative_to(source):
            Folder(target).remove(str(path.relative_to(source)))
    if workspace.ref:
        _make_repository(target)
    base = _base(target, source)
    _require_protected(suite, workspace, base, [str(each.relative_to(source)) for each in withheld])
    return base


def _require_protected(suite: Suite, workspace: Workspace, base: Base, withheld: list[str]) -> None:
    """An agent cannot delete a file that it was never given, so a check of that would always pass."""
    cases = (case for case in suite.cases if case.workspace == workspace)
    for glob in sorted({glob for case in cases for glob in case.expect.unchanged}):
        named = [name for name in withheld if matches(glob, name)]
        if named and not any(matches(glob, name) for name in base.entries):
            raise InputError(
                f"`unchanged` protects {named[0]}, which is private and so is left out of the workspace. If it "
                f"is test data, add `expose: [{os.path.join(workspace.path, named[0])}]` to the suite."
            )


def stage_hidden_tests(suite: Suite, verify: Verify, target: Path) -> Base:
    source = Path(suite.source.folder, verify.add or "").resolve()
    _copy(source, suite.source.digests[verify.key], target)
    return _base(target, source)


def _base(target: Path, source: Path) -> Base:
    try:
        return Base(target)
    except RecursionError:
        raise InputError(f"{source} has folders nested more than {MAX_DEPTH} deep. Flatten them.") from None


def _copy(source: Path, content: str, target: Path) -> Survey:
    """Copy what the digest `content` covers, and the empty folders."""
    found = survey(source)
    for folder in ("", *sorted(folders_of(found.files)), *empty_folders(found)):
        (target / folder).mkdir()
    for name, file in found.files.items():
        old, new = f"{source}/{name}", f"{target}/{name}"
        shutil.copyfile(old, new, follow_symlinks=False)
        if not stat.S_ISLNK((status := os.lstat(old)).st_mode):
            os.chmod(new, 0o755 if file.executable else 0o644)
            os.utime(new, ns=(status.st_atime_ns, status.st_mtime_ns))
    if content_of(survey(source)) != content:
        raise InputError(f"{source} changed after the suite was read. Undo that, or start a new run.")
    return found


def _keep_links_inside(copy: Survey, source: Path, target: Path) -> None:
    """Point links at the copy. One that names the original would dangle, or let the agent write to it."""
    for name in copy.files:
        if os.path.islink(link := target / name):
            named = os.readlink(link)
            leaves = os.path.normpath(os.path.join(os.path.dirname(name), named)).split("/")[0] in ("", "..")
            reached = Path(os.path.realpath((source / name).parent / named))
            if leaves and reached.is_relative_to(source):
                link.unlink()
                link.symlink_to(os.path.relpath(reached, (source / name).parent))


def _export(repository: Path, tree: str, target: Path) -> None:
    """Not by `git archive`, which leaves out what is marked `export-ignore`, as tests often are."""
    target.mkdir()
    place = {"GIT_INDEX_FILE": f"{target}.index", "GIT_WORK_TREE": str(target)}
    place["GIT_DIR"] = _git(repository, "rev-parse", "--absolute-git-dir").removesuffix("\n")
    settings = ("-c", "core.sparseCheckout=false", "-c", "core.autocrlf=false", "-c", "core.splitIndex=false")
    _git(target, *settings, "read-tree", tree, variables=place)
    _git(target, *settings, "checkout-index", "--all", variables=place)


def _make_repository(folder: Path) -> None:
    """Commit the files as they are. The real history could hold the answer."""
    variables = {"GIT_DIR": f"{folder}/.git", "GIT_INDEX_FILE": f"{folder}/.git/index"}
    variables |= {"GIT_WORK_TREE": str(folder), "GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}
    author = {"NAME": "Seatrial", "EMAIL": "seatrial@example.com", "DATE": _LONG_AGO}
    variables |= {f"GIT_{who}_{key}": author[key] for who in ("AUTHOR", "COMMITTER") for key in author}
    for command in (
        ("init", "--initial-branch=main", "--template="),
        ("config", "user.name", "Agent"),
        ("config", "user.email", "agent@example.com"),
        ("config", "maintenance.auto", "false"),
        ("-c", "core.bigFileThreshold=1", "add", "--all", "--force"),  # One pack, not a file for each object.
        ("commit", "--allow-empty", "--message=Start"),
    ):
        _git(folder, *command, variables=variables)


def _git(folder: Path, *args: str, variables: dict[str, str] | None = None) -> str:
    if (output := git(folder, *args, variables=variables)) is None:
        raise PlatformError(f"`git {' '.join(args)}` failed while the workspace was being made.")
    return output
