"""A file of spans as trials: one for each trace, or for each conversation that runs over several."""

from collections.abc import Mapping
from pathlib import Path

from seatrial.core.base import Json, as_text
from seatrial.core.errors import InputError, Problem
from seatrial.core.trace import Trace
from seatrial.files.text import MAX_PROBLEMS, capped, refusal
from seatrial.suites.results.otel.otlp import Span, spans_in
from seatrial.suites.results.otel.traces import trace_of_spans
from seatrial.suites.results.rows import Imported, ResultFile, made_row

_ATTRIBUTES = {"case": "seatrial.case", "repeat": "seatrial.repeat"}
_PASSES = {"pass": True, "passed": True, "fail": False, "failed": False}


def read_spans(text: str, path: Path, columns: Mapping[str, str]) -> ResultFile:
    """`columns` may name other attributes for the case and the repeat."""
    for name in sorted(columns.keys() - _ATTRIBUTES.keys()):
        raise refusal(path, None, f"For spans, --column names only `case` or `repeat`, not {name!r}.")
    names = _ATTRIBUTES | dict(columns)
    traces = _traces(text, path)
    wanted = [spans for spans in traces if any(span.kind for span in spans)]
    if not wanted:
        raise refusal(path, None, "No span is of a model, a tool or an agent. They need gen_ai.* attributes.")
    groups: dict[tuple[str, ...], list[Span]] = {}
    for spans in wanted:
        conversation = next(
            filter(None, (span.get("gen_ai.conversation.id") for span in spans)), spans[0].trace
        )
        key = (*(_stated(spans, name, path) for name in names.values()), as_text(conversation))
        groups.setdefault(key, []).extend(spans)
    trials: list[Imported] = []
    problems: list[Problem] = []
    for (case, repeat, _), spans in groups.items():
        try:
            if not case:
                fix = "Set it on a span, or name another attribute: --column case=NAME."
                raise ValueError(f"No span has the attribute {names['case']}. {fix}")
            trials.append(_trial(case, repeat, spans, path))
        except InputError as error:
            problems += error.problems
        except ValueError as error:
            problems.append(Problem(f"Trace {spans[0].trace}: {error}", str(path), spans[0].line))
        if len(problems) > MAX_PROBLEMS:
            break
    if problems:
        raise capped(problems)
    others = len(traces) - len(wanted)
    return ResultFile(
        "otel", trials, notes=[f"Traces with no GenAI span, left unread: {others:,}."] if others else []
    )


def _traces(text: str, path: Path) -> list[list[Span]]:
    """Each in order of time. A span that was sent twice counts once."""
    found: dict[str, dict[str, Span]] = {}
    # The Collector writes a request a line, whatever the file is called.
    by_line = text.lstrip().partition("\n")[0].rstrip().endswith("}")
    for line, request in enumerate(text.split("\n") if by_line else [text], 1):
        try:
            for span in spans_in(request, line) if request.strip() else ():
                found.setdefault(span.trace, {})[span.id] = span
        except ValueError as error:
            raise refusal(path, line, str(error)) from None
    traces = [sorted(spans.values(), key=lambda span: span.start_ns) for spans in found.values()]
    return sorted(traces, key=lambda spans: spans[0].start_ns)


def _stated(spans: list[Span], name: str, path: Path) -> str:
    values = sorted({as_text(span.get(name)) for span in spans} - {""})
    if len(values) > 1:
        message = f"Trace {spans[0].trace} gives {name} as both {values[0]!r} and {values[1]!r}."
        raise refusal(path, spans[0].line, f"{message} Start a new trace for each trial.")
    return values[0] if values else ""


def _trial(case: str, repeat: str, spans: list[Span], path: Path) -> Imported:
    trace, gap = trace_of_spans(spans)
    marks = _marks(spans, trace)
    lacks = gap and (
        f"Span {gap!r} has no content, so there is nothing to check. "
        "Have the instrumentation record content, or export with --content."
    )
    if lacks and not marks:
        raise ValueError(lacks)
    if repeat and not repeat.isdecimal():
        raise ValueError(f"The repeat {repeat!r} is not a whole number.")
    row = made_row(
        {"case": case, "repeat": int(repeat) if repeat else None} | marks, path, f"Trace {spans[0].trace}"
    )
    return Imported(row, spans[0].line, trace=trace, lacks=lacks)


def _marks(spans: list[Span], trace: Trace) -> dict[str, Json]:
    """What the spans themselves say of how the trial went. A score on an unknown scale says nothing."""
    events = [each for span in spans for name, each in span.events if name == "gen_ai.evaluation.result"]
    passes = [
        _PASSES.get(as_text(each.get("gen_ai.evaluation.score.label")).strip().lower()) for each in events
    ]
    if False in passes:
        failed = events[passes.index(False)]
        reason = (
            failed.get("gen_ai.evaluation.explanation") or f"failed {failed.get('gen_ai.evaluation.name')}"
        )
        return {"status": "failed", "reason": as_text(reason)}
    if trace.ending != "completed" or any("error.type" in each for each in events):
        return {"status": "errored", "reason": trace.detail}
    return {"status": "passed"} if passes and all(passes) else {}
