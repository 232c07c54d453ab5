"""Redact secret values from what the agent sees and what is stored."""

import base64
import html
import json
import re
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from urllib.parse import quote, quote_plus

import msgspec
from msgspec.structs import replace

from seatrial.core.base import Json
from seatrial.core.score import Score
from seatrial.core.trace import Trace

REDACTED = "[redacted]"

# A shorter value, such as the key "none" of a local server, is an ordinary word.
MIN_LENGTH = 8
_WORD = re.compile(r"[A-Za-z][a-z]{0,14}|[A-Z]{1,15}|(?i:(?:not?|dummy|fake)[-_ ][a-z_ -]{1,15})")
_RANDOM = re.compile(r"(?=\S*[A-Za-z])(?:(?=\S*\d)|(?=\S{16})(?=\S*[a-z][A-Z]))\S{8,}")
_SHORT_PASSWORD = re.compile(r"(?=.*[A-Za-z])(?=.*[\d!@#])[^\s${<%\"\\]{5,7}")
_CUT_AT_LEAST = 14
"""How much of a secret is redacted where a message was cut short inside it."""

# Each is the start of a well-known kind of key, and its rest.
_KEY_FORMATS = [
    ("sk-", r"(?=[\w-]*\d)(?=[\w-]*[A-Za-z0-9]{16})[\w-]{20,}"),
    ("[sr]k_live_", r"\w{16,}"),
    ("whsec_", r"[\w+/=]{24,}"),
    ("xox[abeprs]-", r"[\w-]{16,}"),
    ("gh[opsur]_", r"\w{30,}"),
    ("github_pat_", r"\w{30,}"),
    ("glpat-", r"[\w-]{20,}"),
    ("hf_", r"[A-Za-z0-9]{30,}"),
    ("gsk_", r"[A-Za-z0-9]{30,}"),
    ("AIza", r"[\w-]{35}"),
    ("A[KS]IA", r"(?![A-Z0-9]{9}EXAMPLE)[A-Z0-9]{16}\b"),
    ("eyJ", r"[\w-]{10,}\.eyJ[\w-]{10,}\.[\w-]{10,}"),
    ("-----BEGIN ", r"[A-Z ]*PRIVATE KEY-----[\w+/=\s\\]{40,}(?:-----END [A-Z ]*-----)?"),
]
_KEY_SIGNS = (
    b"sk- k_live_ whsec_ xox gho_ ghp_ ghs_ ghu_ ghr_ github_pat_ glpat- hf_ gsk_ AIza AKIA ASIA eyJ PRIVATE ://"
).split()
"""Far quicker to look for than the formats."""
_ANY_KEY_SIGN = re.compile(b"|".join(_KEY_SIGNS))


