"""Two long values are cut around the place where they differ."""

from hypothesis import given
from hypothesis import strategies as st

from seatrial.core.text import around_difference, brief_pair
from seatrial.report.view.differences import word_differences
from seatrial.report.view.excerpts import contrasted
from tests.scoring.helper import scored

POLICY = 'Quote "the policy" in full.\n' * 400
texts = st.text("ab \n\\é", max_size=60)


@given(st.integers(0, 500), texts, texts, st.integers(8, 120))
def test_texts_that_differ_still_differ_once_cut(shared, one, other, limit):
    cut = around_difference("x" * shared + one, "x" * shared + other, limit)
    assert (cut[0] == cut[1]) == (one == other)
    assert max(map(len, cut)) <= limit + 2


@given(texts, texts)
def test_what_is_not_marked_is_the_same(old, new):
    def unmarked(text, spans):
        edges = [0, *(edge for span in spans for edge in span), len(text)]
        assert edges == sorted(edges)
        return [text[start:end] for start, end in zip(edges[::2], edges[1::2], strict=True)]

    removed, added = word_differences(old, new)
    assert unmarked(old, removed) == unmarked(new, added)


def test_whole_words_are_marked_however_far_apart():
    old, new = (f"{POLICY}within {days} days\n{POLICY}{who} pays" for days, who in [(30, "she"), (31, "he")])
    shown = contrasted(old, new)
    assert [[text for text, differs in side.pieces if differs] for side in shown] == [
        ["30", "she"],
        ["31", "he"],
    ]
    assert all(side.is_cut for side in shown)


def test_a_reason_shows_a_late_difference():
    one, other = brief_pair({"note": POLICY, "days": 30}, {"note": POLICY, "days": 14})
    assert one.endswith('"days":30}') and other.endswith('"days":14}')
    reason = scored({"equals": f"{POLICY}30 days"}, f"{POLICY}14 days").result.reason
    assert "30 days" in reason and "14 days" in reason and len(reason) < 300
