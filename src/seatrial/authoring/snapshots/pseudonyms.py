"""Replace the values of chosen fields with pseudonyms, wherever they occur in a snapshot."""

import functools
import hmac
import itertools
import os
import re
import secrets
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence

import msgspec

from seatrial.core.base import Json
from seatrial.core.errors import InputError, did_you_mean
from seatrial.files.documents import paused_gc
from seatrial.world.data.snapshot import Snapshot
from seatrial.world.data.words import unaccented, words_of

_WORD = re.compile(r"([^\W_]+(?:[\u0300-\u036f]+[^\W_]*)*)")
_UNSPACED = re.compile(r"[\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af]")
"""Scripts in which a name runs into the words around it."""
_ADDRESS = re.compile(r"(\S+@)?[\w-]+(\.[\w-]+)*\.[a-zA-Z]{2,}")
_TAIL = 9
"""A long number is known by its last digits, since a phone's country code and leading 0 come and go."""
_LONG_NUMBER = re.compile(rf"\d(?:[ ()./\xa0\u2011\u2013-]{{0,3}}\d){{{_TAIL - 1},}}")
_LITERAL = re.compile(r"'((?:[^'\n]|'')*)'(::regclass)?")
_LONGEST_ENDING = 4
_JOINERS = frozenset("/-._@+=")
_SYLLABLES = [consonant + vowel for consonant in "bdfghjklmnprstvz" for vowel in "aeiou"]
_folded = functools.lru_cache(maxsize=65536)(unaccented)


def pseudonym_key() -> bytes:
    """With a key that anyone knew, trying likely names would reverse the pseudonyms."""
    return (os.environ.get("SEATRIAL_PSEUDONYM_KEY") or secrets.token_hex()).encode()


