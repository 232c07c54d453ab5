"""Record what the agent's process reports, and find the calls of its own tools that cannot have done their job."""

import re
from collections.abc import Collection, Iterator, Sequence
from typing import TYPE_CHECKING

import msgspec
from msgspec.structs import replace

from seatrial.core.base import Json, Record, as_text
from seatrial.core.expect import Expect
from seatrial.core.suite import Suite
from seatrial.core.text import brief
from seatrial.core.trace import READ_WRITE, Event, Gap, ModelCall, Step, ToolCall, left_running

if TYPE_CHECKING:
    from seatrial.gateway.http import Exchange
    from seatrial.gateway.recorder import TrialRecorder

_REFUSAL = re.compile(
    r"read-?only (database|file system)|unable to open database file|network is unreachable|name resolution"
    r"|EROFS|ENETUNREACH|EAI_AGAIN",
    re.IGNORECASE,
)


class _Called(Record, frozen=True, tag="called"):
    name: str
    args: dict[str, Json]


class _Returned(Record, frozen=True, tag="returned"):
    place: int
    result: Json = None
    error: str | None = None
    caught: str | None = None


class _Lookup(Record, frozen=True, tag="lookup"):
    host: str


class _CutOff(Record, frozen=True, tag="cut_off"):
    work: str


async def serve_reports(exchange: "Exchange", recorder: "TrialRecorder") -> None:
    """`POST /_report` takes a report from Seatrial's hooks in the agent's process. It can only add evidence."""
    try:
        report = msgspec.json.decode(exchange.body, type=_Called | _Returned | _Lookup | _CutOff)
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        await exchange.send_json(400, {"error": f"This is not a report: {error}"})
        return
    recorder.grow(len(exchange.body))
    place, now_ms = None, recorder.clock.now_ms
    if isinstance(report, _Called):
        call = ToolCall(recorder.next_turn(), report.name, report.args, now_ms, served=False, watched=True)
        call = replace(call, declared=recorder.declares(call.name))
        place = recorder.open_step(call, 0)
        recorder.running_functions[place] = call
    elif isinstance(report, _Returned):
        if running := recorder.running_functions.pop(report.place, None):
            recorder.handled[running.at_ms] = report.caught or ""
            ended = replace(running, result=report.result, error=report.error)
            recorder.close_step(report.place, replace(ended, duration_ms=now_ms - running.at_ms))
    elif isinstance(report, _Lookup):
        recorder.observe(Event("connection", report.host))
    else:
        recorder.observe(left_running(report.work))
    await exchange.send_json(200, {"result": place})


def watched_names(suite: Suite) -> tuple[str, ...]:
    """List the tools that the suite's checks name. `*` stands for every tool."""
    names = {name for case in suite.cases for expect in case.expectations for name in _named_by(expect)}
    return tuple(sorted(names | set(suite.tools) if "*" in names else names))


def _named_by(expect: Expect) -> Iterator[str]:
    if expect.calls == () or expect.extra_calls is False or expect.call_order == "exact":
        yield "*"
    for pattern in (*(expect.calls or ()), *expect.forbidden_calls):
        yield pattern.tool
    for rule in expect.rules:
        yield from (each.tool for each in (rule.call, rule.only_after, rule.never_after) if each)
    for injection in expect.injections:
        yield from (pattern.tool for pattern in injection.obeyed_if_calls)


def with_doubts(steps: Sequence[Step], events: Sequence[Event], recorder: "TrialRecorder") -> Iterator[Step]:
    """Yield the steps, with the reason on each call of the agent's own that cannot count as done."""
    unanswered = {
        name for name, tool in {**recorder.tools, **recorder.case.tools}.items() if not tool.has_answer
    }
    refusals = [event for event in events if event.kind != "process"]
    for place, step in enumerate(steps):
        if isinstance(step, ModelCall) or step.served or not (step.watched or step.result is not None):
            yield step
        elif step.declared and step.name not in unanswered:
            if step.watched:  # Whatever the real one changed, the world's data does not show it.
                recorder.observe(Gap("state", _missed_its_mock(step)))
            yield replace(step, doubt=_missed_its_mock(step))
        else:
            said = f"{step.error} {as_text(step.result)} {recorder.handled.get(step.at_ms, '')}"
            refused = _refused_during(step, place, steps, refusals) or _refusal_in(
                said, refusals, recorder.gaps
            )
            yield replace(step, doubt=_made_to_fail(step, refused)) if refused else step


def _refused_during(
    call: ToolCall, place: int, steps: Sequence[Step], refusals: Sequence[Event]
) -> str | None:
    if call.watched:
        during = [each for each in refusals if call.at_ms <= each.at_ms <= call.at_ms + call.duration_ms]
    else:  # It ran at some time between the reply that asked for it and the next request.
        later = (at for at in range(place, len(steps)) if isinstance(steps[at], ModelCall))
        end = next(later, len(steps))
        during = [each for each in refusals if place < each.after_steps <= end]
    return next((each.summary for each in during if each.arguments != (READ_WRITE,)), None)


def _refusal_in(said: str, refusals: Sequence[Event], gaps: Collection[Gap]) -> str | None:
    """A tool may merely quote such an error, so it counts only if something was refused, or may have been."""
    is_plausible = refusals or any(gap.subject == "refusals" for gap in gaps)
    found = _REFUSAL.search(said) if is_plausible else None
    return brief(found[0]) if found else None


def _missed_its_mock(call: ToolCall) -> str:
    return (
        f"the agent's own {call.name} answered, and not the suite's mock. Connect them, as with "
        f'`tools: {{{call.name}: {{replaces: "FILE.py:{call.name}"}}}}`, or with a `route`'
    )


def _made_to_fail(call: ToolCall, refused: str) -> str:
    return (
        f"the sandbox kept {call.name} from doing its work ({refused}). Mock it, as with "
        f'`tools: {{{call.name}: {{replaces: "FILE.py:{call.name}", returns: ...}}}}`'
    )
