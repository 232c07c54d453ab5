"""Find, fingerprint and validate the workspaces and hidden tests that a suite names."""

import os
from collections.abc import Iterator
from pathlib import Path

from seatrial.core.base import digest
from seatrial.core.case import Case
from seatrial.core.errors import InputError
from seatrial.core.suite import Suite
from seatrial.core.workspace import Workspace, is_incidental
from seatrial.files.git import git, in_repository
from seatrial.files.survey import Survey, survey
from seatrial.files.text import nearest_file
from seatrial.files.validate import FieldError


def add_digests(owner: Suite | Case, folder: Path, digests: dict[str, str]) -> Iterator[FieldError]:
    """Add the content's digest of what `owner` names to `digests`, and yield what is wrong with it."""
    workspace, verify = owner.workspace, owner.expect.verify
    place: tuple[str, ...] = ("workspace",)
    try:
        if workspace and workspace.key not in digests:
            digests[workspace.key] = (
                tree_of(workspace, folder) if workspace.ref else content_of(_survey(workspace.path, folder))
            )
        place = ("expect", "verify", "add")
        if verify and verify.add and verify.key not in digests:
            if not (found := _survey(verify.add, folder)).files:
                raise InputError(f"The folder {verify.add!r} is empty. Put the hidden tests there.")
            digests[verify.key] = content_of(found)
    except InputError as error:
        yield FieldError(place, str(error))


def content_of(found: Survey) -> str:
    """Digest a folder's files, apart from Seatrial's own output."""
    kept = ((name, file) for name, file in found.files.items() if file.kind != "output")
    return digest(sorted((ascii(name), file.content, file.executable) for name, file in kept))


def _survey(name: str, folder: Path) -> Survey:
    if "\0" in name or not os.path.isdir(path := folder / name):
        near = "" if "\0" in name else nearest_file(folder / name)
        raise InputError(f"There is no folder {name!r}. Name one from the suite's folder.{near}")
    if folder.resolve().is_relative_to(path := path.resolve()):
        raise InputError(
            f"The folder {name!r} holds the suite itself, so any edit there would change every case. Name a "
            "folder of its own. A workspace can also be a commit: `workspace: {ref: v1.0}`."
        )
    found = survey(path)
    if unreadable := [each for each, file in found.files.items() if not file.content]:
        raise InputError(f"{path / unreadable[0]} cannot be read. Change its permissions, or remove it.")
    return found


def nearest_folder(workspace: Workspace, folder: Path) -> tuple[Path, str]:
    """Split its path where git can be run. A folder of an old commit may be gone today."""
    path = in_repository(Path(os.path.realpath(folder / workspace.path)))
    present = next(each for each in (path, *path.parents) if each.is_dir())
    return present, os.path.relpath(path, present)


def tree_of(workspace: Workspace, folder: Path) -> str:
    """Return git's id of the workspace's folder at its ref."""
    if "\0" in f"{workspace.path}{workspace.ref}":
        raise InputError("A path or ref cannot hold a null character. Remove it.")
    present, rest = nearest_folder(workspace, folder)
    commit = git(present, "rev-parse", "--verify", "--end-of-options", f"{workspace.ref}^{{commit}}")
    if commit is None:
        raise InputError(
            f"{workspace.ref!r} names no commit of a git repository at {present}. "
            "In CI, fetch it first: a shallow clone has only the newest commit."
        )
    tree = (git(present, "rev-parse", "--verify", f"{commit.strip()}:./{rest}") or "").strip()
    if not tree or git(present, "cat-file", "-t", tree) != "tree\n":
        raise InputError(f"There is no folder {workspace.path!r} at {workspace.ref}. Check `path`.")
    return tree


def workspace_errors(case: Case, suite: Suite) -> Iterator[FieldError]:
    """Refuse checks of a workspace that the case does not have. An image has files of its own to verify."""
    for key in () if case.workspace else ("files", "unchanged", "verify"):
        if getattr(case.expect, key) and not (key == "verify" and suite.agent and suite.agent.image):
            message = (
                f"Case {case.id!r} has no workspace to check. Add `workspace: FOLDER` to it or the suite."
            )
            yield FieldError(("expect", key), message)
    for glob in case.expect.unchanged:
        if is_incidental(glob.removesuffix("/").removesuffix("/**").removesuffix("/*")):
            message = (
                f"{glob!r} can never fail: changes to caches and to git's objects are not kept. Remove it."
            )
            yield FieldError(("expect", "unchanged"), message)


def hidden_tests_of(suite: Suite) -> set[Path]:
    names = {case.expect.verify.add for case in suite.cases if case.expect.verify}
    return {Path(suite.source.folder, name).resolve() for name in names if name}


def originals_to_hide(suite: Suite) -> set[Path]:
    """List the workspaces' folders, where one case's files could give away another's answer.

    One stays visible if it is exposed, or holds the suite or the agent.
    """
    names = {case.workspace.path for case in suite.cases if case.workspace}
    if not names:
        return set()
    folder, agent = Path(suite.source.folder).resolve(), suite.agent
    module = (agent.python or "").rpartition(":")[0] if agent else ""
    code = [module if module.endswith(".py") else module.replace(".", "/"), *(agent.program if agent else ())]
    needed = [Path(os.path.realpath(folder / name)) for name in ("", *code)]
    exposed = [(folder / name).resolve() for name in suite.expose]
    return {
        path
        for path in ((folder / name).resolve() for name in names)
        if not (any(each.is_relative_to(path) for each in needed) or any(map(path.is_relative_to, exposed)))
    }
