"""Say what went wrong in a trial, in words that leave out its ids and values, so that like failures match."""

import re

from msgspec import UNSET

from seatrial.core.base import Record
from seatrial.core.matching.difference import kind_of_difference
from seatrial.core.matching.patterns import Mismatch

_LONGEST = 110
_CRASH = re.compile(
    r"(?:crashed: )?((?:\w+\.)*\w*(?:Error|Exception|Exit|Interrupt))\b|crashed: (\w+)(?=:| \(|$)"
)
_PLACE = re.compile(r" \(([^\s()][^()\n]{0,200}:\d+)\)")
_INDEX = re.compile(r"\[\d+\]")
_BACK_IN_PROSE = r"(?=[)`]|[.;] |,? [a-z]+ )"
"""What follows a piece of JSON, so that two pieces are not taken for one with the words between them."""
_VALUE = re.compile(
    r"""(?<!\w)"(?:[^"\\]|\\.)*+"?|(?<!\w)'[^']*+'"""
    rf"""|\{{.*?[}}…]{_BACK_IN_PROSE}|\{{.*\}}|\{{.*|(?<=\w)\[[^\]]*+\]|\[.*?\]{_BACK_IN_PROSE}|\[.*\]"""
    r"""|(?<![\w$#@./:-])(?=[\w$#@./:-]*[\d@])[\w$#@./:-]*\w|\b(?:true|false|null)\b"""
)


class Diagnosis(Record, frozen=True, gc=False):
    """One failure, described from the general to the particular."""

    kind: str
    """Failures that are too rare to list apart are counted together under this."""
    what: str = ""
    """Failures that share this have one cause. Unset, it is `kind`."""
    exactly: str = ""
    """Names the cause, if all its failures share this too."""
    is_symptom: bool = False
    """Whether it describes only the outcome, so that an earlier step may explain it."""
    evidence: str = ""
    """The values at fault, where the trial's reason does not start with them."""


def wrong_argument(tool: str, mismatch: Mismatch) -> Diagnosis:
    name = f"`{_INDEX.sub('[]', mismatch.place)[:60]}`" if mismatch.place else "the argument"
    evidence = f"in {tool}, {mismatch}"
    if mismatch.found is UNSET or mismatch.wanted is UNSET:
        how = "is missing" if mismatch.found is UNSET else "is not expected"
    elif slip := kind_of_difference(mismatch.wanted, mismatch.found):
        # The same slip in the same argument is one cause, whichever tool gets it.
        return Diagnosis(
            f"an argument {slip}", f"{name} {slip}", f"{name} of {tool} {slip}", evidence=evidence
        )
    else:
        how = "has the wrong value"
    return Diagnosis(f"an argument {how}", f"{name} of {tool} {how}", evidence=evidence)


def missing_call(tool: str, instead: str | None = None) -> Diagnosis:
    if instead:
        return Diagnosis(
            "called another tool than expected",
            f"called other tools, but not {tool}",
            f"called {instead[:60]}, but not {tool}",
        )
    return Diagnosis("left out an expected call", f"did not call {tool}")


def extra_call(tool: str) -> Diagnosis:
    return Diagnosis("made an extra call", f"made an extra call of {tool[:60]}")


def from_reason(reason: str) -> Diagnosis:
    """Describe a failure of which only the message is known, such as a crash or an imported result."""
    if crash := _CRASH.match(reason):
        error = crash[1] or crash[2]
        if places := _PLACE.findall(reason[-2000:]):
            return Diagnosis(f"crashed with {error}", f"{error} at {places[-1]}")
        return Diagnosis(f"crashed with {error}", without_values(reason.removeprefix("crashed: ")))
    what = without_values(reason) or "no reason was recorded"
    words = what.split(" ")
    return Diagnosis(f"{' '.join(words[:3]).rstrip(' ,:…')} …" if words[3:] else what, what)


def without_values(message: str) -> str:
    """Return a message's first clause, with `…` for each quoted text, piece of JSON, number and id."""
    masked = _VALUE.sub(lambda found: "[…]" if found[0][0] == "[" else "…", " ".join(message[:500].split()))
    clause = re.split(r"; |\. ", masked, maxsplit=1)[0].removesuffix(".")
    clause = re.sub(r"…(?:[, ]+…)+", "…", clause)
    return clause if len(clause) <= _LONGEST else f"{clause[:_LONGEST].rpartition(' ')[0]} …"
