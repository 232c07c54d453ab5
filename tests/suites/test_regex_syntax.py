import random

import pytest
import regex

from seatrial.core.regex_syntax import is_plainly_valid, validate_regex

PIECES = [
    *"a1é ,.-:=!<#\n\\()()[]{}?*+|^$",
    *[
        r"\d",
        r"\W",
        r"\A",
        r"\b",
        r"\(",
        r"\)",
        r"\\",
        r"\.",
        r"\é",
        r"\1",
        r"\N",
        r"(?i)",
        r"(?i:",
        r"(?:",
        r"(?!",
        r"(?<=",
        r"(?",
        r"[\s\S]",
    ],
]


def test_whatever_is_taken_as_valid_on_sight_compiles():
    chance = random.Random(0)
    patterns = {"".join(chance.choices(PIECES, k=chance.randint(1, 7))) for _ in range(20_000)}
    accepted = list(filter(is_plainly_valid, patterns))
    assert len(accepted) > 500
    for pattern in accepted:
        regex.compile(pattern, cache_pattern=False)


@pytest.mark.parametrize(
    "pattern",
    [r"Order \#1\.", r"\A(?!(?=[\s\S]*?(?:(?i:a|b))))", r"(?i)(?<!\w)(?<!\d[.,])(?:a|b)(?!\w|[.,]\d)"],
)
def test_what_import_writes_needs_no_compiling(pattern):
    assert is_plainly_valid(pattern)


@pytest.mark.parametrize("pattern", ["a(", ")(", "*a", "[z-a]", "a\\"])
def test_a_bad_pattern_is_refused(pattern):
    with pytest.raises(ValueError, match="is not a regular expression"):
        validate_regex(pattern)
