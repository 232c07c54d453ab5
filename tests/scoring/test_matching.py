import pytest
from hypothesis import given
from hypothesis import strategies as st

from seatrial.core.matching.patterns import matches, mismatch, resembles, same, validate_pattern

data = st.recursive(
    st.none() | st.booleans() | st.integers(-2, 2) | st.sampled_from([1.0, 0.5, "", "a", "A", "1"]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from("xyz"), inner, max_size=3),
    max_leaves=6,
)


@pytest.mark.parametrize(
    ("pattern", "good", "bad"),
    [
        (1, 1.0, True),
        (True, True, 1),
        (1, 1, "1"),
        ({"a": "*"}, {"a": 0}, {}),
        ({"a": {"b": 1}}, {"a": {"b": 1, "c": 2}, "d": 3}, {"a": {"c": 1}}),
        ({"a": {}}, {"a": {"b": 1}}, {"a": 1}),
        ([1, "*"], [1, 2], [1, 2, 3]),
        ({"$one_of": [1, {"$regex": "^x"}]}, "xy", True),
        ({"a": {"$optional": 1}}, {}, {"a": 2}),
        ({"$regex": r"\d"}, "a1", 1),
        ({"$loose": "New York, NY"}, "new-york ny.", "York"),
        ({"$loose": "1.5 kg"}, "1.5kg", "15 kg"),
        ({"$loose": "-5"}, " -5", "5"),
        ({"$exact": {"a": "*", "b": {"$optional": 1}}}, {"a": 1}, {"a": 1, "c": 1}),
        ({"$literal": "*"}, "*", "x"),
        ({"$literal": {"$gt": 1}}, {"$gt": 1.0}, {"$gt": True}),
    ],
)
def test_each_matcher_accepts_and_refuses(pattern, good, bad):
    validate_pattern(pattern)
    assert matches(pattern, good)
    assert not matches(pattern, bad)


def test_says_where_the_difference_is():
    assert str(mismatch({"to": [{"id": 1}]}, {"to": [{"id": "1"}]})) == 'to[0].id is "1", not 1'


@given(data, data)
def test_laws(one, other):
    assert matches(one, one)
    assert matches({"$literal": one}, other) == same(one, other) == same(other, one)
    assert matches({"$one_of": [one, other]}, other)
    assert resembles(one, other) or not matches(one, other)


@pytest.mark.parametrize(
    ("pattern", "message"),
    [
        ({"a": {"$regex": "("}}, "not a regular expression"),
        ({"a": [{"$oneof": [1]}]}, r"Did you mean '\$one_of'"),
        ({"a": {"$ne": 1}}, r"Did you mean '\$not'"),
        ({"$not": []}, "values to leave out"),
        ({"$one_of": []}, "at least one"),
        ({"$one_of": [{"$loose": 1}]}, "takes text"),
        ({"$optional": 1, "b": 2}, "only key"),
        ({"$exact": [1]}, "takes an object"),
    ],
)
def test_refuses_a_bad_pattern(pattern, message):
    with pytest.raises(ValueError, match=message):
        validate_pattern(pattern)
