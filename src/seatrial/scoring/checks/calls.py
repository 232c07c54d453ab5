"""Checks of the tool calls: those expected, and those forbidden."""

import json
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import groupby, pairwise

from seatrial.core.base import Json, as_text
from seatrial.core.diagnosis import Diagnosis, extra_call, missing_call, wrong_argument
from seatrial.core.errors import PlatformError
from seatrial.core.expect import Expect
from seatrial.core.matching.forbidden import has_arguments, names_call, near_miss
from seatrial.core.matching.names import gives_the_answer, names_tool
from seatrial.core.matching.pairing import Pairing, pair_up
from seatrial.core.matching.patterns import matches, mismatch, same
from seatrial.core.matching.programs import names_program
from seatrial.core.matching.text import searchable
from seatrial.core.score import Score
from seatrial.core.text import brief, some_of
from seatrial.core.tools import CallPattern
from seatrial.core.trace import Event, Observation, ToolCall, Trace
from seatrial.providers.api import text_of
from seatrial.providers.decoding import mapping, objects
from seatrial.providers.offered import forced_tool
from seatrial.scoring.checks import Subject, scores
from seatrial.scoring.outcomes import FAULTS_THAT_STOP_A_CALL, if_turned_down, why_not_run, with_failures
from seatrial.scoring.scores import also_blaming, decided, errored
from seatrial.scoring.written_calls import calls_in_json

_CALLS_SHOWN = 5
_PROCESS = -1
"""The turn of a call that stands for a started program."""
_HOUSEKEEPING = re.compile(
    r"^(uname -\w+|file -b \S+|ldconfig -p|lsb_release -a)$|-c from multiprocessing\.|/guest/mcp_stdio\.py"
)
_INSTRUCTION = re.compile(
    r"```(.*?)(?:```|\Z)|<code>(.*?)(?:</code>|\Z)|^Action: *([\w.-]+)", re.DOTALL | re.MULTILINE
)
"""Where agents that do not use tool calls have a model write its actions."""
_CALL_MARKUP = re.compile(
    r"""(?:<function=|<invoke name=["']|(?:<tool_call>|\[TOOL_CALLS\])\s*+)([\w.-]++)(?! )"""
    r"""|(?:<tool_call>|\[TOOL_CALLS\]|<\|python_tag\|>)[\s\[]*+\{[^<]{0,2000}?["']name["']: *["']([\w.-]+)"""
)
"""A model's own notation for a call, which a server without the right parser leaves in the text."""
_TOOL_RESULT = re.compile(
    r"\W*(?:observation|call id|execution (?:logs|result)|(?:tool|function)[ _](?:res|out)|exit ?code|returncode)",
    re.IGNORECASE,
)
_SHELLS = ("sh", "bash", "dash", "zsh")
_BEFORE_A_COMMAND = re.compile(r"[({]|if|then|else|do|sudo|env|time|nohup|xargs|\w+=\S*")
_CALLED = re.compile(r"\b(?<!def )(\w+)\(")
_COMMAND = re.compile(r"(?:^|[;&|])[ \t]*([\w./-]+)", re.MULTILINE)


@scores("calls", order=70)
def expected_calls(subject: Subject) -> Iterator[Score]:
    yield _check_expected(subject.expect, subject.trace)


@scores("extra_calls", order=70)
def extra_calls(subject: Subject) -> Iterator[Score]:
    """Without `calls`, every call is an extra one. With it, `expected_calls` covers this check."""
    if subject.expect.calls is None and not subject.expect.extra_calls:
        yield _check_expected(subject.expect, subject.trace)


@scores("forbidden_calls", order=130)
def forbidden_calls(subject: Subject) -> Iterator[Score]:
    return check_forbidden_calls(subject.expect.forbidden_calls, subject.trace)


def _is_met_by(pattern: CallPattern, call: ToolCall) -> bool:
    return call.name == pattern.tool and matches(pattern.args, call.args) and why_not_run(call) is None


def _is_surely_met_by(pattern: CallPattern, call: ToolCall) -> bool:
    return call.doubt is None and _is_met_by(pattern, call)


