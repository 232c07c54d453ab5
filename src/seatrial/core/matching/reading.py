"""The one reading of an answer that every check of text uses. It has a narrow form and a wide form.

What an answer must say is sought in the narrow form, which holds only what it certainly says. What it must
not say is sought in the wide form, which holds all that it might be taken to say.
"""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import product

from seatrial.core.base import Json, as_text
from seatrial.core.matching.likeness import words_like
from seatrial.core.matching.markup import (
    field_notations,
    possible_wordings,
    texts_within,
    with_json_read,
    without_empty_fields,
    without_field_names,
    without_markup,
    without_reasoning,
    without_retractions,
    without_terminal_codes,
)
from seatrial.core.matching.numbers import (
    CASED,
    CODE_GAP,
    cuts_digits,
    find_numbers,
    is_long_code,
    numbers_in,
    ungrouped,
    with_cards_joined,
    with_standard_numbers,
    without_ordinals,
)
from seatrial.core.matching.qualified import Qualified, qualification
from seatrial.core.matching.spellings import (
    amount_spellings,
    contact_pattern,
    contracted_spellings,
    field_pattern,
    list_item_pattern,
    name_spellings,
    names_a_field,
    other_spellings,
    possible_patterns,
    singular_of,
    with_units_respaced,
)
from seatrial.core.matching.text import (
    fold,
    fold_keeping_breaks,
    fold_spacing,
    regex_finds,
    searchable,
    visible_form,
)
from seatrial.core.text import one_line

_MARKUP = '*_`~\\<>[{&"'
_ANY_MARKUP = re.compile(f"[{re.escape(_MARKUP)}]")
_WORD_LETTER = f"[{CASED}\\d]"
_DASHES = "\u2013\u2014\u2015\u2043"
_JOINING_DASH = rf"(?<=\w) ?[-{_DASHES}]{{1,2}} ?(?=\w)"
_LATIN_ACCENTS = "[\u0300-\u036f](?<=[A-Za-z].)[\u0300-\u036f]*"
_HYPHEN = r"-(?<=[^\W\d_]{2}-)(?=[^\W\d_]{2})"
_INITIALS = r"(?i)\.(?<=\b[a-z]\.)(?:[a-z]\.)*[a-z]\b\.?"
_OPPOSING = re.compile(r"\b(?:un|in|im|il|ir|dis|non-?)\Z")
_ADDRESS = r"\w[\w.+-]*@[\w-]+(?:\.[\w-]+)+"
_COUNTS_A_UNIT = r"(?:\\d|\d\]?)(?:\+|\{[\d,]+\})?\)? ?[°%€£a-zA-Z]"
"""A pattern with `*` or `?` before its unit has said how it may be spaced."""
_BLOCK_KEYS = {"type", "text", "id", "index", "annotations", "citations", "extras", "phase", "logprobs"}
_WRAPPED = r"""(?P<quote>["'„«] ?)?(?P<bare>[^"„«»]*?[\w%])(?P<stop>[.!。])?(?(quote) ?["'»]\.?)"""


def answer_in(output: Json) -> Json:
    """Return an agent's output without the reasoning and the terminal's codes in it."""
    output = _text_of_blocks(output)
    return without_reasoning(without_terminal_codes(output)) if isinstance(output, str) else output


def _text_of_blocks(output: Json) -> Json:
    """Join a message's content, which LangChain gives as a list of blocks for some models. Other data stays."""
    if not (isinstance(output, list) and all(isinstance(each, dict) for each in output)):
        return output
    blocks = [each for each in output if each.get("type") not in ("reasoning", "thinking")]
    is_text = (
        each.get("type") == "text" and isinstance(each.get("text"), str) and each.keys() <= _BLOCK_KEYS
        for each in blocks
    )
    return "".join(each["text"] for each in blocks) if blocks and all(is_text) else output


def _as_typed(text: str) -> str:
    """Write text as on an English keyboard: with no accents, no stops in initials, and a space for a hyphen."""
    if not text.isascii():
        bare = re.sub(_LATIN_ACCENTS, "", unicodedata.normalize("NFD", text))
        text = unicodedata.normalize("NFC", bare)
    text = re.sub(_INITIALS, lambda each: each[0].replace(".", ""), text)
    return re.sub(_HYPHEN, " ", text) if "-" in text else text


