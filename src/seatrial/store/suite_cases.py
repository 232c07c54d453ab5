"""One case of a stored suite, without decoding the rest."""

from functools import lru_cache

import msgspec

from seatrial.core.case import Case
from seatrial.store import codec
from seatrial.store.artifacts import Artifacts


class _Unread(msgspec.Struct):
    cases: list[msgspec.Raw] = []


class _Named(msgspec.Struct):
    id: str


def case_in(artifacts: Artifacts, key: str, case_id: str) -> Case | None:
    content = _cases(artifacts, key).get(case_id)
    return None if content is None else codec.decode(bytes(content), Case)


@lru_cache(maxsize=4)
def _cases(artifacts: Artifacts, key: str) -> dict[str, msgspec.Raw]:
    named = msgspec.json.Decoder(_Named).decode
    return {named(each).id: each for each in codec.decode(artifacts.get(key), _Unread).cases}
