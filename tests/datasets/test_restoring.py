"""An edit leaves the rest of its file alone, and restoring undoes it to the byte."""

import json

import pytest

from seatrial.authoring.editor.editable import EditableSuite, version_of
from seatrial.authoring.editor.editing import CaseEditor, Revision, add_revision, written_case
from seatrial.core.errors import InputError
from tests.datasets.test_round_trip import edit, with_file
from tests.store.filling import NOW


def case(n):
    return {"id": f"c{n}", "input": f"Q {n}", "expect": {"contains": ["a", "b"]}}


FORMATS = {
    "c.csv": lambda ns: (
        "id;input;tags;critical;contains;max_cost_usd;Notes\r\n"
        + "".join(f'c{n};"Q\r\n{n}";a, b;VRAI;a|b;0,05;"ask; {n}"\r\n' for n in ns)
    ),
    "c.tsv": lambda ns: "Title\n\nid\tinput\tcontains" + "".join(f"\nc{n}\t Q {n} \ta|b" for n in ns),
    "c.jsonl": lambda ns: "".join(f"{json.dumps(case(n), separators=',:')}\n\n" for n in ns),
    "c.json": lambda ns: json.dumps({"cases": [case(n) for n in ns]}, indent=2),
    "c.yml": lambda ns: "".join(f"- {json.dumps(case(n))}  # {n}\n" for n in ns),
    "c.yaml": lambda ns: (
        "# All.\nx-a: &a a\ncases:\n"
        + "".join(
            f"  # Why {n}.\n  - id: c{n}\n    input: |  # said\n      Q {n}\n    expect:\n      contains:\n"
            f"        - *a  # first\n        - 'b'\n      # More later.\n\n"
            for n in ns
        )
    ),
}


def editor_of(store, folder, name, count):
    (folder / "last.yaml").write_text(json.dumps([case("x")]))
    path = with_file(folder, name, FORMATS[name](range(count)), f"{name}, last.yaml")
    return CaseEditor(store, path, "me", trusted=False)


def change(editor, id, **changes):
    found = written_case(editor.editable, id)
    return editor.save(found.case | changes, found.version)


def remove(editor, id):
    editor.remove(id, written_case(editor.editable, id).version)


def restore(editor, id, number=1):
    now = editor.editable.cases.get(id)
    editor.restore(id, number, now and version_of(now))


def assert_as_if_loaded(editable):
    fresh = EditableSuite(editable.path, None)
    assert (list(editable.cases.items()), editable.suite) == (list(fresh.cases.items()), fresh.suite)
    assert [each[1:] for each in editable.origins.values()] == [each[1:] for each in fresh.origins.values()]


@pytest.mark.parametrize("name", FORMATS)
@pytest.mark.parametrize(("count", "n"), [(3, 0), (3, 2), (90, 50)])
def test_restoring_gives_back_the_bytes(store, tmp_path, name, count, n):
    editor, id = editor_of(store, tmp_path, name, count), f"c{n}"
    original = (tmp_path / name).read_bytes()
    changes = {"input": "Two\nmore\nlines", "tags": ["c"], "expect": {"contains": ["b"], "max_steps": 3}}
    for step in (
        lambda: change(editor, id, critical=False, **changes),
        lambda: remove(editor, id),
        lambda: (change(editor, id, **changes), remove(editor, id)),
    ):
        step()
        assert (tmp_path / name).read_bytes() != original
        assert_as_if_loaded(editor.editable)
        restore(editor, id)
        assert (tmp_path / name).read_bytes() == original
        assert_as_if_loaded(editor.editable)


@pytest.mark.parametrize("name", FORMATS)
def test_a_long_file_is_edited_without_loading_it_again(store, tmp_path, monkeypatch, name):
    editor = CaseEditor(store, with_file(tmp_path, name, FORMATS[name](range(90))), "me", trusted=False)
    monkeypatch.setattr(EditableSuite, "_with_draft", None)
    change(editor, "c50", input="A\nB\nC", drafted_by="a model")
    remove(editor, "c1")
    editor.save(case("new"), None)
    change(editor, "cnew", input="D")
    restore(editor, "c1")
    assert_as_if_loaded(editor.editable)


