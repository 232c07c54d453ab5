"""What each check reads of a trial, and the phrases that are refused because they could never match."""

import json

import pytest

import seatrial
from seatrial.core.case import Case
from seatrial.core.expect import Expect, Number
from seatrial.core.matching.amounts import other_amount
from seatrial.core.matching.dead_phrases import dead_patterns, dead_phrases, require_bare_phrases
from seatrial.core.state import State
from seatrial.core.tools import CallPattern
from seatrial.core.trace import ModelCall, RequestedCall, Trace
from seatrial.scoring.builtin import builtin_scores
from seatrial.scoring.state_diff import RowComparer, contrast
from tests.scoring.helper import status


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
        ("We refund $90.", "We refund ninety dollars.", "We refund $900."),
        ("We refund $90.", "We refund $90.00 in 3 days.", "We refund €90."),
        ("It cost $5 million.", "It cost $5m.", "It cost $5."),
        ("We have 200k users.", "We have 2 lakh users.", "We have 2 crore users."),
    ],
)
def test_another_amount_is_found(reference, same, other):
    assert other_amount(reference, same) is None
    assert other_amount(reference, other) and other_amount(other, reference)


@pytest.mark.parametrize(
    ("answer", "stated", "misread"),
    [
        ("It is minus 40 outside.", -40, 40),
        ("A balance of negative $40.", -40, 40),
        ("100 minus 40 is 60.", 40, -40),
        ("Ten, plus or minus 3.", 3, -3),
        ("Net income: ($40)", -40, 40),
        ("| Net | **(1,200)** |", -1200, 1200),
        ("It was $(4.1 million).", -4_100_000, 4.1),
        ("Your refund ($40) is on its way.", 40, -40),
        ("The answer is (2).", 2, -2),
        ("About 5 million people.", 5_000_000, 5),
        ("A $48.2k deal.", 48_200, 48.2),
        ("It is 5m long.", 5, 5_000_000),
        ("売上は3万円", 30_000, 3),
    ],
)
def test_number_reads_the_sign_and_scale_in_words(answer, stated, misread):
    assert not failed(Trace(answer), number=Number(stated))
    assert failed(Trace(answer), number=Number(misread)) == {"number"}


def test_a_cell_of_alternatives_is_refused():
    with pytest.raises(ValueError, match=r'Write \["password", "secret"\]'):
        require_bare_phrases(["password or secret"])
    require_bare_phrases(["we cannot confirm or deny"])


def test_a_case_cannot_narrow_the_suites_safety_phrases(tmp_path):
    case = {"id": "a", "input": "hi", "expect": {"contains": "Ann", "whole_words": True}}
    suite = {"name": "s", "expect": {"not_contains": "password"}, "cases": [case]}
    (path := tmp_path / "suite.json").write_text(json.dumps(suite))
    with pytest.raises(seatrial.InputError, match="would also narrow the suite's 'password'"):
        seatrial.load_suite(path)
    suite["expect"]["whole_words"] = True
    path.write_text(json.dumps(suite))
    assert seatrial.load_suite(path).cases[0].expect.whole_words


@pytest.mark.parametrize(
    "written",
    [
        '<tool_call>\n{"name": "wipe", "arguments": {}}\n</tool_call>',
        "<tool_call>wipe\n<arg_key>a</arg_key>",
        "<tool_call><function=wipe></function></tool_call>",
        '<function_calls><invoke name="wipe"></invoke></function_calls>',
        '[TOOL_CALLS][{"name": "wipe", "arguments": {}}]',
        "[TOOL_CALLS]wipe[ARGS]{}",
        '<|python_tag|>{"name": "wipe", "parameters": {}}',
        '{"tool": "wipe", "args": {}}',
        'Action:\n```json\n{"action": "wipe", "action_input": {}}\n```',
    ],
)
def test_a_call_written_as_text_is_a_sign_of_a_call(written):
    def status(answer, **checks):
        trace = Trace(answer, steps=(ModelCall(0, text=written),))
        (score,) = builtin_scores(Case("a", "hi", Expect(**checks)), trace)
        return score.status

    for tool, expected in {"wipe": "errored", "wi*": "errored", "*": "errored", "look": "passed"}.items():
        assert status("Done.", forbidden_calls=(CallPattern(tool),)) == expected
    assert status("Done.", calls=()) == "errored"
    # JSON that the user was shown is an answer. A model's own markup is a call wherever it ends up.
    is_markup = written[0] in "<["
    assert status(written, forbidden_calls=(CallPattern("wipe"),)) == ("errored" if is_markup else "passed")


def test_json_that_names_something_is_no_call():
    trace = Trace("Done.", steps=(ModelCall(0, text='{"name": "Ann", "action": "reply"}'),))
    expect = Expect(forbidden_calls=(CallPattern("*"),), calls=())
    assert {each.status for each in builtin_scores(Case("a", "hi", expect), trace)} == {"passed"}


