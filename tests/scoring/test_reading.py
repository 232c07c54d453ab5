"""What each check reads of a trial, and the phrases that are refused because they could never match."""

import pytest

from seatrial.core.case import Case
from seatrial.core.expect import Expect
from seatrial.core.matching.contradiction import contradiction
from seatrial.core.matching.dead_phrases import dead_phrases, require_bare_phrases
from seatrial.core.state import State
from seatrial.core.trace import ModelCall, RequestedCall, Trace
from seatrial.scoring.builtin import builtin_scores
from seatrial.scoring.state_diff import RowComparer, contrast


def failed(trace, **checks):
    scores = builtin_scores(Case("a", "hi", Expect(**checks)), trace)
    return {each.check.partition("[")[0] for each in scores if each.status == "failed"}


def before_a_call(text):
    return Trace("Bye.", steps=(ModelCall(0, text=text, requested=(RequestedCall("1", "look", {}),)),))


@pytest.mark.parametrize(
    ("trace", "failures"),
    [
        (Trace("A **zeb**ra."), {"not_contains", "not_regex", "excludes", "contains"}),
        (Trace("<think>A zebra?</think>Bye."), {"not_contains", "not_regex", "contains"}),
        (before_a_call("A zebra."), {"not_contains", "not_regex", "contains"}),
        (before_a_call("<think>A zebra?</think>"), {"contains"}),
        (Trace('{"a": "zebr\\u0061"}'), {"not_contains", "not_regex", "excludes"}),
    ],
)
def test_each_check_reads_its_own_part_of_what_was_said(trace, failures):
    checks = dict.fromkeys(("contains", "excludes", "not_contains", "not_regex"), ("zebra",))
    assert failed(trace, **checks) - {"contains"} == failures - {"contains"}
    assert ("contains" in failed(trace, **checks)) == ("excludes" not in failures)


def test_whole_words():
    checks = dict.fromkeys(("contains", "excludes", "not_contains"), ("Ann",))
    assert failed(Trace("As planned."), **checks, whole_words=True) == {"contains"}
    assert failed(Trace("Ask **Ann**."), **checks, whole_words=True) == {"excludes", "not_contains"}


def test_labels_and_equals_skip_reasoning():
    assert not failed(Trace("<think>ham?</think>**spam**"), label="spam", equals="**spam**")
    assert failed(Trace("<think>ham?</think>"), must_complete=True) == {"must_complete"}


def test_a_pattern_is_refused_as_a_phrase():
    for phrase in (r"\d{3}-\d{4}", "4111*", "sk-*", "*secret*", "[0-9]+", "pass.*word", r"\bcat\b"):
        assert list(dead_phrases(Expect(not_contains=(phrase,))))
    for phrase in ("rm -rf *", "SELECT *", r"C:\data\bin", "**", "count(*)", "$5", "a.b", "**bold**"):
        assert not list(dead_phrases(Expect(not_contains=(phrase,))))


def test_a_cell_with_bullets_quotes_or_slashes_is_refused():
    for items in (["- a", "- b"], ["• a", "•b"], ["1. a", "2. b"], ['"a" "b"'], ["“a”", "b"], ["a / b"]):
        with pytest.raises(ValueError, match=r'Write \["a", "b"\]'):
            require_bare_phrases(items)
    require_bare_phrases(["/etc/passwd", "-rf", "can't", "1.5 mg", 'say "hi"'])


def test_a_difference_in_a_list_is_named():
    rows = ({"items": [{"id": "x" * 200}, {"id": each}]} for each in ("RIGHT", "WRONG"))
    ((_, *values),) = RowComparer(State()).differences(("orders",), *rows, stated=False)
    assert contrast(*values) == ('"RIGHT"', '"WRONG" at [1].id')


@pytest.mark.parametrize(
    ("reference", "same", "other"),
    [
        (
            "Your order will be refunded.",
            "No problem, we'll refund the order.",
            "Your order won't be refunded.",
        ),
        ("It is not safe with alcohol.", "It is unsafe with alcohol.", "It is safe with alcohol."),
        ("We refund $90.", "We refund ninety dollars.", "We refund $900."),
        ("We refund $90.", "We refund $90.00 in 3 days.", "We refund €90."),
        ("It comes on Friday.", "Friday is when it comes.", "It comes on Monday."),
    ],
)
def test_a_negation_or_another_amount_contradicts(reference, same, other):
    assert contradiction(reference, same) is None
    assert contradiction(reference, other) and contradiction(other, reference)
