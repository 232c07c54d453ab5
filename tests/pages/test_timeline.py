import pytest
from hypothesis import given
from hypothesis import strategies as st

from seatrial.analysis.trials import Trials
from seatrial.core.trace import ToolCall, Trace
from seatrial.history.breakdown import histogram, slices_of
from seatrial.interop.result_import.transcripts import trace_of
from seatrial.interop.rows import ResultRow
from seatrial.report.view.events import events_of
from seatrial.report.view.excerpts import Quote, excerpt, marks_in
from seatrial.report.view.sides import divergence
from seatrial.report.view.trial import TrialView
from seatrial.scoring.scores import errored
from seatrial.store.store import open_store
from tests.pages.stored import a_trial, add_run
from tests.scoring.helper import scored

LOOK, PAY = ToolCall(0, "look", {"a": 1, "b": 2}, result="ok"), ToolCall(1, "pay", {"sum": 5})


def events(*steps, output="Done"):
    return events_of(Trace(output, steps=steps), None)


@pytest.mark.parametrize(
    ("other", "expected"),
    [
        (events(LOOK, PAY), None),
        (events(ToolCall(0, "look", {"b": 2, "a": 1}, result="ok", duration_ms=9), PAY), None),
        (events(LOOK, ToolCall(1, "pay", {"sum": 6}), output="Other"), ("call", 1, 1)),
        (events(LOOK), ("call", 1, 1)),
        (events(), ("call", 0, 0)),
        (events(ToolCall(0, "look", LOOK.args, error="down"), PAY), ("result", 0, 0)),
        (events(LOOK, PAY, output="Other"), ("message", 2, 2)),
    ],
)
def test_the_first_divergence(other, expected):
    assert divergence(events(LOOK, PAY), other) == expected


def test_parallel_calls_in_another_order_do_not_diverge():
    also = ToolCall(0, "also", {})
    assert divergence(events(LOOK, also), events(also, LOOK)) is None


def test_an_imported_transcript_reads_as_it_was_said():
    call = {"id": "1", "function": {"name": "look", "arguments": "{}"}}
    messages = [
        {"role": "user", "content": "Hi"},
        {"role": "assistant", "content": "Hello"},
        {"role": "user", "content": "Look"},
        {"role": "assistant", "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "1", "content": "seen"},
        {"role": "assistant", "content": "Done"},
    ]
    found = events_of(trace_of(ResultRow(case="c", messages=messages)), None)
    assert [each.parts.get("", each.title) for each in found] == ["Hi", "Hello", "Look", "look", "Done"]


@pytest.mark.parametrize(
    ("expect", "marked"),
    [
        ({"forbidden_calls": [{"tool": "pay"}]}, [1, 2]),
        ({"rules": [{"call": {"tool": "pay"}, "at_most": 1}]}, [2]),
        ({"calls": [{"tool": "look", "args": {"a": 2}}]}, [0]),
        ({"calls": [{"tool": "absent"}]}, []),
    ],
)
def test_a_failed_check_marks_only_its_call(expect, marked):
    trial = scored(expect, "Done", steps=(LOOK, PAY, ToolCall(2, "pay", PAY.args)))
    assert [each.number for each in TrialView(trial=trial, case=None).events if each.failed_checks] == marked


@given(st.text("ab <", max_size=400), st.lists(st.text("ab<", min_size=1, max_size=6), max_size=3))
def test_marking_loses_and_adds_no_text(text, quotes):
    shown = excerpt(text, marks_in(text, [Quote(each) for each in quotes]), 400)
    assert "".join(piece for piece, _ in shown.pieces) == text and not shown.is_cut
    assert any(quoted for _, quoted in shown.pieces) == any(each in text.replace(" ", "") for each in quotes)


def test_characters_that_reorder_text_are_spelled_out():
    assert excerpt("pay \u202e001", [], 100).pieces == [("pay \\u202e001", False)]


@given(st.lists(st.floats(0, 1e9), min_size=2, unique=True))
def test_a_histogram_counts_every_value(values):
    counts = histogram(values).counts
    assert sum(counts) == len(values) and counts[0] and counts[-1]


def test_a_slice_averages_repeats_first_and_counts_errors_apart():
    trials = [a_trial("a", repeat=repeat) for repeat in range(3)]
    trials += [a_trial("b", fault="wrong"), a_trial("c", scores=[errored("judge", "down")])]
    with open_store() as store:
        add_run(store, "run", trials, tags=("all",))
        [found] = slices_of(Trials(store.results("run")))
    assert (found.cases, found.unmeasured, found.pass_rate) == (2, 1, 0.5)
