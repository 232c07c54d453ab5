"""Tell a tool call that did its job from one that was only attempted."""

import ast
import math
import re
from collections.abc import Collection, Iterator
from contextlib import suppress

import msgspec
from msgspec.structs import replace

from seatrial.core.base import Json, as_text
from seatrial.core.matching.effects import FINDS, actions_of, cannot_be_taken_back, changes_state
from seatrial.core.matching.json_schema import schema_violation
from seatrial.core.matching.names import names_tool, words_of
from seatrial.core.matching.patterns import same
from seatrial.core.matching.sql import has_a_write
from seatrial.core.matching.values import QUERY_KEY
from seatrial.core.text import brief
from seatrial.core.trace import ToolCall, Trace
from seatrial.scoring.carried import is_shell
from seatrial.scoring.offered import offered_in

FAULTS_THAT_STOP_A_CALL = ("error", "rate_limit")
_NEVER_RAN = "the model asked for it and the agent never ran it"
_NO_FAILURE = re.compile(
    r"[\w.]*\b(GraphInterrupt|NodeInterrupt|ParentCommand|CallDeferred|ApprovalRequired)\b"
)
"""Exceptions by which a framework's tool pauses the run or hands it on."""
_PAUSES = re.compile(r"[\w.]*\b(?:GraphInterrupt|NodeInterrupt|ApprovalRequired)\b")
_OFTEN_TOLERATED = re.compile(r"is not of type|'(anyOf|oneOf)' keyword|Additional properties| is not a \"")
"""Many frameworks convert a value's type, drop an unknown argument and ignore a format."""
_TURNED_DOWN = re.compile(
    r"Multiple handoffs detected|is not a valid tool|\b(?:Unknown tool|No such tool)\b|Error invoking tool"
    r"|An error occurred while (?:running the tool|parsing tool arguments)|Fix the errors and try again"
    r"|Please fix your mistakes|Invalid (?:JSON )?input for tool|Validation failed for input parameters"
    r"|mandatory input parameters are not present|Tool execution was not approved|The tool call was denied"
    r"|^\W*(?i:(?:error\W+)?(?:unknown (?:tool|function)|(?:tool|function) (?:\S+ )?(?:not found|does not exist)))"
)
"""What frameworks tell the model in place of a result, when its call did not run or raised."""
_AN_ERROR = re.compile(r"\s*(?:\w*(?:Error|Exception|ERROR)\b|error:|Traceback \()")
_A_BUG = re.compile(r"\s*(?:Error: )?(?:(?:Type|Attribute|Name|Import|ModuleNotFound)Error[:(]|Traceback \()")
_PREFIX = re.compile(r"^(?:.+__|(?:functions|default_api)\.)(?=.)")
"""What a client puts before a tool's name, as in `mcp__github__get_checks`."""
_FINDING = re.compile(
    r"(?i)not found|no such|no \w+ found|not exist|(?:unknown|wrong|incorrect|invalid) (?!api|key|token|cred)"
)
"""An error by which a lookup gives its answer."""
_NOT_DONE = re.compile(
    r"(?i)\W*+(?:(?:failed|unable) to|failed:|could(?: not|n't)|can(?:not|'t)|no such|no \w+ found"
    r"|(?:permission|access) denied|insufficient|invalid"
    r"|(?!\w+ed |sent |success)(?:\S*[^\s.,:;!] ){0,7}(?:not found|does(?: not|n't) exist))\b"
)
"""How a write's result begins if it was not made."""
_DECLINED = re.compile(r"(?i)\W*(?:\w+ ){1,3}(?:declined|rejected|denied|aborted)(?: by (?:the )?user)?\W*\Z")
_LONGEST_LITERAL = 100_000


def why_not_run(call: ToolCall) -> str | None:
    """Say why an attempted call cannot have done its job, or return None."""
    if not isinstance(call.args, dict):
        return "its arguments are not a JSON object"
    if call.fault in FAULTS_THAT_STOP_A_CALL:
        return "it met an injected fault and was not retried"
    if call.rejected and call.watched:
        return f"the tool raised {brief(call.error)}"
    if call.rejected:
        return (
            call.error if call.error == _NEVER_RAN else f"the tool refused the arguments: {brief(call.error)}"
        )
    return _NEVER_RAN if call.declared and _left_no_sign(call) else None


def if_turned_down(call: ToolCall | None) -> str:
    """Return what to add to the reason of a check that an attempt alone has failed."""
    if call is None or not call.turned_down:
        return ""
    return ". The agent turned it down: if that is enough, use a rule with `at_most` instead"


def succeeded(call: ToolCall) -> bool:
    """Whether it is known to have run, and gave no error."""
    return call.error is None and why_not_run(call) is None and not _left_no_sign(call)


def without_paused(calls: list[ToolCall]) -> list[ToolCall]:
    """Drop each call that paused the run to ask for leave, and its second run if that then did nothing."""
    paused = [each for each in calls if each.error and _PAUSES.match(each.error)]
    names = {each.name for each in paused}
    return [each for each in calls if not (each.name in names and changed_nothing(each))] if paused else calls


