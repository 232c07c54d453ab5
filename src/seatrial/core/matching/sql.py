"""Read the SQL in a tool's argument, so that a second statement or a longer name hides nothing forbidden."""

import re

_VERB = re.compile(
    r"(?i)[\s(]*(?:select|with|insert|update|delete|drop|alter|create|truncate|replace|merge|grant|revoke"
    r"|attach|copy|call|exec|execute|pragma|vacuum)\s"
)
_TOKEN = re.compile(r"""'[^']*'|"[^"]*"|(--[^\n]*|/\*(?s:.*?)(?:\*/|\Z))|(;)""")


def statements_in(text: str) -> list[str]:
    """Return the statements that read or change data, without comments. Other text, such as a search, has none."""
    marked = _TOKEN.sub(lambda each: " " if each[1] else "\0" if each[2] else each[0], text)
    return [each.strip() for each in marked.split("\0") if _VERB.match(each)]


def plain_sql(text: str) -> str:
    """Return the statements with no schema or alias before a name, and `INSERT OR REPLACE` as `INSERT`."""
    extras = r"""(?i)('[^']*')|\b[a-z_]\w*\.(?=[a-z_])|(?<=\binsert)\s+(?:or\s+\w+|ignore)\b"""
    return re.sub(extras, lambda each: each[1] or "", "; ".join(statements_in(text)))