@pytest.mark.parametrize("removed", ["12", "21"])
@pytest.mark.parametrize("restored", ["12", "21"])
def test_neighbours_come_back_in_their_order(store, tmp_path, removed, restored):
    editor = editor_of(store, tmp_path, "c.csv", 4)
    for n in removed:
        remove(editor, f"c{n}")
    assert [last.case["id"] for _, last in editor.removed()] == [f"c{n}" for n in reversed(removed)]
    for n in restored:
        restore(editor, f"c{n}")
    assert (tmp_path / "c.csv").read_bytes() == FORMATS["c.csv"](range(4)).encode()


def test_a_column_that_another_row_uses_stays_and_moved_columns_are_followed(store, tmp_path):
    path = with_file(tmp_path, "c.csv", "id,input,contains,Notes\na,x,y,mine\nb,x,y,\n")
    editor = CaseEditor(store, path, "me", trusted=False)
    change(editor, "a", timeout=5)
    change(editor, "b", timeout=6)
    restore(editor, "a")
    assert (tmp_path / "c.csv").read_text() == "id,input,contains,Notes,timeout\na,x,y,mine\nb,x,y,,6\n"
    remove(editor, "a")
    (tmp_path / "c.csv").write_text("Notes,id,contains,input\n,b,y,x\n")
    restore(editor, "a")
    assert (tmp_path / "c.csv").read_text() == "Notes,id,contains,input\nmine,a,y,x\n,b,y,x\n"


def test_a_case_with_a_scorer_and_one_stored_without_its_text_come_back(store, tmp_path):
    (tmp_path / "score.py").write_text("def ok(case, trace): return True")
    text = "- {id: a, input: x, expect: {scorers: [score.py:ok]}}\n- {id: b, input: x, expect: {equals: y}}\n"
    editor = CaseEditor(store, with_file(tmp_path, "c.yaml", text), "me", trusted=False)
    remove(editor, "a")
    restore(editor, "a")
    assert (tmp_path / "c.yaml").read_text() == text
    add_revision(store.db, "s", "c0", Revision(0, NOW, None, case(0)))
    restore(editor, "c0")
    assert written_case(editor.editable, "c0").case == case(0)


def test_a_far_case_that_an_anchor_reaches_is_not_changed(store, tmp_path):
    rows = [f"- {{id: c{n}, input: x, expect: {{equals: y}}}}\n" for n in range(90)]
    rows[0], rows[50] = rows[0].replace("{equals", "&e {equals"), rows[50].replace("{equals: y}", "*e")
    with pytest.raises(InputError, match="through an anchor"):
        edit(with_file(tmp_path, "c.yaml", "".join(rows)), "c0", expect={"equals": "z"})


LISTS = {
    "lines": ("", "    # above {0}\n    - {0}  # beside {0}\n", "    - {0}\n", ""),
    "brackets": (" [", "    # above {0}\n    {0},  # beside {0}\n", "    {0},\n", "    ]\n"),
}


@pytest.mark.parametrize(
    ("style", "phrases"),
    [
        *(("lines", each) for each in ("bc", "ac", "ab", "bcx", "xabc", "cab", "cba", "x", "axbc")),
        *(("brackets", each) for each in ("bc", "ac", "ab", "bcx", "axbc")),
    ],
)
def test_comments_stay_with_their_phrases(tmp_path, style, phrases):
    opening, old, new, closing = LISTS[style]

    def text(phrases):
        items = "".join((old if each in "abc" else new).format(each) for each in phrases)
        return f"- id: a\n  input: i\n  expect:\n    contains:{opening}\n{items}{closing}"

    edit(with_file(tmp_path, "c.yaml", text("abc")), "a", expect={"contains": list(phrases)})
    assert (tmp_path / "c.yaml").read_text() == text(phrases)


@pytest.mark.parametrize(
    ("input", "written"),
    [
        ("Hi", "Hi  # why\n"),
        ("a\n\nb\n", "|  # why\n    a\n\n    b\n"),
        ("a\nb", "|-  # why\n    a\n    b\n"),
    ],
)
def test_a_block_of_text_keeps_its_comment(tmp_path, input, written):
    text = "- id: a\n  input: {}  expect: {{equals: y}}\n"
    edit(with_file(tmp_path, "c.yaml", text.format("|  # why\n    Hello\n")), "a", input=input)
    assert (tmp_path / "c.yaml").read_text() == text.format(written)
