"""Whatever calls a model, against the scripted one. Its own time counts in the wall time, not in the CPU."""

import random

from inputs import AGENT, made_up_cases, suite_of, write_document, write_table
from row import Row

VERDICT = (0, 1, 3)
JUDGED_EVERY = 10


def write(folder, count):
    cases = made_up_cases(count)
    prices = {"scripted": {"input": 0.1, "output": 0.4}}
    plain = [{"id": case["id"], "input": case["input"], "expect": {"contains": ["done"]}} for case in cases]
    keys = {"agent": {"model": "openai:scripted"}, "embeddings": "openai:scripted", "prices": prices}
    write_document(folder / "model.yaml", suite_of(plain, name="model", **keys))
    write_document(folder / "reworded.yaml", suite_of(plain, paraphrases="paraphrases.jsonl", **keys))
    judged = cases[::JUDGED_EVERY]
    for case in judged:
        case["expect"]["criteria"] = "Says that it is done."
    write_document(
        folder / "judged.yaml", suite_of(cases, judge={"models": ["openai:scripted"]}, prices=prices)
    )
    (folder / "agent.py").write_text(AGENT)
    chance = random.Random(0)
    write_table(
        folder / "labels.csv", [{"case": case["id"], "label": chance.randint(1, 5)} for case in judged]
    )
    marks = [chance.randint(2, 4) for _ in cases]
    write_table(
        folder / "recorded.csv", [{"label": mark, "score": mark + chance.randint(-1, 1)} for mark in marks]
    )


ROWS = [
    Row("seatrial run judged.yaml --reuse --name first", exits=VERDICT, needed=True),
    Row("seatrial mutate judged.yaml --trials 0"),
    Row("seatrial run judged.yaml --reuse --name second --agent agent.py:stopping", exits=VERDICT),
    Row("seatrial prefer first second"),
    Row("seatrial check judged.yaml --judged"),
    Row("seatrial show first"),
    Row("seatrial review first"),
    Row("seatrial review first --sample 50 --out sample.csv"),
    Row("seatrial review first --all --out all.xlsx"),
    Row("seatrial label first case-10 2", flat=True),
    Row("seatrial label first case-20 2 --no-wait", flat=True),
    Row("seatrial label first labels.csv"),
    Row("seatrial labels"),
    Row(
        """python -c "import seatrial; seatrial.label('first', 'case-30', 2); seatrial.list_labels()" """,
        covers=("seatrial.label", "seatrial.list_labels"),
    ),
    Row("seatrial gate first", exits=VERDICT),
    Row("seatrial calibrate first"),
    Row("seatrial calibrate first --ask-again"),
    Row("seatrial calibrate --recorded recorded.csv"),
    Row("seatrial rescore first", exits=VERDICT),
    Row("seatrial run model.yaml --record recording", exits=VERDICT),
    Row("seatrial run model.yaml --replay recording", exits=VERDICT),
    Row("seatrial paraphrase reworded.yaml --model openai:scripted", exits=(0, 3)),
    Row("seatrial generate model.yaml --attacks --out attacks.jsonl"),
    Row("seatrial duplicates model.yaml"),
    Row("seatrial similar 'Where is my money?' model.yaml"),
    Row("seatrial similar 'Where is my money?'"),
]
