"""Find names, codes and document numbers in free text, by the words around them.

These guesses are looser than those of `no_personal_data`: a needless stand-in costs little, and fails no trial.
"""

import ast
import re
import warnings
from collections.abc import Iterator

from seatrial.core.base import Json
from seatrial.world.data.words import unaccented

_WORD = r"[A-ZÀ-Þ][a-zß-ÿĀ-ž]+(?:['’-]?[A-Z][a-z]+)?|[OD]['’][A-Z][a-z]+"
FULL_NAME = re.compile(rf"(?:{_WORD})(?: (?:{_WORD})){{1,2}}")
CODES = "pin|cvv2?|cvc|otp|passcode|(?:security|verification|one.time|2fa|mfa|sms|login) (?:code|password)"
DOCUMENTS = (
    r"passport|driv(?:er|ing)(?:\W?s)? licen[cs]e|national insurance|sort code|mrn|(?:tax|national) id"
    r"|(?:licen[cs]e|tax|national|account|routing|ni|nhs|insurance|medical record) (?:number|no)"
)
_NAME = rf"(?:{_WORD})(?: (?:{_WORD})){{0,2}}"
_RELATIVES = "wife|husband|partner|son|daughter|mother|father|brother|sister|friend|colleague|boss|manager"
_IS = r"(?i:(?: (?:code|number|no\.?))?(?: is| was)?)[ :=#]{1,3}"
_FORMS = [
    (kind, re.compile(pattern, re.MULTILINE))
    for kind, pattern in (
        ("name", rf"\b(?:[Mm]y (?:\w+(?:['’]s)? ){{0,2}}name(?: is|'s)|[Nn]ame:|M(?:r|rs|s)\.?|Dr\.?) ({_NAME})"),
        ("name", rf"\b(?:I['’]m|I am|[Tt]his is) ({FULL_NAME.pattern})"),
        ("name", rf"\b[Mm]y (?:{_RELATIVES}),? ({_NAME})"),
        ("name", rf"(?:^|[,.!] )({FULL_NAME.pattern}) (?:here|speaking)\b"),
        ("name", rf"\b(?i:regards|sincerely),?\s{{1,4}}({_NAME})\.?\r?$"),
        ("name", rf"\b(?i:thanks|thank you|cheers|best|wishes)[,!]\s{{1,4}}({FULL_NAME.pattern})\.?\r?$"),
        ("name", rf"\b((?:{_WORD}) (?:{_WORD}))\"? [<(][\w.+'-]{{1,64}}@"),
        ("code", rf"\b(?i:{CODES}){_IS}(\d{{3,8}})\b"),
        ("secret", rf"\b(?i:pass(?:word|phrase|code)|pwd?){_IS}['\"“‘]([^'\"”’\n]{{5,100}})['\"”’]"),
        ("secret", rf"\b(?i:passwd|pwd?){_IS}((?=\S{{0,99}}\d)\S{{4,100}}[^\s.,;)])"),
        ("document", rf"\b(?i:{DOCUMENTS}){_IS}([A-Z]{{0,5}} ?\d(?:[ -]?\d){{4,20}}[A-Z]?)\b"),
        ("document", r"\b(?i:account) #?(\d{8,17})\b"),
        ("phone", r"\b(?i:(?:call|text|ring|reach)(?: me| us)?(?: at| on)?) (\d{10,12})\b"),
        ("postcode", r"\b([A-Z]{1,2}\d[A-Z\d]? \d[ABD-HJLNP-UW-Z]{2})\b"),
        ("postcode", rf"(?:\b(?i:zip|postcode|postal){_IS}|, [A-Z]{{2}} )(\d{{5}}(?:-\d{{4}})?)\b"),
    )
]  # fmt: skip
_TWO_WORDS = re.compile(rf"\b(?=({_WORD}) ({_WORD})\b)")
_NO_PERSON = re.compile(r"\b(?:Support|Team|Services?|Sales|Billing|Help|Desk|Office|Customer|The|Over)\b")
_ASSIGNED = re.compile(
    r"""\b([A-Za-z]\w{1,40})=(?:'([^'\n]{1,500})'|"([^"\n]{1,500})"|([^\s&,;)'"]{1,500}))"""
)
_LONGEST_LITERAL = 100_000


def mentions_in(text: str) -> Iterator[tuple[str, str]]:
    """Yield the kind and the text of each detail."""
    for kind, form in _FORMS:
        for found in form.findall(text):
            if kind != "name" or not _NO_PERSON.search(found):
                yield kind, found.strip()


def possible_names(text: str) -> Iterator[tuple[str, str]]:
    """Yield each mailbox that two capitalised words could have, such as `alee`, with those words."""
    for first, last in _TWO_WORDS.findall(text):
        if not _NO_PERSON.search(name := f"{first} {last}"):
            one, other = mailbox_of(first), mailbox_of(last)
            yield from ((each, name) for each in (one + other, other + one, one[:1] + other))


def mailbox_of(address: str) -> str:
    return re.sub(r"[^a-z]", "", unaccented(re.split(r"[@+]|%40", address)[0]).lower())


def fields_in(text: str) -> Iterator[tuple[str, Json]]:
    """Yield the data that Python's `str()` or a URL's query holds, with the name of its class if it has one."""
    if text[:1] in "{[(" and len(text) < _LONGEST_LITERAL:
        try:
            with warnings.catch_warnings(action="ignore"):
                data = ast.literal_eval(text)
        except (ValueError, TypeError, SyntaxError, MemoryError, RecursionError):
            data = None
        if isinstance(data, dict | list | tuple):
            yield "", data
            return
    if "=" in text:
        owner = re.match(r"\[?(\w+)\(", text)
        fields: dict[str, list[Json]] = {}
        for name, single, double, bare in _ASSIGNED.findall(text):
            # A bare word is more often a variable or `None` than a value.
            fields.setdefault(name, []).append(single or double or bare * any(map(str.isdecimal, bare)))
        yield owner[1] if owner else "", fields