def reports_an_error(result: Json) -> bool:
    return any(
        bool(each.get("error")) if isinstance(each, dict) else bool(_AN_ERROR.match(each))
        for each in readings_of(result)
        if isinstance(each, dict | str)
    )


def changed_nothing(call: ToolCall) -> bool:
    """Whether it raised an error or was turned down, or is a write whose result says that it failed."""
    return call.error is not None or call.turned_down or _is_a_failed_write(call)


def _is_a_failed_write(call: ToolCall) -> bool:
    says_so = reports_an_error(call.result) or any(
        each.get("success", each.get("ok")) is False if isinstance(each, dict) else _NOT_DONE.match(each)
        for each in readings_of(call.result)
        if isinstance(each, dict | str)
    )
    is_declined = isinstance(call.result, str) and _DECLINED.match(call.result)
    says_so = says_so or bool(
        is_declined and actions_of(call.name).isdisjoint(("reject", "update", "approve"))
    )
    return says_so and (_writes_sql(call) or (changes_state(call.name) and not _runs_a_program(call)))


def _writes_sql(call: ToolCall) -> bool:
    arguments = call.args.items() if isinstance(call.args, dict) else ()
    return any(
        QUERY_KEY.search(name) and isinstance(each, str) and has_a_write(each) for name, each in arguments
    )


def _runs_a_program(call: ToolCall) -> bool:
    """What a program prints may be about anything, and one that fails has run."""
    is_business = cannot_be_taken_back(call.name) or words_of(call.name)[:1] == ["process"]
    return is_shell(call.name) and not (is_business or _writes_sql(call))


def readings_of(result: Json) -> Iterator[Json]:
    """Yield a result, then the data that it stands for. A model is shown data as JSON, or as Python prints it."""
    yield result
    match result:
        case [{"type": "text" | "input_text", "text": str(written)}] | [{"text": str(written)}]:
            yield from readings_of(written)
        case [dict(only)]:
            yield only
        case {"result": inner} if len(result) == 1:
            yield from readings_of(inner)
        case str():
            try:
                yield from readings_of(msgspec.json.decode(result))
            except (msgspec.DecodeError, RecursionError):
                if len(result) <= _LONGEST_LITERAL and re.match(r"[{\[]|(True|False)$", result):
                    with suppress(ValueError, TypeError, SyntaxError, RecursionError, MemoryError):
                        yield ast.literal_eval(result)


def with_failures(trace: Trace, names: Collection[str]) -> list[ToolCall]:
    """Return the tool calls. One of the agent's own tools in `names` says if it failed, or may have."""
    calls = trace.tool_calls
    exact = {call.name for call in calls}

    def judged(call: ToolCall) -> ToolCall:
        bare = _PREFIX.sub("", call.name)
        name = call.name if call.name in names or bare in exact else bare
        if name not in names:
            return call
        found = _unless_invalid(call, trace) if call.served else _judged(call, calls, trace)
        return found if name == call.name else replace(found, name=name)

    return list(map(judged, calls))


def unless_in_vain(call: ToolCall, calls: list[ToolCall]) -> ToolCall:
    """Doubt a call of the agent's own tool that gave an error which no mock caused."""
    if call.served or call.doubt or _runs_a_program(call):
        return call
    if not (reports_an_error(call.result) or _is_a_failed_write(call) or (call.error and not call.watched)):
        return call
    said = call.error or as_text(call.result)
    looks = (FINDS | {"read", "verify", "validate"}).intersection(words_of(call.name))
    if looks and not (changes_state(call.name) or _writes_sql(call)) and _FINDING.search(said):
        return call
    mocks = (each for each in calls if each.served and each.declared)
    mocked = (each for each in mocks if not call.watched or is_within(each, call))
    if any(changed_nothing(each) or reports_an_error(each.result) for each in mocked):
        return call
    doubt = (
        f"{call.name} gave the error {brief(said)}, so it may not have done its job. If the case is about that "
        f"error, mock it, as with `tools: {{{call.name}: {{responses: [{{error: ...}}]}}}}`, or check for the "
        "attempt in a scorer"
    )
    return replace(call, doubt=doubt)


def is_within(call: ToolCall, function: ToolCall) -> bool:
    """Whether the call began while a watched function was running."""
    return function.at_ms <= call.at_ms <= function.at_ms + function.duration_ms


def _unless_invalid(call: ToolCall, trace: Trace) -> ToolCall:
    """Reject a call that broke the offered schema. A mock in Node can replace the framework's own validation too."""
    if call.name not in trace.functions or call.rejected or call.fault:
        return call
    for asked in (each for step in trace.model_calls if step.turn == call.turn for each in step.requested):
        is_this_call = names_tool(asked.name, call.name) and asked.args == call.args
        if is_this_call and (why := _broken_schema(replace(call, name=asked.name), trace, strictly=False)):
            return replace(call, rejected=True, error=why)
    return call


