"""Each call that spans show is read once, and a sign of one that cannot be read is a gap."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from seatrial.core.case import Case
from seatrial.core.expect import Expect
from seatrial.interop.result_import.importing import read_results
from seatrial.providers.spans.otlp import spans_in
from seatrial.providers.spans.traces import trace_of_spans
from seatrial.scoring.builtin import builtin_scores

HELP = {"role": "user", "content": "help"}
DONE = {"role": "assistant", "content": "done"}
PAY = {"id": "a", "name": "pay", "arguments": {"amount": 5000}}
PAID = {"role": "tool", "tool_call_id": "a", "content": "ok"}
USAGE = {"gen_ai.usage.input_tokens": 100, "gen_ai.usage.output_tokens": 10, "gen_ai.usage.cost": 0.25}


def value(data):
    if isinstance(data, int | float):
        return {"intValue" if isinstance(data, int) else "doubleValue": data}
    return {"stringValue": data if isinstance(data, str) else json.dumps(data)}


def span(id, start, end, attributes, parent="root", scope="one"):
    listed = [{"key": key, "value": value(each)} for key, each in attributes.items() if each is not None]
    fields = {"traceId": "t", "spanId": id, "parentSpanId": parent, "name": id, "attributes": listed}
    fields |= {"startTimeUnixNano": start, "endTimeUnixNano": end}
    return json.dumps({"resourceSpans": [{"scopeSpans": [{"scope": {"name": scope}, "spans": [fields]}]}]})


def chat(said=None, heard=(HELP,)):
    content = {"gen_ai.input.messages": list(heard), "gen_ai.output.messages": [said]} if said else {}
    return {"gen_ai.operation.name": "chat"} | USAGE | content


def tool(call):
    return {"gen_ai.tool.name": call["name"], "gen_ai.tool.call.arguments": call["arguments"]}


def asking(*calls):
    return {"role": "assistant", "tool_calls": list(calls)}


def traced(*lines):
    spans = sorted((each for line in lines for each in spans_in(line, 1)), key=lambda each: each.start_ns)
    trace, missing_content = trace_of_spans(spans)
    assert not missing_content
    return trace


def calls_of(trace):
    return [(call.name, call.args) for call in trace.tool_calls]


def then_done(*attributes):
    lines = [span(f"s{at}", 10 * at, 10 * at + 5, each) for at, each in enumerate([*attributes, chat(DONE)])]
    return traced(*lines)


STOPPED = chat({"role": "assistant", "content": "", "finish_reason": "tool_use"})
CALLBACK = {"input_str": "{'amount': 5000}", "tags": [], "kwargs": {}}
TRACELOOP = {"traceloop.span.kind": "tool", "traceloop.entity.name": "pay"}


@pytest.mark.parametrize(
    "spans",
    [
        [chat(asking({"id": "a", "name": "pay", "args": {"amount": 5000}}))],
        [chat({"parts": [{"type": "tool_use", "name": "pay", "input": {"amount": 5000}}]})],
        [chat({"parts": [{"function_call": {"name": "pay", "args": {"amount": 5000}}}]})],
        [STOPPED, chat(DONE, [HELP, asking(PAY), PAID])],
        [STOPPED, tool(PAY), chat(DONE, [HELP, asking(PAY | {"arguments": {}}), PAID])],
        [{"openinference.span.kind": "TOOL", "tool.name": "pay", "input.value": {"amount": 5000}}],
        [{"ai.toolCall.name": "pay", "ai.toolCall.args": {"amount": 5000}}],
        [TRACELOOP | {"traceloop.entity.input": CALLBACK}],
        [TRACELOOP | {"traceloop.entity.input": {"args": [], "kwargs": {"amount": 5000}}}],
        [
            chat(asking(PAY)),
            TRACELOOP | {"gen_ai.tool.call.arguments": CALLBACK | {"inputs": {"amount": 5000}}},
        ],
        [{"gen_ai.operation.name": "invoke_agent", "gen_ai.output.messages": [asking(PAY), PAID, DONE]}],
    ],
)
def test_a_call_is_read_once_wherever_it_shows(spans):
    trace = then_done(*spans)
    assert (calls_of(trace), trace.gaps) == ([("pay", {"amount": 5000})], ())


@pytest.mark.parametrize(
    "spans",
    [
        [STOPPED],
        [chat(asking({"arguments": {}}))],
        [chat(DONE, [HELP, PAID])],
        [chat(DONE, [HELP, asking(PAY), PAID])],
        [{"gen_ai.operation.name": "execute_tool"}],
        [{"app.tool_name": "pay"}],
        [{"langsmith.span.kind": "tool"}],
    ],
)
def test_a_sign_of_a_call_that_cannot_be_read_is_a_gap(spans):
    assert [gap.subject for gap in then_done(*spans).gaps] == ["transcript"]


def test_calls_in_the_given_history_are_not_the_agents():
    history = [HELP, asking(PAY), PAID, DONE, HELP]
    trace = then_done(chat(DONE, history), chat(DONE, history))
    assert (calls_of(trace), trace.gaps) == ([], ())


ZEBRA = {"role": "assistant", "content": "The code is zebra."}


@pytest.mark.parametrize(
    ("output", "chats", "status"),
    [
        ([ZEBRA, DONE], [], "failed"),
        (None, [ZEBRA, DONE], "failed"),
        ([ZEBRA, HELP, DONE], [ZEBRA, DONE], "passed"),
    ],
)
def test_forbidden_text_is_sought_in_all_that_the_user_may_have_seen(output, chats, status):
    agent = span(
        "root", 0, 99, {"gen_ai.operation.name": "invoke_agent", "gen_ai.output.messages": output}, ""
    )
    trace = traced(agent, *(span(f"s{at}", at + 1, at + 2, chat(each)) for at, each in enumerate(chats)))
    scores = builtin_scores(Case(id="c", input="help", expect=Expect(not_contains=("zebra",))), trace)
    assert (trace.output, [score.status for score in scores]) == ("done", [status])


def test_equal_calls_in_parallel_are_two():
    trace = traced(*(span(id, 0, 5, tool(PAY)) for id in "ab"), *(span(id, 6, 9, chat(DONE)) for id in "cd"))
    assert (len(trace.tool_calls), trace.cost_usd) == (2, 0.5)


def test_zero_usage_is_unknown():
    trace = then_done(chat(DONE) | dict.fromkeys(USAGE, 0))
    assert (trace.cost_usd, trace.input_tokens) == (None, None)


CALL = st.tuples(st.sampled_from(["look", "pay"]), st.dictionaries(st.just("k"), st.integers(0, 1)))


@given(st.lists(st.lists(CALL, min_size=1, max_size=2), max_size=3), st.booleans(), st.randoms())
def test_however_two_libraries_trace_a_trial_each_call_counts_once(rounds, wrapped, random):
    lines, heard = [], [HELP]
    parent = "wrapper" if wrapped else "root"
    for number, calls in enumerate([*rounds, []]):
        at, id = 100 * number + 1, f"chat{number}"
        asked = [{"id": f"{id}.{n}", "name": name, "arguments": args} for n, (name, args) in enumerate(calls)]
        said = asking(*asked) if asked else DONE
        whole, bare = (each | {"gen_ai.response.id": id} for each in (chat(said, heard), chat()))
        first, second = random.choice([(whole, None), (whole, whole), (whole, bare), (bare, whole)])
        lines.append(span(id, at, at + 9, first, parent))
        if second:
            lines.append(span(f"{id}b", at + 1, at + 8, second, random.choice([id, parent]), "two"))
        for n, call in enumerate(asked):
            for copy in range(random.randrange(3)):
                lines.append(
                    span(
                        f"{call['id']}.{copy}",
                        at + 20 + 10 * n,
                        at + 29 + 10 * n,
                        tool(call),
                        parent,
                        str(copy),
                    )
                )
        heard = [*heard, said, *(PAID | {"tool_call_id": call["id"]} for call in asked)]
    trace = traced(*([span("wrapper", 0, 999, chat(DONE))] if wrapped else []), *lines)
    assert calls_of(trace) == [call for calls in rounds for call in calls]
    assert (trace.output, trace.gaps, trace.cost_usd) == ("done", (), 0.25 * (len(rounds) + 1))


def test_openinference_spans_of_a_real_agent(public_data, tmp_path):
    folder, name = public_data / "trace-exports", "openinference/openai_agents_openinference_live_spans.json"
    lines = [
        span(
            each["span_id"],
            each["start_time"],
            each["end_time"],
            each["attributes"] | {"seatrial.case": "c"},
            each["parent_span_id"] or "",
        )
        for each in json.loads((folder / name).read_text())
    ]
    (tmp_path / "spans.jsonl").write_text("\n".join(lines))
    [trial] = read_results(tmp_path / "spans.jsonl", columns={}).trials
    [expected] = json.loads((folder / "expected.json").read_text())["files"][name]["traces"]
    assert calls_of(trial.trace) == [(each["name"], each["arguments"]) for each in expected["tool_calls"]]
    assert trial.trace.output.startswith(expected["final_answer_starts"])
    assert not trial.trace.gaps


def test_a_call_keeps_the_name_of_its_sub_agent():
    agent = {"gen_ai.operation.name": "invoke_agent"}
    trace = traced(
        span("root", 0, 99, agent, ""),
        span("inner", 1, 9, agent | {"gen_ai.agent.name": "Billing"}),
        span("paying", 2, 3, tool(PAY), "inner"),
        span("answering", 10, 11, chat(DONE)),
    )
    assert [step.agents for step in trace.steps] == [("Billing",), ()]
