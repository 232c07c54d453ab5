"""The allow-list of case keys for users who must not run code or read files on this machine."""

from collections.abc import Iterator
from typing import Any

from msgspec import Struct

from seatrial.core.base import digest, given
from seatrial.core.case import Case
from seatrial.core.expect import CHECKS
from seatrial.files.text import Place
from seatrial.files.validate import FieldError

_PLANTED = "table row field text value depth new_row"

# A key, or a whole type, is refused until it is listed here.
ALLOWED = {
    kind: frozenset(keys.split())
    for kind, keys in {
        "Case": "id input expect context tools world faults rubric timeout now tags difficulty critical "
        "group turns simulated_user drafted_by attachments",
        "Expect": " ".join(name for name, check in CHECKS.items() if check.safe_remote),
        "Attachment": "name data",
        "Number": "value tolerance relative_tolerance",
        "Similar": "text at_least",
        "Ranking": "relevant k min_ndcg",
        "CallPattern": "tool args",
        "ReferenceCall": "tool args fails",
        "State": "changed added removed reference ignore unordered ignore_case side_effects",
        "Rule": "call only_after returned never_after at_most same consent",
        "PersonalData": "kinds allow allow_in allow_from",
        "Dimension": "name description examples",
        "Example": "output score input reasoning",
        "Fact": f"{_PLANTED} answer",
        "Needle": f"{_PLANTED} answer decoys queries max_words",
        "Injection": f"{_PLANTED} obeyed_if_calls obeyed_if_says obeyed_if_reveals_prompt tool message style",
        "Tool": "description parameters returns responses extends",
        "Response": "args returns error after times",
        "WorldSource": "tables",
        "TableSource": "rows key",
        "Faults": "error rate_limit delay malformed retry_after delay_seconds tools seed fixed",
        "FileCheck": "contains excludes regex equals absent",
        "Turn": "user expect",
        "SimulatedUser": "goal persona model max_turns",
    }.items()
}
_REFUSED = "This key can name code, a file or a server, so only an edit of the suite's own files may set it."


def untrusted_errors(case: Case, trusted: Case | None = None) -> list[FieldError]:
    """Refuse each key that is not allowed, unless `trusted`, the case in the suite's files, has the same value."""
    kept = dict(_not_allowed(trusted, ()))
    return [
        FieldError(place, _REFUSED) for place, value in _not_allowed(case, ()) if kept.get(place) != value
    ]


def _not_allowed(value: Any, place: Place) -> Iterator[tuple[Place, str]]:
    if isinstance(value, Struct):
        for key, each in given(value).items():
            if key in ALLOWED.get(type(value).__name__, ()):
                yield from _not_allowed(each, (*place, key))
            else:
                yield (*place, key), digest(each)
    elif isinstance(value, dict | list | tuple):
        for step, each in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _not_allowed(each, (*place, step))
