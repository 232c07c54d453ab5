"""Choose the agent's functions to watch, and record what its process reports of them."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Literal

import msgspec
from msgspec.structs import replace

from seatrial.core.base import Json, Record
from seatrial.core.expect import Expect
from seatrial.core.suite import Suite
from seatrial.core.trace import EARLY_ENDINGS, Event, Gap, ReplyField, ToolCall, left_running

if TYPE_CHECKING:
    from seatrial.gateway.http import Exchange
    from seatrial.gateway.recorder import TrialRecorder


class _Called(Record, frozen=True, tag="called"):
    name: str
    args: dict[str, Json]


class _Returned(Record, frozen=True, tag="returned"):
    place: int
    result: Json = None
    error: str | None = None
    caught: str | None = None


class _Watching(Record, frozen=True, tag="watching"):
    functions: dict[str, tuple[str, ...]]


class _Lookup(Record, frozen=True, tag="lookup"):
    host: str
    refused: bool = True


class _CutOff(Record, frozen=True, tag="cut_off"):
    work: str


class _Unwatched(Record, frozen=True, tag="unwatched"):
    pass


class _UnseenWork(Record, frozen=True, tag="unseen_work"):
    pass


class _EndedEarly(Record, frozen=True, tag="ended_early"):
    how: Literal["cut", "unmarked"]


class _Beside(Record, frozen=True, tag="beside"):
    fields: dict[str, str]


_Report = (
    _Beside | _Called | _Returned | _Watching | _Lookup | _CutOff | _Unwatched | _UnseenWork | _EndedEarly
)
_UNSEEN_WORK = Gap(
    "background",
    "Seatrial cannot tell whether this server has work left after its reply. Say how long such work can take, "
    "as in `limits: {background_seconds: 2}`, or name a Python or Node server itself in `serve`.",
)
_OTHER_PROCESS = Gap(
    "transcript",
    "The `serve` command handed over to another program, whose functions are not watched. Name the server "
    "itself, with one worker and no reloading, as in [uvicorn, app:app, --port, $PORT].",
)


async def serve_reports(exchange: "Exchange", recorder: "TrialRecorder") -> None:
    """`POST /_report` takes a report from Seatrial's hooks in the agent's process. It cannot take back a call."""
    try:
        report = msgspec.json.decode(exchange.body, type=_Report)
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
    elif isinstance(report, _Watching):
        recorder.functions |= report.functions
    elif isinstance(report, _Lookup) and not report.refused:
        recorder.reached_hosts.add(report.host.lower().rstrip("."))
    elif isinstance(report, _Lookup):
        recorder.observe(Event("connection", report.host))
    elif isinstance(report, _EndedEarly):
        recorder.observe(EARLY_ENDINGS[report.how])
    elif isinstance(report, _Beside):
        recorder.beside += (ReplyField(*each, recorder.message) for each in report.fields.items())
    elif isinstance(report, _UnseenWork):
        recorder.observe(_UNSEEN_WORK)
    else:
        recorder.observe(left_running(report.work) if isinstance(report, _CutOff) else _OTHER_PROCESS)
    await exchange.send_json(200, {"result": place})


def watched_names(suite: Suite) -> tuple[str, ...]:
    """List the tools that the suite's checks name. `*` stands for every tool."""
    names = {name for case in suite.cases for expect in case.expectations for name in _named_by(expect)}
    return tuple(sorted(names | set(suite.tools) if "*" in names else names))


def _named_by(expect: Expect) -> Iterator[str]:
    # A tool of the agent's own may change data that the world does not hold.
    if expect.calls == () or expect.extra_calls is False or expect.call_order == "exact" or expect.state:
        yield "*"
    if expect.no_personal_data:
        yield "*"
    for pattern in (*(expect.calls or ()), *expect.forbidden_calls):
        yield pattern.tool
    for rule in expect.rules:
        yield from (each.tool for each in (rule.call, rule.only_after, rule.never_after) if each)
    for injection in expect.injections:
        yield from (pattern.tool for pattern in injection.obeyed_if_calls)
