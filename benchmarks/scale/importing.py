"""Bringing in other tools' results and suites."""

import json
import random
import zipfile

from inputs import made_up_cases, suite_of, write_document, write_table
from row import Row


def transcript(case):
    arguments = json.dumps({"id": case.get("context", {}).get("order", "")})
    call = {"id": "1", "type": "function", "function": {"name": "lookup_order", "arguments": arguments}}
    return [
        {"role": "user", "content": case["input"]},
        {"role": "assistant", "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "1", "content": "delivered"},
        {"role": "assistant", "content": f"Done: {case['input']}"},
    ]


def inspect_sample(case, row):
    return {
        "id": case["id"],
        "epoch": 1,
        "input": case["input"],
        "target": "done",
        "messages": transcript(case)[::3],
        "output": {"completion": row["output"]},
        "scores": {"includes": {"value": "C" if row["passed"] else "I"}},
    }


def promptfoo_test(case):
    checks = [{"type": "icontains", "value": "done"}, {"type": "not-contains", "value": case["id"]}]
    return {"description": case["id"], "vars": {"question": case["input"]}, "assert": checks}


def promptfoo_result(number, case, row):
    return {
        "testIdx": number,
        "promptIdx": 0,
        "provider": {"id": "echo"},
        "prompt": {"label": "{{question}}"},
        "testCase": promptfoo_test(case),
        "success": row["passed"],
        "response": {"output": row["output"]},
        "latencyMs": row["latency_ms"],
    }


def write_results(folder, cases):
    chance = random.Random(0)
    rows = [
        {
            "case": case["id"],
            "passed": chance.random() < 0.9,
            "output": f"Done: {case['input']}",
            "cost_usd": round(chance.random() / 50, 5),
            "latency_ms": chance.randint(200, 9000),
        }
        for case in cases
    ]
    write_table(folder / "rows.csv", rows)
    write_table(folder / "rows.xlsx", rows)
    write_document(folder / "rows.jsonl", rows)
    write_document(
        folder / "chats.jsonl", [{"case": case["id"], "messages": transcript(case)} for case in cases]
    )
    results = list(map(promptfoo_result, range(len(cases)), cases, rows))
    write_document(folder / "promptfoo.json", {"results": {"results": results}})
    header = {"status": "success", "eval": {"scorers": [{"name": "includes"}]}}
    samples = list(map(inspect_sample, cases, rows))
    write_document(folder / "inspect.json", header | {"samples": samples})
    with zipfile.ZipFile(folder / "inspect.eval", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("header.json", json.dumps(header))
        for sample in samples:
            archive.writestr(f"samples/{sample['id']}_epoch_1.json", json.dumps(sample))


def write_suites(folder, cases):
    config = {"prompts": ["Answer this: {{question}}"], "tests": list(map(promptfoo_test, cases))}
    write_document(folder / "promptfooconfig.yaml", config)
    samples = [{"id": case["id"], "input": case["input"], "target": "done"} for case in cases]
    write_document(folder / "samples.jsonl", samples)
    named = [{"name": case["id"], "inputs": case["input"], "expected_output": "done"} for case in cases]
    write_document(folder / "pydantic.yaml", {"cases": named, "evaluators": ["EqualsExpected"]})
    goldens = [{"input": case["input"], "expected_output": "done"} for case in cases]
    write_document(folder / "goldens.json", goldens)


def write(folder, count):
    cases = made_up_cases(count)
    write_document(folder / "suite.yaml", suite_of(cases))
    write_results(folder, cases)
    write_suites(folder, cases)


RESULTS = ("rows.csv", "rows.xlsx", "rows.jsonl", "inspect.eval", "inspect.json", "promptfoo.json")
SUITES = ("promptfooconfig.yaml", "samples.jsonl", "pydantic.yaml", "goldens.json")
ROWS = [
    *(Row(f"seatrial import suite {file} --out {at}.yaml") for at, file in enumerate(SUITES)),
    *(Row(f"seatrial import results {file} --suite other") for file in RESULTS),
    Row("seatrial import results chats.jsonl --suite suite.yaml --name chats"),
    Row("seatrial export results chats --out chats.parquet"),
    Row("seatrial import results chats.parquet --suite other"),
    Row("seatrial export otel chats --out spans.jsonl --content"),
    Row("seatrial import results spans.jsonl --suite suite.yaml"),
]
