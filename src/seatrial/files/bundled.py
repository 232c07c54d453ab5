"""Tells a submitted project's files from the user's own by where they lie, so that no caller has to say."""

import os
from pathlib import Path

SUFFIX = ".seatrial-bundle"
PROJECT = "project"


def cache_folder() -> Path:
    """Where bundles are unpacked and environments are built."""
    shared = os.environ.get("XDG_CACHE_HOME") or "~/.cache"
    return Path(os.environ.get("SEATRIAL_CACHE") or f"{shared}/seatrial").expanduser().resolve()


def bundle_root(path: Path | str) -> Path | None:
    """The top of the unpacked project that holds `path`, if one does."""
    parts = Path(os.path.realpath(path)).parts
    at = next((at for at, part in enumerate(parts) if part.endswith(SUFFIX)), None)
    return None if at is None else Path(*parts[: at + 1], PROJECT)


def lies_in(root: Path, path: Path) -> bool:
    return "\0" not in str(path) and Path(os.path.realpath(path)).is_relative_to(root)


def may_match(pattern: str, folder: Path, root: Path) -> bool:
    """Whether a pattern of files stays in `root`. A `..` after a wildcard could lead anywhere."""
    parts = Path(pattern).parts
    fixed = next((at for at, part in enumerate(parts) if set(part) & set("*?[")), len(parts))
    return ".." not in parts[fixed:] and lies_in(root, folder.joinpath(*parts[:fixed]))


def import_folders(folder: Path) -> list[Path]:
    """Where a bundle's own packages may lie. On a laptop they would be installed."""
    root = bundle_root(folder)
    above = [each for each in (folder, *folder.parents) if root and each.is_relative_to(root)]
    return [path for each in above for path in (each, each / "src") if path.is_dir()]
