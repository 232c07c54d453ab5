"""Parse YAML from libyaml's events, so that scalars keep their text and repeated keys are rejected."""

import re
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from itertools import pairwise
from pathlib import Path
from typing import Any, NoReturn

import yaml
from yaml import (
    AliasEvent,
    DocumentEndEvent,
    DocumentStartEvent,
    MappingEndEvent,
    MappingStartEvent,
    ScalarEvent,
    SequenceEndEvent,
    SequenceStartEvent,
    StreamEndEvent,
)

from seatrial.core.errors import InputError
from seatrial.files.scalars import Untyped, shown
from seatrial.files.split_sentences import PROSE_KEYS, is_one_sentence, lost_to_a_comment
from seatrial.files.text import MAX_DEPTH, TOO_DEEP, Place, input_error

MAX_ALIAS_CHARACTERS = 100_000_000

_WORDS = ("", "~", "null", "true", "false", "yes", "no", "on", "off", "y", "n")
_UNTYPED_WORDS = {each: Untyped(each) for word in _WORDS for each in (word, word.title(), word.upper())}
_NUMBER_STARTS = frozenset("0123456789+-.$")
_CUT_SHORT = re.compile(r" #\d+|(?<=\d),\d{3}(?!\d)")
_MAY_BE_CUT_SHORT = re.compile(rb" #[\w\x80-\xff]|,[\d\x80-\xff]{3}")  # Digits of other scripts too.
_COLON = re.compile(r"\s*:")
_TEXT_TAGS = ("!", "tag:yaml.org,2002:str")
_TAGS = {
    *_TEXT_TAGS,
    *(f"tag:yaml.org,2002:{name}" for name in ("int", "float", "bool", "null", "map", "seq")),
}
_DEPTH_CHANGES = {MappingStartEvent: 1, SequenceStartEvent: 1, MappingEndEvent: -1, SequenceEndEvent: -1}
_MOST_SHARED = 10_000
_NOTES = rb"(?: *(?:#.*)?\n)*+"
_AT_MARGIN = re.compile(rb"\n(?![ #\n]|-[ \n]|\Z)")
_FORBIDDEN_TEXT = ("not_contains", "not_regex", "excludes", "obeyed_if_says")
"""The keys under which two lines that are read as one would fail nothing, and so go unnoticed."""
_NARROWEST_PAGE = 72
_QUOTE = "Put text in quotes if it holds ': ' or starts with one of { [ * & ! % @ `."


def parse_yaml(content: bytes, path: Path) -> Any:
    """Parse YAML into dicts, lists and strings. A scalar that could be other than text is `Untyped`."""
    with _reporting_syntax_errors(content, path):
        return _Builder(content, path).document()


def parse_yaml_streaming(content: bytes, path: Path, key: str) -> Any:
    """Like `parse_yaml`, but a list that is the whole document, or its last value and under `key`, may be an iterator.

    Its items are then parsed one by one, so that they are never all in memory.
    """
    start = re.search(rb"(?m)\A%b(?=- )|^%b: *\n%b *- " % (_NOTES, key.encode(), _NOTES), content)
    if start and not _AT_MARGIN.search(content, start.end()):
        if not start[0].startswith(key.encode()):
            return _streamed(content, path, None)
        with suppress(InputError):  # What looked like the key may lie inside a text.
            before = content[: start.start()]
            others = parse_yaml(before, path)
            if type(others) is dict and key not in others and not re.search(rb"\n(?:---|\.\.\.)", before):
                return others | {key: _streamed(content, path, key)}
    return parse_yaml(content, path)


def _streamed(content: bytes, path: Path, key: str | None) -> Iterator[Any]:
    with _reporting_syntax_errors(content, path):
        yield from _Builder(content, path).items(key)


@contextmanager
def _reporting_syntax_errors(content: bytes, path: Path) -> Iterator[None]:
    try:
        yield
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else None
        start = f" {error.context} from line {error.context_mark.line + 1}" if error.context_mark else ""
        message = f"This is not valid YAML: {error.problem}{start}. Indent evenly, with spaces. {_QUOTE}"
        raise input_error(path, line, message) from None
    except yaml.reader.ReaderError as error:
        line = content.count(b"\n", 0, error.position) + 1
        raise input_error(path, line, "YAML cannot hold this control character. Remove it.") from None