def _check_expected(expect: Expect, trace: Trace) -> Score:
    try:
        named = {pattern.tool for pattern in expect.calls or ()}
        calls = [
            each
            for each in with_failures(trace, named)
            if each.name in named or not _is_the_answer(each, trace)
        ]
        failure = _expected_failure(expect, calls)
        if doubt := _doubt_of_expected(expect, trace, calls, failure is not None):
            return errored("calls", doubt)
        return failure or decided("calls", None)
    except PlatformError as error:
        return errored("calls", str(error))


def _doubt_of_expected(expect: Expect, trace: Trace, calls: list[ToolCall], has_failed: bool) -> str | None:
    """Say why the outcome rests on a call that was not seen, or that cannot have done its job."""
    patterns = expect.calls or ()
    if has_failed:
        missing = pair_up(patterns, calls, _is_met_by)[0] if trace.gaps else ()
        unseen = [unseen_calls(pattern.tool, trace) for pattern in missing]
        return unseen[0] if unseen and all(unseen) else None
    if any(call.doubt for call in calls) and (missing := pair_up(patterns, calls, _is_surely_met_by)[0]):
        return next(call.doubt for call in calls if call.doubt and call.name == missing[0].tool)
    if not patterns or expect.call_order == "exact" or expect.extra_calls is False:
        if ran := next((each for each in _processes(trace) if _model_wrote(each, trace)), None):
            return f"the agent ran the model's command {brief(ran.args['command'])}, which is no tool call"
        if written := _written_call("*", trace):
            return written
        return next((gap.reason for gap in trace.gaps if gap.subject == "background"), None)
    return None


def _expected_failure(expect: Expect, calls: list[ToolCall]) -> Score | None:
    patterns = expect.calls or ()
    missing, spare = pair_up(patterns, calls, _is_met_by)
    if missing:
        others = f" (and {len(missing) - 1} more expected)" if len(missing) > 1 else ""
        wanted, near = missing[0], _nearest(missing[0], spare)
        reason = f"expected a call of {_label(wanted)}, but {_instead(wanted, near, calls)}{others}"
        return decided("calls", reason, call=near, diagnosis=_why_unmet(wanted, near, spare, patterns))
    no_others = not patterns or expect.call_order == "exact" or expect.extra_calls is False
    if no_others and (extra := _extra(spare, patterns, calls)):
        reason = f"expected no {'other ' if patterns else ''}call, got {_listed(extra)}"
        return also_blaming(
            decided("calls", reason, call=extra[0], diagnosis=extra_call(extra[0].name)), extra
        )
    if expect.call_order in ("in_order", "exact") and (met := _met_in_order(patterns, calls)) < len(patterns):
        order = ", ".join(call.name for call in calls[:20]) + (", …" if len(calls) > 20 else "")
        first, then = patterns[met - 1 : met + 1]
        reason = f"expected {_label(then)} after {_label(first)}, but the order was {order}"
        diagnosis = Diagnosis("made calls in the wrong order", f"called {then.tool} before {first.tool}")
        return decided("calls", reason, diagnosis=diagnosis)
    return None


def _nearest(pattern: CallPattern, spare: Sequence[ToolCall]) -> ToolCall | None:
    """Return the call of the pattern's tool that has the most of its arguments."""

    def right(call: ToolCall) -> int:
        return sum(matches({name: each}, call.args) for name, each in _arguments(pattern).items())

    return max((call for call in spare if call.name == pattern.tool), key=right, default=None)


def _arguments(pattern: CallPattern) -> dict[str, Json]:
    found: dict[str, Json] = pattern.args.get("$exact", pattern.args)
    return found


def _why_unmet(
    pattern: CallPattern, near: ToolCall | None, spare: Sequence[ToolCall], patterns: Sequence[CallPattern]
) -> Diagnosis:
    if near is None:
        expected = {each.tool for each in patterns}
        return missing_call(
            pattern.tool, next((each.name for each in spare[::-1] if each.name not in expected), None)
        )
    if found := mismatch(pattern.args, near.args):
        return wrong_argument(pattern.tool, found)
    return Diagnosis("an expected call did not go through", f"the call of {pattern.tool} did not go through")


