import json
from contextlib import suppress

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from seatrial.core.errors import InputError
from seatrial.interop.result_import.importing import ImportOptions, import_results, read_results
from seatrial.store.store import open_store
from tests.conversations.helper import statuses, trials_of
from tests.gateway.provider import Say, ScriptedProvider
from tests.otel.helper import Collector

CASE = {
    "id": "refund",
    "input": "Refund A1.",
    "turns": [
        {
            "expect": {
                "calls": [{"tool": "lookup", "args": {"id": "A1"}}],
                "extra_calls": False,
                "equals": "Sure?",
            }
        },
        {"user": "Yes.", "expect": {"forbidden_calls": ["refund"]}},
    ],
}
SCORES = {"turn 1: equals": "passed", "turn 1: calls": "passed", "turn 2: forbidden_calls[refund]": "failed"}


async def imported(project, path, **options):
    suite = project.write("suite.yaml", {"name": "s", "cases": [CASE]})
    with open_store() as store:
        run, _ = await import_results(store, path, ImportOptions(str(suite), **options))
    return trials_of(run.id)


async def pydantic_spans(path, monkeypatch, **instrumentation):
    from pydantic_ai import Agent, InstrumentationSettings

    def lookup(id: str):
        return {"total": 5}

    def refund():
        return "done"

    collector, history = Collector(), None
    script = [Say(calls=[("lookup", {"id": "A1"})]), "Sure?", Say(calls=[("refund", {})]), "Refunded."]
    with ScriptedProvider(script) as provider:
        for name, value in provider.environ.items():
            monkeypatch.setenv(name, value)
        agent = Agent("openai-chat:gpt-4o", tools=[lookup, refund])
        agent.instrument = InstrumentationSettings(tracer_provider=collector.provider, **instrumentation)
        for message in ("Refund A1.", "Yes."):
            with collector.span("request", {"app.ticket": "refund"}):
                history = (await agent.run(message, message_history=history)).all_messages()
    return collector.write(path)


@pytest.mark.filterwarnings("ignore:.*version")
@pytest.mark.parametrize("instrumentation", [{}, {"version": 2}])
async def test_spans_that_pydantic_ai_wrote(project, monkeypatch, instrumentation):
    path = await pydantic_spans(project.folder / "spans.json", monkeypatch, **instrumentation)
    [trial] = await imported(project, path, columns={"case": "app.ticket"})
    assert statuses(trial) == SCORES
    trace = trial.trace
    assert [(call.name, call.result) for call in trace.tool_calls] == [
        ("lookup", {"total": 5}),
        ("refund", "done"),
    ]
    assert [turn.user for turn in trace.conversation.turns] == ["Refund A1.", "Yes."]
    assert (trace.output, trace.input_tokens, trace.cost_usd) == ("Refunded.", 400, pytest.approx(0.0014))
    with pytest.raises(InputError, match="--column case=NAME"):
        await imported(project, path)


async def test_spans_without_content_pass_nothing(project, monkeypatch):
    path = await pydantic_spans(project.folder / "spans.json", monkeypatch, include_content=False)
    with pytest.raises(InputError, match="has no content"):
        await imported(project, path, columns={"case": "app.ticket"})


def call(name, arguments):
    return {
        "role": "assistant",
        "tool_calls": [{"id": name, "function": {"name": name, "arguments": arguments}}],
    }


MESSAGES = [
    {"role": "user", "content": "Refund A1."},
    call("lookup", '{"id": "A1"}'),
    {"role": "tool", "tool_call_id": "lookup", "content": "5"},
    {"role": "assistant", "content": "Sure?"},
    {"role": "user", "content": "Yes."},
    call("refund", "{}"),
    {"role": "tool", "tool_call_id": "refund", "content": "done"},
    {"role": "assistant", "content": "Refunded."},
]


def flattened(prefix, value):
    if isinstance(value, str):
        return {prefix.replace(".function.", "."): value}
    entries = value.items() if isinstance(value, dict) else enumerate(value)
    return {name: text for key, each in entries for name, text in flattened(f"{prefix}.{key}", each).items()}


def numbered(span, heard, said):
    span.set_attributes(flattened("gen_ai.prompt", heard) | flattened("gen_ai.completion", [said]))


def content_events(span, heard, said):
    span.add_event("gen_ai.content.prompt", {"gen_ai.prompt": json.dumps(heard)})
    span.add_event("gen_ai.content.completion", {"gen_ai.completion": json.dumps([said])})


def message_events(span, heard, said):
    for message in heard:
        span.add_event(f"gen_ai.{message['role']}.message", {"gen_ai.event.content": json.dumps(message)})
    span.add_event("gen_ai.choice", {"message": json.dumps(said)})


