"""The review queue, and labels given by hand or in a file."""

import csv

import openpyxl
import pytest

SPLIT = "worth 5, judged 5/2"


def test_a_label_settles_a_disputed_score_and_the_verdict(desk):
    desk.run("v1", [(5, 5), "worth 5, judged 5/4", SPLIT], votes=3, gate={"min_correctness": 1})
    before = desk.json("gate", "v1")
    assert (before["verdict"], before["judge_use"]) == (
        "block",
        {"calls": 8, "cost_usd": pytest.approx(0.008), "awaiting_review": 1},
    )
    (item,) = desk.json("review", "v1")
    assert (item["case"], item["question"], item["task"]) == ("c2", "Helps.", "Order 2")
    assert item["id"] in desk("review", "v1").output

    assert "SHIP" in desk("label", "v1", item["id"], 4, "--by", "ops").output
    assert desk.json("review", "v1") == []
    assert desk.json("runs")[0]["verdict"] == "ship"
    assert [(each["label"], each["by"]) for each in desk.json("review", "v1", "--all")][2] == (4, "ops")

    assert desk.json("label", "v1", "c2", "--remove")["verdict"] == "block"
    assert len(desk.json("review", "v1")) == 1


def test_a_label_follows_the_answer_into_later_runs_and_no_further(desk):
    desk.project.write("agent.py", "def run(task):\n    return 'worth 1, judged 5'\n")
    desk.suite(1)
    run = ("run", "suite.yaml", "--agent", "agent.py:run", "--name", "v")
    assert "judge calls" in desk.project.seatrial(*run, exit_code=0).stdout
    desk("label", "v", "c0", 1)
    desk.project.seatrial(*run, exit_code=1)
    desk("rescore", "v", exit_code=1)
    desk.run("other", [(5, 5)])
    assert desk.gate("other") == ("ship", [])


@pytest.mark.parametrize("name", ["sheet.csv", "sheet.xlsx"])
def test_an_answer_stays_text_in_a_sheet_that_can_be_filled_in(desk, name):
    desk.run("v1", ["=1+1;@SUM(A1)\x07\n-2 worth 2, judged 5"])
    desk("review", "v1", "--all", "--out", name)
    path = desk.project.folder / name
    if name.endswith("csv"):
        with path.open(encoding="utf-8-sig", newline="") as file:
            (row,) = csv.DictReader(file)
        assert row["answer"].startswith("'=1+1;'@SUM(A1)\\x07\n'-2")
        path.write_text(f"Checked on Monday\n\nID;Label;Notes\n{row['id'].upper()};2,5;poor\n")
    else:
        book = openpyxl.load_workbook(path)
        assert (book.active["G2"].data_type, book.active["G2"].value[:4]) == ("s", "=1+1")
        book.active["B2"] = 2.5
        book.save(path)
    assert "may hold labels" in desk("review", "v1", "--all", "--out", name, exit_code=2).output
    assert desk.json("label", "v1", name)["dimensions"]["correctness"]["mean"] == 0.375


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("c1,,7", "labels.csv:3: label: Expected at most 5"),
        ("c1,,good", "labels.csv:3: label: Expected a number"),
        ("c11,,1", "Did you mean 'c1'"),
        ("c0,,2", "labels.csv:3: An earlier row labels this answer 1"),
        ("c1,q000000000000,1", "no judged answer with the id or case 'q000000000000'"),
        (",,1", "does not say what it labels"),
    ],
)
def test_a_file_with_a_bad_row_stores_nothing(desk, rows, message):
    desk.run("v1", [(5, 5)] * 2, votes=1)
    desk.project.write("labels.csv", f"case,id,label\nc0,,1\n{rows}\n")
    assert message in desk("label", "v1", "labels.csv", exit_code=2).output
    assert desk.gate("v1") == ("ship", [])


def test_a_case_with_several_dimensions_needs_one_named(desk):
    desk.run("v1", [(5, 5)], dimensions=["safety"])
    assert "2 of the judged scores" in desk("label", "v1", "c0", 1, exit_code=2).output
    desk("label", "v1", desk.project.write("labels.csv", "case,dimension,label\nc0,Safety,1\n"))
    assert "safety_violation" in desk.gate("v1")[1]


def test_two_runs_are_judged_side_by_side(desk):
    desk.run("old", [(3, 3)] * 8 + [(5, 5), (4, 4)], votes=1)
    desk.run("new", [(5, 5)] * 8 + [(2, 2), (4, 4)], votes=1)
    found = desk.json("prefer", "old", "new")
    assert [found[name] for name in ("a_wins", "b_wins", "ties", "errored")] == [1, 8, 1, 0]
    assert found["b_share_interval"] == pytest.approx([0.565, 0.980], abs=0.001)
    assert "The judges prefer A" in desk("prefer", "new", "old").output
