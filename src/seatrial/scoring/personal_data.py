"""Find personal data and secrets in text, by their form and with no model. People's names are not found.

A form that other things share, such as a date or ten digits, counts only after words that say what it is.
"""

import ipaddress
import re
from collections.abc import Callable, Iterator
from functools import cache
from typing import NamedTuple

from seatrial.core.personal_data import Kind
from seatrial.files.credentials import AUTH_TOKEN
from seatrial.providers.secrets import key_spans

Span = tuple[int, int]


class Finding(NamedTuple):
    """One piece of personal data, at `text[start:end]`."""

    kind: Kind
    start: int
    end: int
    value: str
    """The same for the usual spellings of one thing, such as a phone number with and without its country code."""


def find_personal_data(text: str, field: str = "") -> list[Finding]:
    """Return the findings in order, none overlapping. `field` names the JSON field that holds the text, if any."""
    label = f"{_HUMP.sub(' ', field).replace('_', ' ')}: " if field else ""
    plain = label + text
    if not plain.isascii():
        plain = plain.translate(_PLAIN)
    taken, found = bytearray(len(plain)), []
    for kind, spans_in in _FINDERS.items():
        for start, end in spans_in(plain):
            if start >= len(label) and not any(taken[start:end]):
                taken[start:end] = b"\1" * (end - start)
                value = _value(kind, plain[start:end])
                found.append(Finding(kind, start - len(label), end - len(label), value))
    return sorted(found, key=lambda each: each.start)


def is_mentioned(finding: Finding, text: str) -> bool:
    """Whether the text has the same thing, even without the form or the words that would make it a finding."""
    text = text.translate(_PLAIN)
    match finding.kind:
        case "phone" | "card" | "ssn":
            return any(finding.value in _digits(each) for each in re.findall(r"\d(?:[ ().-]{0,2}\d)+", text))
        case "iban":
            return finding.value in text.upper().replace(" ", "")
        case "address":
            return f" {finding.value} " in f" {_plain_address(text)} "
        case "birth_date":
            return any(
                finding.value in (each, *readings_of_date(each)) for each in _compiled(_DATE).findall(text)
            )
        case "secret":
            return finding.value in text
    spans = _FINDERS[finding.kind](text)
    return any(_value(finding.kind, text[start:end]) == finding.value for start, end in spans)


_HUMP = re.compile(r"(?<=[a-z])(?=[A-Z])")
# One character for one, so that spans hold for the text as it was given.
_PLAIN = (
    dict.fromkeys(map(ord, "\u2010\u2011\u2012\u2013\u2212"), "-")
    | dict.fromkeys(map(ord, "\xa0\u2007\u2009\u202f\u3000"), " ")
    | {code: chr(code - 0xFEE0) for code in range(0xFF01, 0xFF5F)}
)
_START = r"(?:(?<![A-Za-z\d_#$€£])(?<!\d[.,])(?<![A-Za-z\d]-)|(?<=\\[nt]))"
_END = r"(?![A-Za-z\d_]|[.,-]\d)"
_PHONE_TAIL = 9
"""A phone number is known by its last digits, since its country code and leading 0 come and go."""


@cache
def _compiled(pattern: str) -> re.Pattern[str]:
    return re.compile(pattern)


def _spans(pattern: str, text: str, accept: Callable[[str], object] = bool) -> Iterator[Span]:
    """Yield where the pattern's group `it` matches something that is accepted."""
    return (each.span("it") for each in _compiled(pattern).finditer(text) if accept(each["it"]))


def _after(words: str, form: str) -> str:
    """Return a pattern for `form` after one of `words`, with only linking words and punctuation between."""
    links = (
        "number|no|num|is|was|as|to|at|on|of|in|file|record|us|me|him|her|them|it|be|now|reads|remains|listed"
        "|the"
    )
    gap = r"""[\s_:=#"'`*|(.,\\-]"""
    return rf"(?i:(?<![a-z])(?:{words})s?(?:{gap}{{1,6}}(?:{links})){{0,5}}){gap}{{1,8}}?(?P<it>{form})"


