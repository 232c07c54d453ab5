from seatrial.files.survey import survey
from seatrial.labels.files import write_sheet


def test_a_review_sheet_is_output_and_another_workbook_is_not(tmp_path):
    write_sheet(tmp_path / "review.xlsx", ["id", "label", "question", "task", "expected"], [["q1", None]])
    write_sheet(tmp_path / "prices.xlsx", ["id", "label", "price"], [["a", "Anvil", 9]])
    (tmp_path / "damaged.xlsx").write_bytes(b"PK")
    assert survey(tmp_path, temporary=True).of_kind("output") == [tmp_path / "review.xlsx"]
