"""Cut files into parts, so that a change to one file leaves most parts unchanged."""

import tempfile
import weakref
import zlib
from collections.abc import Callable, Iterator, Sequence
from os import pread
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from seatrial.core.errors import InputError
from seatrial.store.artifacts import Artifacts, in_parallel
from seatrial.team.bundles import parts
from seatrial.team.bundles.manifest import LARGE, MAX_PART, File, Manifest, check_size, read_manifest

_SMALL_FILES_A_PART = 64


class Member(NamedTuple):
    file: File
    chunks: Callable[[], Iterator[bytes]]
    """Its content. Every chunk but the last has `MAX_PART` bytes."""


class Companions(NamedTuple):
    """The other bundles that a manifest names."""

    baseline: "Packed | None" = None
    attachments: "Packed | None" = None


ALONE = Companions()


class Packed:
    """A bundle that is ready to send. It keeps a copy of the files, so later edits do not change it."""

    def __init__(self, about: Manifest, members: Sequence[Member], companions: Companions = ALONE) -> None:
        self.suite_name = ""
        self._companions = list(filter(None, companions))
        about = replace(about, **{role: each and each.digest for role, each in companions._asdict().items()})
        members = sorted(members, key=lambda each: (each.file.size >= LARGE, each.file.path))
        files = tuple(each.file for each in members)
        check_size(files)
        self._copy = tempfile.TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, self._copy.close)
        self._places: dict[str, tuple[int, int]] = {}
        digests = tuple(self._keep(part) for part in _cut(members) if part)
        content = msgspec.json.encode(replace(about, files=files, parts=digests), order="deterministic")
        if len(content) > MAX_PART:
            raise InputError(f"The names of the project's files take over {MAX_PART >> 20} MB. Send fewer.")
        self.manifest = read_manifest(content)
        self.digest = self._keep(content)
        self._copy.flush()

    @property
    def parts(self) -> list[str]:
        return list(
            dict.fromkeys([*(part for each in self._companions for part in each.parts), *self._places])
        )

    def read(self, part: str) -> bytes:
        holder = next(each for each in (self, *self._companions) if part in each._places)
        return pread(holder._copy.fileno(), *holder._places[part])

    def send(self, artifacts: Artifacts) -> str:
        """Store the parts that the team lacks. Returns the bundle's digest."""
        wanted = parts.missing(artifacts, self.parts)
        in_parallel(lambda part: parts.put(artifacts, part, self.read(part)), wanted)
        return self.digest

    def _keep(self, part: bytes) -> str:
        digest = parts.digest_of(part)
        if digest not in self._places:
            self._places[digest] = len(part), self._copy.tell()
            self._copy.write(part)
        return digest


def _cut(members: Sequence[Member]) -> Iterator[bytes]:
    """Yield the parts. File names decide where a shared part ends, so a new file shifts no others."""
    shared = bytearray()
    for member in members:
        path, size = member.file.path, member.file.size
        ends = zlib.crc32(path.encode()) % _SMALL_FILES_A_PART == 0
        if ends or size >= LARGE or len(shared) + size > MAX_PART:
            yield bytes(shared)
            shared.clear()
        if size >= LARGE:
            yield from _whole(member)
        else:
            shared += b"".join(_whole(member))
    yield bytes(shared)


def _whole(member: Member) -> Iterator[bytes]:
    left = member.file.size
    for chunk in member.chunks():
        if (left := left - len(chunk)) < 0:
            break
        yield chunk
    if left:
        name = member.file.path
        raise InputError(f"{name} changed while it was being packed. Try again, or have git ignore it.")
