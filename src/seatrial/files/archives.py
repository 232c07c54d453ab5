"""Look inside zip, tar and compressed files, since a backup may hold what the agent must not read."""

import io
import re
from collections.abc import Iterator
from contextlib import suppress
from importlib import import_module
from itertools import islice

MAX_ARCHIVE_BYTES = 32 << 20
"""A larger archive is not opened, and no more than this is unpacked of a smaller one."""
_MOST_MEMBERS = 5000
_HEAD = 1 << 20
_MODULES = {"gz": "gzip", "tgz": "gzip", "bz2": "bz2", "xz": "lzma"}
_SUFFIXES = tuple(f".{suffix}" for suffix in ("zip", "tar", *_MODULES))
_SKIPPED = re.compile(
    r"(?i)\.(?:png|jpe?g|gif|webp|pdf|wav|mp[34]|npy|bin|so|pyc)\Z|(?:node_modules|site-packages|\.git)/"
)


def is_archive(name: str, size: int) -> bool:
    return name.lower().endswith(_SUFFIXES) and size <= MAX_ARCHIVE_BYTES


def members_of(name: str, content: bytes) -> Iterator[tuple[str, bytes]]:
    """Yield the path and the start of each file in an archive that may be text."""
    stem, _, suffix = name.rpartition("/")[2].rpartition(".")
    with suppress(Exception):  # It may be damaged, cut short or encrypted.
        if suffix.lower() == "zip":
            yield from _in_zip(content)
            return
        if module := _MODULES.get(suffix.lower()):
            with import_module(module).open(io.BytesIO(content)) as file:
                content = file.read(MAX_ARCHIVE_BYTES)
        yield from _in_tar(content) if content[257:262] == b"ustar" else [(stem, content[:_HEAD])]


def _in_zip(content: bytes) -> Iterator[tuple[str, bytes]]:
    import zipfile

    room = MAX_ARCHIVE_BYTES
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        for member in archive.infolist()[:_MOST_MEMBERS]:
            # With other methods, Python may unpack far more than is asked for.
            is_bounded = member.compress_type in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)
            if room > 0 and is_bounded and not (member.is_dir() or _SKIPPED.search(member.filename)):
                with archive.open(member) as file:
                    head = file.read(_HEAD)
                room -= len(head)
                yield member.filename, head


def _in_tar(content: bytes) -> Iterator[tuple[str, bytes]]:
    import tarfile

    with tarfile.open(fileobj=io.BytesIO(content), mode="r:") as archive:
        for member in islice(archive, _MOST_MEMBERS):
            if member.isfile() and not _SKIPPED.search(member.name):
                yield member.name, content[member.offset_data : member.offset_data + min(member.size, _HEAD)]