class Pseudonyms:
    """Replace word by word, so that `Ann Lee`, `Lee, Ann` and `ann.lee@…` still match each other afterwards."""

    def __init__(self, key: bytes) -> None:
        self._key = key
        self._aliases: dict[str, str] = {}
        self._taken: set[str] = set()
        # Each chosen value as its words, and whether it is an address. Then the values' lengths by first word.
        self._is_address: dict[tuple[str, ...], bool] = {}
        self._lengths: defaultdict[str, set[int]] = defaultdict(set)
        self._name_parts: set[str] = set()  # words that are replaced on their own too
        self._absent_parts: set[str] = set()  # in a search index, where words stand alone
        self._as_written: set[str] = set()  # those, before they were folded
        self._unspaced: set[str] = set()
        self._numbers: dict[str, str] = {}  # by their last digits
        self._triggers: set[str] = set()  # text with none of these words needs no closer look

    def learn(self, value: str, *, is_present: bool = True) -> None:
        """Register a value to be replaced.

        Of one whose row is not present, a single word is not replaced alone, nor as a plain word. Otherwise the
        names of a whole customer base would claim much of the language.
        """
        written = _WORD.findall(value)
        words = tuple(map(_folded, written))
        if not words:
            return
        joined = "".join(words)
        address = bool(_ADDRESS.fullmatch(value.strip()))
        if joined.isdecimal() and _LONG_NUMBER.fullmatch(value.strip("+() ")):
            self._numbers[joined[-_TAIL:]] = max(joined, self._numbers.get(joined[-_TAIL:], ""), key=len)
            return
        if len(words) > 1 and not address:
            self.learn(joined, is_present=is_present)  # as in a handle: @AlfaSample
        if is_present or len(words) > 1:
            self._is_address[words] = address
            self._lengths[words[0]].add(len(words))
        self._unspaced.update(word for word in written if len(word) > 1 and _UNSPACED.search(word))
        self._triggers.update(words[:1] if address else words)
        if not (address or is_present):
            self._absent_parts.update(word for word in words if not word.isdigit())
        if not address and (is_present or len(words) == 1):
            self._name_parts.update(word for word in words if len(word) > 1 and not word.isdigit())
            self._as_written.update(written)

    def learn_absent(self, values: Iterable[str], data: Json) -> None:
        """Register the values of rows that were left out, since `data` may mention them. Few need to be kept."""
        used = {word for text in _texts(data) for word in _WORD.findall(unaccented(text))}
        for value in values:
            words = _WORD.findall(unaccented(value))
            joined = "".join(words)
            if used.issuperset(words) or joined in used or joined.isdecimal() or _UNSPACED.search(value):
                self.learn(value, is_present=False)

    def in_sql(self, sql: str) -> str:
        """Replace values in the quoted text of a schema, such as a view's condition."""
        return _LITERAL.sub(lambda found: found[0] if found[2] else f"'{self.in_literal(found[1])}'", sql)

    def in_literal(self, text: str) -> str:
        """Change only text that has a long value in full, since a single word may be a setting or a table."""
        words = list(map(_folded, _WORD.findall(text)))
        has_value = any(len(self._match(words, at)) > 1 for at in range(len(words)))
        return self._text(text) if has_value or _LONG_NUMBER.search(text) else text

    def in_search_term(self, term: str, context: Iterable[str]) -> str:
        """Replace the stem of a name, unless it is also that of a word in the `context`, which has no names."""
        if (word := self._stems.get(stem := _folded(term))) is None:
            return self._text(term)
        is_other = any(stem in _stems_of(each) for text in context for each in words_of(text))
        return term if is_other else self._alias(word)

    @functools.cached_property
    def _stems(self) -> dict[str, str]:
        words = sorted(self._name_parts | self._absent_parts, key=lambda word: (-len(word), word))
        return {stem: word for word in words for stem in _stems_of(word)}

    def replace(self, value: Json) -> Json:
        if isinstance(value, str):
            return self._text(value)
        if isinstance(value, list):
            return [self.replace(each) for each in value]
        if isinstance(value, dict):
            return {self._field(key): self.replace(each) for key, each in value.items()}
        return value

    def _field(self, key: str) -> str:
        """Replace names used as object keys, but not field names: a contact called Page must not rename `page`."""
        is_field = key.isascii() and key.isidentifier() and key not in self._as_written
        return key if is_field else self._text(key)

    def _text(self, text: str) -> str:
        if self._numbers:
            text = _LONG_NUMBER.sub(self._long_number, text)
        if text.isascii() and self._triggers.isdisjoint(words_of(text)):
            return text
        text = self._words(text)
        if self._unspaced and _UNSPACED.search(text):
            for name in sorted((each for each in self._unspaced if each in text), key=lambda n: (-len(n), n)):
                text = text.replace(name, self._alias(_folded(name)))
        return text

    def _words(self, text: str) -> str:
        pieces = _WORD.split(text)  # gaps at the even places, and words at the odd ones
        words = list(map(_folded, pieces[1::2]))
        end = 0
        for position in itertools.compress(itertools.count(), map(self._triggers.__contains__, words)):
            if position < end:
                continue
            found = self._match(words, position)
            if (
                not found
                and words[position] in self._name_parts
                and not _is_plain_word(pieces, 2 * position + 1)
            ):
                found = (words[position],)
            end = position + len(found)
            for at, word in enumerate(found, position):
                pieces[2 * at + 1] = _cased_like(pieces[2 * at + 1], self._alias(word))
            if self._is_address.get(found):
                pieces[2 * end - 1] = "example"
        return "".join(pieces)

    def _long_number(self, found: re.Match[str]) -> str:
        """Replace digit for digit, so that a phone number gets one pseudonym however it is grouped."""
        characters = list(found[0])
        places = [at for at, each in enumerate(characters) if each.isdecimal()]
        digits = "".join(characters[at] for at in places)
        for end in range(_TAIL, len(digits) + 1):
            if known := self._numbers.get(digits[end - _TAIL : end]):
                for back, (real, alias) in enumerate(
                    zip(known[::-1], self._alias(known)[::-1], strict=True), 1
                ):
                    if back > end or digits[end - back] != real:
                        break
                    characters[places[end - back]] = alias
        return "".join(characters)

    def _match(self, words: list[str], position: int) -> tuple[str, ...]:
        for length in sorted(self._lengths.get(words[position], ()), reverse=True):
            if (candidate := tuple(words[position : position + length])) in self._is_address:
                return candidate
        return ()

    def _alias(self, word: str) -> str:
        if word not in self._aliases:
            self._aliases[word] = next(each for each in self._candidates(word) if each not in self._taken)
            self._taken.add(self._aliases[word])
        return self._aliases[word]

    def _candidates(self, word: str) -> Iterator[str]:
        for attempt in itertools.count():
            noise = hmac.digest(self._key, f"{attempt}:{word}".encode(), "sha512")
            if word.isdigit():
                yield "".join(
                    str(byte % 10) for byte in itertools.islice(itertools.cycle(noise), max(len(word), 8))
                )
            else:
                yield "".join(_SYLLABLES[byte % len(_SYLLABLES)] for byte in noise[:5])