class _Builder:
    def __init__(self, content: bytes, path: Path) -> None:
        self._next: Any = yaml.CBaseLoader(content).get_event
        self._path = path
        self._content = content
        self._may_be_cut_short = bool(_MAY_BE_CUT_SHORT.search(content))
        self._shared: dict[str, str] = {}
        """One copy of each key and each listed text, such as a tag, since they recur in case after case."""
        self._anchors: dict[str, tuple[Any, int]] = {}
        """Each anchor's value, and its size in characters once the aliases inside it are expanded."""
        self._aliased = 0
        self._last_end: Any = None
        self._key = ""

    @cached_property
    def _text(self) -> str:
        return self._content.decode()

    def document(self) -> Any:
        data = None
        while type(event := self._next()) is not StreamEndEvent:
            if type(event) is DocumentStartEvent:
                value = self._value(self._next(), 0)
                if value != "" and data is not None:
                    self._refuse(event, "A second document starts here. Remove the `---`, or split the file.")
                data = data if value == "" else value
        return data

    def items(self, key: str | None) -> Iterator[Any]:
        """Yield the items of the list that ends the document: its root, or else the value of `key`."""
        for _ in range(3):  # The starts of the stream, the document and its root.
            self._next()
        if key:
            while getattr(self._next(), "value", key) != key:
                self._value(self._next(), 1)  # For its anchors.
            self._next()
        while type(event := self._next()) is not SequenceEndEvent:
            yield self._value(event, 2 if key else 1)
            if len(self._shared) > _MOST_SHARED:
                self._shared.clear()
        while type(event := self._next()) is not StreamEndEvent:
            if type(event) not in (MappingEndEvent, DocumentEndEvent):
                self._refuse(event, "This follows the list of cases. Move it above that list.")

    def _value(self, event: Any, depth: int) -> Any:
        kind = type(event)
        if kind is AliasEvent:
            return self._alias(event)
        aliased = self._aliased
        value: Any
        if kind is ScalarEvent:
            value = event.value
            if not event.style:
                if self._may_be_cut_short:
                    self._require_whole(event)
                if self._key in _FORBIDDEN_TEXT:
                    self._require_one_item(event)
                value = Untyped(value) if value[:1] in _NUMBER_STARTS else _UNTYPED_WORDS.get(value, value)
        elif depth > MAX_DEPTH:
            self._refuse(event, TOO_DEEP)
        elif kind is MappingStartEvent:
            value = self._mapping(depth + 1)
        else:
            value = self._list(depth + 1, is_prose=event.flow_style and self._key in PROSE_KEYS)
        if event.tag:
            value = self._tagged(event, value)
        if event.anchor:
            end = (event if kind is ScalarEvent else self._last_end).end_mark.index
            self._anchors[event.anchor] = value, end - event.start_mark.index + self._aliased - aliased
        return value

    def _require_whole(self, event: Any) -> None:
        """Reject unquoted text that YAML would cut short, at " #" or at a comma inside brackets."""
        end = event.end_mark.index
        cut = found[0] if (found := _CUT_SHORT.match(self._text, end)) else None
        if not cut and self._key in PROSE_KEYS:
            cut = lost_to_a_comment(event.value, self._text, end)
        if event.value and cut:
            whole = shown(event.value + cut)
            self._refuse(event, f"YAML would cut {whole} short. Put it in quotes, or add a space to part it.")

    def _require_one_item(self, event: Any) -> None:
        """Reject unquoted lines that YAML would join, unless they are one text that was too long for a line."""
        start, value = event.start_mark, event.value
        would_fit = start.column + len(value) <= _NARROWEST_PAGE
        if start.line != event.end_mark.line and (would_fit or " - " in value):
            fix = "Start each item with `- `, at the same indent, or put one text in quotes."
            self._refuse(event, f"YAML would join these lines into {shown(value)}. {fix}")

    def _list(self, depth: int, *, is_prose: bool) -> list[Any]:
        key, items, events = self._key, [], []
        while type(event := self._next()) is not SequenceEndEvent:
            item = self._value(event, depth)
            items.append(self._shared.setdefault(item, item) if type(item) is str else item)
            if is_prose:
                events.append(event)
        self._last_end = event
        if events:
            self._require_whole_sentences(key, events)
        return items

    def _require_whole_sentences(self, key: str, events: list[Any]) -> None:
        """Reject a sentence that the commas of a list in brackets would split."""
        for one, other in pairwise(events):
            if (
                all(type(each) is ScalarEvent and not each.style for each in (one, other))
                and one.end_mark.line == other.start_mark.line
                and is_one_sentence(key, one.value, other.value, len(events))
            ):
                whole = shown(f"{one.value}, {other.value}")
                fix = "Put it in quotes. If it is two items, put each in quotes."
                self._refuse(one, f"YAML would split {whole} at the comma. {fix}")

    def _require_colon(self, key: Any, before: Any) -> None:
        """Reject the rest of a sentence that a comma in braces would make a key with no value."""
        if isinstance(before, str) and not _COLON.match(self._text, key.end_mark.index):
            whole = shown(f"{before}, {key.value}")
            self._refuse(key, f"YAML would split {whole} at the comma. Put it in quotes.")

    def _mapping(self, depth: int) -> dict[str, Any]:
        mapping: dict[str, Any] = {}
        merge = None
        while type(event := self._next()) is not MappingEndEvent:
            if type(event) is not ScalarEvent:
                self._refuse(event, f"A key must be text. {_QUOTE}")
            key = self._shared.setdefault(event.value, event.value)
            if key in mapping:
                self._refuse(event, f"The key {key!r} is given twice. Keep one.")
            if key == "<<" and not event.style:
                merge = event
            self._key = key
            value = self._value(self._next(), depth)
            if value == "" and mapping and not event.style:
                self._require_colon(event, next(reversed(mapping.values())))
            mapping[key] = value
        self._key = ""
        self._last_end = event
        return self._merged(merge, mapping) if merge else mapping

    def _merged(self, event: Any, own: dict[str, Any]) -> dict[str, Any]:
        bases = own.pop("<<")
        merged: dict[str, Any] = {}
        for base in reversed(bases) if isinstance(bases, list) else [bases]:
            if not isinstance(base, dict):
                self._refuse(event, "`<<` merges mappings. Write `<<: *name` or `<<: [*first, *second]`.")
            merged |= base
        return merged | own

    def _alias(self, event: Any) -> Any:
        if event.anchor not in self._anchors:
            self._refuse(event, f"No complete &{event.anchor} comes before *{event.anchor}. {_QUOTE}")
        value, size = self._anchors[event.anchor]
        self._aliased += size
        if self._aliased > MAX_ALIAS_CHARACTERS:
            self._refuse(event, f"Aliases repeat over {MAX_ALIAS_CHARACTERS:,} characters. Use fewer.")
        return value

    def _tagged(self, event: Any, value: Any) -> Any:
        if event.tag not in _TAGS:
            self._refuse(event, f"The tag {event.tag} is not supported. {_QUOTE}")
        if not isinstance(value, str):
            return value
        return str(value) if event.tag in _TEXT_TAGS else Untyped(value)

    def _refuse(self, event: Any, message: str) -> NoReturn:
        raise input_error(self._path, event.start_mark.line + 1, message)


