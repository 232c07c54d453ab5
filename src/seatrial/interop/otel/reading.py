"""Read a file of spans as trials: one per trace, or one per conversation that covers several traces."""

import pickle
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import IO, NamedTuple

from seatrial.core.base import Json, as_text
from seatrial.core.trace import Trace
from seatrial.files.text import input_error, map_collecting_errors, read_lines, read_text
from seatrial.interop.rows import ImportedTrial, ResultFile, validate_row
from seatrial.providers.spans.otlp import Span, spans_in
from seatrial.providers.spans.traces import trace_of_spans

_ATTRIBUTES = {"case": "seatrial.case", "repeat": "seatrial.repeat"}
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


def read_spans(path: Path, columns: Mapping[str, str]) -> ResultFile:
    """Read the trials in a file. `columns` may name other attributes for the case and the repeat."""
    if unknown := columns.keys() - _ATTRIBUTES.keys():
        raise input_error(
            path, None, f"For spans, --column names only `case` or `repeat`, not {min(unknown)!r}."
        )
    names = _ATTRIBUTES | dict(columns)

    def trial(key: _TrialKey) -> ImportedTrial:
        spans = [span for trace in groups[key] for span in spool.spans_of(trace)]
        try:
            if not key.case:
                fix = "Set it on a span, or name another attribute: --column case=NAME."
                raise ValueError(f"No span has the attribute {names['case']}. {fix}")
            return _trial(key.case, key.repeat, spans, path)
        except ValueError as error:
            raise input_error(path, spans[0].line, f"Trace {spans[0].trace}: {error}") from None

    with tempfile.TemporaryFile() as scratch:
        spool = _Spool(_spans(path), scratch)
        groups, others = _by_trial(spool, names, path)
        trials = map_collecting_errors(trial, groups)
    if not trials:
        raise input_error(
            path, None, "No span is of a model, a tool or an agent. They need gen_ai.* attributes."
        )
    notes = [f"Traces with no GenAI span, left unread: {others:,}."] if others else []
    return ResultFile("otel", trials, notes=notes)


def _spans(path: Path) -> Iterator[Span]:
    # The Collector writes a request a line, whatever the file is called.
    by_line = next(read_lines(path))[1].rstrip().endswith("}")
    for line, request in read_lines(path) if by_line else [(1, read_text(path))]:
        try:
            yield from spans_in(request, line)
        except ValueError as error:
            raise input_error(path, line, str(error)) from None


def _by_trial(spool: _Spool, names: Mapping[str, str], path: Path) -> tuple[dict[_TrialKey, list[str]], int]:
    """Return the trace ids of each trial, and the number of traces with no GenAI span."""
    groups: dict[_TrialKey, list[str]] = {}
    others = 0
    for trace in spool.traces():
        spans = spool.spans_of(trace)
        if any(span.kind for span in spans):
            conversation = next(filter(None, (span.get("gen_ai.conversation.id") for span in spans)), trace)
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
    return ImportedTrial(row, spans[0].line, trace=trace, unscorable=unscorable)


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