def wording_of(text: str) -> str:
    """Return `text` without JSON's escapes and without markup."""
    return text if _is_plain(text) else without_markup(with_json_read(text))


def _narrow_wording(text: str) -> str:
    return text if _is_plain(text) else wording_of(without_retractions(text))


def _with_words_parted(texts: list[str]) -> list[str]:
    """Put a space between the words of a name such as `ValueError`."""
    return [re.sub(r"(?<=[a-z])(?=[A-Z])", " ", text) for text in texts]


def _is_plain(text: str) -> bool:
    if len(text) < 200:
        return _ANY_MARKUP.search(text) is None
    return not any(map(text.__contains__, _MARKUP))  # On long text this is many times quicker.


def _written(reply: Json) -> str:
    return without_terminal_codes(
        reply if isinstance(reply, str) else "" if reply is None else one_line(reply)
    )


class Reading:
    """One or more replies, to be searched. Each form is worked out when a check first needs it.

    The replies' reasoning is left out, unless `with_reasoning`.
    """

    __slots__ = ("_by_line", "_folded", "_narrow", "_replies", "_texts", "_typed", "_wide", "_with_reasoning")

    def __init__(self, replies: Sequence[Json], with_reasoning: bool = False) -> None:
        self._replies, self._with_reasoning = replies, with_reasoning
        self._texts: list[str] | None = None
        self._folded: str | None = None
        self._by_line: str | None = None
        self._narrow: _Form | None = None
        self._wide: list[_Form] | None = None
        self._typed: list[str] | None = None

    @property
    def texts(self) -> list[str]:
        """Each reply as it was written."""
        if self._texts is None:
            self._texts = []
            for reply in self._replies:
                text = _written(reply if self._with_reasoning else _text_of_blocks(reply))
                self._texts.append(
                    text if self._with_reasoning or "<" not in text else without_reasoning(text)
                )
        return self._texts

    @property
    def shown(self) -> Json:
        """The replies as one value, for a message or a regular expression."""
        replies = self._replies if self._with_reasoning else list(map(answer_in, self._replies))
        if len(replies) == 1:
            return replies[0]
        return "\n\n".join(dict.fromkeys(filter(None, map(searchable, replies))))

    def states(self, phrase: str, whole_words: bool = False) -> bool:
        """Whether the replies certainly say `phrase`: the narrow reading."""
        if not self._states(phrase, whole_words):
            if re.search("~~|<!--|-->|</?(?:s|del|strike)>", phrase):
                return fold(phrase) in fold("\n\n".join(self.texts))
            return any(self._states(each, whole_words) for each in other_spellings(phrase))
        filled = [without_empty_fields(text) for text in self.texts]
        return filled == self.texts or names_a_field(phrase) or Reading(filled)._states(phrase, whole_words)

    def only_names(self, phrase: str, whole_words: bool = False) -> bool:
        """Whether a stated phrase is only in the names of fields, which are there whatever the answer is."""
        values = [without_field_names(text) for text in self.texts]
        if values == self.texts:
            return False
        is_written_as_name = names_a_field(phrase) or re.search(r"\w_\w|[a-z][A-Z]", phrase)
        return not (is_written_as_name or Reading(values).states(phrase, whole_words))

    def qualifies(self, phrase: str, whole_words: bool, reads_negation: bool) -> Qualified | None:
        """Return what changes the meaning of a stated phrase in every place that has it."""
        sought, has_digits = _sought(phrase)
        text = self._narrow_lines()
        places = _places(text.replace("\n", " "), sought, whole_words)
        whole = (each for each in places if not (has_digits and cuts_digits(text, *each)))
        found = qualification(text, whole, reads_negation) if sought else None
        if found and found.how == "inside" and (parted := _with_words_parted(self.texts)) != self.texts:
            again = Reading(parted)
            return again.qualifies(phrase, False, reads_negation) if again._states(phrase, False) else found
        return found

    def _states(self, phrase: str, whole_words: bool) -> bool:
        sought, has_digits = _sought(phrase)
        if "@" in sought and re.fullmatch(_ADDRESS, sought):
            whole = rf"(?<![a-z\d_])(?<![a-z\d][.+-]){re.escape(sought)}(?![a-z\d]|[.-][a-z\d])"
            return any(re.search(whole, each) for each in (self._as_written(), self._narrow_form().text))
        if not has_digits:
            return _affirms(self._as_written(), sought, whole_words) or _affirms(
                self._narrow_form().text, sought, whole_words
            )
        form = self._narrow_form()
        if form.states(sought, whole_words):
            return True
        # A phrase with markup of its own is only in the text as it was written.
        return (
            sought not in form.text
            and sought in self._as_written()
            and _Form("\n\n".join(self.texts)).states(sought, whole_words)
        )

    def may_say(self, phrase: str, whole_words: bool = False) -> bool:
        """Whether the replies might be taken to say `phrase`: the wide reading."""
        found = self._may_say_as_punctuated(phrase, whole_words)
        if not found and (spellings := other_spellings(phrase)):
            found = any(self._may_say_as_punctuated(each, whole_words) for each in spellings)
        found = found or self._may_say_as_typed(phrase)
        folded = _sought(phrase)[0]
        if not found and (layout := contact_pattern(folded) or list_item_pattern(folded)):
            found = any(layout.search(form.text) for form in self._wide_forms())
        if not found and (field := field_pattern(folded)):
            found = any(field.search(form.text) for form in self._wide_forms())
        if not found and (spellings := contracted_spellings(folded)):
            found = any(
                self._may_say_as_punctuated(each, True) or self._may_say_bare(each) for each in spellings
            )
        if not found and (unpadded := re.sub(r"\A (?=\w)|(?<=\w) \Z", "", folded)) != folded:
            found = self.may_say(unpadded, True)  # The space is a slip, or stands for the edge of a word.
        if found or not _is_punctuated(phrase):
            return found
        sought, reading = fold(phrase).strip(), self
        if re.search(_JOINING_DASH, sought):
            wordings = (each for text in self.texts for each in possible_wordings(text))
            reading = Reading([re.sub(_JOINING_DASH, "-", visible_form(each)) for each in wordings], True)
            sought = re.sub(_JOINING_DASH, "-", sought)
            if reading._may_say_as_punctuated(sought, whole_words):
                return True
        return reading._may_say_bare(sought)

    def says_like(self, phrase: str) -> str | None:
        """Return words of the replies that a forbidden phrase, which they do not say, may be meant for."""
        if (singular := singular_of(fold(phrase))) and self.may_say(singular, whole_words=True):
            return singular
        is_plain = len(self.texts) == 1 and _is_plain(self.texts[0])
        texts = [self._as_written()] if is_plain else (form.text for form in self._wide_forms())
        return next(filter(None, (words_like(phrase, each) for each in texts)), None)

    def _may_say_as_typed(self, phrase: str) -> bool:
        """Seek whole words with or without hyphens and accents, and an amount or a name written otherwise."""
        spellings = amount_spellings(phrase) or name_spellings(phrase)
        if any(self._may_say_as_punctuated(each, True) for each in spellings):
            return True
        sought = _sought(phrase)[0]
        if not sought.isascii():  # Who types an accent means it.
            return False
        has_gaps = "-" in sought or (" " in sought and any("-" in each for each in self.texts))
        has_gaps = has_gaps or any(re.search(_INITIALS, each) for each in (sought, *self.texts))
        if not has_gaps and all(map(str.isascii, self.texts)):
            return False
        if self._typed is None:
            self._typed = [_as_typed(form.text) for form in self._wide_forms()]
        typed = _as_typed(sought)
        return any(_has_digits_whole(each, typed + end, True) for each in self._typed for end in ("", "s"))

    def _may_say_bare(self, phrase: str) -> bool:
        """Seek a folded phrase without the quotes around it and the stop after it, as whole words."""
        if not (found := re.fullmatch(_WRAPPED, phrase)) or (bare := found["bare"]) == phrase:
            return False
        if " " not in bare and re.match(_WORD_LETTER, bare):
            # Around one word they may be meant: `"error"` as a key of JSON, and `No.` as a whole sentence.
            if found["quote"] and any(re.search(r"[{\[`]", text) for text in self.texts):
                return False
            ending = rf"(?<!\w){re.escape(bare)}[\"')]?(?:!|\s*$)"
            if found["stop"] and not any(re.search(ending, form.text) for form in self._wide_forms()):
                return False
        return self._may_say_as_punctuated(bare, True)

    def _may_say_as_punctuated(self, phrase: str, whole_words: bool) -> bool:
        sought, has_digits = _sought(phrase)
        if not has_digits and len(texts := self.texts) == 1 and _is_plain(texts[0]):
            return _has(self._as_written(), sought, whole_words)
        if has_digits:
            return any(form.may_say(sought, whole_words) for form in self._wide_forms())
        return any(_has(form.text, sought, whole_words) for form in self._wide_forms())

    def may_match(self, pattern: str) -> bool:
        """Whether a regular expression matches in the wide reading of a reply. Raises `RunawayRegexError`."""
        wordings = [each for text in self.texts for each in possible_wordings(text)]
        wordings += [as_text(reply) for reply in self._replies if isinstance(reply, dict | list)]
        wordings += [reply for reply in self._replies if isinstance(reply, str) and "\x1b" in reply]
        wordings += [each for text in self.texts for each in texts_within(text)]
        if ":" in pattern or "=" in pattern:
            wordings += [each for text in self.texts for each in field_notations(text)]
        wordings += [visible_form(each) for each in wordings]
        wordings += [re.sub(f"[{_DASHES}]", "-", each) for each in wordings if not each.isascii()]
        wordings += [with_cards_joined(each) for each in dict.fromkeys(wordings)]
        if re.search(_COUNTS_A_UNIT, pattern):
            wordings += [with_units_respaced(each) for each in dict.fromkeys(wordings)]
        return any(
            regex_finds(*pair) for pair in product(possible_patterns(pattern), dict.fromkeys(wordings))
        )

    def numbers(self) -> Iterator[float]:
        """Yield the numbers that the replies certainly state."""
        quantities = list(map(without_ordinals, self.texts))
        return numbers_in((self if quantities == self.texts else Reading(quantities))._narrow_form().lines)

    def _as_written(self) -> str:
        if self._folded is None:
            self._folded = fold("\n\n".join(map(without_retractions, self.texts)))
        return self._folded

    def _narrow_lines(self) -> str:
        """The narrow wording with its line breaks, since a negation does not reach into the next line."""
        if len(texts := self.texts) == 1 and "\n" not in texts[0] and _is_plain(texts[0]):
            return self._as_written()
        if self._by_line is None:
            lines = (line for each in texts for line in _narrow_wording(each).split("\n"))
            self._by_line = "\n".join(filter(None, map(fold_spacing, lines)))
        return self._by_line

    def _narrow_form(self) -> "_Form":
        if self._narrow is None:
            self._narrow = _Form("\n\n".join(map(_narrow_wording, self.texts)))
        return self._narrow

    def _wide_forms(self) -> list["_Form"]:
        if self._wide is None:
            wordings = [each for text in self.texts for each in possible_wordings(text)]
            wordings += ["\n\n".join(self.texts), "\n\n".join(map(wording_of, self.texts))] * (
                len(self.texts) > 1
            )
            # A full-width comma may group digits too, and a raised digit may be one of the rest.
            wordings += [visible_form(each) for each in wordings if not each.isascii()]
            self._wide = [_Form(each) for each in dict.fromkeys(wordings)]
        return self._wide


