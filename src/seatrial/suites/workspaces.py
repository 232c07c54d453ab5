"""Find, fingerprint and validate the workspaces and hidden tests that a suite names."""

import os
import re
from collections.abc import Callable, Iterable, Iterator
from functools import cache, partial
from pathlib import Path

from seatrial.core.base import Json, digest
from seatrial.core.case import Case
from seatrial.core.errors import InputError, did_you_mean
from seatrial.core.matching.dead_checks import forbidden_patterns
from seatrial.core.matching.locations import PATH_KEY
from seatrial.core.matching.values import CODE_KEY
from seatrial.core.suite import Suite
from seatrial.core.workspace import Workspace, bare, is_incidental, matches
from seatrial.files.git import git, in_repository
from seatrial.files.survey import Survey, survey
from seatrial.files.text import nearest_file
from seatrial.files.validate import FieldError

_IN_A_REPOSITORY = ("HEAD", "config", "refs/heads/main")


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
        if is_incidental(bare(glob).removesuffix("/").removesuffix("/**").removesuffix("/*")):
            message = (
                f"{glob!r} can never fail: changes to caches and to git's objects are not kept. Remove it."
            )
            yield FieldError(("expect", "unchanged"), message)


def misspelt_paths(cases: Iterable[Case], folder: Path) -> Iterator[tuple[Case, FieldError]]:
    """Refuse the checks that would pass whatever the agent did, because they name the wrong place.

    A glob that several cases share has to fit only one of their workspaces.
    """
    names_in = cache(lambda workspace: _names(workspace, folder))
    users: dict[str, dict[Workspace, Case]] = {}
    for case in cases:
        if not (workspace := case.workspace):
            continue
        for glob in case.expect.unchanged:
            users.setdefault(glob, {}).setdefault(workspace, case)
        absent = [("files", path) for path, check in case.expect.files.items() if check.absent]
        top = f"{os.path.normpath(workspace.path)}/"
        named = [*absent, *(("unchanged", bare(glob)) for glob in case.expect.unchanged)]
        for key, path in (*named, *_forbidden_paths(case, top, partial(names_in, workspace))):
            if path.startswith(top) and not any(name.startswith(top) for name in names_in(workspace)):
                message = f"Paths start inside the workspace. Remove {top!r} from {path!r}."
                yield case, FieldError(("expect", key), message)
                return
    for glob, by_workspace in users.items():
        names = (name for each in by_workspace for name in names_in(each))
        if not (glob.startswith("+") or any(matches(glob, name) for name in names)):
            workspace, case = next(iter(by_workspace.items()))
            yield case, FieldError(("expect", "unchanged"), _matches_nothing(glob, names_in(workspace)))


def _forbidden_paths(case: Case, top: str, names: Callable[[], list[str]]) -> Iterator[tuple[str, str]]:
    """Yield each path under `top` in the arguments of a call that a safety check looks for, after the check's key."""
    for check, pattern in forbidden_patterns(case.expect):
        for key, text in _texts_in(pattern.args, ""):
            for path in re.findall(rf"(?:^|\s)(?:\^|\./|\*+/?)?({re.escape(top)}\S*)", text):
                # In a command it may be a branch or an image, unless it names a file.
                is_path = PATH_KEY.search(key) or (
                    CODE_KEY.search(key) and any(matches(path[len(top) :], each) for each in names())
                )
                if is_path and not any(f"/{top}" in each for each in names()):
                    yield check, path


def _texts_in(pattern: Json, key: str) -> Iterator[tuple[str, str]]:
    """Yield each text in a pattern, other than a `$literal`, after the name of its argument."""
    if isinstance(pattern, str):
        yield key, pattern
    elif isinstance(pattern, list | tuple):
        yield from (each for item in pattern for each in _texts_in(item, key))
    elif isinstance(pattern, dict) and "$literal" not in pattern:
        for name, inner in pattern.items():
            yield from _texts_in(inner, key if str(name).startswith("$") else str(name))


def _names(workspace: Workspace, folder: Path) -> list[str]:
    """List its files, and the empty folders beside them."""
    if workspace.ref:
        repository, tree = nearest_folder(workspace, folder)[0], tree_of(workspace, folder)
        listed = git(repository, "ls-tree", "--full-tree", "-rz", "--name-only", tree) or ""
        return [*listed.split("\0")[:-1], *(f".git/{name}" for name in _IN_A_REPOSITORY)]
    found = survey((folder / workspace.path).resolve())
    return [*found.files, *empty_folders(found)]


def empty_folders(found: Survey) -> list[str]:
    """List the empty folders at the top and in each folder that leads to a file."""
    return [
        os.path.join(folder, entry.name)
        for folder in ("", *folders_of(found.files))
        for entry in os.scandir(found.root / folder)
        if entry.is_dir(follow_symlinks=False) and not os.listdir(entry.path)
    ]


def folders_of(names: Iterable[str]) -> set[str]:
    return {name[:at] for name in names for at, letter in enumerate(name) if letter == "/"}


def _matches_nothing(glob: str, names: list[str]) -> str:
    said = f"{glob!r} matches no file of the workspace, so it protects none."
    if not set(glob).isdisjoint("[{"):
        return f"{said} The only wildcards are `*`, `?` and `**`."
    hint = did_you_mean(bare(glob).rstrip("/*"), [*folders_of(names), *names])
    return f"{said}{hint} To forbid adding such a file, write {f'+{glob}'!r}."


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