class _AllFound(Exception):
    pass


def find_lines(content: bytes, places: Collection[Place]) -> list[int | None]:
    """Return the line of each place in YAML or JSON text, or else that of its nearest parent."""
    wanted = {place[:length] for place in places for length in range(len(place) + 1)}
    lines: dict[Place, int] = {}
    next_event: Any = yaml.CBaseLoader(content).get_event

    def walk(event: Any, place: Place, line: int) -> None:
        if place not in wanted:
            return skip(event)
        lines[place] = line + 1
        if len(lines) == len(wanted):
            raise _AllFound
        if type(event) is MappingStartEvent:
            while type(key := next_event()) is not MappingEndEvent:
                walk(next_event(), (*place, key.value), key.start_mark.line)
        elif type(event) is SequenceStartEvent:
            index = 0
            while type(item := next_event()) is not SequenceEndEvent:
                walk(item, (*place, index), item.start_mark.line)
                index += 1
        return None

    def skip(event: Any) -> None:
        depth = _DEPTH_CHANGES.get(type(event), 0)
        while depth:
            depth += _DEPTH_CHANGES.get(type(next_event()), 0)

    # A little valid JSON is not YAML, such as an escaped emoji. What follows it gets no line.
    with suppress(yaml.YAMLError, _AllFound):
        next_event(), next_event()
        if root := next_event():
            walk(root, (), root.start_mark.line)
        return [next((lines[p[:n]] for n in range(len(p), -1, -1) if p[:n] in lines), None) for p in places]
    return [lines.get(place) for place in places]
