"""Replace the personal details and secrets in a conversation, each by the same stand-in wherever it occurs."""

import functools
import hmac
import json
import re
from collections import Counter
from datetime import date, timedelta
from itertools import cycle

from dateutil.parser import parse as parse_date
from msgspec.structs import replace

from seatrial.authoring.generate.mentions import (
    CODES,
    DOCUMENTS,
    FULL_NAME,
    fields_in,
    mailbox_of,
    mentions_in,
    possible_names,
)
from seatrial.authoring.generate.script import Call, Script
from seatrial.authoring.snapshots.pseudonyms import Pseudonyms
from seatrial.core.base import Json
from seatrial.core.matching.names import words_of
from seatrial.providers.decoding import parse_if_json
from seatrial.scoring.personal_data import find_personal_data

_PEOPLE = (
    "customer|client|contact|passenger|patient|guest|person|people|employee|member|user|owner|recipient|sender"
    "|author|holder|cardholder|travell?er|attendee|buyer|student|applicant|candidate|assignee|manager"
)
_NAME_FIELD = re.compile(
    rf"(?:.* )?(?:first|last|middle|given|family|full|maiden|sur|fore|nick|{_PEOPLE}) ?name"
)
_PERSON_FIELD = re.compile(rf"(?:.* )?(?:{_PEOPLE})s?")
_OF_A_PERSON = re.compile(r"(?:.* )?(?:e ?mail|phone|mobile|dob|birth|birthdate|birthday|ssn)(?: .*)?")
_ADDRESS_FIELD = re.compile(r"(?:.* )?(?:address|street|address line) ?\d?")
_POSTCODE_FIELD = re.compile(r"(?:.* )?(?:zip|(?:zip|post|postal) ?code)")
_DOCUMENT_FIELD = re.compile(rf"(?:.* )?(?:{DOCUMENTS})(?: number| no| id)?")
_CODE_FIELD = re.compile(rf"(?:.* )?(?:{CODES})(?: code| number| 2)?")
_SECRET_FIELD = re.compile(
    r"(?:.* )?(?:password|passwd|pwd|passphrase|secret|security answer|(?:api|access|private|secret) ?key|token|cookie)"
)
_SESSION_FIELD = re.compile(r"(?:.* )?(?:j?session ?(?:id|key)?|sid)")
_SESSION = re.compile(r"(?=.*\d)\S{16,}")
"""One that may sign its holder in, unlike the `morning` session of a booking."""
_NOBODY = ("unknown", "none", "null", "n/a", "anonymous", "guest", "user", "customer", "admin")
_ALSO_WORDS = frozenset(
    re.findall(
        r"\w+",
        "an bill black book brown can case chase cook day do early frank free good grace grant gray green hall he hill "
        "hope king lane long love low ma mark max may mile miles new page park post price read rich rose so to "
        "white will wood young",
    )
)
"""Names that are left alone where they stand in lower case."""
_ACCOUNT = rf"(?:(?:{_PEOPLE}) ?(?:id|name)|login|handle)"
_ACCOUNT_FIELD = re.compile(rf"(?:.* )?{_ACCOUNT}")
_NAMED_ID = re.compile(
    rf"(?!(?:{_PEOPLE}|test|usr|cust?)[._])([a-z]{{2,20}})[._]([a-z]{{2,20}})(?:[._]?\d+)?\b"
)
"""An id that is made of a name, such as `ann_lee_12`."""
_SAID_ID = re.compile(rf"(?i:{_ACCOUNT})(?: is|:) {_NAMED_ID.pattern}")
_DATE_FORMS = (
    "{0:%Y-%m-%d}|{0:%Y/%m/%d}|{0:%m/%d/%Y}|{0:%d/%m/%Y}|{0:%m-%d-%Y}|{0:%d-%m-%Y}|{0:%d.%m.%Y}"
    "|{0.month}/{0.day}/{0.year}|{0.day}/{0.month}/{0.year}|{0:%B} {0.day}, {0.year}|{0:%B %d, %Y}"
    "|{0:%B} {0.day} {0.year}|{0:%B} {0.day}{1}, {0.year}|{0:%b} {0.day}, {0.year}|{0.day} {0:%B} {0.year}"
    "|{0.day}{1} {0:%B} {0.year}|{0.day} {0:%b} {0.year}"
)
_MAY_BE_PERSONAL = re.compile(r"[\d@]|\S{20}|(?i:bearer|basic|token|authorization)")
_LONG_NUMBER = 9
_CODE = re.compile(r"\d{3,8}")
_SHORTEST = 5
"""Shorter text, such as a postcode of four digits, would also be found in years and amounts."""
_CACHED_LENGTH = 200


@functools.lru_cache(maxsize=4096)
def _field(key: str) -> str:
    return " ".join(words_of(key))


