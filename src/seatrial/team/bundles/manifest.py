"""Define and validate a bundle's manifest. Its files' contents are concatenated and cut into parts."""

from collections.abc import Iterable, Sequence
from typing import Annotated

import msgspec

from seatrial.core.base import Count, Spec
from seatrial.core.errors import InputError
from seatrial.sandbox.guest.confining.view import has_secret_name

MAX_FILES = 50_000
MAX_BYTES = 2 << 30
MAX_PART = 8 << 20
MAX_PATH = 1024
LARGE = 128 << 10
"""From this size a file has parts of its own. They follow those that the small files share."""

Digest = Annotated[str, msgspec.Meta(pattern=r"\A[0-9a-f]{64}\Z")]
Commit = Annotated[str, msgspec.Meta(pattern=r"\A[0-9a-f]{40,64}\Z")]


class File(Spec, frozen=True, array_like=True):
    path: str
    size: Count
    executable: bool = False


class Manifest(Spec, frozen=True):
    suite: str | None
    """None in a bundle that only accompanies another."""
    files: tuple[File, ...] = ()
    parts: tuple[Digest, ...] = ()
    links: dict[str, str] = {}
    """Each link, and the file or folder of the bundle that it leads to."""
    variables: dict[str, str] | None = None
    """What the agent would get from the suite's `env_file`, with placeholders for secrets."""
    commit: Commit | None = None
    dirty: bool = False
    baseline: Digest | None = None
    """The bundle of the commit that `--baseline-ref` names."""
    attachments: Digest | None = None
    """A bundle of the files that options name, each in a folder that has its option's name."""
    missing_submodules: dict[str, str] = {}
    """The commit of each submodule that a commit's bundle lacks."""

    @property
    def folders(self) -> set[str]:
        return folders_of((*(file.path for file in self.files), *self.links))


def folders_of(paths: Iterable[str]) -> set[str]:
    found: set[str] = set()
    for path in paths:
        while (path := path.rpartition("/")[0]) and path not in found and len(found) <= MAX_FILES:
            found.add(path)
    return found


def read_manifest(content: bytes) -> Manifest:
    """Decode and validate a manifest. Anyone with a token can send one, so none of it is trusted."""
    try:
        manifest = msgspec.json.decode(content, type=Manifest)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise malformed(str(error)) from None
    check_size(manifest.files)
    files = {file.path for file in manifest.files}
    for path in (*files, *manifest.links):
        _check_path(path)
    folders = manifest.folders
    if max(len(folders), len(manifest.links), len(manifest.parts)) > MAX_FILES:
        raise malformed(f"it has over {MAX_FILES:,} folders, links or parts")
    for path, target in manifest.links.items():
        if not (target in files or target in folders or target == "."):
            raise malformed(f"the link {path!r} leads to {target!r:.200}, which it does not hold")
    if manifest.suite is not None and manifest.suite not in files and manifest.suite not in manifest.links:
        raise malformed(f"it does not hold its suite {manifest.suite!r:.200}")
    return manifest


def check_size(files: Sequence[File]) -> None:
    fix = "Have git ignore what the agent does not need, or set `project` to a smaller folder."
    if len(files) > MAX_FILES:
        raise InputError(f"A bundle holds at most {MAX_FILES:,} files, and this one has more. {fix}")
    if sum(file.size for file in files) > MAX_BYTES:
        largest = max(files, key=lambda file: file.size).path
        raise InputError(f"A bundle holds at most {MAX_BYTES >> 30} GB. The largest file is {largest}. {fix}")


def is_withheld(path: str) -> bool:
    return any(map(has_secret_name, path.split("/")))


def malformed(why: str) -> InputError:
    return InputError(f"The bundle is refused: {why}. Submit the suite again, with this version of Seatrial.")


def _check_path(path: str) -> None:
    if {"", ".", ".."} & set(path.split("/")) or "\0" in path or len(path) > MAX_PATH or is_withheld(path):
        raise malformed(f"it may not hold the path {path!r:.200}")
