"""Store and fetch the content-addressed parts of bundles among a team's artifacts."""

import hashlib
import re
from collections.abc import Sequence

from seatrial.core.errors import InputError, PlatformError
from seatrial.store.artifacts import Artifacts, in_parallel
from seatrial.team.bundles.manifest import MAX_FILES, MAX_PART


def digest_of(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def checked(digest: str) -> str:
    if not re.fullmatch("[0-9a-f]{64}", digest):
        raise InputError(f"{digest!r:.80} is not the digest of a bundle or of a part of one.")
    return digest


def missing(artifacts: Artifacts, digests: Sequence[str]) -> list[str]:
    if len(digests) > MAX_FILES + 1:
        raise InputError(f"A bundle has at most {MAX_FILES:,} parts.")
    stored = in_parallel(artifacts.has, list(map(_key, digests)))
    return [digest for digest, is_stored in zip(digests, stored, strict=True) if not is_stored]


def put(artifacts: Artifacts, digest: str, content: bytes) -> None:
    if len(content) > MAX_PART:
        raise InputError(f"A part of a bundle holds at most {MAX_PART >> 20} MB.")
    if digest_of(content) != checked(digest):
        raise InputError(f"The part that arrived does not have the digest {digest}. Send it again.")
    artifacts.put(_key(digest), content)


def get(artifacts: Artifacts, digest: str) -> bytes:
    try:
        content = artifacts.get(_key(digest))
    except PlatformError:
        if artifacts.has(_key(digest)):
            raise
        raise InputError(f"This team has sent no bundle or part {digest}. Submit the suite again.") from None
    if digest_of(content) != digest:
        raise PlatformError(f"The store's copy of {_key(digest)} is damaged. Delete it, and submit again.")
    return content


def _key(digest: str) -> str:
    return f"bundles/{checked(digest)}"