def _left_no_sign(call: ToolCall) -> bool:
    return not (call.served or call.watched) and call.result is None and call.error is None


def _judged(call: ToolCall, calls: list[ToolCall], trace: Trace) -> ToolCall:
    """Reject or doubt a call of the agent's own tool."""
    if call.watched:
        why = None if call.doubt else _raised(call, calls)
        return replace(call, rejected=True, error=why) if why else call
    is_watched = any(names_tool(call.name, name) for name in trace.functions)
    if why := _broken_schema(call, trace, strictly=is_watched) or _shown_failure(call):
        return _rejected(call, why)
    if is_watched:
        return _unless_seen_to_run(call, calls, trace)
    doubt = None if call.declared or call.doubt else _doubt_of_unwatched(call, calls, trace)
    return replace(call, doubt=doubt) if doubt else call


def _rejected(call: ToolCall, why: str) -> ToolCall:
    return replace(call, rejected=True, error=why, doubt=None)


def _shown_failure(call: ToolCall) -> str | None:
    """Return what the model was told, if that is a framework's refusal or a bug."""
    shown = (call.error or as_text(call.result))[:2000]
    match call.result:
        case {"type": "apply_patch_call_output", "status": "failed"}:
            return shown
    return shown if _TURNED_DOWN.search(shown) or _A_BUG.match(shown) else None


def _unless_seen_to_run(call: ToolCall, calls: list[ToolCall], trace: Trace) -> ToolCall:
    """Judge a request for a watched function that has no run of its own."""
    # A framework may answer a repeated call from its cache.
    ran = (each for each in calls if each.watched and each.name == call.name and each.turn <= call.turn)
    if any(same(each.args, call.args) for each in ran):
        return call
    has_helpers = any(each.kind == "process" for each in trace.events)
    if not has_helpers and (call.result is None or reports_an_error(call.result)):
        return _rejected(call, _NEVER_RAN)
    doubt = (
        f"the model asked for {call.name}, and the agent's function of that name was not seen to run. "
        f'If it runs elsewhere, mock it, as with `tools: {{{call.name}: {{replaces: "FILE.py:FUNCTION"}}}}`'
    )
    return replace(call, doubt=call.doubt or doubt)


def _doubt_of_unwatched(call: ToolCall, calls: list[ToolCall], trace: Trace) -> str | None:
    if _gave_nothing(call, calls, trace):
        return (
            f"the model asked for {call.name} and got {brief(call.result)}, and no function of that name was seen "
            "to run. If it has another name, mock it, as with "
            f'`tools: {{{call.name}: {{replaces: "FILE.py:FUNCTION"}}}}`'
        )
    if _may_be_skipped(call, calls, trace):
        return (
            f"the model asked for {call.name} beside another call, and only some of them were seen to run. "
            f"Mock it, as with `tools: {{{call.name}: {{route: ...}}}}` or `replaces`"
        )
    return None


def _may_be_skipped(call: ToolCall, calls: list[ToolCall], trace: Trace) -> bool:
    """Whether it has no result, and the agent ran some of that reply's calls but fewer than all."""
    step = trace.model_calls[-1] if call.result is None and trace.model_calls else None
    if not step or step.turn != call.turn or step.is_from_transcript:
        return False
    ran = [each for each in calls if each.turn >= call.turn and (each.served or each.watched)]
    return 0 < len(ran) < len(step.requested)


def _gave_nothing(call: ToolCall, calls: list[ToolCall], trace: Trace) -> bool:
    """Whether it got what a dispatcher gives for a name that it lacks, and nothing shows that work was done."""
    if call.result is None or as_text(call.result).strip() not in ("{}", "null", "None", ""):
        return False
    if re.fullmatch(r"[A-Z][A-Za-z]+_[a-z]\w*", call.name):  # A toolbox's method, which has a shorter name.
        return False
    end_ms = next((each.at_ms for each in trace.model_calls if each.turn > call.turn), math.inf)
    work = [each.at_ms for each in calls if each.served] + [each.at_ms for each in trace.events]
    return not any(call.at_ms < at_ms <= end_ms for at_ms in work)


def _raised(call: ToolCall, calls: list[ToolCall]) -> str | None:
    if not call.error or _NO_FAILURE.match(call.error):
        return None
    within = (each for each in calls if each.served and each.declared and is_within(each, call))
    passes_on_a_mocks_error = any(each.error and not (each.fault or each.rejected) for each in within)
    return None if passes_on_a_mocks_error else call.error


def _broken_schema(call: ToolCall, trace: Trace, *, strictly: bool) -> str | None:
    """Check a call that was not seen to run against the schema in the request that led to it."""
    schema = offered_in(each for each in trace.model_calls if each.turn == call.turn).get(call.name)
    violation = None
    with suppress(ValueError):  # It is no JSON Schema.
        violation = schema_violation(schema, call.args) if schema else None
    return violation if violation and (strictly or not _OFTEN_TOLERATED.search(violation)) else None