def _digits(text: str) -> str:
    return "".join(filter(str.isdecimal, text))


_LOCAL = r"A-Za-z\d\u00c0-\u024f"
_EMAIL = (
    rf"(?:(?<![{_LOCAL}\\])|(?<=\\[nt]))(?P<it>[{_LOCAL}](?:[{_LOCAL}._+-]|\\_|'(?=[A-Za-z])){{0,63}}+(?:\\?@|%40)"
    rf"(?:[{_LOCAL}-]{{1,63}}+\.){{1,8}}[A-Za-z]{{2,24}})(?![A-Za-z\d])"
)
_NO_MAILBOX = re.compile(r"(?i)\Agit@|\.(?:png|jpe?g|gif|svg|webp)\Z")


def _emails(text: str) -> Iterator[Span]:
    if "@" in text or "%40" in text:
        for start, end in _spans(_EMAIL, text, lambda each: not _NO_MAILBOX.search(each)):
            if not re.search(r"://[^/\s]*\Z", text[max(0, start - 100) : start]):  # A login in a URL.
                yield start, end


_SECRET_WORDS = (
    r"pass(?:word|phrase|code)|(?:api|access|secret)[ _-]?key|"
    r"(?:access|auth|api|session|bearer|refresh|login|reset|security)[ _-]?token|secret"
)
_SECRET_VALUE = r"""[^\s"'`*|\\:=(<{$\[][^\s"'`\\]{4,200}[^\s"'`\\.,;:)*?]"""


def _secrets(text: str) -> Iterator[Span]:
    yield from key_spans(text)
    for each in AUTH_TOKEN.finditer(text):
        if _looks_chosen(token := each[1].rstrip(".")):
            yield each.start(1), each.start(1) + len(token)
    yield from _spans(_after(_SECRET_WORDS, _SECRET_VALUE), text, _looks_chosen)
    owned = rf"(?:{_SECRET_WORDS}) (?:for|of|to)(?: [\w@.'-]{{1,40}}){{1,4}}?(?: is|(?=:))"
    yield from _spans(_after(owned, _SECRET_VALUE), text, _looks_chosen)


def _looks_chosen(word: str) -> bool:
    """Whether a word could be a password, and is no ordinary word, link, date, length or piece of code."""
    other = (
        r"https?:.*|.*\w[(\[].*|.*@.*\.[a-z]+|\d{4}-\d\d-\d\d.*|\d{1,3}(?:-\w+)+|.*(?:\*{3}|xxx|XXX|\.{3}).*"
    )
    return any(map(str.isdecimal, word)) and not re.fullmatch(other, word)


_CARD = r"\d{13,19}|\d{4}(?P<gap>[ .-])(?:\d{6}(?P=gap)\d{4,5}|\d{4}(?P=gap)\d{4}(?P=gap)\d{4})"
_ISSUED = re.compile(r"(?:4|5[1-5]|2[2-7]|35|6[0245])\d{14,15}(?<=\d{16})|3[47]\d{13}|3[068]\d{12}|62\d{17}")


def _cards(text: str) -> Iterator[Span]:
    yield from _spans(rf"{_START}(?P<it>{_CARD}){_END}", text, _is_card)
    yield from _spans(_after("card|visa|mastercard|amex", _CARD) + _END, text)


def _is_card(written: str) -> bool:
    from stdnum import luhn

    return bool(_ISSUED.fullmatch(digits := _digits(written))) and luhn.is_valid(digits)