def old_spans(path, record):
    collector = Collector()
    old = {"gen_ai.system": "openai", "gen_ai.request.model": "m"}
    old |= {"gen_ai.usage.prompt_tokens": 10, "gen_ai.usage.completion_tokens": 1}
    with collector.span("session", {"seatrial.case": "refund"}):
        for at in (1, 3, 5, 7):
            with collector.span("framework.chat", old) as outer, collector.span("sdk.chat", old) as inner:
                record(outer, MESSAGES[:at], MESSAGES[at])
                record(inner, MESSAGES[:at], MESSAGES[at])
    return collector.write(path)


@pytest.mark.parametrize("record", [numbered, content_events, message_events])
async def test_older_names_with_each_call_counted_once(project, record):
    path = old_spans(project.folder / "spans.jsonl", record)
    path.write_text(path.read_text() * 2)
    [trial] = await imported(project, path)
    assert statuses(trial) == SCORES
    assert (trial.trace.input_tokens, trial.trace.output_tokens, trial.trace.cost_usd) == (40, 4, None)


async def test_a_transcript_is_checked_by_turn_too(project):
    [trial] = await imported(project, project.write("rows.jsonl", {"case": "refund", "messages": MESSAGES}))
    assert statuses(trial) == SCORES


async def test_spans_that_stop_short_are_missing_evidence(project):
    path = old_spans(project.folder / "spans.jsonl", numbered)
    lines = path.read_text().splitlines()
    path.write_text("\n".join([*lines[:2], lines[-1]]))
    [trial] = await imported(project, path)
    assert set(statuses(trial).values()) == {"errored"}


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda text: text[:-40], r"spans.jsonl:9: This is not OTLP JSON"),
        (lambda text: text + '{"case": "a"}', "no `resourceSpans`"),
        (lambda text: text.replace("gen_ai.", "llm."), r"need gen_ai\.\* attributes"),
        (lambda text: text.replace('Refunded.\\"}]', "Ref"), "cut short"),
    ],
)
def test_a_spoilt_file_is_refused(tmp_path, spoil, message):
    path = old_spans(tmp_path / "spans.jsonl", content_events)
    path.write_text(spoil(path.read_text()))
    with pytest.raises(InputError, match=message):
        read_results(path, columns={})


KEYS = st.sampled_from(
    ["role", "parts", "type", "content", "name", "id", "tool_calls", "function", "message"]
)
WORDS = st.sampled_from(["user", "tool", "text", "tool_call", "tool_call_response", "tool_use", ""])
DATA = st.recursive(
    WORDS | st.integers() | st.none(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner),
)
NAMES = st.sampled_from(
    ["input.messages", "output.messages", "completion", "tool.name", "tool.call.arguments"]
)


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow])
@given(st.lists(st.dictionaries(NAMES, st.lists(st.dictionaries(KEYS, DATA), max_size=2)), max_size=2))
def test_any_content_is_read_or_refused(tmp_path, spans):
    collector = Collector()
    with collector.span("root", {"seatrial.case": "c", "gen_ai.request.model": "m"}) as root:
        root.set_attributes(
            {f"gen_ai.{name}": json.dumps(value) for each in spans for name, value in each.items()}
        )
    with suppress(InputError):
        [trial] = read_results(collector.write(tmp_path / "spans.jsonl"), columns={}).trials
        assert trial.trace.output is not None or trial.trace.ending != "completed"


def test_a_time_that_no_clock_could_give_is_refused(project):
    model = {"key": "gen_ai.request.model", "value": {"stringValue": "m"}}
    span = {"traceId": "1", "spanId": "2", "startTimeUnixNano": 0, "endTimeUnixNano": 10**400}
    request = {"resourceSpans": [{"scopeSpans": [{"spans": [span | {"attributes": [model]}]}]}]}
    with pytest.raises(InputError, match=r"spans.jsonl:1: .*endTimeUnixNano"):
        read_results(project.write("spans.jsonl", request), columns={})


def test_an_openinference_agent_needs_no_model_span(tmp_path):
    collector, kind = Collector(), "openinference.span.kind"
    agent = {"seatrial.case": "c", kind: "AGENT", "input.value": "Tidy up", "output.value": "Done"}
    tool = {
        kind: "TOOL",
        "tool.name": "get_checks",
        "input.value": '{"branch": "main"}',
        "output.value": "ok",
    }
    with collector.span("agent", agent), collector.span("get_checks", tool):
        pass
    (trial,) = read_results(collector.write(tmp_path / "spans.jsonl"), columns={}).trials
    assert trial.trace.output == "Done"
    assert [(each.name, each.args) for each in trial.trace.tool_calls] == [("get_checks", {"branch": "main"})]