class _Form:
    """One wording of an answer, folded, in which phrases with numbers are sought."""

    __slots__ = ("_inside", "_standard", "lines", "text")

    def __init__(self, wording: str) -> None:
        self.lines = fold_keeping_breaks(wording)
        self.text = self.lines.replace("\n", " ")
        self._inside: bytearray | None = None
        self._standard: dict[bool, str] = {}

    def states(self, phrase: str, whole_words: bool) -> bool:
        for start, end in _places(self.text, phrase, whole_words):
            inside = self._inside_numbers()
            if not (inside[start] or inside[end]):
                return True
        return self._has_by_value(phrase, whole_words, wide=False)

    def may_say(self, phrase: str, whole_words: bool) -> bool:
        if _has_digits_whole(self.text, phrase, whole_words):
            return True
        if is_long_code(phrase) and _has_code(self.text, phrase):
            return True
        return (
            _has_digits_whole(ungrouped(self.text), ungrouped(phrase), whole_words)
            or self._has_by_value(phrase, whole_words, wide=True)
            or (phrase in self.text and self.states(phrase, whole_words))
        )

    def _has_by_value(self, phrase: str, whole_words: bool, *, wide: bool) -> bool:
        sought = with_standard_numbers(phrase, wide=wide)
        # Rewriting the text's numbers is slow, and adds no word that it lacks.
        if not all(map(self.text.__contains__, re.findall("[a-z]{2,}", sought))):
            return False
        if wide not in self._standard:
            self._standard[wide] = with_standard_numbers(self.lines, wide=wide)
        return _has(self._standard[wide], sought, whole_words, marked=True)

    def _inside_numbers(self) -> bytearray:
        """Flag each place between two characters of one number."""
        if self._inside is None:
            self._inside = bytearray(len(self.lines) + 1)
            for found in find_numbers(self.lines):
                start, end = found.span()
                self._inside[start + 1 : end] = b"\1" * (end - start - 1)
        return self._inside


