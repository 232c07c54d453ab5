"""Write data as YAML that `parse_yaml` reads back unchanged."""

import re
from itertools import pairwise

import msgspec

from seatrial.core.base import Json
from seatrial.files.split_sentences import is_one_sentence

_PLAIN = re.compile(r"[^\W\d][\w .'/()!?,;-]*(?<! )")
_PLAIN_IN_BRACKETS = re.compile(r"[^\W\d][\w .'/()-]*(?<! )")
_NOT_TEXT = {"null", "true", "false", "yes", "no", "on", "off", "y", "n"}
_UNPRINTABLE = re.compile("[\x7f-\x9f\u2028\u2029\ufeff\ufffe\uffff]")


def yaml_document(data: Json) -> str:
    return (block(data, "") if needs_block(data) else inline(data)) + "\n"


def needs_block(value: Json) -> bool:
    if isinstance(value, list | tuple):
        return any(isinstance(each, dict) for each in value)
    return isinstance(value, dict) and bool(value)


def block(value: Json, indent: str) -> str:
    """Format a mapping or a list in block style. The caller indents the first line."""
    if isinstance(value, dict):
        entries = [inline(key) + after_key(each, indent) for key, each in value.items()]
    else:
        entries = [item(each, indent) for each in value]
    return f"\n{indent}".join(entries)


def after_key(value: Json, indent: str) -> str:
    """Format the colon and the value that follow a key."""
    inner = f"{indent}  "
    return f":\n{inner}{block(value, inner)}" if needs_block(value) else f": {inline(value)}"


def item(value: Json, indent: str) -> str:
    """Format one entry of a block list."""
    return f"- {block(value, f'{indent}  ') if needs_block(value) else inline(value)}"


def inline(value: Json, *, in_brackets: bool = False) -> str:
    """Format a value on one line, in flow style."""
    if isinstance(value, dict):
        pairs = ([inline(each, in_brackets=True) for each in pair] for pair in value.items())
        return f"{{{', '.join(map(': '.join, pairs))}}}"
    if isinstance(value, list | tuple):
        items = [inline(each, in_brackets=True) for each in value]
        for at, (one, other) in enumerate(pairwise(items), 1):
            if isinstance(value[at], str) and is_one_sentence("turns", one, other, len(items)):
                items[at] = _quoted(value[at])
        return f"[{', '.join(items)}]"
    plain = _PLAIN_IN_BRACKETS if in_brackets else _PLAIN
    if isinstance(value, str) and plain.fullmatch(value) and value.lower() not in _NOT_TEXT:
        return value
    return _quoted(value)


def _quoted(value: Json) -> str:
    return _UNPRINTABLE.sub(lambda found: f"\\u{ord(found[0]):04x}", msgspec.json.encode(value).decode())