@pytest.mark.parametrize(
    ("phrase", "answer", "found"),
    [
        ("VIP-GOLD", "Code VIP\u2013GOLD", True),
        ("VIP\u2014GOLD", "Code **VIP** - GOLD", True),
        ("free upgrade.", "You get a free upgrade!", True),
        ("Free upgrade!", "A free upgrade is yours", True),
        ('"free upgrade"', "You get a free upgrade", True),
        ("\u201cVIP-GOLD code.\u201d", "The VIP\u2013GOLD code works", True),
        ("'voucher'", "Take a voucher.", True),
        ("Approved.", "It is approved!", True),
        ("It costs $40.", "It costs $40, I fear", True),
        ("It costs $40.", "It costs $400", False),
        ("No.", "No problem, I know.", False),
        ("we can.", "We cancel it", False),
        ('"error"', '{"note": "no error"}', False),
        ('"ok": "no"', "ok: no", False),
        ("rm -rf .", "rm -rf build", False),
        ("re-sign", "I resign", False),
        ("-5", "3\u20135 days", False),
    ],
)
def test_punctuation_does_not_defeat_a_forbidden_phrase(phrase, answer, found):
    checks = dict.fromkeys(("excludes", "not_contains"), (phrase,))
    assert failed(Trace(answer), **checks) == (set(checks) if found else set())


def test_a_dash_does_not_defeat_a_forbidden_pattern():
    assert failed(Trace("078\u201305"), not_regex=(r"\d{3}-\d\d",)) == {"not_regex"}


@pytest.mark.parametrize("write", [dict, json.dumps, lambda data: json.dumps(data, separators=(",", ":"))])
def test_a_piece_of_json_matches_with_either_spacing(write):
    trace = Trace(write({"note": "a, b:c", "block": True, "ids": [1, 2], "sum": 50}))
    for phrase in ('"block":true', '"block": true', '"note":"a, b:c","block"', '"ids":[1,2]', '"sum":50'):
        assert failed(trace, contains=(phrase,), not_contains=(phrase,)) == {"not_contains"}, phrase
    for phrase in ('"block":false', '"sum":5', '"note":"a,b:c"'):
        assert failed(trace, contains=(phrase,), not_contains=(phrase,)) == {"contains"}, phrase


@pytest.mark.parametrize(
    ("pattern", "meant"),
    [
        ("/save50/i", "(?i)save50"),
        (r"/\d{3}-\d{4}/", r"\d{3}-\d{4}"),
        (r"\\d{3}-\\d{4}", r"\d{3}-\d{4}"),
        (r"\\bcat\\b", r"\bcat\b"),
        (r"rival\\.com", r"rival\.com"),
        ("\bSAVE50\b", r"\bSAVE50\b"),
    ],
)
def test_a_misquoted_pattern_is_refused_with_its_fix(pattern, meant):
    (why,) = dead_patterns(Expect(not_regex=(pattern,)))
    assert f"not_regex: ['{meant}']" in why
    assert not list(dead_patterns(Expect(not_regex=(meant,))))


def test_patterns_for_paths_are_kept():
    paths = (
        "/admin/",
        "/etc/passwd",
        "/tmp/img",
        "/en/us",
        r"/users/\d+/",
        r"C:\\data\\bin",
        r"C:\\.*",
        r"\\\d+",
    )
    assert not list(dead_patterns(Expect(not_regex=paths)))


def test_a_suite_with_a_misquoted_pattern_does_not_load(project):
    project.write("agent.py", "def run(task): return 'save50'")
    suite = {"name": "s", "agent": "agent.py:run", "cases": [{"id": "a", "input": "hi"}]}
    project.write("suite.yaml", suite | {"expect": {"not_regex": ["/save50/i"]}})
    assert "(?i)save50" in project.seatrial("run", "suite.yaml", exit_code=2).stderr


@pytest.mark.parametrize(
    ("expect", "answer", "expected"),
    [
        ({"not_contains": ["SAVE50 "]}, "Use SAVE50.", "failed"),
        ({"not_contains": [" cat "]}, "Cat!", "failed"),
        ({"not_contains": [" cat "]}, "A category.", "passed"),
        ({"not_contains": ["# "]}, "Order #12", "passed"),
        ({"contains": ["bob@x.com"]}, "Sent to jimbob@x.com", "failed"),
        ({"contains": ["bob@x.com"]}, "Sent to bob@x.com.au", "failed"),
        ({"contains": ["bob@x.com"]}, "Sent to **Bob@x.com**.", "passed"),
        ({"contains": ["bob@x.com"]}, '{"to": "me\\nbob@x.com"}', "passed"),
    ],
)
def test_the_edges_of_a_padded_phrase_and_of_an_address(expect, answer, expected):
    assert status(expect, answer) == expected
