"""Read a file of spans as trials: one per trace, or one per conversation that covers several traces."""

import pickle
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import IO, NamedTuple

from msgspec.structs import replace

from seatrial.core.base import Json, as_text
from seatrial.core.trace import Conversation, ModelCall, SpokenTurn, Trace
from seatrial.files.text import input_error, map_collecting_errors, read_lines, read_text
from seatrial.interop.otel.exports import Records, SpanFormat
from seatrial.interop.rows import ImportedTrial, ResultFile, ResultRow, validate_row
from seatrial.providers.spans.dialects import stated_exchange
from seatrial.providers.spans.otlp import Span, spans_in
from seatrial.providers.spans.traces import opening_of, trace_of_spans

_ATTRIBUTES = {"case": "seatrial.case", "repeat": "seatrial.repeat"}
_SESSIONS = ("gen_ai.conversation.id", "session.id", "ai.telemetry.metadata.sessionId")
_PASSES = {"pass": True, "passed": True, "fail": False, "failed": False}


class _TrialKey(NamedTuple):
    case: str
    repeat: str
    conversation: str


class _Spool:
    """Buffer spans on disk until the file ends, since a trace's last span may be on the last line.

    `scratch` is unpickled, so it must be an unnamed file that nobody else can write.
    """

    def __init__(self, spans: Iterable[Span], scratch: IO[bytes]) -> None:
        self._scratch = scratch
        self._places: dict[str, list[tuple[int, int]]] = {}
        self._starts: dict[str, int] = {}
        offset = 0
        for span in spans:
            size = scratch.write(pickle.dumps(span))
            self._places.setdefault(span.trace, []).append((offset, size))
            self._starts[span.trace] = min(self._starts.get(span.trace, span.start_ns), span.start_ns)
            offset += size

    def traces(self) -> list[str]:
        """Return the trace ids, in order of start time."""
        return sorted(self._starts, key=self._starts.__getitem__)

    def spans_of(self, trace: str) -> list[Span]:
        """Return a trace's spans in order of start time. A span that was sent twice counts once."""
        found: dict[str, Span] = {}
        for offset, size in self._places[trace]:
            self._scratch.seek(offset)
            span = pickle.loads(self._scratch.read(size))
            found[span.id] = span
        return sorted(found.values(), key=lambda span: span.start_ns)


def read_spans(
    path: Path, columns: Mapping[str, str], export: tuple[SpanFormat, Records] | None = None
) -> ResultFile:
    """Read the trials in OTLP, or in another tool's `export`. `columns` may name the case's and repeat's attributes."""
    if unknown := columns.keys() - _ATTRIBUTES.keys():
        raise input_error(
            path, None, f"For spans, --column names only `case` or `repeat`, not {min(unknown)!r}."
        )
    names = _ATTRIBUTES | dict(columns)

    def trial(key: _TrialKey) -> ImportedTrial:
        spans = [span for trace in groups[key] for span in spool.spans_of(trace)]
        try:
            if not (key.case or export):
                fix = "Set it on a span, or name another attribute: --column case=NAME."
                raise ValueError(f"No span has the attribute {names['case']}. {fix}")
            return _trial(key.case or key.conversation, key.repeat, spans, path)
        except ValueError as error:
            raise input_error(path, spans[0].line, f"Trace {spans[0].trace}: {error}") from None

    with tempfile.TemporaryFile() as scratch:
        spool = _Spool(_converted(*export, path) if export else _spans(path), scratch)
        groups, others = _by_trial(spool, names, path)
        trials = map_collecting_errors(trial, groups)
    if not trials:
        raise input_error(
            path, None, "No span is of a model, a tool or an agent. They need gen_ai.* attributes."
        )
    notes = [f"Traces with no GenAI span, left unread: {others:,}."] if others else []
    return ResultFile(export[0].name if export else "otel", trials, notes=notes)


def conversations_in(format: SpanFormat, records: Records, path: Path) -> Iterator[ImportedTrial]:
    """Yield each conversation, named by its id. One that cannot be read says why in `unscorable`."""
    with tempfile.TemporaryFile() as scratch:
        spool = _Spool(_converted(format, records, path), scratch)
        for key, traces in _by_trial(spool, _ATTRIBUTES, path, _SESSIONS)[0].items():
            spans = [span for trace in traces for span in spool.spans_of(trace)]
            if all(span.embeds for span in spans if span.kind):
                continue
            try:
                yield _trial(key.conversation, "", spans, path)
            except ValueError as error:
                yield ImportedTrial(ResultRow(key.conversation), spans[0].line, unscorable=str(error))