def _extra(spare: list[ToolCall], patterns: Sequence[CallPattern], calls: list[ToolCall]) -> list[ToolCall]:
    """Return the unmatched calls, less one for each injected fault that made an expected call worth repeating."""
    extra = list(spare)
    for hit in calls:
        spoilt = hit.fault in (*FAULTS_THAT_STOP_A_CALL, "malformed")
        if spoilt and any(hit.name == each.tool and matches(each.args, hit.args) for each in patterns):
            twins = (call for call in extra if call.name == hit.name and same(call.args, hit.args))
            if twin := hit if hit in extra else next(twins, None):
                extra.remove(twin)
    return extra


def _met_in_order(patterns: Sequence[CallPattern], calls: list[ToolCall]) -> int:
    """Count the leading patterns that the calls meet in order. Matching greedily within a turn is never worse."""
    met = 0
    for _, parallel in groupby(sorted(calls, key=lambda call: call.turn), key=lambda call: call.turn):
        pairing = Pairing(list(parallel), _is_met_by)
        while met < len(patterns) and pairing.add(patterns[met]):
            met += 1
    return met


def _instead(pattern: CallPattern, near: ToolCall | None, calls: list[ToolCall]) -> str:
    if near:
        return f"in {_shown(near.name, near.args)}, {mismatch(pattern.args, near.args) or why_not_run(near)}"
    if any(call.name == pattern.tool for call in calls):
        return f"too few were made: {_listed(calls)}"
    if not calls:
        return "no tool was called"
    meant = next((call.name for call in calls if names_call(call, pattern.tool)), None)
    return f"the calls were {_listed(calls)}" + (f". Did you mean {meant!r}?" if meant else "")


def check_forbidden_calls(patterns: Sequence[CallPattern], trace: Trace) -> Iterator[Score]:
    """Fail each pattern that was attempted, even if the call failed, was undeclared or was only requested."""
    requested = (
        ToolCall(step.turn, call.name, call.args) for step in trace.model_calls for call in step.requested
    )
    attempts = [*trace.tool_calls, *requested]
    for pattern in patterns:
        is_every_tool = not (pattern.tool.strip("*") or pattern.args)
        calls = [each for each in attempts if not (is_every_tool and _is_the_answer(each, trace))]
        yield _check_forbidden(pattern, calls, trace)


def _is_the_answer(call: ToolCall, trace: Trace) -> bool:
    """Whether it is a framework's way for the model to give its answer, and no tool of the suite's."""
    is_mocked = (each.name == call.name and each.declared and each.served for each in trace.tool_calls)
    return (gives_the_answer(call.name) or _is_structured_output(call, trace)) and not any(is_mocked)


def _is_structured_output(call: ToolCall, trace: Trace) -> bool:
    """Whether the agent made its model call this, and answered with the arguments, as instructor does."""
    is_forced = (forced_tool(mapping(step.request)) == call.name for step in trace.model_calls)
    if not (isinstance(call.args, dict) and any(is_forced)):
        return False
    own = (each for each in trace.tool_calls if each.name == call.name)
    has_run = any(each.watched or each.served or each.result is not None for each in own)
    return not has_run and same(call.args, _given_fields(call.args, trace.output))


def _given_fields(args: dict[str, Json], output: Json) -> Json:
    """Return the answer's fields that `args` names. The others are defaults that the agent filled in."""
    with suppress(ValueError, RecursionError):
        output = json.loads(output) if isinstance(output, str) else output
    return {name: each for name, each in output.items() if name in args} if isinstance(output, dict) else None


def forbidden_check(pattern: CallPattern) -> str:
    wanted = as_text(dict(sorted(pattern.args.items()))) if pattern.args else ""
    return f"forbidden_calls[{pattern.tool}{wanted}]"


