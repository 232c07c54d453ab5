"""Made-up cases of varied length and script, the agents that answer them, and writers for each format."""

import csv
import json
import random

import openpyxl
import yaml

VOCABULARY = (
    "order refund parcel late broken invoice address please card twice why can't 42 19.99 #A-7 <b> 50% "
    "Größe reçu envío заказ возврат 注文 返金 طلب धनवापसी 📦"
)
WORDS = VOCABULARY.split()
TOOLS = {
    "lookup_order": {
        "parameters": {"type": "object", "properties": {"id": {"type": "string"}}, "required": ["id"]},
        "returns": {"status": "delivered", "items": [{"name": "kettle", "price": 19.99}]},
    },
    "delete_account": {"returns": {"ok": True}},
}
AGENT = """
import random
from zlib import crc32

from seatrial import ToolError


def old(task, failing=50):
    if task.context:
        try:
            task.tools.call("lookup_order", {"id": task.context["order"]})
        except ToolError:
            return "It is not working."
    return "No." if crc32(task.input.encode()) % failing == 0 else f"Done: {task.input}"


def new(task):
    return old(task, failing=20)


def unsteady(task):
    return "No." if random.random() < 0.1 else old(task)


def stopping(task):
    return f"{old(task)} STOP"
"""


def made_up_cases(count):
    chance = random.Random(count)
    cases = []
    for number in range(count):
        length = min(int(chance.lognormvariate(2.6, 0.9)) + 2, 600)
        case = {
            "id": f"case-{number}",
            "input": " ".join(chance.choices(WORDS, k=length)),
            "tags": chance.sample(WORDS[:10], chance.randint(1, 3)),
            "difficulty": chance.choice(["easy", "medium", "hard"]),
            "expect": {"contains": ["done"], "not_contains": [f"secret {number}"]},
        }
        if number % 4 == 0:
            case["context"] = {"order": f"A{number}"}
            case["expect"]["calls"] = [{"tool": "lookup_order", "args": {"id": f"A{number}"}}]
        if number % 10 == 0:
            case["expect"]["regex"] = [rf"(?i)done|ticket {number}\b"]
        cases.append(case)
    return cases


def suite_of(cases, **keys):
    expect = {"forbidden_calls": ["delete_account"]}
    return {
        "name": "scale",
        "agent": "agent.py:old",
        "tools": TOOLS,
        "expect": expect,
        **keys,
        "cases": cases,
    }


def write_document(path, data):
    if path.suffix == ".yaml":
        path.write_text(yaml.dump(data, Dumper=yaml.CSafeDumper, allow_unicode=True, sort_keys=False))
    elif path.suffix == ".jsonl":
        path.write_text("".join(json.dumps(row, ensure_ascii=False) + "\n" for row in data))
    else:
        path.write_text(json.dumps(data, ensure_ascii=False, indent=1))


def write_table(path, rows):
    grid = [list(rows[0]), *(list(row.values()) for row in rows)]
    if path.suffix == ".csv":
        with path.open("w", newline="") as file:
            csv.writer(file).writerows(grid)
    else:
        book = openpyxl.Workbook(write_only=True)
        sheet = book.create_sheet()
        for line in grid:
            sheet.append(line)
        book.save(path)
