"""Give a checkout the files that no commit holds, and find those that may carry the change into it."""

import os
import re
import shutil
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path

from seatrial.files.survey import TOOLS_OWN
from seatrial.runner.git.repository import git, listed
from seatrial.sandbox.guest.confining.view import is_secret

_MOST_FILES, _MOST_BYTES = 2000, 32 << 20
"""This much is copied. The rest is linked, though a walk through a folder does not follow links."""

_SCRIPTS = (".js", ".mjs", ".cjs", ".jsx", ".ts", ".mts", ".cts", ".tsx")
_COMPILED = (".c", ".cc", ".cpp", ".h", ".pyx", ".rs", ".go", ".java", ".kt", ".cs")
_CODE = (".py", ".sh", ".rb", *_SCRIPTS, *_COMPILED)
_BUILT_FROM = {
    **dict.fromkeys((".js", ".mjs", ".cjs"), (*_SCRIPTS, ".proto")),
    **dict.fromkeys(("", ".so", ".dylib", ".dll", ".node", ".wasm", ".jar", ".class"), _COMPILED),
    ".py": (".proto",),
}


def is_installed(path: Path) -> bool:
    """Return whether `path` is part of node_modules, or is a Python environment."""
    return "node_modules" in path.parts or any(os.path.exists(path / n) for n in ("pyvenv.cfg", "conda-meta"))


class Lender:
    """Puts files of the working copy into a checkout, wherever the commit has none."""

    def __init__(self, repository: Path, copy: Path) -> None:
        self._repository, self._copy = repository, copy
        self._files, self._bytes = _MOST_FILES, _MOST_BYTES
        self.lent: list[Path] = []
        self.linked: list[Path] = []
        """Both are paths in the working copy."""

    def lend(self, path: Path) -> None:
        place = self._copy / path.relative_to(self._repository)
        is_store = os.path.exists(path / "store.db") and os.path.exists(path / "artifacts")
        if is_store or not TOOLS_OWN.isdisjoint(path.relative_to(self._repository).parts):
            return
        # A link in the commit must not lead a write out of the checkout.
        if self._copy.is_relative_to(path) or place.parent.resolve() != place.parent:
            return
        with suppress(OSError):  # Today's agent cannot read it either.
            if not os.path.lexists(place):
                place.parent.mkdir(parents=True, exist_ok=True)
                self._put(path, place)
                self.lent.append(path)
            elif place.is_dir() and not path.is_symlink():
                for each in sorted(path.iterdir()):
                    self.lend(each)

    def _put(self, path: Path, place: Path) -> None:
        if path.is_symlink():  # A workspace's package, say, which must be the commit's.
            target = Path(os.path.normpath(path.parent / path.readlink()))
            inside = target.is_relative_to(self._repository)
            place.symlink_to(os.path.relpath(target, path.parent) if inside else target)
        elif path.is_dir() and (_holds_packages(path) or self._fits(path)):
            place.mkdir()
            for each in sorted(path.iterdir()):
                if each.name not in TOOLS_OWN:
                    with suppress(OSError):
                        self._put(each, place / each.name)
        elif path.is_file() and (is_secret(str(path)) or self._fits(path)):
            shutil.copy2(path, place)
            self._files, self._bytes = self._files - 1, self._bytes - place.stat().st_size
        elif (path.is_dir() or path.is_file()) and not is_secret(str(path)):
            place.symlink_to(path)
            self.linked.append(path)

    def _fits(self, path: Path) -> bool:
        if is_installed(path):
            return False
        files = list(islice(_files_in(path), max(0, self._files) + 1))
        return len(files) <= self._files and sum(each.lstat().st_size for each in files) <= self._bytes


def _holds_packages(folder: Path) -> bool:
    return (folder.parent if folder.name.startswith("@") else folder).name == "node_modules"


def _files_in(path: Path) -> Iterator[Path]:
    if not path.is_dir():
        yield path
    for folder, _, names in os.walk(path):
        yield from (Path(folder, name) for name in names)


def ignored_in(repository: Path) -> list[Path]:
    return listed(repository, "ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory")


def untracked_data_in(repository: Path) -> list[Path]:
    """List what git neither tracks nor ignores, except code, which is taken to be part of the change."""
    found = listed(
        repository, "ls-files", "-z", "--others", "--exclude-standard", "--directory", "--no-empty-directory"
    )
    return [
        path
        for path in found
        if not any(each.suffix in _CODE for each in islice(_files_in(path), _MOST_FILES))
    ]


def named_in(commit: str, folder: Path, paths: Collection[Path], settings: Iterable[str] = ()) -> list[Path]:
    """Return the paths that are named by `settings`, or by the code that the commit has under `folder`."""
    patterns = {path: _mention_of(path) for path in paths}
    words = sorted({path.name.partition(".")[0] or path.name for path in paths})
    code = [*(f"*{suffix}" for suffix in _CODE), "*package.json", ":!*test*"]
    lines = [f'"./{each}"' for each in settings]
    for start in range(0, len(words), 500):
        wanted = (f"-e{word}" for word in words[start : start + 500])
        lines.append(git(folder, "grep", "-IFh", *wanted, commit, "--", *code) or "")
    text = "\n".join(lines)
    found = {pattern for pattern in set(patterns.values()) if re.search(pattern, text)}
    return [path for path in paths if patterns[path] in found]


def _mention_of(path: Path) -> str:
    name, module = re.escape(path.name), re.escape(path.name.partition(".")[0])
    # A bare word in quotes is more often a key than a folder.
    as_path = rf"""["'`/ ]{name}/|(?:/ ?|(?:Path|open|dir|walk|join)\([^"'\n]*)["']?{name}["'`]"""
    if path.is_dir() or path.suffix in (".py", ".so"):
        return rf"{as_path}|\b(?:import|from) [\w., ]*\b{module}\b"
    return rf"""["'`/]{name}["'`:]""" if path.suffix else as_path


def may_be_built_from(path: Path, changed: Collection[Path]) -> bool:
    """Return whether an ignored file or folder holds what a build would make of the `changed` files."""
    suffixes, names = {each.suffix for each in changed}, {each.name for each in changed}
    return not is_installed(path) and any(
        file.name in names
        or (
            not suffixes.isdisjoint(_BUILT_FROM.get(file.suffix, ()))
            and (file.suffix or os.access(file, os.X_OK))
        )
        for file in islice(_files_in(path), 10 * _MOST_FILES)
    )
