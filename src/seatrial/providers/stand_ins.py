"""Find the credentials that pass between an agent and a real service, and give each a stand-in.

A stand-in follows from its credential alone. So a token that a recorded reply issued still matches the recorded
requests that used it, and two tokens are never taken for one.
"""

import re
from collections.abc import Iterator
from urllib.parse import quote, quote_plus, unquote

from seatrial.core.base import Json, digest
from seatrial.files.credentials import AUTH_TOKEN
from seatrial.providers.secrets import Scrubber, StoreScrubber

_PREFIX = "redacted-"
_PAIR = re.compile(r"""(?<![\w-])([\w-]{3,60}+)(=|>|"\s*+:\s*+")(?=([^\s&"'<>;\\]{8,4096}))""")
_BY_NAME = [
    (re.compile(rf"(?:{names})\Z"), re.compile(value))
    for names, value in (
        (
            "(?:api|access|secret|private|subscription)key|secret|passw(?:or)?d|passphrase|pwd|cookie"
            "|(?:access|refresh|auth|api|session|security|bearer)token",
            ".",
        ),
        # These also name ordinary things, such as an email's signature or a ticket's key.
        ("token|jwt|signature|credentials?|sessionid", r"\A(?=\S*\d)(?=\S*[A-Za-z])\S+\Z"),
        (r"\A(?:key|sig|appid)", r"(?=[A-Za-z]{0,15}\d)[A-Za-z\d]{16}"),
    )
]


class StandIns(Scrubber):
    """Redacts what `known` does, and the credentials that it has been shown in one trial."""

    def __init__(self, known: Scrubber, suspects: StoreScrubber) -> None:
        super().__init__(())
        self._known, self._suspects = known, suspects

    def learn(self, value: Json) -> None:
        """Note the credentials in a request or a reply. A value that the suite itself has is test data."""
        found = set(self._credentials(value))
        real = {each for each in found if _PREFIX not in each and not self._suspects.is_public(each)}
        self.add(Scrubber(real).secrets)

    def _credentials(self, value: Json, name: str = "") -> Iterator[str]:
        if isinstance(value, dict):
            for key, each in value.items():
                yield from self._credentials(each, key)
        elif isinstance(value, list):
            for each in value:
                yield from self._credentials(each, name)
        elif isinstance(value, str) and len(value) >= 8:
            if _is_credential(name, value):
                yield value
            yield from self._suspects.secrets_in(value)
            yield from AUTH_TOKEN.findall(value)
            for key, sign, written in _PAIR.findall(value):
                plain = unquote(written) if sign == "=" else written
                if _is_credential(key, plain):
                    is_usual = written in (quote(plain), quote(plain, safe=""), quote_plus(plain))
                    yield plain if is_usual else written

    def text(self, text: str) -> str:
        text = self._known.text(text)
        for spelling in self._texts:
            text = text.replace(spelling, self._stand_in(spelling))
        return text

    def raw(self, content: bytes) -> bytes:
        content = self._known.raw(content)
        for spelling, encoded in zip(self._texts, self._bytes, strict=True):
            content = content.replace(encoded, self._stand_in(spelling).encode())
        return content

    def found_in(self, value: object) -> bool:
        return super().found_in(value) or self._known.found_in(value)

    def _stand_in(self, spelling: str) -> str:
        return _PREFIX + digest(self._originals[spelling])[:8]


def _is_credential(name: str, value: str) -> bool:
    name = re.sub("[^a-z]", "", name.lower())
    return any(names.search(name) and fits.search(value) for names, fits in _BY_NAME)