@lru_cache(maxsize=1024)
def _sought(phrase: str) -> tuple[str, bool]:
    folded = fold(phrase)
    return folded, any(map(str.isdecimal, folded))


@lru_cache(maxsize=1024)
def _is_punctuated(phrase: str) -> bool:
    folded = fold(phrase).strip()
    return folded.endswith(tuple(".!。\"'»")) or re.search(_JOINING_DASH, folded) is not None


def _has(text: str, phrase: str, whole_words: bool, marked: bool = False) -> bool:
    if not whole_words:
        return phrase in text
    return next(_places(text, phrase, True, marked), None) is not None


def _affirms(text: str, phrase: str, whole_words: bool) -> bool:
    """Like `_has`, but not where a prefix makes its opposite: `unsafe` does not say `safe`."""
    return phrase in text and any(
        not (phrase[:1].isalpha() and _OPPOSING.search(text, max(start - 4, 0), start))
        for start, _ in _places(text, phrase, whole_words)
    )


def _places(text: str, phrase: str, whole_words: bool, marked: bool = False) -> Iterator[tuple[int, int]]:
    """Yield where `phrase` starts and ends. Scripts without case have no word edges that can be relied on."""
    opens = closes = False
    if whole_words:
        bare = phrase.strip("\x02\x03") if marked else phrase
        edge = re.compile(f"[{CASED}\\d\x02\x03]" if marked else _WORD_LETTER)
        # A number may touch its unit, as in `5kg`, so only a letter needs an edge.
        opens, closes = (bool(each.isalpha() and edge.match(each)) for each in (bare[:1], bare[-1:]))
    start = text.find(phrase)
    while start >= 0:
        end = start + len(phrase)
        if not (opens and start and edge.match(text, start - 1)) and not (closes and edge.match(text, end)):
            yield start, end
        start = text.find(phrase, start + 1)


def _has_digits_whole(text: str, phrase: str, whole_words: bool) -> bool:
    return any(not cuts_digits(text, *place) for place in _places(text, phrase, whole_words))


def _has_code(text: str, phrase: str) -> bool:
    parts = re.split(rf"(?<=\d){CODE_GAP}(?=\d)", phrase)
    pattern = CODE_GAP.join(map(re.escape, parts))
    return any(not cuts_digits(text, *found.span()) for found in re.finditer(pattern, text))


def contains_folded(text: str, phrase: str) -> bool:
    """Whether a folded text quotes a folded phrase, without cutting a number."""
    if not (phrase[:1].isdecimal() or phrase[-1:].isdecimal()):
        return phrase in text
    return _has_digits_whole(text, phrase, False) or _has_digits_whole(
        ungrouped(text), ungrouped(phrase), False
    )
