import csv

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

import seatrial
from seatrial.files.tables import escape_formula, unescape_formula
from seatrial.interop.export import export_results
from seatrial.interop.result_import.importing import ImportOptions, import_results
from seatrial.runner import block_on
from tests.runner.conftest import suite

__all__ = ["suite"]

ROWS = [
    {"case": "=1+1", "status": "failed", "score": 0.125, "reason": "-x", "output": '@SUM(A1);=2\n"é"'},
    {"case": "007", "status": "passed", "score": 1, "output": "'=a", "cost_usd": 1.234, "tags": ["a,b", "c"]},
    {
        "case": "007",
        "status": "passed",
        "score": 1,
        "output": "1.10",
        "latency_ms": 1e-7,
        "input_tokens": 1000,
    },
    {"case": "null", "status": "errored", "reason": "no reply", "group": "g"},
]


def imported(store, path):
    run, _ = block_on(import_results(store, path, ImportOptions("refunds")))
    return run.id


@pytest.mark.parametrize("suffix", ["csv", "jsonl", "parquet"])
def test_an_export_is_read_back_the_same(project, suffix):
    out = project.folder / f"out.{suffix}"
    with seatrial.open_store() as store:
        first = imported(store, project.write("rows.json", ROWS))
        assert (
            "Wrote 4 rows" in project.seatrial("export", "results", first, "--out", out, exit_code=0).stdout
        )
        second = imported(store, out)
        assert list(store.outputs(second)) == list(store.outputs(first))
        assert store.results(second).cases == store.results(first).cases
        with pytest.raises(seatrial.InputError, match="left alone"):
            export_results(store, first, out)
    if suffix == "csv":
        for separator in ",;":
            with out.open(encoding="utf-8-sig", newline="") as file:
                cells = [cell for row in csv.reader(file, delimiter=separator) for cell in row]
            assert not any(cell.startswith(tuple("=+-@")) for cell in cells)


@given(st.text("'=-; \"\ta\n"))
def test_formula_text_is_restored_exactly(text):
    assert unescape_formula(escape_formula(text)) == text and not escape_formula(text).lstrip(
        ' "'
    ).startswith(("=", "-"))


def test_extra_trials_are_left_out_and_missing_trials_are_errored(project, suite):
    path = suite()
    worse = seatrial.run(path, agent="agent.py:half", baseline=seatrial.run(path).run.id)
    with seatrial.open_store() as store:
        count, [note] = export_results(store, worse.run.id, project.folder / "a.jsonl")
        assert count == 4 and "extra trials" in note
        whole = store.find_run(worse.run.baseline)
        store.update_run(replace(whole, repeats=2, planned=8, status="interrupted"))
        export_results(store, whole.id, project.folder / "b.csv")
        again = imported(store, project.folder / "b.csv")
    assert seatrial.gate(again).verdict.decision == "review"


def test_a_broken_parquet_file_is_refused(project):
    with seatrial.open_store() as store, pytest.raises(seatrial.InputError, match="not a whole Parquet file"):
        imported(store, project.write("rows.parquet", "PAR1 cut short"))