def _stems_of(word: str) -> set[str]:
    """What a search index may keep of a word: in English, `Quimby` becomes `quimbi`."""
    starts = {word[:end] for end in range(max(3, len(word) - _LONGEST_ENDING), len(word))} | {word}
    return starts | {f"{each[:-1]}i" for each in starts if each.endswith("y")}


def _texts(value: Json) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, list | dict):
        for each in [*value, *value.values()] if isinstance(value, dict) else value:
            yield from _texts(each)


def _is_plain_word(pieces: list[str], at: int) -> bool:
    """Return whether a word is lower case and outside any link or address: `will`, not `Will` or `/in/will-42`."""
    joined = pieces[at - 1] in _JOINERS or (pieces[at + 1] in _JOINERS and at + 2 < len(pieces))
    return pieces[at].islower() and not joined


def _cased_like(original: str, alias: str) -> str:
    if original.isupper():
        return alias.upper()
    return alias.capitalize() if original[0].isupper() else alias


@paused_gc()
def pseudonymise(snapshot: Snapshot, fields: Sequence[str], key: bytes) -> Snapshot:
    """Return a copy with `fields`, each `table.field`, replaced. The same key gives the same pseudonyms."""
    replacer = Pseudonyms(key)
    for field in fields:
        for value in chosen_values(snapshot.tables, field):
            replacer.learn(value)
    tables = {
        name: [{field: replacer.replace(value) for field, value in row.items()} for row in rows]
        for name, rows in snapshot.tables.items()
    }
    scope = replacer.replace(snapshot.scope)
    return msgspec.structs.replace(snapshot, tables=tables, scope=scope, pseudonyms=tuple(fields))


def chosen_values(tables: Mapping[str, Json], field: str) -> list[str]:
    table, *path = field.split(".")
    rows = tables.get(table)
    values = list(_reach(rows, path)) if path else []
    if not values and (rows != [] or not path):
        known = {f"{name}.{each}" for name, rows in tables.items() for row in rows for each in row}
        raise InputError(
            f"The snapshot has no field {field!r}. Write table.field.{did_you_mean(field, known)}"
        )
    texts = [each for value in values for each in (value if isinstance(value, list) else [value])]
    for value in texts:
        if not isinstance(value, str | None):
            raise InputError(f"Only text can have a pseudonym, and {field} holds a value of another type.")
    return [each for each in texts if each]


def texts_at(value: Json, path: list[str]) -> Iterator[str]:
    """Yield the text at a path, passing over whatever else is there."""
    for found in _reach(value, path):
        yield from (each for each in (found if isinstance(found, list) else [found]) if isinstance(each, str))


def _reach(value: Json, path: list[str]) -> Iterator[Json]:
    if not path:
        yield value
    elif isinstance(value, list):
        for each in value:
            yield from _reach(each, path)
    elif isinstance(value, dict) and path[0] in value:
        yield from _reach(value[path[0]], path[1:])
