"""The suites that runs were scored by, kept among the artifacts by digest."""

from functools import lru_cache

import msgspec

from seatrial.core.base import digest_bytes
from seatrial.core.case import Case
from seatrial.core.held_out import without_held_out
from seatrial.core.judge import Judge
from seatrial.core.suite import Suite
from seatrial.store import codec
from seatrial.store.artifacts import Artifacts


class _Undecoded(msgspec.Struct):
    cases: list[msgspec.Raw] = []
    judge: Judge | None = None


class _Named(msgspec.Struct):
    id: str


def save(artifacts: Artifacts, suite: Suite | None) -> str | None:
    """Gives its digest."""
    if suite is None:
        return None
    content = codec.encode(without_held_out(suite))
    digest = digest_bytes(content)
    artifacts.put(_key(digest), content)
    return digest


def load(artifacts: Artifacts, digest: str) -> Suite:
    return codec.decode(artifacts.get(_key(digest)), Suite)


def load_case(artifacts: Artifacts, digest: str, case_id: str) -> Case | None:
    """Without decoding the other cases."""
    content = _undecoded_cases(artifacts, digest).get(case_id)
    return None if content is None else codec.decode(bytes(content), Case)


def load_judge(artifacts: Artifacts, digest: str) -> Judge | None:
    """Without decoding the cases."""
    return codec.decode(artifacts.get(_key(digest)), _Undecoded).judge


@lru_cache(maxsize=4)
def _undecoded_cases(artifacts: Artifacts, digest: str) -> dict[str, msgspec.Raw]:
    named = msgspec.json.Decoder(_Named).decode
    return {named(each).id: each for each in codec.decode(artifacts.get(_key(digest)), _Undecoded).cases}


def _key(digest: str) -> str:
    return f"suites/{digest}"