def _findings(text: str, key: str) -> list[tuple[str, str]]:
    if len(text) < _SHORTEST or not _MAY_BE_PERSONAL.search(text):
        return []
    return [(each.kind, text[each.start : each.end]) for each in find_personal_data(text, key)]


_cached_findings = functools.lru_cache(maxsize=16384)(_findings)


class Anonymizer:
    """Anonymizes one conversation. The same `key` gives the same stand-ins in every other.

    What the text `public` holds is kept: the suite has it already, and its checks may look for it.
    """

    def __init__(self, key: bytes, public: str = "", *, only_secrets: bool = False) -> None:
        self.found: Counter[str] = Counter()
        """How many different things of each kind were replaced."""
        self._key, self._public, self._only_secrets = key, public, only_secrets
        self._pseudonyms = Pseudonyms(key)
        self._seen: set[tuple[str, str]] = set()
        self._stand_ins: dict[str, str] = {}
        self._secrets: set[str] = set()
        self._mailboxes: set[str] = set()
        self._owners: dict[str, set[str]] = {}
        """By mailbox, the words that are a name if an email address has it."""
        self._known: re.Pattern[str] | None = None
        self._replaced: dict[str, str] = {}

    def conversation(self, script: Script, answer: dict[str, Json]) -> tuple[Script, dict[str, Json]]:
        """Anonymize a script, and leave out each field of its answer that is personal."""
        made = self.script(replace(script, calls=[*script.calls, Call("", answer)]))
        *calls, last = made.calls
        return replace(made, calls=calls), {
            key: each for key, each in last.args.items() if answer.get(key) == each
        }

    def script(self, script: Script) -> Script:
        history = [each["content"] for each in script.history]
        calls = [[call.args, call.result, call.error] for call in script.calls]
        # Tools go first: their dates are ISO, which settles how to read the user's.
        self._learn([calls, history, script.said], "")
        for name in sorted(name for each in self._mailboxes for name in self._owners.get(each, ())):
            self._add("name", name)
        if not self.found:
            return script
        written = sorted(self._stand_ins, key=len, reverse=True)
        sought = (
            re.escape(each) if each in self._secrets else rf"{re.escape(each)}(?<!\d.{{{len(each)}}})(?!\d)"
            for each in written
        )
        self._known = re.compile(f"({'|'.join(sought)})") if written else None
        return Script(
            self._replace(script.said),
            [each | {"content": self._text(each["content"])} for each in script.history],
            [
                replace(call, args=args, result=result, error=error)
                for call, (args, result, error) in zip(script.calls, self._replace(calls), strict=True)
            ],
        )

    def _learn(self, value: Json, key: str) -> None:
        if isinstance(value, dict):
            if "name" in value and (
                _PERSON_FIELD.fullmatch(_field(key))
                or any(_OF_A_PERSON.fullmatch(_field(str(each))) for each in value)
            ):
                self._learn(value["name"], "full_name")
            for name, each in value.items():
                if not str(name).isidentifier():
                    self._learn(name, "")
                self._learn(each, str(name))
        elif isinstance(value, list | tuple):
            for each in value:
                self._learn(each, key)
        elif isinstance(value, str) and value[:1] in "{[" and (data := parse_if_json(value)) != value:
            self._learn(data, key)
        elif isinstance(value, str) or (type(value) is int and value >= 100):
            self._learn_text(str(value), key)

    def _learn_text(self, text: str, key: str) -> None:
        found = (_cached_findings if len(text) < _CACHED_LENGTH else _findings)(text, key)
        for kind, written in found:
            self._add(kind, written)
        held = _kind_of_field(key)
        if held == "account":
            held = None
            if named := _NAMED_ID.fullmatch(text):
                self._add("name", " ".join(named.groups()))
        if held == "code" and not _CODE.fullmatch(text):
            held = "secret" if _SECRET_FIELD.fullmatch(_field(key)) or any(map(str.isdecimal, text)) else None
        if _SESSION.fullmatch(text) and _SESSION_FIELD.fullmatch(_field(key)):
            held = "secret"
        if held == "person":
            held = "name" if FULL_NAME.fullmatch(text) else None
        if (
            held
            and not any(written == text for _, written in found)
            and (held in ("name", "code") or len(text) >= _SHORTEST)
        ):
            self._add(held, text)
        self._learn_prose(text, key, found)

    def _learn_prose(self, text: str, key: str, found: list[tuple[str, str]]) -> None:
        if " " in text:
            for kind, written in mentions_in(text):
                if not any(written in each for _, each in found):
                    self._add(kind, written)
            for mailbox, name in possible_names(text):
                self._owners.setdefault(mailbox, set()).add(name)
            for each in _SAID_ID.finditer(text):
                self._add("name", " ".join(each.groups()))
        for owner, data in fields_in(text):
            self._learn(data, owner or key)

    def _add(self, kind: str, written: str) -> None:
        if (kind, written) in self._seen or (self._only_secrets and kind not in ("secret", "code")):
            return
        self._seen.add((kind, written))
        if kind == "name":
            written = " ".join(each for each in written.split() if not self._is_public(each))
            if len(written) < 2 or written.lower() in _NOBODY:
                return
        if not written or self._is_public(written) or (kind == "secret" and len(written) < _SHORTEST):
            return
        self.found[kind] += 1
        self._choose_stand_in(kind, written)

    def _choose_stand_in(self, kind: str, written: str) -> None:
        digits = "".join(filter(str.isdecimal, written))
        if kind in ("name", "email"):
            self._pseudonyms.learn(written, is_present=written.lower() not in _ALSO_WORDS)
            if kind == "email":
                self._mailboxes.add(mailbox_of(written))
            if "%40" in written:
                self._pseudonyms.learn(written.replace("%40", "@"))
        elif kind == "address":
            self._pseudonyms.learn(written, is_present=False)
        elif kind == "secret":
            self._secrets.add(written)
            self._stand_ins[written] = f"secret-{self._noise(written).hex()[:12]}"
        elif kind == "birth_date":
            self._add_date(written)
        elif kind == "ip_address":
            self._stand_ins[written] = "198.18.{}.{}".format(*self._noise(written.lower()))
        elif kind in ("phone", "card", "ssn") and len(digits) >= _LONG_NUMBER:
            self._pseudonyms.learn(digits)
        else:
            for spelling in (written, written.replace(" ", "")):
                self._stand_ins[spelling] = self._with_other_digits(spelling)

    def _is_public(self, written: str) -> bool:
        return written in self._public and bool(
            re.search(rf"(?<!\w){re.escape(written)}(?!\w)", self._public)
        )

    def _add_date(self, written: str) -> None:
        """Move it by up to half a year, so that the person's age stays about the same."""
        if written in self._stand_ins:
            return
        self._stand_ins[written] = self._with_other_digits(written)
        try:
            real = parse_date(written).date()
            size, sign, *_ = self._noise(real.isoformat())
            moved = real + timedelta(days=(1 + size % 180) * (1 if sign % 2 else -1))
        except (ValueError, OverflowError):
            return
        spellings = dict(zip(_spellings(real)[::-1], _spellings(moved)[::-1], strict=True))
        self._stand_ins = spellings | self._stand_ins | {written: spellings.get(written, moved.isoformat())}

    def _noise(self, text: str) -> bytes:
        return hmac.digest(self._key, text.encode(errors="replace"), "sha256")

    def _with_other_digits(self, written: str) -> str:
        noise = cycle(self._noise(written.replace(" ", "")))
        return "".join(str(1 + next(noise) % 9) if each.isdecimal() else each for each in written)

    def _replace(self, value: Json) -> Json:
        if isinstance(value, str):
            return self._text(value)
        if isinstance(value, list):
            return [self._replace(each) for each in value]
        if isinstance(value, dict):
            return {self._key_of(key): self._replace(each) for key, each in value.items()}
        if type(value) is int and value >= 100 and (other := self._text(str(value))).isdecimal():
            return int(other)
        return value

    def _key_of(self, key: str) -> str:
        """A field's name stays, but an id such as `ann_lee_12` changes as a key too."""
        return key if key.replace("_", "").isalpha() and key[0].islower() else self._text(key)

    def _text(self, text: str) -> str:
        if text not in self._replaced:
            if text[:1] in "{[" and (data := parse_if_json(text)) != text:
                other = self._replace(data)
                self._replaced[text] = text if other == data else json.dumps(other, ensure_ascii=False)
            else:
                pieces = self._known.split(text) if self._known else [text]
                self._replaced[text] = "".join(
                    self._stand_ins[each] if at % 2 else self._pseudonyms.replace(each)
                    for at, each in enumerate(pieces)
                )
        return self._replaced[text]


@functools.lru_cache(maxsize=4096)
def _kind_of_field(key: str) -> str | None:
    kinds = {
        "name": _NAME_FIELD,
        "account": _ACCOUNT_FIELD,
        "person": _PERSON_FIELD,
        "address": _ADDRESS_FIELD,
        "postcode": _POSTCODE_FIELD,
        "document": _DOCUMENT_FIELD,
        "code": _CODE_FIELD,
        "secret": _SECRET_FIELD,
    }
    return next((kind for kind, pattern in kinds.items() if pattern.fullmatch(_field(key))), None)


def _spellings(day: date) -> list[str]:
    suffix = {1: "st", 2: "nd", 3: "rd"}.get(0 if 10 < day.day < 14 else day.day % 10, "th")
    return _DATE_FORMS.format(day, suffix).split("|")
