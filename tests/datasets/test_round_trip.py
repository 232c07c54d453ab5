import csv
import io
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from seatrial.authoring.editor.case_form import case_of, form_of
from seatrial.authoring.editor.editable import EditableSuite, version_of
from seatrial.authoring.editor.source_files import ChangedMeanwhile
from seatrial.authoring.editor.written import as_written
from seatrial.core.errors import InputError
from seatrial.files.yaml_writing import yaml_document
from tests.datasets.helper import SUITE, support


def edit(path, id, **changes):
    editable = EditableSuite(path, None)
    data = {"id": id} | (as_written(editable.cases.get(id)) or {}) | changes
    return editable.write(
        id, editable.validated({k: v for k, v in data.items() if v is not None}, trusted=True)
    )


def with_file(folder, name, content, entry=None):
    (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    (folder / "suite.yaml").write_text(f"name: s\ncases: [{entry or name}]\n")
    return folder / "suite.yaml"


CALLS = [{"tool": "issue_refund", "args": {"order_id": "0042"}}]


@pytest.mark.parametrize(
    ("id", "changes", "before", "after"),
    [
        ("broken-item", {"input": "no"}, "Order 0042 arrived broken.   #", '"no"   #'),
        ("broken-item", {"tags": None}, "    tags: refund\n", ""),
        ("broken-item", {"critical": True}, "0042}}\n", "0042}}\n    critical: true\n"),
        ("broken-item", {"expect": {"contains": ["refund"], "calls": CALLS}}, "        - order\n", ""),
        (
            "broken-item",
            {"expect": {"contains": ["refund", "sorry", "order"], "calls": CALLS}},
            "        - order\n",
            "        - sorry\n        - order\n",
        ),
        ("greeting", {"input": "Hi"}, "|\n      Hello!\n", "Hi\n"),
        (
            "greeting",
            {"expect": {"contains": "said", "max_steps": 2}},
            "t: *polite",
            "t: {<<: *polite, max_steps: 2}",
        ),
        ("thanks", {"expect": {"contains": "x", "max_steps": 3}}, "steps: 3}}", "steps: 3, contains: [x]}}"),
        (
            "new",
            {"input": "Yo", "expect": {"contains": "a"}},
            "gate:",
            "  - id: new\n    input: Yo\n    expect:\n      contains: [a]\ngate:",
        ),
    ],
)
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_yaml_changes_only_what_was_edited(project, id, changes, before, after, newline):
    path = support(project)
    path.write_bytes(SUITE.replace("\n", newline).encode("utf-8-sig"))
    path.chmod(0o640)
    edit(path, id, **changes)
    assert SUITE.count(before) == 1
    assert path.read_bytes() == SUITE.replace(before, after).replace("\n", newline).encode("utf-8-sig")
    assert path.stat().st_mode & 0o777 == 0o640
    assert sorted(each.name for each in path.parent.iterdir()) == ["agent.py", "suite.yaml"]


def test_an_edit_that_would_reach_other_cases_through_an_anchor_is_refused(tmp_path):
    text = "- {id: a, input: x, expect: &e {contains: [x]}}\n- {id: b, input: y, expect: *e}\n"
    path = with_file(tmp_path, "cases.yaml", text)
    with pytest.raises(InputError, match="share this part through an anchor"):
        edit(path, "a", expect={"contains": "z"})
    assert (tmp_path / "cases.yaml").read_text() == text


def test_a_table_keeps_its_title_separator_and_other_cells(tmp_path):
    text = 'May;;;\r\n\r\nNo.;Question;contains;Reviewer\r\n1;"two\r\nlines";a|b;QA\r\n2; hi ;c;"QA"\r\n'
    entry = "{file: c.csv, columns: {id: No., input: Question}, ignore: [Reviewer]}"
    path = with_file(tmp_path, "c.csv", text.encode("utf-8-sig"), entry)
    edit(path, "2", expect={"contains": ["c", "d"], "max_steps": 4})
    expected = text.replace("Reviewer", "Reviewer;max_steps").replace('c;"QA"', '"c|d";"QA";4')
    assert (tmp_path / "c.csv").read_bytes() == expected.encode("utf-8-sig")


@pytest.mark.parametrize("text", ["=SUM(A1)", "+1", "-2+3", "@x", "'=x", "a;=b"])
def test_a_formula_stays_text_in_a_table(tmp_path, text):
    path = with_file(tmp_path, "c.csv", "id,input,contains\na,b,c\n")
    assert edit(path, "a", input=text).cases["a"].input == text
    cell = list(csv.reader(io.StringIO((tmp_path / "c.csv").read_text())))[1][1]
    assert not any(part.startswith(("=", "+", "-", "@")) for part in cell.split(";"))


def test_a_case_that_a_table_cannot_hold_is_refused(tmp_path):
    path = with_file(tmp_path, "c.csv", "id,input,contains,context.plan\na,b,c,free\n")
    with pytest.raises(InputError, match="cannot hold this case exactly"):
        edit(path, "a", context={"plan": "42"})


def test_a_file_that_is_written_meanwhile_is_left_alone(project, monkeypatch):
    path = support(project)
    checked = EditableSuite._checked
    monkeypatch.setattr(
        EditableSuite, "_checked", lambda *args: (checked(*args), path.write_text(SUITE + "# theirs\n"))[0]
    )
    with pytest.raises(ChangedMeanwhile):
        edit(path, "thanks", input="mine")
    assert path.read_text() == SUITE + "# theirs\n"


words = st.text("ab #:,'\"é😀=-[{|&*\n\u2028\x7f01", min_size=1, max_size=6).map(lambda text: f"x{text}y")
texts = words | st.sampled_from(["no", "012", "1.10", "null", "=1", "- a", "~"])
free = st.recursive(
    st.booleans() | st.integers(-9, 9) | st.just(1.5) | texts,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(texts, inner, max_size=2),
    max_leaves=4,
)
calls = st.lists(
    st.fixed_dictionaries({"tool": texts, "args": st.dictionaries(texts, free, max_size=2)}), max_size=2
)
checks = {
    "contains": st.lists(texts, max_size=3),
    "calls": calls,
    "max_cost_usd": st.sampled_from([0, 0.125]),
}
cases = st.fixed_dictionaries(
    {"input": texts, "expect": st.fixed_dictionaries({"max_steps": st.integers(0, 3)}, optional=checks)},
    optional={
        "tags": st.lists(texts, max_size=3),
        "critical": st.booleans(),
        "context": st.dictionaries(texts, free, max_size=2),
    },
)
OTHERS = [{"id": id, "input": "i", "expect": {"contains": ["c"]}} for id in "ab"]
FILES = {
    "c.yaml": yaml_document(OTHERS),
    "c.yml": json.dumps(OTHERS),
    "c.json": json.dumps({"cases": OTHERS}, indent="\t"),
    "c.jsonl": "\n\n".join(map(json.dumps, OTHERS)),
    "c.csv": "id,input,contains\na,i,c\nb,i,c",
}


@pytest.mark.parametrize("name", FILES)
@settings(max_examples=15)
@given(first=cases, second=cases)
def test_any_case_is_added_changed_and_removed(tmp_path_factory, name, first, second):
    folder = tmp_path_factory.mktemp("any")
    editable = EditableSuite(with_file(folder, name, FILES[name]), None)
    untouched = editable.cases["b"]
    for id, data in (("new", first), ("new", second), ("a", second), ("a", first)):
        case = editable.validated({"id": id} | data, trusted=True)
        editable = editable.write(id, case)
        assert version_of(editable.cases[id]) == version_of(case)
    editable.write("a", None).write("new", None)
    assert EditableSuite(editable.path, None).cases == {"b": untouched}


@given(cases)
def test_a_form_gives_back_the_case_that_it_shows(tmp_path_factory, data):
    editable = EditableSuite(with_file(tmp_path_factory.mktemp("form"), "c.csv", FILES["c.csv"]), None)
    case = editable.validated({"id": "a"} | data, trusted=True)
    assert version_of(editable.validated(case_of(form_of(as_written(case))), trusted=True)) == version_of(
        case
    )