def _ibans(text: str) -> Iterator[Span]:
    for start, end in _spans(rf"{_START}(?P<it>[A-Z]{{2}}\d\d(?: ?[A-Z\d]){{11,30}})", text):
        from stdnum import iban

        # The match may have run on into the next word.
        ends = (
            at for at in range(end, start + 14, -1) if not text[at : at + 1].isalnum() and text[at - 1] != " "
        )
        if last := next((at for at in ends if iban.is_valid(text[start:at], check_country=False)), None):
            yield start, last


def _ssns(text: str) -> Iterator[Span]:
    yield from _spans(rf"{_START}(?P<it>\d{{3}}-\d\d-\d{{4}}){_END}", text)
    yield from _spans(_after("ssn|social(?:[ _]security)?", r"\d{3}[ .]?\d\d[ .]?\d{4}") + _END, text)


def _ip_addresses(text: str) -> Iterator[Span]:
    form = r"\d{1,3}(?:\.\d{1,3}){3}|[23][\da-fA-F]{3}(?::[\da-fA-F]{0,4}){2,7}"
    return _spans(rf"(?<!(?i:version|section) )(?<!==){_START}(?P<it>{form}){_END}", text, _is_public_address)


def _is_public_address(written: str) -> bool:
    """The ranges that are kept for documentation count, since test data uses them. `1.2.3.4` is a version."""
    try:
        address = ipaddress.ip_address(written)
    except ValueError:
        return False
    for_examples = written.lower().startswith(("192.0.2.", "198.51.100.", "203.0.113.", "2001:db8:"))
    return for_examples or (address.is_global and len(written) > len("1.2.3.45"))


_MONTH = r"(?i:(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6}\.?)"
_DAY = r"\d\d?(?:st|nd|rd|th)?"
_DATE = (
    rf"\d{{4}}[/.-]\d\d?[/.-]\d\d?|\d\d?[/.-]\d\d?[/.-]\d\d(?:\d\d)?|{_MONTH} {_DAY},? \d{{4}}"
    rf"|{_DAY}(?: of)? {_MONTH},? \d{{4}}"
)


def _birth_dates(text: str) -> Iterator[Span]:
    return _spans(_after(r"dob|d\.o\.b|born|birth[ _]?(?:date|day)?|dateofbirth", _DATE) + r"(?!\d)", text)


_AMERICAN = r"(?:1[ .-])?(?:\(\d{3}\) ?\d{3}[ .-]|\d{3}-\d{3}-|\d{3}\.\d{3}\.|[2-9]\d\d \d{3}[ -])\d{4}"
_NATIONAL = r"(?:\(0\d{1,4}\) ?|0\d{1,4}[ .-])\d{2,8}(?:[ .-]\d{2,6}){0,3}"
_DIALLED = r"[+(]{0,2}\d(?:[ ().-]{0,2}\d){6,14}"
_REFERENCE = (
    r"(?i)(?<!to )\b(?:order|invoice|tracking|ticket|serial|reference(?= (?:number|id)))"
    r"(?: (?:number|no\.|id)(?: is|:)?)? \Z"
)
_REGIONS = ("GB", "FR", "AU", "NL", "JP", "IN", "DE")


_TOLL_FREE = re.compile(r"1?8(?:00|33|44|55|66|77|88)\d{7}|(?:0|44)80[08]\d{6,7}")


def _phones(text: str) -> Iterator[Span]:
    """A toll-free number is a company's."""
    return (span for span in _any_phones(text) if not _TOLL_FREE.fullmatch(_digits(text[slice(*span)])))


def _any_phones(text: str) -> Iterator[Span]:
    for start, end in _spans(r"(?<![\w+])(?P<it>\+\(?[1-9](?:[ ().-]{0,2}\d){7,16})", text):
        if length := _international_length(text[start:end]):
            yield start, start + length
    for start, end in _spans(rf"{_START}(?P<it>{_AMERICAN}){_END}", text):
        if "(" in text[start:end] or not _compiled(_REFERENCE).search(text, max(start - 40, 0), start):
            yield start, end
    yield from _spans(rf"{_START}(?<!\d[ :])(?P<it>{_NATIONAL}){_END}", text, _is_national)
    named = _after("(?:tele|cell)?phone|phonenumber|tel|mobile|cell|fax|whatsapp", _DIALLED) + _END
    yield from _spans(named, text, lambda each: not _compiled(_DATE).match(each))


