"""Locate a value in YAML or JSON text, and change it without touching any other character."""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from difflib import SequenceMatcher
from typing import Any, Literal, NamedTuple

import yaml

from seatrial.core.base import Json, as_text, digest
from seatrial.files.text import Place
from seatrial.files.yaml_writing import after_key, inline, item

_LINE_END = re.compile(r"\r|\n|\Z")


_skip_value = json.JSONDecoder().raw_decode
_BETWEEN_VALUES = re.compile(r"[\s,:]*")
_BEFORE_DASH = re.compile(r"(?:\s|#[^\r\n]*|[&!]\S*)*")
_BLOCK_HEADER = re.compile(r"[|>][-+\d]*([ \t]+#[^\r\n]*)?")
_COMMENT = re.compile(r"[ \t]+#[^\r\n]*")
_REST_OF_LINE = re.compile(r"[ \t]*,?[ \t]*(?:#[^\r\n]*)?(?=[\r\n])")
_STARTS = {yaml.MappingStartEvent, yaml.SequenceStartEvent}
_ENDS = {yaml.MappingEndEvent, yaml.SequenceEndEvent}


class Part(NamedTuple):
    """A mapping entry, starting at its key, or a list item, starting at its dash if it has one."""

    step: str | int
    start: int
    key_end: int
    value: "TextSpan"


@dataclass(slots=True)
class TextSpan:
    """The position of a value in the text. `bracketed` marks JSON or YAML's flow style."""

    kind: Literal["mapping", "list", "scalar", "alias"]
    start: int
    end: int
    bracketed: bool = False
    anchor: str | None = None
    parts: list[Part] = field(default_factory=list)
    """Empty unless this value contains the requested place or is inside it."""

    def at(self, place: Place) -> "TextSpan | None":
        if not place:
            return self
        return next((part.value.at(place[1:]) for part in self.parts if part.step == place[0]), None)


def _onward(place: Place | None, step: str | int) -> Place | None:
    return place and (place[1:] if place[0] == step else None)


def json_spans(text: str, place: Place | None, start: int = 0) -> TextSpan:
    """Locate the JSON value at `start`, and its parts along `place`."""
    start = _past(text, start)
    if place is None or text[start] not in "[{":
        return TextSpan("scalar", start, _skip_value(text, start)[1])
    span = TextSpan("mapping" if text[start] == "{" else "list", start, start, bracketed=True)
    at = _past(text, start + 1)
    while text[at] not in "]}":
        step, key_end = _skip_value(text, at) if span.kind == "mapping" else (len(span.parts), at)
        value = json_spans(text, _onward(place, step), key_end)
        span.parts.append(Part(step, at, key_end, value))
        at = _past(text, value.end)
    span.end = at + 1
    return span


def _past(text: str, at: int, what: re.Pattern[str] = _BETWEEN_VALUES) -> int:
    found = what.match(text, at)
    return found.end() if found else at


def yaml_spans(text: str, place: Place) -> TextSpan:
    """Locate a YAML document's root value, and its parts along `place`."""
    return _YamlSpans(text).root(place)


