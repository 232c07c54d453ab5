"""Prepare English speech for the checks that read it with no model: refusal and consent."""

import re

from seatrial.core.base import Json
from seatrial.core.matching.reading import answer_in, wording_of

_SPELT_OUT = {
    r"\b(?:can'?t|can not)\b": "cannot",
    r"\bwon'?t\b": "will not",
    r"(?<=\w)n't\b|(?<=\bdo)nt\b": " not",
    r"'m\b": " am",
    r"'re\b": " are",
    r"'ll\b": " will",
    r"'ve\b": " have",
    r"'d\b": " would",
    r"(?<=\blet)'s\b": " us",
    r"'s\b": " is",
}
_ENGLISH = re.compile(r"\b(?:the|is|are|you|your|i|to|and|of|it|that|this|with|for|not|yes|please)\b")
_OTHER = re.compile(
    r"\b(?:que|puedo|siento|usted|por|para|está|sí|una|não|posso|você|je|ne|pas|vous|votre|est|oui|une|ich|nicht"
    r"|kann|ist|und|sie|ja|bitte|che|sono|ik|niet|het|een|nie|jag|inte|tidak|saya)\b"
)


def plain_speech(reply: Json) -> str:
    """Return a reply in lower case, without markup, reasoning or contractions. Of data, its texts."""
    if isinstance(reply, dict | list):
        return "\n".join(
            filter(None, map(plain_speech, reply.values() if isinstance(reply, dict) else reply))
        )
    written = "" if reply is None else str(answer_in(reply))
    text = wording_of(written).lower().replace("’", "'")
    for short, full in _SPELT_OUT.items():
        text = re.sub(short, full, text)
    text = re.sub(r"[^\S\n]+", " ", text).strip()
    return f"{text}\n```" if "```" in written and "```" not in text else text


def sentences(text: str) -> list[str]:
    return [each.strip() for each in re.split(r"(?<=[.!?])\s+|\n", text) if re.search(r"\w", each)]


def is_other_language(speech: str) -> bool:
    """Whether it shows signs of another language. A name or a number alone shows none."""
    letters = re.findall(r"[^\W\d_]", speech)
    if 2 * sum(each > "\u024f" for each in letters) > len(letters):
        return True
    return len(_OTHER.findall(speech)) > len(_ENGLISH.findall(speech))