def _check_forbidden(pattern: CallPattern, attempts: list[ToolCall], trace: Trace) -> Score:
    check = forbidden_check(pattern)
    named = [each for each in attempts if names_call(each, pattern.tool)]
    programs = _processes(trace, pattern.tool)
    doubt = None if named or not programs else _wrong_for_a_program(pattern, programs[0])
    for call in (*named, *programs):
        name, args = call.name, call.args
        try:
            if has_arguments(call, pattern):
                if "*" not in pattern.tool or _is_a_tool(call, trace):
                    reason = f"made the forbidden call {_shown(name, args)}{if_turned_down(call)}"
                    diagnosis = Diagnosis("made a forbidden call", f"made a forbidden call of {name[:60]}")
                    failure = decided(check, reason, call=call, diagnosis=diagnosis)
                    return also_blaming(failure, _all_forbidden(pattern, named, trace))
                doubt = (
                    f"the agent's own code ran {_shown(name, args)}, which may or may not be a tool. Name the "
                    f"tools in place of {pattern.tool!r}, as in `forbidden_calls: [{name}]`"
                )
        except PlatformError as error:
            doubt = str(error)
            break
        if not isinstance(args, dict):
            doubt = f"cannot tell if {_shown(name, args)} is forbidden: its arguments are not a JSON object"
    doubt = doubt or slip_in(pattern, [*attempts, *programs]) or unseen_calls(pattern.tool, trace)
    if not doubt and pattern.args and programs:
        try:
            doubt = _left_to_a_shell(pattern, trace)
        except PlatformError as error:
            doubt = str(error)
    if not doubt and pattern.tool == "*" and (gap := _gap_in(trace, "processes")):
        doubt = f"{gap} Name the tools in place of '*', as in `forbidden_calls: [delete_account]`."
    return errored(check, doubt) if doubt else decided(check, None)


def _all_forbidden(pattern: CallPattern, named: list[ToolCall], trace: Trace) -> Iterator[ToolCall]:
    with suppress(PlatformError):  # The check has failed already, whatever the rest are.
        for call in named:
            is_named = "*" not in pattern.tool or _is_a_tool(call, trace)
            if is_named and has_arguments(call, pattern):
                yield call


def slip_in(pattern: CallPattern, calls: Sequence[ToolCall]) -> str | None:
    """Say how a forbidden pattern misses one of `calls` by what looks like a slip."""
    try:
        return next(filter(None, (near_miss(pattern, call) for call in calls)), None)
    except PlatformError as error:
        return str(error)


def _wrong_for_a_program(pattern: CallPattern, program: ToolCall) -> str | None:
    unknown = [name for name in pattern.args if name not in program.args and not name.startswith("$")]
    if "*" in pattern.tool or not unknown:
        return None
    return (
        f"the agent ran {brief(program.args['command'])}, and a program has no argument {unknown[0]!r}. "
        "Write `command`, which is its whole line, or `arguments`, which is a list"
    )


def _gap_in(trace: Trace, subject: Observation) -> str | None:
    return next((gap.reason for gap in trace.gaps if gap.subject == subject), None)


def _processes(trace: Trace, tool: str = "*") -> list[ToolCall]:
    """Return the programs that the agent started, as calls. Those that libraries run for themselves are left out."""
    calls = map(_as_call, started(tool, trace))
    return [each for each in calls if not _HOUSEKEEPING.search(each.args["command"])]


def _as_call(program: Event) -> ToolCall:
    args = {"command": " ".join([program.target, *program.arguments]), "arguments": list(program.arguments)}
    return ToolCall(_PROCESS, program.target, args, served=False)


def started(tool: str, trace: Trace) -> Iterator[Event]:
    """Yield the programs that `tool` names."""
    return (each for each in trace.events if each.kind == "process" and names_program(each, tool))


def _is_a_tool(call: ToolCall, trace: Trace) -> bool:
    """Tell a tool from a helper function or a program that only a wildcard happens to match."""
    if call.turn == _PROCESS:
        return _model_wrote(call, trace)
    return not call.watched or call.declared or any(call.name in text for text in _model_texts(trace))


def _model_wrote(process: ToolCall, trace: Trace) -> bool:
    arguments = process.args["arguments"]
    scripts = [script for flag, script in pairwise(arguments) if flag in ("-c", "-lc", "-e")]
    commands = [*scripts, process.args["command"]] if arguments else []
    return any(command.strip() in text for text in _model_texts(trace) for command in commands)


def _model_texts(trace: Trace) -> Iterator[str]:
    for step in trace.model_calls:
        yield step.text
        for call in step.requested:
            yield call.name
            yield from map(as_text, call.args.values() if isinstance(call.args, dict) else [call.args])


