"""Store files on disk or in S3: traces, suites, datasets, bundles and metrics."""

import errno
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cached_property, lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

import msgspec
from msgspec.structs import replace

from seatrial.core.base import digest_bytes
from seatrial.core.case import Case
from seatrial.core.errors import InputError, PlatformError
from seatrial.core.held_out import without_held_out
from seatrial.core.judge import Judge
from seatrial.core.suite import Suite
from seatrial.store import codec

if TYPE_CHECKING:
    from obstore import ObjectMeta
    from obstore.store import ObjectStore

T = TypeVar("T")
R = TypeVar("R")

COMPRESSED = ".zst"
AT_ONCE = 8
USERS = "stores"
"""The folder with a file for each store that keeps its traces here."""

# Given none of these, the S3 client would ask the cloud's metadata service for keys.
_CREDENTIALS = (
    ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"),
    ("AWS_WEB_IDENTITY_TOKEN_FILE", "AWS_ROLE_ARN"),
    ("AWS_CONTAINER_CREDENTIALS_RELATIVE_URI",),
    ("AWS_CONTAINER_CREDENTIALS_FULL_URI", "AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE"),
    ("AWS_METADATA_ENDPOINT",),
)


class Artifacts:
    """One team's files, in a folder or under an `s3://` URL.

    A key names compressed content that never changes once written. A path names a file as it is kept.
    """

    def __init__(self, location: Path | str, team: str) -> None:
        self.location = location
        self._root = f"{path_part(team)}/"

    def put(self, key: str, content: bytes) -> None:
        self.write(key + COMPRESSED, codec.compress(content))

    def get(self, key: str) -> bytes:
        return codec.decompress(self.read(key + COMPRESSED))

    def has(self, key: str) -> bool:
        with self._translating_errors("look for", key):
            try:
                self._objects.head(self._root + key + COMPRESSED)
            except FileNotFoundError:
                return False
        return True

    def place_of(self, path: str) -> str:
        return f"{str(self.location).rstrip('/')}/{self._root}{path}"

    def write(self, path: str, content: bytes) -> None:
        """Write a file atomically."""
        with self._translating_errors("write", path):
            self._objects.put(self._root + path, content, use_multipart=False)

    def read(self, path: str) -> bytes:
        with self._translating_errors("read", path):
            return bytes(self._objects.get(self._root + path).bytes())

    def files(self, folder: str = "") -> Iterator[tuple[str, "ObjectMeta"]]:
        """Yield the path and metadata of each file under `folder`, in no particular order."""
        with self._translating_errors("list", folder or "the files"):
            for page in self._objects.list(self._root + folder, chunk_size=1000):
                yield from ((each["path"].removeprefix(self._root), each) for each in page)

    def delete(self, paths: Sequence[str]) -> None:
        if paths:
            with self._translating_errors("delete", paths[0]):
                self._objects.delete([self._root + path for path in paths])

    def delete_under(self, *folders: str) -> None:
        in_parallel(lambda folder: self.delete([path for path, _ in self.files(folder)]), folders)

    def flush(self, paths: Sequence[str]) -> None:
        """Write these files and the folders that lead to them to disk. S3 has done so before it replies."""
        if isinstance(top := self.location, Path) and paths:
            files = [top / self._root / path for path in paths]
            folders = {each for file in files for each in file.parents if each.is_relative_to(top.parent)}
            with self._translating_errors("flush", paths[0]):
                in_parallel(_flush, [*files, *folders])

    @cached_property
    def _objects(self) -> "ObjectStore":
        from obstore.store import LocalStore, from_url

        if isinstance(self.location, Path):
            return LocalStore(self.location, automatic_cleanup=True)
        require_credentials()
        return from_url(self.location)

    @contextmanager
    def _translating_errors(self, verb: str, path: str) -> Iterator[None]:
        from obstore.exceptions import BaseError

        try:
            yield
        except (OSError, BaseError) as error:
            cause = str(error).partition("\n")[0]
            raise PlatformError(
                f"Cannot {verb} {path} in {self.location}: {cause}. Check that SEATRIAL_ARTIFACTS names "
                "the place of this store's traces, and that it is writable and has room."
            ) from error


def _flush(path: Path) -> None:
    try:
        descriptor = os.open(path, os.O_RDONLY)
    except (FileNotFoundError, PermissionError):  # It was renamed or pruned meanwhile, or is not ours.
        return
    try:
        os.fsync(descriptor)
    except OSError as error:
        if error.errno not in (errno.EINVAL, errno.ENOTSUP):  # Not every file system can flush a folder.
            raise
    finally:
        os.close(descriptor)


def require_credentials() -> None:
    if not any(all(map(os.environ.get, names)) for names in _CREDENTIALS):
        raise InputError(
            "Traces are kept at an s3:// URL, so set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY. "
            "To use the machine's own role instead, name its metadata service in AWS_METADATA_ENDPOINT."
        )
    endpoint = os.environ.get("AWS_ENDPOINT_URL") or os.environ.get("AWS_ENDPOINT") or ""
    if endpoint.startswith("http://") and not os.environ.get("AWS_ALLOW_HTTP"):
        raise InputError("The S3 endpoint is not encrypted. Use https://, or set AWS_ALLOW_HTTP=true.")


def in_parallel(work: Callable[[T], R], items: Iterable[T]) -> list[R]:
    """Map `work` over `items` on threads, since requests to S3 mostly wait."""
    with ThreadPoolExecutor(AT_ONCE) as pool:
        return list(pool.map(work, items))


def path_part(name: str) -> str:
    """Hash any name into a safe path component."""
    return digest_bytes(codec.encode(name))


class _RawSuite(msgspec.Struct):
    cases: list[msgspec.Raw] = []
    judge: Judge | None = None


class _CaseId(msgspec.Struct):
    id: str


def save_suite(artifacts: Artifacts, suite: Suite | None) -> str | None:
    """Store a suite without its held-out cases, and return its digest."""
    if suite is None:
        return None
    before, key, after = codec.encode(replace(suite, cases=())).partition(b',"cases":[]')
    digest, content = codec.packed_list(without_held_out(suite).cases, before + key[:-2], after)
    artifacts.write(suite_path(digest), content)
    return digest


def load_suite(artifacts: Artifacts, digest: str) -> Suite:
    return codec.decode(artifacts.get(_suite_key(digest)), Suite)


def load_case(artifacts: Artifacts, digest: str, case_id: str) -> Case | None:
    """Load one case of a stored suite, without decoding the others."""
    content = _undecoded_cases(artifacts, digest).get(case_id)
    return None if content is None else codec.decode(bytes(content), Case)


def load_judge(artifacts: Artifacts, digest: str) -> Judge | None:
    """Load the judge of a stored suite, without decoding its cases."""
    return codec.decode(artifacts.get(_suite_key(digest)), _RawSuite).judge


@lru_cache(maxsize=4)
def _undecoded_cases(artifacts: Artifacts, digest: str) -> dict[str, msgspec.Raw]:
    named = msgspec.json.Decoder(_CaseId).decode
    return {named(each).id: each for each in codec.decode(artifacts.get(_suite_key(digest)), _RawSuite).cases}


def suite_path(digest: str) -> str:
    return _suite_key(digest) + COMPRESSED


def _suite_key(digest: str) -> str:
    return f"suites/{digest}"
