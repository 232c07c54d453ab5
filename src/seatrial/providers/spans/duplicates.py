"""Merge the spans of a call that two libraries traced, such as a framework and the SDK below it."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

from msgspec.structs import replace

from seatrial.providers.spans.messages import (
    calls_in,
    input_messages,
    output_messages,
    text_in,
    tool_arguments,
)
from seatrial.providers.spans.otlp import Attributes, Span

_FIGURES = ("gen_ai.usage.", "operation.cost", "gen_ai.tool.call.", "gen_ai.response.id")


def distinct_calls(above: Mapping[Span, Sequence[Span]]) -> list[Span]:
    """Return one span for each model call and tool call. `above` has each span's ancestors, nearest first."""
    calls = [span for span in above if span.kind != "agent"]
    inner = defaultdict(list)
    for span in calls:
        if above[span] and _wraps(above[span][0], span):
            inner[above[span][0]].append(span)
    kept = {span: [span] for span in calls}
    for wrapper in sorted(inner, key=lambda span: -len(above[span])):
        *earlier, last = _without_twins(each for span in inner[wrapper] for each in kept.pop(span))
        # A wrapper of several calls is no call itself, and its figures may be their sum.
        kept[wrapper] = [
            *earlier,
            _merged(last, wrapper, figures=False) if earlier else _merged(wrapper, last),
        ]
    return _without_twins(each for spans in kept.values() for each in spans)


def _without_twins(spans: Iterable[Span]) -> list[Span]:
    found: list[Span] = []
    running: list[int] = []
    for span in sorted(spans, key=lambda each: each.start_ns):
        running = [at for at in running if found[at].end_ns > span.start_ns]
        if (twin := next((at for at in running if _is_twin(found[at], span)), None)) is None:
            running.append(len(found))
            found.append(span)
        else:
            found[twin] = _merged(found[twin], span)
    return found


def _wraps(outer: Span, span: Span) -> bool:
    if outer.kind != span.kind or outer.embeds != span.embeds:
        return False
    if span.kind == "model":
        return True
    one, other = tool_arguments(outer), tool_arguments(span)
    if isinstance(one, dict) and isinstance(other, dict):
        # One library may fill in defaults. Other values mean that the tool called itself.
        return _same(outer, span, "gen_ai.tool.name") and all(
            one[key] == other[key] for key in one.keys() & other
        )
    return _same(outer, span, "gen_ai.tool.name")


def _is_twin(one: Span, other: Span) -> bool:
    """Return whether two spans that overlap in time record one call. Equal calls may also run in parallel."""
    id = "gen_ai.response.id" if one.kind == "model" else "gen_ai.tool.call.id"
    identified = _same(one, other, id) if one.get(id) and other.get(id) else one.scope != other.scope
    if not (identified and _wraps(one, other)):
        return False
    if one.kind == "tool":
        return True
    said = [(text_in(each), calls_in(each)) for each in map(output_messages, (one, other)) if each]
    asked = [text_in(each[-1:]) for each in map(input_messages, (one, other)) if each]
    if len(said) < 2 and not _same(one, other, id):
        return False
    return said[:1] == said[-1:] and asked[:1] == asked[-1:]


def _same(one: Span, other: Span, name: str) -> bool:
    return one.get(name) is not None and one.get(name) == other.get(name)


def _merged(first: Span, second: Span, *, figures: bool = True) -> Span:
    """Keep the content of the first that has any, and fill in the figures that it lacks."""
    swapped = not _has_content(first) and _has_content(second)
    main, other = (second, first) if swapped else (first, second)
    attributes = main.attributes
    if figures:
        attributes = _figures(other) | attributes
    elif swapped:
        attributes = {key: value for key, value in attributes.items() if not key.startswith(_FIGURES)}
        attributes |= _figures(other)
    repeats = (*main.repeats, other, *other.repeats)
    return replace(main, attributes=attributes, start_ns=first.start_ns, end_ns=first.end_ns, repeats=repeats)


def _figures(span: Span) -> Attributes:
    return {key: value for key, value in span.attributes.items() if key.startswith(_FIGURES)}


def _has_content(span: Span) -> bool:
    if span.kind == "tool":
        return tool_arguments(span) is not None
    return text_in(output_messages(span)) is not None
