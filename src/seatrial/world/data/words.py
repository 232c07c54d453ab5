"""Words as searches and name matching compare them."""

import re
import unicodedata

_WORD = re.compile(r"[\u3040-\u30ff\u3400-\u9fff]|[^\W_\u3040-\u30ff\u3400-\u9fff]+")
"""Chinese and Japanese have no spaces, so there each character counts as a word."""
_ASCII_GAPS = bytes(code if chr(code).isalnum() else 32 for code in range(256))
_ACCENTS = re.compile("[\u0300-\u036f]")
_UNACCENTED = {"ø": "o", "ł": "l", "đ": "d", "ı": "i", "æ": "ae", "œ": "oe"}
_UNDECOMPOSED = re.compile(f"[{''.join(_UNACCENTED)}]")


def fold(text: str) -> str:
    """`text` without letter case or accents."""
    if text.isascii():
        return text.lower()
    bare = _ACCENTS.sub("", unicodedata.normalize("NFKD", text).casefold())
    return _UNDECOMPOSED.sub(lambda found: _UNACCENTED[found[0]], bare)


def words_of(text: str) -> list[str]:
    folded = fold(text)
    if folded.isascii():  # several times faster than the pattern
        return folded.encode().translate(_ASCII_GAPS).decode().split()
    return _WORD.findall(folded)
