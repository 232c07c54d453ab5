"""Whether a user's regular expression is valid, mostly without compiling it.

Compiling takes several times as long as loading a whole case, and a converted suite has a pattern in each.
"""

import re
from itertools import accumulate

from seatrial.core.text import compile_regex

_CHARACTER = r"[^\\()\[\]{}?*+|^$]|\\[\WdDsSwW]|\[(?:[\w.,]|\\[dDsSwW])++\]"
_NOT_REPEATED = r"[|^$]|\\[AZb]|\((?:\?(?:i?:|<?[=!]))?"
_COMMON_SYNTAX = re.compile(rf"(?:\(\?i\))?(?:(?:{_CHARACTER}|\))(?:[?*+]\??)?|{_NOT_REPEATED})*+", re.ASCII)
_DEPTH_CHANGES = {"(": 1, ")": -1}
_USUAL_DEPTH = 10


def validate_regex(pattern: str) -> None:
    """Raises `ValueError` for a bad pattern."""
    if not is_plainly_valid(pattern):
        compile_regex(pattern)


def is_plainly_valid(pattern: str) -> bool:
    """False says nothing: the pattern may use rarer syntax."""
    if not _COMMON_SYNTAX.fullmatch(pattern):
        return False
    depths = [0, *accumulate(_DEPTH_CHANGES.get(each, 0) for each in re.findall(r"(?s)\\.|[()]", pattern))]
    return depths[-1] == min(depths) == 0 and max(depths) <= _USUAL_DEPTH
