from pathlib import Path

import pytest

from seatrial.authoring.generate.case_file import CaseFileWriter
from seatrial.core.errors import InputError
from seatrial.suites.load import load_suite

CASE = {"id": "hello", "input": "no: 007\nsecond line", "expect": {"contains": ["yes"]}}


def suite_listing(folder: Path, cases: str) -> Path:
    (folder / "suite.yaml").write_text(f"name: shop\ncases: {cases}\n")
    return folder / "suite.yaml"


@pytest.mark.parametrize("name", ["new.yaml", "new.json", "new.jsonl"])
@pytest.mark.parametrize("listed", ["[cases/NAME]", "['cases/*']", "['**/new.*']", "[{file: ./cases/NAME}]"])
def test_a_suite_may_list_the_file_before_it_exists(tmp_path: Path, name: str, listed: str) -> None:
    suite = suite_listing(tmp_path, listed.replace("NAME", name))
    written = CaseFileWriter(suite, tmp_path / "cases" / name).write([CASE], "Drafted.")
    assert (written.cases, written.add_to_suite) == (1, None)
    assert [case.input for case in load_suite(suite).cases] == [CASE["input"]]


def test_a_file_is_replaced_only_on_request(tmp_path: Path) -> None:
    suite, out = suite_listing(tmp_path, "[]"), tmp_path / "new.yaml"
    assert CaseFileWriter(suite, out).write([CASE]).add_to_suite == "new.yaml"
    with pytest.raises(InputError, match="add --overwrite"):
        CaseFileWriter(suite, out)
    with pytest.raises(InputError, match="the suite itself"):
        CaseFileWriter(suite, suite, overwrite=True)
    writer = CaseFileWriter(suite_listing(tmp_path, "[new.yaml]"), out, overwrite=True)
    assert writer.suite.cases == ()
    with pytest.raises(InputError, match="no cases to write"):
        writer.write([])
    assert "hello" in out.read_text()


def test_a_case_that_the_suite_would_refuse_is_refused(tmp_path: Path) -> None:
    suite = suite_listing(tmp_path, "[{id: hello, input: Hi, expect: {contains: [Hi]}}]")
    writer = CaseFileWriter(suite, tmp_path / "new.yaml")
    assert writer.load(CASE | {"id": "other"}).expect.contains == ("yes",)
    with pytest.raises(InputError, match="already has"):
        writer.load(CASE)
    with pytest.raises(InputError, match="nothing to check"):
        writer.load({"id": "other", "input": "Hi"})
