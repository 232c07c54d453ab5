"""Split and normalize words, for searches and name matching."""

import functools
import re
import unicodedata

_UNSPACED = r"\u3040-\u30ff\u3400-\u9fff"
"""Chinese and Japanese have no spaces, so there each character counts as a word."""
_LETTER = rf"[^\W_{_UNSPACED}]"
_WORD = re.compile(f"[{_UNSPACED}]|{_LETTER}+")
_ASCII_GAPS = bytes(code if chr(code).isalnum() else 32 for code in range(256))
_ACCENTS = re.compile("[\u0300-\u036f]")
_UNACCENTED = {"ø": "o", "ł": "l", "đ": "d", "ı": "i", "æ": "ae", "œ": "oe"}
_UNDECOMPOSED = re.compile(f"[{''.join(_UNACCENTED)}]")


def unaccented(text: str) -> str:
    """Return `text` without letter case or accents."""
    if text.isascii():
        return text.lower()
    bare = _ACCENTS.sub("", unicodedata.normalize("NFKD", text).casefold())
    return _UNDECOMPOSED.sub(lambda found: _UNACCENTED[found[0]], bare)


def words_of(text: str) -> list[str]:
    folded = unaccented(text)
    if folded.isascii():  # several times faster than the pattern
        return folded.encode().translate(_ASCII_GAPS).decode().split()
    return _WORD.findall(folded)


@functools.lru_cache(maxsize=1024)
def word_start(word: str) -> re.Pattern[str]:
    """Compile a pattern that finds words starting with `word`, from `words_of`, in unaccented text."""
    literal = re.escape(word)
    # The look behind comes last, since `re` skips quickly only to a pattern's leading literal.
    return re.compile(f"{literal}(?<!{_LETTER}{literal})" if re.match(_LETTER, word) else literal)
