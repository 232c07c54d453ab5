import json

import pytest
from opentelemetry.semconv._incubating.attributes import gen_ai_attributes

from tests.conversations.helper import run, trials_of
from tests.gateway.provider import Say, ScriptedProvider, error
from tests.otel.helper import attributes, parsed

STANDARD_NAMES = {name for name in vars(gen_ai_attributes).values() if isinstance(name, str)}
EXPECT = {"calls": [{"tool": "refund", "args": {"id": "PRIVATE"}}], "not_contains": ["PRIVATE answer"]}
SUITE = {
    "name": "spans",
    "agent": {"model": "anthropic:m", "system": "PRIVATE prompt"},
    "prices": {"m": {"input": 1000, "output": 0}},
    "tools": {"refund": {"returns": {"note": "PRIVATE"}}},
    "cases": [
        {"id": "a", "input": "PRIVATE", "expect": EXPECT},
        {
            "id": "b",
            "input": "PRIVATE",
            "turns": [{"user": "bye", "expect": {"calls": [], "equals": "Bye."}}],
            "expect": EXPECT,
        },
        {"id": "c", "input": "break", "expect": {"contains": ["PRIVATE"]}},
    ],
}


def model(request):
    last = str(request["messages"][-1])
    if "break" in last:
        return error(400, message="PRIVATE error")
    if "bye" in last:
        return "Bye."
    return "PRIVATE answer" if "tool_result" in last else Say(calls=[("refund", {"id": "PRIVATE"})])


def test_a_run_goes_out_as_spans_and_comes_back_with_the_same_scores(project):
    project.write("suite.yaml", SUITE)
    with ScriptedProvider(model) as provider:
        _, trials = run(project, "--name", "v1", env=provider.environ, exit_code=1)
    project.seatrial("export", "otel", "v1", "--out", "bare.jsonl", exit_code=0)
    project.seatrial("export", "otel", "v1", "--out", "full.jsonl", "--content", exit_code=0)
    assert "PRIVATE" not in (project.folder / "bare.jsonl").read_text()

    traces = [parsed(line) for line in (project.folder / "full.jsonl").read_text().splitlines()]
    one, talk, broken = sorted(traces, key=lambda spans: attributes(spans[0])["seatrial.case"])
    assert [span.name for span in one] == ["invoke_agent spans", "chat m", "execute_tool refund", "chat m"]
    assert [span.name for span in talk].count("invoke_agent spans") == 2
    assert {span.parent_span_id for span in one[1:]} == {one[0].span_id}
    assert (len(one[0].trace_id), len(one[0].span_id), broken[0].status.code) == (16, 8, 2)
    assert attributes(one[1])["gen_ai.usage.input_tokens"] == 100
    assert (
        json.loads(attributes(one[3])["gen_ai.input.messages"])[-1]["parts"][0]["type"]
        == "tool_call_response"
    )
    assert [attributes(event)["gen_ai.evaluation.score.label"] for event in one[0].events] == [
        "passed",
        "failed",
    ]
    used = {
        name
        for spans in traces
        for span in spans
        for each in (span, *span.events)
        for name in attributes(each)
    }
    assert {name for name in used if name.startswith("gen_ai.")} <= STANDARD_NAMES

    project.seatrial(
        "import", "results", "full.jsonl", "--suite", "suite.yaml", "--name", "back", exit_code=0
    )
    project.seatrial("import", "results", "bare.jsonl", "--suite", "plain", "--name", "bare", exit_code=0)
    for then, back, bare in zip(trials, trials_of("back"), trials_of("bare"), strict=True):
        assert back.scores == then.scores
        assert (bare.result.status, bare.result.cost_usd) == (then.result.status, then.result.cost_usd)
        assert bare.result.latency_ms == pytest.approx(then.result.latency_ms)
    assert (
        "has no content"
        in project.seatrial("import", "results", "bare.jsonl", "--suite", "suite.yaml", exit_code=2).stderr
    )
    assert "left alone" in project.seatrial("export", "otel", "v1", "--out", "suite.yaml", exit_code=2).stderr
