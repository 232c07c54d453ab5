from datetime import datetime
from typing import ClassVar, Literal

import pytest

from seatrial.core.base import Json, Share, Spec
from seatrial.core.errors import InputError
from seatrial.core.policy import Policy
from seatrial.files.validate import read_spec, validate


class Part(Spec, frozen=True):
    shorthand: ClassVar[str] = "name"

    name: str
    share: Share = 1
    parts: tuple["Part", ...] = ()

    def __post_init__(self):
        if self.name == "taken":
            raise ValueError("that name is taken")


class Whole(Spec, frozen=True):
    texts: tuple[str, ...] = ()
    part: Part | None = None
    free: Json = None
    flag: bool = False
    count: int = 0
    votes: Literal[1, 3] = 1
    when: datetime | None = None
    either: tuple[str, ...] | dict[str, float] = ()


def read(project, text):
    return read_spec(project.write("whole.yaml", text), Whole)


def test_scalars_take_the_type_that_is_meant(project):
    whole = read(
        project,
        "{texts: [no, 012, 1.10, 2024-01-01, null, true], flag: no, count: 012, votes: 3, when: 2024-01-01}",
    )
    assert whole == Whole(
        ("no", "012", "1.10", "2024-01-01", "null", "true"), count=12, votes=3, when=datetime(2024, 1, 1)
    )
    assert {type(text) for text in whole.texts} == {str}


def test_free_data_has_only_the_plain_spellings_of_numbers_and_booleans(project):
    free = read(
        project, "free: [no, 012, 0x1F, 1_000, 12:30, 1e999, '5', !!str 6, 1.10, -7, 1e3, true, False, null]"
    ).free
    assert repr(free) == repr(
        ["no", "012", "0x1F", "1_000", "12:30", "1e999", "5", "6", 1.1, -7, 1000.0, True, False, None]
    )


def test_shorthands_and_single_values(project):
    assert read(project, "{part: {name: a, parts: b}, texts: one}") == Whole(
        ("one",), Part("a", parts=(Part("b"),))
    )
    assert [read(project, f"either: {text}").either for text in ("5", "[5]", "{5: 5}")] == [
        ("5",),
        ("5",),
        {"5": 5},
    ]


def test_anchors_and_merge_keys(project):
    whole = read(
        project, "free: [&a {name: a, share: 0.1}, &b {share: 0.2, parts: c}]\npart: {name: z, <<: [*a, *b]}"
    )
    assert whole.part == Part("z", 0.1, (Part("c"),))


def test_every_problem_is_reported_with_its_line(project):
    with pytest.raises(InputError) as caught:
        read(
            project,
            "txets: a\ncount: 1.5\npart:\n  share: 2\n  parts:\n    - fine\n    - taken\nvotes: 2\nwhen: 01/02/2024",
        )
    found = [(each.line, each.message) for each in caught.value.problems]
    expected = [
        (1, "Did you mean 'texts'"),
        (2, "whole number"),
        (4, "at most 1"),
        (7, "is taken"),
        (3, "`name` is missing"),
        (8, "one of 1, 3"),
        (9, "2024-01-31"),
    ]
    for (line, message), (expected_line, words) in zip(found, expected, strict=True):
        assert line == expected_line and words in message


@pytest.mark.parametrize(
    "data", [{"count": True}, {"flag": 2}, {"texts": [[]]}, {"free": {1, 2}}, {"free": float("inf")}]
)
def test_plain_data_of_the_wrong_kind_is_refused(data):
    with pytest.raises(InputError, match=next(iter(data))):
        validate(data, Whole)


def test_a_flood_of_problems_is_cut_short():
    with pytest.raises(InputError, match="Only the first 20") as caught:
        validate({"texts": [None] * 1000}, Whole)
    assert len(caught.value.problems) == 21


@pytest.mark.parametrize("text", ["2024/03/20", "20.03.2024", "20/03/2024", "3/20/2024", "20 Mar 2024"])
def test_a_date_that_reads_one_way_is_taken(text):
    assert validate({"when": text}, Whole).when == datetime(2024, 3, 20)


def test_a_blank_part_is_unset_but_a_blank_limit_is_a_mistake(project):
    assert read(project, "part:\n") == Whole()
    assert read_spec(project.write("p.yaml", "max_drop: null"), Policy) == Policy()
    with pytest.raises(InputError, match="max_drop: Expected a number, but found nothing"):
        read_spec(project.write("p.yaml", "max_drop:"), Policy)


def test_a_spreadsheets_count_of_days_is_a_date(project):
    assert read(project, "when: 46083.375").when == datetime(2026, 3, 2, 9)
    with pytest.raises(InputError, match="a date such as"):
        read(project, "when: 2026")