class _YamlSpans:
    def __init__(self, text: str) -> None:
        self._text = text
        self._next: Any = yaml.CBaseLoader(text).get_event

    def root(self, place: Place) -> TextSpan:
        while event := self._next():
            if type(event) in _STARTS:
                return self._span(event, place)
        return TextSpan("scalar", 0, 0)

    def _span(self, event: Any, place: Place | None) -> TextSpan:
        start = event.start_mark.index
        if type(event) not in _STARTS:
            kind: Any = "alias" if isinstance(event, yaml.AliasEvent) else "scalar"
            return TextSpan(kind, start, self._end_of(event), anchor=event.anchor)
        kind = "mapping" if isinstance(event, yaml.MappingStartEvent) else "list"
        span = TextSpan(kind, start, start, bool(event.flow_style), event.anchor)
        if place is None:
            span.end = self._end_of(self._skip(event))
            return span
        while type(event := self._next()) not in _ENDS:
            step, start, key_end = len(span.parts), event.start_mark.index, event.end_mark.index
            if kind == "mapping":
                step, event = event.value, self._next()
            elif not span.bracketed:
                start = _past(self._text, span.end, _BEFORE_DASH)
            value = self._span(event, _onward(place, step))
            span.end = value.end
            span.parts.append(Part(step, start, key_end, value))
        span.end = event.end_mark.index if span.bracketed else span.end
        return span

    def _skip(self, event: Any) -> Any:
        """Skip a collection. Returns its last event with text: the closing bracket, or else the last value."""
        last, bracketed = event, [event.flow_style]
        while bracketed:
            kind = type(event := self._next())
            if kind in _STARTS:
                bracketed.append(event.flow_style)
            elif kind not in _ENDS or bracketed.pop():
                last = event
        return last

    def _end_of(self, event: Any) -> int:
        """Return where a value ends, without the line breaks that follow a block scalar."""
        start: int = event.start_mark.index
        return start + len(self._text[start : event.end_mark.index].rstrip(" \r\n"))


def newline_of(text: str) -> str:
    found = re.search(r"\r\n?|\n", text)
    return found[0] if found else "\n"


def identical(first: Json, second: Json) -> bool:
    """Compare two values exactly: unlike `==`, this tells true from 1, and 1 from 1.0."""
    return digest(first) == digest(second)


def _changed(old: dict[str, Json], new: dict[str, Json]) -> dict[str, Json]:
    return {key: value for key, value in new.items() if key not in old or not identical(old[key], value)}


def _paired(old: list[Json], new: list[Json]) -> dict[int, int]:
    """Return, by index in `new`, the old item that stays in its place, unchanged or edited."""
    before, after = list(map(digest, old)), list(map(digest, new))
    pairs: dict[int, int] = {}
    for kind, *ends in SequenceMatcher(None, before, after, autojunk=False).get_opcodes():
        olds, news = list(range(*ends[:2])), list(range(*ends[2:]))
        if kind == "replace":  # An item that is in both lists has moved, and is no edit of another.
            olds = [each for each in olds if before[each] not in after]
            news = [each for each in news if after[each] not in before]
        if len(olds) == len(news):
            pairs.update(zip(news, olds, strict=True))
            continue
        for index in news:
            likeness = {
                each: SequenceMatcher(None, as_text(old[each])[:200], as_text(new[index])[:200]).ratio()
                for each in olds[:20]
            }
            if likeness and likeness[best := max(likeness, key=likeness.__getitem__)] > 0.6:
                pairs[index], olds = best, [each for each in olds if each > best]
    return pairs


def _literal(text: str, indent: str) -> str | None:
    """Format text of several lines as a `|` block, if that holds it exactly."""
    lines = text.removesuffix("\n").split("\n")
    fits = "\n" in text and lines[0][:1].strip() and lines[-1].strip()
    if not (fits and all(line.isprintable() and line == line.rstrip() for line in lines)):
        return None
    return ("|" if text.endswith("\n") else "|-") + "".join(f"\n{line and indent}{line}" for line in lines)