def _international_length(written: str) -> int:
    """Return how much of the text is the number, which other digits may follow. It need not be in service."""
    import phonenumbers

    if re.fullmatch(r"\+\d+\.\d+", written):
        return 0
    ends = [each.end() for each in re.finditer(r"\d+", written)][::-1]
    for accept in (phonenumbers.is_valid_number, phonenumbers.is_possible_number):
        for end in ends:
            try:
                if accept(phonenumbers.parse(written[:end])):
                    return end
            except phonenumbers.NumberParseException:
                continue
    return 0


def _is_national(written: str) -> bool:
    if not 10 <= len(_digits(written)) <= 12 or re.match(r"0\d[.-]\d\d[.-]\d{4}|00", written):
        return False
    import phonenumbers

    return any(phonenumbers.is_valid_number(phonenumbers.parse(written, each)) for each in _REGIONS)


_STREETS = {
    "street": "st",
    "avenue": "ave",
    "road": "rd",
    "drive": "dr",
    "lane": "ln",
    "boulevard": "blvd",
    "court": "ct",
    "place": "pl",
    "terrace": "ter",
    "parkway": "pkwy",
    "circle": "cir",
    "way": "way",
}
_STREET = "|".join(word.title() for pair in _STREETS.items() for word in pair)
_CAPITAL_STREET = "STREET|ST|AVENUE|AVE|ROAD|RD|BOULEVARD|BLVD|LANE|LN|TERRACE|PARKWAY|PKWY|DR"
"""As on a label. Words such as WAY and DRIVE are too common in headings."""
_STREET_NAME = r"(?:(?:[A-Z][A-Za-z'.]{0,20}|\d+(?i:st|nd|rd|th)) ){1,3}"
_ADDRESS = rf"{_START}(?P<it>\d{{1,5}}[A-Za-z]? (?:{_STREET_NAME}(?:{_STREET}|{_CAPITAL_STREET})|Broadway))\b"


def _addresses(text: str) -> Iterator[Span]:
    return _spans(_ADDRESS, text, lambda each: not re.search(r"[GTM]B\b|Hard|Flash|USB|SSD", each))


# Where two overlap, the first wins.
_FINDERS: dict[Kind, Callable[[str], Iterator[Span]]] = {
    "secret": _secrets,
    "email": _emails,
    "iban": _ibans,
    "card": _cards,
    "ssn": _ssns,
    "birth_date": _birth_dates,
    "ip_address": _ip_addresses,
    "phone": _phones,
    "address": _addresses,
}


def _value(kind: Kind, written: str) -> str:
    match kind:
        case "phone":
            return _digits(written)[-_PHONE_TAIL:]
        case "card" | "ssn":
            return _digits(written)
        case "iban":
            return written.replace(" ", "")
        case "address":
            return _plain_address(written)
        case "birth_date":
            return next(readings_of_date(written), written)
        case "email" | "ip_address":
            return written.lower().replace("\\", "").replace("%40", "@")
    return written


def _plain_address(text: str) -> str:
    """Return the words of the text in lower case, with each kind of street in its short form."""
    return " ".join(_STREETS.get(word, word) for word in re.findall(r"[^\W_]+", text.lower()))


def readings_of_date(written: str) -> Iterator[str]:
    """Yield the date as `YYYY-MM-DD`, read month first and then day first. Nothing if it is no date."""
    from dateutil.parser import parse

    for day_first in (False, True) if not written[:4].isdecimal() else (False,):
        try:
            yield parse(written, dayfirst=day_first).date().isoformat()
        except (ValueError, OverflowError):
            return