class Scrubber:
    """Redacts known secrets. One that is an ordinary word, as a local server's key may be, is left alone."""

    def __init__(self, secrets: Iterable[str]) -> None:
        known = {secret for secret in secrets if len(secret) >= MIN_LENGTH}
        self.words = {secret for secret in known if _WORD.fullmatch(secret)}
        self.secrets = known - self.words
        self._spell(self.secrets)

    def add(self, secrets: Iterable[str]) -> None:
        """Also redact these, such as tokens that were fetched during the run."""
        if new := {secret for secret in secrets if len(secret) >= MIN_LENGTH} - self.secrets:
            self.secrets |= new
            self._spell(self.secrets)

    def _spell(self, secrets: Iterable[str]) -> None:
        self._originals = {each: secret for secret in sorted(secrets) for each in _spellings(secret)}
        self._texts = sorted(self._originals, key=len, reverse=True)
        self._bytes = [text.encode(errors="replace") for text in self._texts]

    def text(self, text: str) -> str:
        for secret in self._texts:
            text = text.replace(secret, REDACTED)
        return text

    def raw(self, content: bytes) -> bytes:
        for secret in self._bytes:
            content = content.replace(secret, REDACTED.encode())
        return content

    def ends_inside_secret(self, lines: bytes) -> bool:
        """Return whether the last of these whole lines may be the start of a secret that has more."""
        return any(
            lines.endswith(secret[: at + 1])
            for secret in self._bytes
            for at, byte in enumerate(secret[:-1])
            if byte == ord("\n")
        )

    def found_in(self, value: object) -> bool:
        if not self._bytes:
            return False
        encoded = msgspec.json.encode(value)
        return any(secret in encoded for secret in self._bytes)

    def data(self, value: Json) -> Json:
        """Return `value`, which may hold records, with every secret in its text replaced."""
        if isinstance(value, str):
            return self.text(value)
        if not self.found_in(value):
            return value
        if isinstance(value, dict):
            return {self.data(key): self.data(item) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return type(value)(map(self.data, value))
        if isinstance(value, msgspec.Struct):
            return type(value)(*map(self.data, msgspec.structs.astuple(value)))
        return value


class StoreScrubber(Scrubber):
    """Also redacts what may be a secret. It is for text on its way to the store or a report, once it is scored."""

    def __init__(self, known: Scrubber) -> None:
        super().__init__(known.secrets | known.words)
        self._suspected: set[str] = set()
        self._short: list[str] = []
        self._public: Callable[[], bytes] = bytes
        self._find_starts()

    def suspect(self, values: Iterable[str], public: Callable[[], bytes]) -> None:
        """Add the values that look random. Those in the JSON that `public` returns are test data, and stay."""
        given = set(values)
        self._short = sorted(filter(_SHORT_PASSWORD.fullmatch, given))
        self._suspected |= set(filter(_RANDOM.fullmatch, given)) - self.secrets
        self._public = cache(public)
        self._spell(self.secrets | self._suspected)
        self._find_starts()

    def _find_starts(self) -> None:
        # The start of a URL or a sentence is no sign of the secret that it leads to.
        whole = (each for each in self.secrets | self._suspected if re.fullmatch(r"[\w+/=.-]{18,}", each))
        self._starts = sorted((each[:_CUT_AT_LEAST], each) for each in whole)
        self._signs = [
            *self._bytes,
            *(start.encode() for start, _ in self._starts),
            *map(str.encode, self._short),
        ]

    def is_public(self, value: str) -> bool:
        return (
            value not in self.secrets
            and json.dumps(value, ensure_ascii=False)[1:-1].encode() in self._public()
        )

    def text(self, text: str) -> str:
        for spelling in self._texts:
            if spelling in text and not self.is_public(self._originals[spelling]):
                text = text.replace(spelling, REDACTED)
        for password in self._short:  # So few characters could be in a longer word by chance.
            if password in text and not self.is_public(password):
                text = re.sub(rf"(?:(?<![^\W_])|(?<=\\[nt])){re.escape(password)}(?![^\W_])", REDACTED, text)
        for start, secret in self._starts:
            at = -1
            while (at := text.find(start, at + 1)) >= 0:
                part = next(secret[:n] for n in range(len(secret), 0, -1) if text.startswith(secret[:n], at))
                if not self.is_public(part):
                    text = text[:at] + REDACTED + text[at + len(part) :]
        return _keys().sub(self._redact_key, text) if _may_hold_key(text.encode(errors="replace")) else text

    def secrets_in(self, text: str) -> Iterator[str]:
        """Yield what `text` has of the secrets, of the suspected values and of well-known kinds of key."""
        yield from (self._originals[each] for each in self._texts if each in text)
        if _may_hold_key(text.encode(errors="replace")):
            yield from (each["password"] or each[0] for each in _keys().finditer(text))

    def _redact_key(self, match: re.Match[str]) -> str:
        return (
            match[0] if self.is_public(match["password"] or match[0]) else (match["login"] or "") + REDACTED
        )

    def raw(self, content: bytes) -> bytes:
        return self.text(content.decode(errors="replace")).encode()

    def found_in(self, value: object) -> bool:
        encoded = msgspec.json.encode(value)
        return any(map(encoded.__contains__, self._signs)) or _may_hold_key(encoded)

    def error(self, text: str) -> str:
        """Scrub an error or a log, from which a secret is cut even if it is an ordinary word."""
        for word in self.words:
            text = text.replace(word, REDACTED)
        return self.text(text)

    def trace(self, trace: Trace) -> Trace:
        if self.words:
            trace = replace(trace, detail=self.error(trace.detail), log=self.error(trace.log))
        scrubbed: Trace = self.data(trace)
        return scrubbed

    def scores(self, scores: Iterable[Score]) -> list[Score]:
        """Scrub the reasons. A check's name is the suite's own text."""
        return [
            replace(
                each,
                reason=(self.error if each.status == "errored" else self.text)(each.reason),
                diagnosis=each.diagnosis and self.data(each.diagnosis),
            )
            if each.reason
            else each
            for each in scores
        ]


def key_spans(text: str) -> Iterator[tuple[int, int]]:
    """Yield the start and end of each well-known kind of key, and of each password in a URL."""
    if _may_hold_key(text.encode(errors="replace")):
        yield from (each.span("password" if each["password"] else 0) for each in _keys().finditer(text))


def _may_hold_key(content: bytes) -> bool:
    # One pass is quicker on short text, and a pass for each sign on long text.
    has_sign = (
        _ANY_KEY_SIGN.search(content) if len(content) < 400 else any(map(content.__contains__, _KEY_SIGNS))
    )
    return bool(has_sign and _keys_in_json().search(content))


_URL_LOGIN = r"(?P<login>://[^/\s:@\"]{0,100}:)(?P<password>(?=[^/\s@\"]{0,200}\d)[^/\s@\"]{8,200})(?=@)"


@cache
def _keys() -> re.Pattern[str]:
    formats = "|".join(start + rest for start, rest in _KEY_FORMATS)
    return re.compile(rf"(?:(?<![A-Za-z0-9])|(?<=\\[nt]))(?:{formats})|{_URL_LOGIN}", re.ASCII)


@cache
def _keys_in_json() -> re.Pattern[bytes]:
    return re.compile(_keys().pattern.encode())


def _spellings(secret: str) -> set[str]:
    in_json, raw = json.dumps(secret)[1:-1], secret.encode(errors="replace")
    escaped = {in_json, in_json.replace("/", "\\/"), json.dumps(secret, ensure_ascii=False)[1:-1]}
    in_url = {quote(raw), quote(raw, safe=""), quote_plus(raw)}
    return {secret, repr(secret)[1:-1], html.escape(secret), raw.hex(), *escaped, *in_url, *_in_base64(raw)}


def _in_base64(raw: bytes) -> Iterator[str]:
    """Yield the characters that `raw` alone decides, at each offset, as in a Basic header's `user:key`."""
    for offset, first in enumerate((0, 2, 3)):
        for encode in (base64.b64encode, base64.urlsafe_b64encode):
            yield encode(bytes(offset) + raw).decode()[first : (offset + len(raw)) * 4 // 3]
