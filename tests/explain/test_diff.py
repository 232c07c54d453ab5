"""Splitting a change into edits, and applying some of them."""

import os
import shutil
import tempfile
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from seatrial.explain.diff import Diff
from seatrial.runner.git.checkout import Checkout

LINES = st.lists(st.sampled_from([b"a b\n", b"a c\n", b"d\r\n", b"\n", b"\xff\n", b"e"]), max_size=7)
CONTENT = LINES.map(b"".join) | st.just(b"\0binary")
TREE = st.dictionaries(st.sampled_from(["one.txt", "two.txt", "deep/three.txt"]), CONTENT)


def write(folder, tree):
    folder.mkdir()
    for name, content in tree.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_bytes(content)


def read(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def diff_of(folder, names):
    changed = tuple(folder / "new" / name for name in names)
    return Diff(Checkout("", folder / "new", folder / "old", None, changed), ())


@given(TREE, TREE, st.randoms(use_true_random=False))
def test_all_edits_give_todays_bytes_and_any_of_them_apply(old, new, chance):
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name).resolve()
        write(folder / "old", old)
        write(folder / "new", new)
        diff = diff_of(folder, [name for name in old | new if old.get(name) != new.get(name)])
        whole = frozenset(range(len(diff.edits)))
        assert len(diff.related_hunks()) == len(whole) and bool(whole) == (old != new)
        diff.apply(
            frozenset(each for each in whole if chance.random() < 0.5),
            shutil.copytree(folder / "old", folder / "part"),
        )
        diff.apply(whole, folder / "old")
        assert read(folder / "old") == read(folder / "new") == new


def test_a_reworded_line_is_one_edit_among_added_ones(tmp_path):
    write(tmp_path / "old", {"agent.py": b"key = task.input\n"})
    write(tmp_path / "new", {"agent.py": b"if not task.input: stop()\nkey = task.input.replace('a', 'A')\n"})
    assert [(edit.old, edit.new) for edit in diff_of(tmp_path, ["agent.py"]).edits] == [(None, 0), (0, 1)]


def test_a_new_mode_is_an_edit_of_its_own(tmp_path):
    write(tmp_path / "old", {"run.sh": b"one\n"})
    write(tmp_path / "new", {"run.sh": b"two\n"})
    (tmp_path / "new/run.sh").chmod(0o755)
    diff = diff_of(tmp_path, ["run.sh"])
    diff.apply(frozenset({0}), tmp_path / "old")
    assert read(tmp_path / "old") == {"run.sh": b"one\n"} and os.access(tmp_path / "old/run.sh", os.X_OK)


def test_a_link_in_the_commit_leads_no_write_out_of_the_checkout(tmp_path):
    write(tmp_path / "outside", {})
    write(tmp_path / "old", {})
    (tmp_path / "old/deep").symlink_to(tmp_path / "outside")
    write(tmp_path / "new", {"deep/three.txt": b"text\n"})
    diff = diff_of(tmp_path, ["deep", "deep/three.txt"])
    with pytest.raises(NotADirectoryError):
        diff.apply(frozenset({1}), tmp_path / "old")
    diff.apply(frozenset({0, 1}), tmp_path / "old")
    assert (read(tmp_path / "outside"), read(tmp_path / "old")) == ({}, read(tmp_path / "new"))