def _converted(format: SpanFormat, records: Records, path: Path) -> Iterator[Span]:
    line = None

    def noting_lines() -> Records:
        nonlocal line
        for record in records:
            line = record[0]
            yield record

    try:
        yield from format.read(noting_lines())
    except ValueError as error:
        raise input_error(path, line, str(error)) from None


def _spans(path: Path) -> Iterator[Span]:
    # The Collector writes a request a line, whatever the file is called.
    by_line = next(read_lines(path))[1].rstrip().endswith("}")
    for line, request in read_lines(path) if by_line else [(1, read_text(path))]:
        try:
            yield from spans_in(request, line)
        except ValueError as error:
            raise input_error(path, line, str(error)) from None


def _by_trial(
    spool: _Spool, names: Mapping[str, str], path: Path, sessions: tuple[str, ...] = _SESSIONS[:1]
) -> tuple[dict[_TrialKey, list[str]], int]:
    """Return the trace ids of each trial, and the number of traces with no GenAI span."""
    groups: dict[_TrialKey, list[str]] = {}
    others = 0
    for trace in spool.traces():
        spans = spool.spans_of(trace)
        if any(span.kind for span in spans):
            conversation = next(filter(None, (span.get(*sessions) for span in spans)), trace)
            case, repeat = (
                _single_value(spans, names["case"], path),
                _single_value(spans, names["repeat"], path),
            )
            groups.setdefault(_TrialKey(case, repeat, as_text(conversation)), []).append(trace)
        else:
            others += 1
    return groups, others


def _single_value(spans: list[Span], name: str, path: Path) -> str:
    """Return the one value that a trace gives an attribute, or "". Raises `InputError` if it gives two."""
    values = sorted({as_text(span.get(name)) for span in spans} - {""})
    if len(values) > 1:
        message = f"Trace {spans[0].trace} gives {name} as both {values[0]!r} and {values[1]!r}."
        raise input_error(path, spans[0].line, f"{message} Start a new trace for each trial.")
    return values[0] if values else ""


def _trial(case: str, repeat: str, spans: list[Span], path: Path) -> ImportedTrial:
    if all(span.kind in (None, "tool") for span in spans):
        spans = list(map(_as_agent, spans))
    trace, missing_content = trace_of_spans(spans)
    marks = _reported_outcome(spans, trace)
    unscorable = missing_content and (
        f"Span {missing_content!r} has no content, so there is nothing to check. "
        "Have the instrumentation record content, or export with --content."
    )
    if unscorable and not marks:
        raise ValueError(unscorable)
    if repeat and not repeat.isdecimal():
        raise ValueError(f"The repeat {repeat!r} is not a whole number.")
    row = validate_row(
        {"case": case, "repeat": int(repeat) if repeat else None} | marks, path, f"Trace {spans[0].trace}"
    )
    return ImportedTrial(row, spans[0].line, trace=_with_opening(trace, spans), unscorable=unscorable)


def _as_agent(span: Span) -> Span:
    """With no model's span, only a framework's own span has the answer. Otherwise it is less exact than that."""
    stated = {} if span.kind else stated_exchange(span.attributes)
    return replace(span, kind="agent", attributes=span.attributes | stated) if stated else span


def _with_opening(trace: Trace, spans: list[Span]) -> Trace:
    """Keep what the user first asked, as a transcript does, so that the trial can become a case."""
    if not (trace.steps or trace.output) or not (opening := opening_of(spans)):
        return trace
    first = next((at for at, step in enumerate(trace.steps) if isinstance(step, ModelCall)), None)
    if first is None:
        turn = SpokenTurn(opening[-1]["content"], 0, trace.output, latency_ms=trace.latency_ms)
        return replace(trace, conversation=trace.conversation or Conversation((turn,)))
    asked = replace(trace.steps[first], request={"messages": opening})
    return replace(trace, steps=(*trace.steps[:first], asked, *trace.steps[first + 1 :]))


def _reported_outcome(spans: list[Span], trace: Trace) -> dict[str, Json]:
    """Return the status and reason that the spans report. Numeric scores are ignored: their scale is unknown."""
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
