"""Compressed files that never change once written: traces and suites."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from seatrial.core.base import digest_bytes
from seatrial.core.errors import PlatformError
from seatrial.store import codec

if TYPE_CHECKING:
    from obstore.store import ObjectStore


class Artifacts:
    """One team's files, in a folder or under an `s3://` URL."""

    def __init__(self, location: Path | str, team: str) -> None:
        self.location = location
        self._team = path_part(team)

    def put(self, key: str, content: bytes) -> None:
        with self._explained("write", key):
            self._objects.put(f"{self._team}/{key}.zst", codec.compress(content), use_multipart=False)

    def get(self, key: str) -> bytes:
        with self._explained("read", key):
            content = self._objects.get(f"{self._team}/{key}.zst").bytes()
        return codec.decompress(bytes(content))

    def delete_under(self, prefix: str) -> None:
        with self._explained("delete", prefix):
            for page in self._objects.list(f"{self._team}/{prefix}"):
                self._objects.delete([each["path"] for each in page])

    @cached_property
    def _objects(self) -> "ObjectStore":
        from obstore.store import LocalStore, from_url

        return LocalStore(self.location) if isinstance(self.location, Path) else from_url(self.location)

    @contextmanager
    def _explained(self, verb: str, key: str) -> Iterator[None]:
        from obstore.exceptions import BaseError

        try:
            yield
        except (OSError, BaseError) as error:
            cause = str(error).partition("\n")[0]
            raise PlatformError(
                f"Cannot {verb} {key} in {self.location}: {cause}. Check that SEATRIAL_ARTIFACTS names "
                "the place of this store's traces, and that it is writable and has room."
            ) from error


def path_part(name: str) -> str:
    """Any name as one safe part of a path."""
    return digest_bytes(codec.encode(name))
