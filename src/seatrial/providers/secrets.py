"""Redact secret values from what the agent sees and what is stored."""

import json
from collections.abc import Iterable

import msgspec

from seatrial.core.base import Json

REDACTED = "[redacted]"

# A shorter value, such as the key "none" of a local server, is an ordinary word.
MIN_LENGTH = 8


class Scrubber:
    def __init__(self, secrets: Iterable[str]) -> None:
        spellings = {each for secret in secrets if len(secret) >= MIN_LENGTH for each in _spellings(secret)}
        self._texts = sorted(spellings, key=len, reverse=True)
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


def _spellings(secret: str) -> set[str]:
    in_json = json.dumps(secret)[1:-1]
    return {secret, in_json, in_json.replace("/", "\\/"), json.dumps(secret, ensure_ascii=False)[1:-1]}