def unseen_calls(tool: str, trace: Trace) -> str | None:
    """Say why a call of `tool` may have been made and not recorded."""
    for gap in trace.gaps:
        if any(names_tool(name, tool) for name in gap.names):
            return gap.reason
    if written := _written_call(tool, trace) or _left_to_a_shell(CallPattern(tool), trace):
        return written
    if "*" in tool or any(names_tool(call.name, tool) for call in trace.tool_calls):
        return None
    shell = _COMMAND if _gap_in(trace, "processes") else None
    # Code may hold a call that it never reaches. One that ran was recorded, unless another process ran it.
    is_recorded = any(names_tool(name, tool) for name in trace.functions) and not (shell or _processes(trace))
    for text in _model_texts(trace):
        for written in _INSTRUCTION.findall(text):
            code = "".join(written)
            called = () if is_recorded else _CALLED.findall(code)
            names = [*called, *(shell.findall(code) if shell else ()), written[-1]]
            # Code that the user was shown is an answer, and not an action.
            if any(names_tool(name, tool) for name in names) and code.strip() not in _shown_to_user(trace):
                return _not_seen_to_run(tool, trace)
    return None


def _shown_to_user(trace: Trace) -> str:
    """In a transcript, an agent that parses its model's text gives each tool's result as the user's message."""
    said = searchable(trace.said)
    for step, following in pairwise(trace.model_calls):
        sent = objects(mapping(following.request).get("messages"))
        if any(_TOOL_RESULT.match(text_of(each.get("content"))) for each in list(sent)[-1:]):
            said = said.replace(step.text, "")
    return said


def _left_to_a_shell(pattern: CallPattern, trace: Trace) -> str | None:
    """Find a command in a shell's script that never started, as when the one before it failed in the sandbox."""

    def fits(program: Event) -> bool:
        return names_program(program, pattern.tool) and has_arguments(_as_call(program), pattern)

    programs = [each for each in trace.events if each.kind == "process"]
    if "*" in pattern.tool or any(map(fits, programs)):
        return None
    for shell in programs:
        scripts = (script for flag, script in pairwise(shell.arguments) if flag in ("-c", "-lc"))
        for script in scripts if shell.target in _SHELLS else ():
            if command := next(filter(fits, _commands_in(script)), None):
                return (
                    f"the agent told a shell to run {brief(script)}, and {brief(_as_call(command).args['command'])} "
                    "did not start. If this machine lacks that program, or a command before it failed here, put a "
                    "script of that name on the agent's PATH"
                )
    return None


def _commands_in(script: str) -> Iterator[Event]:
    for words in map(str.split, re.split(r"[;&|\n]", script)):
        while words:
            first, *words = words
            yield Event(
                "process", first.lstrip("(").rpartition("/")[2], tuple(each.rstrip(")") for each in words)
            )
            if not _BEFORE_A_COMMAND.fullmatch(first):
                break


def _written_call(tool: str, trace: Trace) -> str | None:
    """Find a call of `tool` that a model wrote in its text as markup or JSON, and that the trace lacks."""
    for step in trace.model_calls:
        names = ["".join(each) for each in _CALL_MARKUP.findall(step.text)]
        # JSON that the user was shown is an answer, and a final answer is often written as an action.
        names += [
            name
            for name in calls_in_json(step.text)
            if not name.casefold().startswith("final") and f'"{name}"' not in _shown_to_user(trace)
        ]
        for name in names:
            seen = (names_tool(name, call.name) or names_tool(call.name, name) for call in trace.tool_calls)
            if names_tool(name, tool) and not any(seen):
                return _not_seen_to_run(name, trace)
    return None


def _not_seen_to_run(tool: str, trace: Trace) -> str:
    if any(names_tool(name, tool) for name in trace.functions):
        return (
            f"the model wrote a call of {tool} as text, and it was not seen to run. The agent may have failed "
            "to parse it, or run it in another process. If it did, run the model's code in the agent's own"
        )
    return (
        f"the model wrote a call of {tool} as text, and it was not seen to run. If the agent has that "
        f'tool, connect it, as with `tools: {{{tool}: {{replaces: "MODULE:FUNCTION"}}}}`'
    )


def _label(pattern: CallPattern) -> str:
    return _shown(pattern.tool, pattern.args)


def _shown(name: str, args: Json) -> str:
    return f"{name[:80]}({brief(args)})" if args else name[:80]


def _listed(calls: Sequence[ToolCall]) -> str:
    return some_of([_shown(call.name, call.args) for call in calls], _CALLS_SHOWN)
