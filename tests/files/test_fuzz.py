"""Labels, results, baselines, snapshots, spans, other tools' suites, tapes and MCP: damage gives clean errors."""

import io
import json
import os
import random
import zipfile
from contextlib import suppress

import openpyxl
import pytest

from seatrial.authoring.snapshots.capture import capture
from seatrial.core.errors import InputError, PlatformError
from seatrial.interop.result_import.importing import read_results
from seatrial.interop.suite_import.convert import ConvertOptions, import_suite
from seatrial.labels.files import read_labels, read_recorded
from seatrial.providers.recording import Recording
from seatrial.verdict.baseline_file import read_baseline
from seatrial.world.data.snapshot import read_snapshot, write_snapshot
from tests.data.shop import MOMENT, LiveShop
from tests.gateway.harness import Harness
from tests.otel.helper import Collector
from tests.suites.fuzzing import ROUNDS, fuzz, with_an_odd_value, with_damaged_bytes

ROWS = [
    {"case": "a", "repeat": 0, "label": 4.5, "score": 1, "passed": True, "tags": "x", "cost_usd": 0.5},
    {"case": "b", "repeat": 1, "label": 2, "score": 0, "passed": False, "tags": "y", "cost_usd": 2},
]
TABLE = [list(ROWS[0]), *(list(row.values()) for row in ROWS)]
ROW_READERS = {
    "labels": read_labels,
    "recorded": lambda path: read_recorded(path, {}),
    "results": lambda path: read_results(path, columns={}),
}
PEERS = {
    "promptfoo": {
        "prompts": ["Say {{word}}"],
        "defaultTest": {"assert": [{"type": "latency", "threshold": 5}], "vars": {"a": 1}},
        "tests": [{"vars": {"word": ["x", "y"]}, "assert": [{"type": "contains-any", "value": ["x"]}]}],
    },
    "inspect": [{"id": 1, "input": [{"role": "user", "content": "x"}], "choices": ["a", "b"], "target": "A"}],
    "pydantic": {
        "cases": [{"name": "a", "inputs": {"q": 1}, "expected_output": 2, "evaluators": ["EqualsExpected"]}],
        "evaluators": [{"Contains": {"value": "x"}}, {"MaxDuration": 2}, {"LLMJudge": "Is kind."}],
    },
    "deepeval": [{"input": "x", "expected_output": "y", "context": ["z"], "expected_tools": [{"name": "t"}]}],
}


def either_damage(data):
    def damage(random):
        is_whole = random.random() < 0.7
        return with_an_odd_value(data, random) if is_whole else with_damaged_bytes(json.dumps(data), random)

    return damage


@pytest.mark.parametrize("reader", ROW_READERS)
def test_rows(tmp_path, reader):
    table, listed = tmp_path / "r.csv", tmp_path / "r.json"
    text = "\n".join(";".join(map(str, row)) for row in TABLE)
    fuzz(table, lambda random: with_damaged_bytes(text, random), lambda: ROW_READERS[reader](table))
    fuzz(listed, either_damage(ROWS), lambda: ROW_READERS[reader](listed))


def test_workbooks(tmp_path):
    path, book = tmp_path / "r.xlsx", openpyxl.Workbook()
    for row in TABLE:
        book.active.append(row)
    book.save(path)
    with zipfile.ZipFile(path) as archive:
        parts = {name: archive.read(name) for name in archive.namelist() if "theme" not in name}

    def damage(random):
        chosen, packed = random.choice([*parts, None]), io.BytesIO()
        with zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED) as archive:
            for name, content in parts.items():
                content = bytes(with_damaged_bytes(content, random)) if name == chosen else content
                archive.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED)
        return packed.getvalue() if chosen else with_damaged_bytes(packed.getvalue(), random)

    fuzz(path, damage, lambda: read_labels(path))