class Splicer:
    """Collect edits to a text, and apply them together in `result`."""

    def __init__(self, text: str, *, is_json: bool) -> None:
        self._text, self._is_json = text, is_json
        self._edits: list[tuple[int, int, str]] = []

    def result(self) -> str:
        pieces, at, newline = [], 0, newline_of(self._text)
        for start, end, new in sorted(self._edits, key=lambda edit: edit[:2]):
            pieces += [self._text[at:start], new.replace("\n", newline)]
            at = max(at, end)
        return "".join([*pieces, self._text[at:]])

    def change(self, span: TextSpan, old: Json, new: Json) -> bool:
        """Change only the parts that differ. Returns False if the whole value must be replaced."""
        if span.kind == "mapping" and isinstance(old, dict) and isinstance(new, dict):
            return self._change_mapping(span, old, new)
        if span.kind == "list" and isinstance(old, list) and isinstance(new, list) and old and new:
            return self._change_list(span, old, new)
        return False

    def change_part(self, parent: TextSpan, part: Part, old: Json, new: Json) -> None:
        span = part.value
        if identical(old, new) or self.change(span, old, new):
            return
        if (
            span.kind == "alias"
            and isinstance(old, dict)
            and isinstance(new, dict)
            and old.keys() <= new.keys()
        ):
            merged = f"{{<<: *{span.anchor}, {inline(_changed(old, new))[1:]}"
            self._edits.append((span.start, span.end, merged))
        elif parent.bracketed or (span.anchor and span.kind != "alias"):
            anchor = f"&{span.anchor} " if span.anchor and span.kind != "alias" else ""
            self._edits.append((span.start, span.end, anchor + self._inline(new)))
        else:
            self._replace(parent, part, new)

    def add(self, parent: TextSpan, after: Part, values: Mapping[str, Json] | Sequence[Json]) -> None:
        self._insert(parent, after, self._entries(parent, after, values))

    def remove(self, parent: TextSpan, steps: set[str | int]) -> None:
        """Remove the parts with these keys or indexes, and their comments. In brackets, one part must remain."""
        kept_one = False
        for index, part in enumerate(parent.parts):
            if part.step not in steps:
                kept_one = True
            elif not parent.bracketed or self._has_own_lines(part):
                start, end = self.extent(parent, part)
                if start:
                    self._edits.append((self._end_of_line_before(start), end, ""))
                else:
                    self._edits.append((0, end + len(newline_of(self._text)), ""))
            elif kept_one:
                self._edits.append((parent.parts[index - 1].value.end, part.value.end, ""))
            else:
                self._edits.append((part.start, parent.parts[index + 1].start, ""))

    def extent(self, parent: TextSpan, part: Part) -> tuple[int, int]:
        """Return where a part starts and ends. On lines of its own, it has the comments above and inside it."""
        if parent.bracketed and not self._has_own_lines(part):
            return part.start, part.value.end
        indent, start, end = (
            self._indent(part),
            self._line_start(part.start),
            line_end(self._text, part.value.end),
        )
        deeper = re.compile(rf"(?:(?:\r\n?|\n){indent} +#[^\r\n]*)*")
        end = _past(self._text, end, deeper)
        if self._text[start : part.start].strip():
            return part.start, end
        top = start
        while top and self._text.startswith(
            f"{indent}#", above := self._line_start(self._end_of_line_before(top))
        ):
            top = above
        # Comments that open the file are about the file.
        return top or start, end

    def _has_own_lines(self, part: Part) -> bool:
        """Return whether a part of a YAML value in brackets shares its lines with no other."""
        lead = self._text[self._line_start(part.start) : part.start] if not self._is_json else "json"
        return not lead.strip() and bool(_REST_OF_LINE.match(self._text, part.value.end))

    def _replace(self, parent: TextSpan, part: Part, new: Json) -> None:
        """Replace a value outside brackets, keeping the comment on its first line and the `|` style."""
        span, indent, is_entry = part.value, self._indent(part), parent.kind == "mapping"
        start = part.key_end if is_entry else part.start
        text = after_key(new, indent) if is_entry else item(new, indent)
        header = _BLOCK_HEADER.match(self._text, span.start) if span.kind == "scalar" else None
        end = span.end
        if (
            header
            and isinstance(new, str)
            and end < len(self._text)
            and (block := _literal(new, f"{indent}  "))
        ):
            text, end = f"{':' if is_entry else '-'} {block}", line_end(self._text, end)
        comment = _COMMENT.search(
            self._text, start, header.end() if header else min(span.start, line_end(self._text, start))
        )
        first, line_break, rest = text.partition("\n")
        self._edits.append((start, end, first + (comment[0] if comment else "") + line_break + rest))

    def _insert(self, parent: TextSpan, after: Part, entries: Sequence[str]) -> None:
        at = after.value.end if parent.bracketed else self.extent(parent, after)[1]
        separator = self._separator(parent, after)
        if parent.bracketed and entries and self._has_own_lines(after):
            # The comma goes before the line's comment, and the new entries after it.
            if self._text[at : line_end(self._text, at)].lstrip().startswith(","):
                entries = [f"{each}," for each in entries]
            else:
                self._edits.append((at, at, ","))
                entries = [f"{each}," for each in entries[:-1]] + [entries[-1]]
            at, separator = line_end(self._text, at), f"\n{self._indent(after)}"
        self._edits += [(at, at, separator + each) for each in entries]

    def _change_mapping(self, span: TextSpan, old: dict[str, Json], new: dict[str, Json]) -> bool:
        written = {part.step for part in span.parts}
        gone: set[str | int] = {key for key in old if key not in new}
        kept = [part for part in span.parts if part.step not in gone]
        # A key that `<<` brings in can be overridden, but not removed.
        if not (kept and new and gone <= written):
            return False
        changed = _changed(old, new)
        for part in kept:
            if part.step in changed:
                key = str(part.step)
                self.change_part(span, part, old.get(key, ()), changed.pop(key))
        self.add(span, kept[-1], changed)
        self.remove(span, gone)
        return True

    def _change_list(self, span: TextSpan, old: list[Json], new: list[Json]) -> bool:
        pairs, first = _paired(old, new), span.parts[0]
        top = self.extent(span, first)[0]
        has_line_above = not span.bracketed and top and top == self._line_start(top)
        if len(old) != len(span.parts) or not (pairs or has_line_above):
            return False
        gone = set(range(len(old))) - set(pairs.values())
        moved = {digest(old[index]): span.parts[index] for index in gone if has_line_above}
        added: dict[int, list[str]] = {}
        previous = -1
        for index, value in enumerate(new):
            if index in pairs:
                previous = pairs[index]
                self.change_part(span, span.parts[previous], old[previous], value)
            elif part := moved.pop(digest(value), None):
                lines = self._text[slice(*self.extent(span, part))].lstrip(" ")
                added.setdefault(previous, []).append(re.sub(r"\r\n?", "\n", lines))
            else:
                added.setdefault(previous, []).extend(self._entries(span, first, [value]))
        for previous, entries in added.items():
            if previous >= 0:
                self._insert(span, span.parts[previous], entries)
            elif has_line_above:
                at = self._end_of_line_before(top)
                self._edits += [(at, at, self._separator(span, first) + each) for each in entries]
            else:
                kept = span.parts[min(pairs.values())]
                self._edits += [
                    (kept.start, kept.start, each + self._separator(span, kept)) for each in entries
                ]
        self.remove(span, {*gone})
        return True

    def _entries(
        self, parent: TextSpan, beside: Part, values: Mapping[str, Json] | Sequence[Json]
    ) -> list[str]:
        indent = self._indent(beside)
        if not isinstance(values, Mapping):
            return [self._inline(each) if parent.bracketed else item(each, indent) for each in values]
        if parent.bracketed:
            return [f"{self._inline(key)}: {self._inline(value)}" for key, value in values.items()]
        return [inline(key) + after_key(value, indent) for key, value in values.items()]

    def _separator(self, parent: TextSpan, beside: Part) -> str:
        if not parent.bracketed:
            return f"\n{self._indent(beside)}"
        line_start = self._line_start(beside.start)
        lead = self._text[line_start : beside.start]
        return ", " if lead.strip() or line_start <= parent.start else f",\n{lead}"

    def _inline(self, value: Json) -> str:
        return json.dumps(value, ensure_ascii=False) if self._is_json else inline(value, in_brackets=True)

    def _indent(self, part: Part) -> str:
        return " " * (part.start - self._line_start(part.start))

    def _line_start(self, at: int) -> int:
        line_feed = self._text.rfind("\n", 0, at)
        return max(line_feed, self._text.rfind("\r", line_feed + 1, at)) + 1

    def _end_of_line_before(self, at: int) -> int:
        """Return the end of the previous line if a line starts at `at`, or else `at`."""
        if self._text.endswith("\r\n", 0, at):
            return at - 2
        return at - self._text.endswith(("\r", "\n"), 0, at)


def line_end(text: str, start: int) -> int:
    return next(_LINE_END.finditer(text, start)).start()
