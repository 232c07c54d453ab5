"""A bundle as files in this machine's cache."""

import errno
import os
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING

from seatrial.core.errors import PlatformError
from seatrial.files.bundled import PROJECT, SUFFIX, cache_folder
from seatrial.files.cache import make_once
from seatrial.runner.bundles import parts
from seatrial.runner.bundles.manifest import Manifest, malformed, read_manifest
from seatrial.store.artifacts import path_part

if TYPE_CHECKING:
    from seatrial.store.store import Store

_MANIFEST, _TEAM = "manifest.json", "team"
_CLASHES = (errno.EEXIST, errno.ENOTDIR, errno.EISDIR, errno.ENAMETOOLONG)


def unpack(store: "Store", digest: str) -> Path:
    """The top of the project. Teams share no cache, or a digest would be enough to read another's code."""
    cache = cache_folder() / "bundles" / path_part(store.team)

    def fetch(part: str) -> Path:
        return make_once(
            cache / "parts" / part, lambda new: new.write_bytes(parts.get(store.artifacts, part))
        )

    def lay_out(folder: Path) -> None:
        content = fetch(digest).read_bytes()
        manifest = read_manifest(content)
        folder.mkdir()
        (folder / _MANIFEST).write_bytes(content)
        (folder / _TEAM).write_bytes(store.team.encode())
        with closing(_contents(manifest.parts, fetch)) as contents:
            _write(manifest, contents, folder / PROJECT)

    try:
        return make_once(cache / "projects" / f"{parts.checked(digest)}{SUFFIX}", lay_out) / PROJECT
    except OSError as error:
        if error.errno in _CLASHES:
            raise malformed(f"it has a name that is too long, or is there twice ({error.strerror})") from None
        raise PlatformError(
            f"Cannot unpack a bundle in {cache}: {error.strerror}. Set SEATRIAL_CACHE to a folder with room."
        ) from error


def manifest_at(root: Path) -> Manifest:
    return read_manifest((root.parent / _MANIFEST).read_bytes())


def team_at(root: Path) -> str:
    return (root.parent / _TEAM).read_bytes().decode()


def _contents(digests: Sequence[str], fetch: Callable[[str], Path]) -> Generator[bytes]:
    """A few at a time, so that parts beyond the stated sizes are never fetched."""
    with ThreadPoolExecutor(parts.AT_ONCE) as pool:
        for start in range(0, len(digests), parts.AT_ONCE):
            yield from map(Path.read_bytes, pool.map(fetch, digests[start : start + parts.AT_ONCE]))


def _write(manifest: Manifest, contents: Iterator[bytes], folder: Path) -> None:
    """Links come last, so nothing is ever written through one."""
    for name in ("", *sorted(manifest.folders)):
        (folder / name).mkdir()
    ready = memoryview(b"")
    for file in manifest.files:
        mode = 0o555 if file.executable else 0o444
        with open(os.open(folder / file.path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode), "wb") as out:
            left = file.size
            while left:
                if not (ready := ready or memoryview(next(contents, b""))):
                    raise malformed("its parts hold less than its files")
                written = out.write(ready[:left])
                ready, left = ready[written:], left - written
    if ready or next(contents, None) is not None:
        raise malformed("its parts hold more than its files")
    for path, target in manifest.links.items():
        (folder / path).symlink_to(os.path.relpath(folder / target, (folder / path).parent))
