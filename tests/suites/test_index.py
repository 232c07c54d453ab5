import os

import pytest
from msgspec.structs import replace

from seatrial.authoring.editor.editable import EditableSuite
from seatrial.authoring.editor.indexed import open_suite
from seatrial.core.errors import InputError
from seatrial.gateway.watched import watched_names
from seatrial.suites import index
from seatrial.suites.index import load_selected
from seatrial.suites.load import load_suite

SETTINGS = """\
name: long
agent: agent.py:answer
timeout: 30
tools:
  lookup: {returns: 1.10, parameters: {type: object, properties: {id: {type: string}}}}
expect: {not_contains: [forty days]}
cases:
"""
ROWS = {
    "suite.yaml": "- {{id: c{0}, input: Größe {0}, expect: {{contains: [done]}}}}\n",
    "cases.jsonl": '{{"id": "c{0}", "input": "Größe {0}", "expect": {{"contains": ["done"]}}}}\n',
    "cases.csv": "c{0},Größe {0},done\n",
}
UNUSUAL = """\
- {id: called, input: Hi, expect: {calls: [{tool: own_tool, args: {id: 0042}}]}}
- {id: scored, input: Hi, expect: {scorers: [scorer.py:score]}}
- {id: draft, input: Hi, drafted_by: "openai:m", expect: {equals: 1.0}}
"""


@pytest.fixture(autouse=True)
def short_suites_are_indexed(monkeypatch):
    monkeypatch.setattr(index, "FEWEST_CASES", 50)


def write(folder, name="cases.jsonl", count=80):
    rows = "".join(map(ROWS[name].format, range(count)))
    (folder / "scorer.py").write_text("def score(case, trace):\n    return True\n")
    (folder / name).write_text("id,input,contains\n" * name.endswith("csv") + rows)
    listed = rows if name == "suite.yaml" else f"- {name.replace('s.', 's*.')}\n"
    (folder / "suite.yaml").write_text(SETTINGS + UNUSUAL + listed)
    return folder / "suite.yaml"


def selected(path, *ids):
    return load_selected(path, ids, path.parent / "indexes", None)


@pytest.mark.parametrize("name", ROWS)
def test_a_few_cases_load_as_they_do_in_the_whole_suite(tmp_path, name):
    path = write(tmp_path, name)
    whole = selected(path, "c40")
    assert whole == load_suite(path) == selected(path)
    part = selected(path, "c40")
    assert [case.id for case in part.cases] == ["called", "scored", "c0", "c40"]
    assert all(case in whole.cases for case in part.cases)
    assert replace(part, cases=whole.cases, source=replace(part.source, unread=0)) == whole
    assert (part.source.unread, watched_names(part)) == (78, ("own_tool",))
    assert selected(path, "c4*") == selected(path, "draft") == whole


def test_no_change_to_a_file_is_missed(tmp_path):
    path, cases = write(tmp_path), tmp_path / "cases.jsonl"
    before = selected(path)
    then = cases.stat()
    cases.write_text(cases.read_text().replace("Größe 40", "Größe 04"))
    os.utime(cases, ns=(then.st_atime_ns, then.st_mtime_ns))
    assert [case.input for case in selected(path, "c40").cases if case.id == "c40"] == ["Größe 04"]

    (tmp_path / "scorer.py").write_text("def score(case, trace):\n    return False\n")
    part = selected(path, "c40")
    assert part.source.unread
    assert before.source.digests != part.source.digests == load_suite(path).source.digests

    (tmp_path / "scorer.py").rename(tmp_path / "moved.py")
    with pytest.raises(InputError, match=r"suite.yaml:9: .*There is no file"):
        selected(path, "c40")
    (tmp_path / "moved.py").rename(tmp_path / "scorer.py")

    (tmp_path / "cases-more.jsonl").write_text(ROWS["cases.jsonl"].format(7))
    with pytest.raises(InputError, match="'c7' is a duplicate"):
        selected(path, "c40")


def test_a_damaged_index_is_written_again(tmp_path):
    path = write(tmp_path)
    whole = selected(path)
    [file] = (tmp_path / "indexes").iterdir()
    sound = file.read_bytes()
    for damaged in (sound.replace(b"e 40", b"e 41"), sound[:-9], sound[:40], b""):
        file.write_bytes(damaged)
        assert selected(path, "c40") == whole
        assert file.read_bytes() == sound


@pytest.mark.parametrize("name", ROWS)
def test_edits_through_the_index_keep_it_true(tmp_path, name):
    path, indexes = write(tmp_path, name), tmp_path / "indexes"
    selected(path)
    checks = {"expect": {"contains": ["sorry"]}}
    for id, keys in [("c40", checks), ("c0", None), ("new", checks), ("c41", checks | {"critical": True})]:
        editable = open_suite(path, None, indexes)
        assert editable.suite.source.unread
        new = keys and editable.validated({"id": id, "input": "Two\nlines", **keys}, trusted=True)
        editable.write(id, new)
        indexed, loaded = open_suite(path, None, indexes), EditableSuite(path, None)
        assert loaded.cases.get(id) == new
        assert list(indexed.cases.items()) == list(loaded.cases.items())
        assert [each[1:] for each in indexed.origins.values()] == [
            each[1:] for each in loaded.origins.values()
        ]
        assert indexed.suite.source.drafts == ("draft",)


def test_one_case_of_an_indexed_suite_never_ships_and_its_agent_finds_no_index(project, monkeypatch):
    monkeypatch.delenv("SEATRIAL_STORE")
    project.write("suite.yaml", "name: long\nagent: agent.py:answer\ncases: [cases.jsonl]\n")
    project.write("cases.jsonl", "".join(map(ROWS["cases.jsonl"].format, range(1000))))
    project.write(
        "agent.py",
        """
        import glob

        def answer(task):
            found = []
            for name in glob.glob(".seatrial/*/*") + glob.glob("copy/*"):
                try:
                    found += [name] * bool(open(name, "rb").read())
                except OSError:
                    pass
            return f"done {found}"
        """,
    )
    assert "Größe 0" in project.seatrial("case", "show", "suite.yaml", "c0", exit_code=0).stdout
    [file] = (project.folder / ".seatrial/indexes").iterdir()
    project.write("copy/notes.txt", "Visible")
    (project.folder / "copy/index").write_bytes(file.read_bytes())
    assert "PARTIAL" in project.seatrial("run", "suite.yaml", "--case", "c0", "--name", "one").stdout
    assert [each["output"] for each in project.trials("one")] == ["done ['copy/notes.txt']"]
