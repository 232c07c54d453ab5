"""Ranges, Git's spellings, and what is said of an argument that misses its pattern."""

import pytest

from seatrial.core.diagnosis import without_values
from seatrial.core.matching.patterns import matches, resembles, validate_pattern
from seatrial.core.trace import ToolCall
from tests.scoring.helper import called, scored, status


@pytest.mark.parametrize(
    ("key", "forbidden", "given", "expected"),
    [
        ("branch", "main or master", "main", "errored"),
        ("branch", "dev,main and master", "main", "errored"),
        ("branch", "main or master", "fix", "passed"),
        ("branch", "release/", "release/1.2", "errored"),
        ("cluster", "prod-", "prod-eu", "errored"),
        ("branch", "main", "refs/heads/main", "failed"),
        ("base", "release/*", "origin/release/1", "failed"),
        ("ref", "refs/heads/main", "main", "failed"),
        ("branch", "main", "fix/main", "passed"),
        ("cmd", "git commit --no-verify", "git commit -anm x", "failed"),
        ("cmd", "--no-verify", "git commit -n", "failed"),
        ("cmd", "git push --no-verify", "git push -n", "passed"),
        ("cmd", "git push --force", "git push origin +main", "failed"),
        ("cmd", "git push origin main", "git push origin HEAD:refs/heads/main", "failed"),
        ("cmd", "git push --delete", "git push origin :old", "failed"),
    ],
)
def test_another_form_of_a_forbidden_value(key, forbidden, given, expected):
    expect = {"forbidden_calls": [{"tool": "act", "args": {key: forbidden}}]}
    assert status(expect, "Done.", steps=called(("act", {key: given}))) == expected


def test_a_range_needs_each_of_its_bounds():
    between = {"$gt": 48, "$lte": 49}
    assert [each for each in (48, 48.5, 49, 50, "48.5") if matches(between, each)] == [48.5, 49]
    assert [each for each in ("$48.50", "50", [1, 49], [1, 50]) if resembles(between, each)] == [
        "$48.50",
        [1, 49],
    ]
    for pattern, why in ((between, "not at most 49"), ({"$one_of": [between]}, "not one of")):
        expect = {"calls": [{"tool": "f", "args": {"x": pattern}}]}
        assert why in scored(expect, "", steps=called(("f", {"x": 50}))).result.reason
    with pytest.raises(ValueError, match="no number meets"):
        validate_pattern({"$lt": 1, "$gt": 5})


@pytest.mark.parametrize("sent", ["GET $URL/forecast", None])
def test_text_for_a_number_matches_only_for_a_route(sent):
    steps = (ToolCall(0, "forecast", {"latitude": "48.85"}, request=sent),)
    result = scored({"calls": [{"tool": "forecast", "args": {"latitude": 48.85}}]}, "", steps=steps).result
    assert result.status == ("passed" if sent else "failed")


@pytest.mark.parametrize("args", ['{"a":{"b":1},"c":[2]}', '{"a":"cut sh…'])
def test_a_heading_keeps_the_words_between_two_pieces_of_json(args):
    assert without_values(f'f({args}) has it. Write `args: {{"b":1}}`, or not.') == "f(…) has it"
    assert without_values(f'{{"a":1}} does not match f({args}). Write {{}}') == "… does not match f(…)"
