"""Find a project's top folder, and keep a submitted project's paths inside its own."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path

from seatrial.core.errors import InputError

BUNDLE_SUFFIX = ".seatrial-bundle"
"""Ends the name of the folder that a submitted project is unpacked in."""


def find_project(suite_folder: Path) -> Path:
    """Return the repository that holds the suite, else its Python project, else its own folder."""
    markers = ([".git"], ["pyproject.toml", "setup.py", "setup.cfg"])
    return _find_top(suite_folder, markers, skipped=shared_folders())


def import_top(suite_folder: Path) -> Path:
    """Return the highest folder in which a scorer's imports are followed.

    Stored case digests cover the files that are found, so these markers cannot change.
    """
    return _find_top(suite_folder, ([".git"], ["pyproject.toml"]), skipped=set())


def _find_top(start: Path, markers: Iterable[Sequence[str]], skipped: set[Path]) -> Path:
    """Return the nearest folder with a marker of the first group, else of the next, else `start`."""
    start = start.resolve()
    above = [each for each in (start, *start.parents) if each not in skipped]
    marked = (each for names in markers for each in above if any((each / name).exists() for name in names))
    return next(marked, start)


def shared_folders() -> set[Path]:
    """Return the folders that hold far more than one project, such as the home folder and its parents."""
    home = Path.home().resolve()
    return {home, *home.parents, *(Path(name).resolve() for name in ("/home", "/tmp", "/var/tmp"))}


def import_folders(folder: Path, top: Path) -> list[Path]:
    """List where a project's own packages may be: each folder from `folder` up to `top`, and its `src`."""
    above = [each for each in (folder, *folder.parents) if each.is_relative_to(top)]
    return [path for each in above for path in (each, each / "src") if path.is_dir()]


def lies_in(root: Path, path: Path) -> bool:
    """Return whether `path` is under `root` once links are followed."""
    return "\0" not in str(path) and Path(os.path.realpath(path)).is_relative_to(root)


def may_match(pattern: str, folder: Path, root: Path) -> bool:
    """Return whether a glob pattern stays in `root`. A `..` after a wildcard could lead anywhere."""
    parts = Path(pattern).parts
    fixed = next((at for at, part in enumerate(parts) if set(part) & set("*?[")), len(parts))
    return ".." not in parts[fixed:] and lies_in(root, folder.joinpath(*parts[:fixed]))


def enclosing_bundle(path: Path | str) -> Path | None:
    """Return the folder of the unpacked bundle that holds `path`, if any."""
    real = Path(os.path.realpath(path))
    return next((each for each in (*reversed(real.parents), real) if each.name.endswith(BUNDLE_SUFFIX)), None)


def require_local(path: Path | str) -> None:
    """Raise `InputError` if `path` is in a submitted project. Call it before trusting a path."""
    if enclosing_bundle(path):
        raise InputError(
            f"{path} is in a submitted project, whose code only runs in a sandbox. "
            "Use your own copy of the suite."
        )
