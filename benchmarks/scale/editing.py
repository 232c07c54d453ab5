"""Checking and changing a suite, with its cases in each kind of file."""

import json

from inputs import AGENT, made_up_cases, suite_of, write_document, write_table
from row import Row

FORMATS = ("json", "jsonl", "csv", "xlsx")


def as_row(case):
    expect = case["expect"]
    return {
        "id": case["id"],
        "input": case["input"],
        "tags": ", ".join(case["tags"]),
        "context.order": case.get("context", {}).get("order"),
        "contains": expect["contains"][0],
        "not_contains": expect["not_contains"][0],
        "calls": json.dumps(expect["calls"]) if "calls" in expect else None,
    }


def write(folder, count):
    cases = made_up_cases(count)
    cases[9]["expect"]["contains"] = ["never said"]
    (folder / "agent.py").write_text(AGENT)
    write_document(folder / "suite.yaml", suite_of(cases))
    for kind in FORMATS:
        write_document(folder / f"{kind}.yaml", suite_of([f"cases.{kind}"], name=kind))
        if kind.startswith("json"):
            write_document(folder / f"cases.{kind}", cases)
        else:
            write_table(folder / f"cases.{kind}", list(map(as_row, cases)))
    write_document(folder / "published.yaml", suite_of([{"dataset": "orders@1"}]))
    write_document(
        folder / "case.yaml", {"id": "added", "input": "Where is it?", "expect": {"contains": ["done"]}}
    )


ROWS = [
    Row("seatrial check suite.yaml"),
    *(Row(f"seatrial check {kind}.yaml") for kind in FORMATS),
    Row("seatrial dataset publish orders suite.yaml", needed=True),
    Row("seatrial check published.yaml"),
    Row("seatrial case list suite.yaml"),
    Row("seatrial case list suite.yaml --search 'refund refund refund'"),
    *(
        row
        for name in ("jsonl", "csv", "suite")
        for row in (
            # The first command after an edit by hand loads the whole suite, and indexes it.
            Row(f"seatrial case show {name}.yaml case-7"),
            Row(f"seatrial case show {name}.yaml case-8", flat=True),
            Row(f"seatrial case save {name}.yaml case.yaml", flat=True),
            Row(f"seatrial run {name}.yaml --case case-8", exits=(0, 1, 3), flat=True),
        )
    ),
    Row("seatrial case remove suite.yaml case-8", flat=True),
    Row("seatrial case history suite.yaml case-8", flat=True),
    Row("seatrial case restore suite.yaml case-8 1", flat=True),
    Row("seatrial run suite.yaml --case case-9 --name one", exits=(1, 3), flat=True),
    Row("seatrial case from-trial suite.yaml one case-9 --contains sorry", flat=True),
    Row("seatrial goldens due suite.yaml"),
    Row("seatrial goldens reviewed suite.yaml case-9", flat=True),
    Row("seatrial dataset publish orders cases.csv"),
    Row("seatrial dataset publish exam cases.jsonl --held-out"),
    Row("seatrial dataset list", flat=True),
    Row("seatrial dataset diff orders@1 orders@2"),
    Row("seatrial dataset pull orders@1 --out pulled.yaml"),
    Row("seatrial dataset pull orders@1 --out pulled.jsonl"),
]
