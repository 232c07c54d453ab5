"""Unpack a bundle into this machine's cache."""

import errno
import os
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from seatrial.core.base import batched, digest
from seatrial.core.errors import PlatformError
from seatrial.files.cache import cache_folder, make_once
from seatrial.files.project import BUNDLE_SUFFIX
from seatrial.store.artifacts import AT_ONCE, in_parallel, path_part
from seatrial.team.bundles import parts
from seatrial.team.bundles.manifest import LARGE, MAX_PART, File, Manifest, malformed, read_manifest

if TYPE_CHECKING:
    from seatrial.store.store import Store

PROJECT = "project"
_MANIFEST, _TEAM = "manifest.json", "team"
_CLASHES = (errno.EEXIST, errno.ENOTDIR, errno.EISDIR, errno.ENAMETOOLONG)


def unpack(store: "Store", bundle: str) -> Path:
    """Unpack a bundle unless it is cached, and return the top of its project."""
    cache = _Cache(store)
    try:
        return cache.project(parts.checked(bundle))
    except OSError as error:
        if error.errno in _CLASHES:
            raise malformed(f"it has a name that is too long, or is there twice ({error.strerror})") from None
        raise PlatformError(
            f"Cannot unpack a bundle in {cache_folder()}: {error.strerror}. Set SEATRIAL_CACHE to a folder with room."
        ) from error


def manifest_at(root: Path) -> Manifest:
    return read_manifest((root.parent / _MANIFEST).read_bytes())


def team_at(root: Path) -> str:
    return (root.parent / _TEAM).read_bytes().decode()


class _Cache:
    """One team's cache. Teams share nothing, or a digest would be enough to read another's code."""

    def __init__(self, store: "Store") -> None:
        self._team = store.team
        self._fetch = partial(parts.get, store.artifacts)
        self._folder = cache_folder() / "bundles" / path_part(store.team)

    def project(self, bundle: str) -> Path:
        return (
            make_once(self._folder / "projects" / f"{bundle}{BUNDLE_SUFFIX}", partial(self._make, bundle))
            / PROJECT
        )

    def _make(self, bundle: str, folder: Path) -> None:
        manifest = read_manifest(content := self._fetch(bundle))
        folder.mkdir()
        (folder / _MANIFEST).write_bytes(content)
        (folder / _TEAM).write_bytes(self._team.encode())
        root = folder / PROJECT
        for name in ("", *sorted(manifest.folders)):
            (root / name).mkdir()
        self._lay_files(manifest, root)
        # Links come last, so nothing is ever written through one.
        for path, target in manifest.links.items():
            (root / path).symlink_to(os.path.relpath(root / target, (root / path).parent))

    def _lay_files(self, manifest: Manifest, root: Path) -> None:
        end = len(manifest.parts)
        for file in reversed([file for file in manifest.files if file.size >= LARGE]):
            start = max(0, end - len(range(0, file.size, MAX_PART)))
            os.link(self._large_file(file, manifest.parts[start:end]), root / file.path)
            end = start
        small = [(root / file.path, file) for file in manifest.files if file.size < LARGE]
        _write(small, manifest.parts[:end], self._shared_part)

    def _large_file(self, file: File, own: Sequence[str]) -> Path:
        """Return the one cached copy of a large file, which every bundle links to."""
        place = self._folder / "files" / digest([own, file.size, file.executable])
        return make_once(place, lambda new: _write([(new, file)], own, self._fetch))

    def _shared_part(self, part: str) -> bytes:
        return make_once(
            self._folder / "parts" / part, lambda new: new.write_bytes(self._fetch(part))
        ).read_bytes()


def _write(files: Sequence[tuple[Path, File]], digests: Sequence[str], fetch: Callable[[str], bytes]) -> None:
    contents, ready = _contents(digests, fetch), memoryview(b"")
    for path, file in files:
        mode, left = 0o555 if file.executable else 0o444, file.size
        with open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode), "wb") as out:
            while left:
                if not (ready := ready or memoryview(next(contents, b""))):
                    raise malformed("its parts hold less than its files")
                written = out.write(ready[:left])
                ready, left = ready[written:], left - written
    if ready or next(contents, None) is not None:
        raise malformed("its parts hold more than its files")


def _contents(digests: Sequence[str], fetch: Callable[[str], bytes]) -> Iterator[bytes]:
    """Fetch a few parts at a time, so that parts beyond the stated sizes are never fetched."""
    for some in batched(digests, AT_ONCE):
        yield from in_parallel(fetch, some)