@pytest.mark.parametrize("tool", PEERS)
def test_other_tools_suites(tmp_path, tool):
    path, out = tmp_path / "old.json", tmp_path / "suite.yaml"

    def convert():
        import_suite(path, out, ConvertOptions("openai:judge"))
        out.unlink()

    fuzz(path, either_damage(PEERS[tool]), convert)


def test_baselines(project):
    project.write("r.json", ROWS)
    project.seatrial("import", "results", "r.json", "--suite", "s", "--name", "v1", exit_code=0)
    project.seatrial("baseline", "export", "v1", exit_code=0)
    path = project.folder / "baseline.json"
    fuzz(path, either_damage(json.loads(path.read_text())), lambda: read_baseline(path))


def test_snapshots(tmp_path):
    path = tmp_path / "shop.json"
    write_snapshot(path, capture(LiveShop(shop=1, now=MOMENT)))
    whole = read_snapshot(path)
    damage = either_damage(json.loads(path.read_text()))
    for seed in range(ROUNDS):
        path.write_bytes(damage(random.Random(seed)))
        with suppress(InputError):
            assert read_snapshot(path).tables == whole.tables


def test_spans(tmp_path):
    collector, path = Collector(), tmp_path / "spans.jsonl"
    said = json.dumps([{"role": "assistant", "parts": [{"type": "text", "content": "Hi."}]}])
    chat = {"gen_ai.request.model": "m", "gen_ai.usage.input_tokens": 3, "gen_ai.output.messages": said}
    tool = {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": "t"}
    with (
        collector.span("root", {"seatrial.case": "c"}),
        collector.span("chat", chat),
        collector.span("t", tool),
    ):
        pass
    lines = collector.write(path).read_text().splitlines()
    data = {"resourceSpans": [each for line in lines for each in json.loads(line)["resourceSpans"]]}
    fuzz(path, either_damage(data), lambda: read_results(path, columns={}))


def test_tapes(tmp_path):
    reply = {"text": "Hi.", "requested": [{"id": "1", "name": "t", "args": {}}], "usage": {"input": 1}}
    take = {"digest": "d", "request": {}, "status": 200, "content_type": "a/b", "body": "{}", "reply": reply}
    recording, tape, damage = Recording(tmp_path, replay=True), tmp_path / "t.json", either_damage([take])
    played = 0
    for seed in range(ROUNDS):
        tape.write_bytes(damage(random.Random(seed)))
        with suppress(PlatformError):
            played += len([each.answer() for each in recording.load(tape)])
    assert 0 < played < ROUNDS


async def test_mcp_messages():
    meta = {"io.modelcontextprotocol/protocolVersion": "2026-07-28"}
    messages = [
        {"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": {"protocolVersion": "2025-03-26"}},
        {
            "jsonrpc": "2.0",
            "id": 2,
            "method": "tools/call",
            "params": {"name": "echo", "arguments": {"a": 1}},
        },
        {"jsonrpc": "2.0", "id": 3, "method": "tools/list", "params": {"_meta": meta}},
    ]
    statuses = set()
    async with Harness(os.environ) as harness:
        await harness.finish()
        harness.begin(step_limit=ROUNDS)  # A round makes at most one call.
        for seed in range(ROUNDS):
            chance = random.Random(seed)
            content = either_damage(chance.choice([*messages, messages]))(chance)
            statuses.add((await harness.post("/mcp", data=bytes(content))).status)
        trace = await harness.finish()
    assert (trace.ending, trace.detail) == ("completed", "")
    assert {200, 400} <= statuses <= {200, 202, 400, 404}


@pytest.mark.parametrize("suffix", [".json", ".jsonl", ".yaml"])
@pytest.mark.parametrize("read", [*ROW_READERS.values(), read_baseline, read_snapshot])
def test_deep_nesting_is_refused(tmp_path, read, suffix):
    path = tmp_path / f"deep{suffix}"
    path.write_text('{"case": ' + "[" * 100_000 + "]" * 100_000 + "}")
    with pytest.raises(InputError):
        read(path)
