"""Read the SQL in a tool's argument, so that a second statement or a longer name hides nothing forbidden."""

import re
from itertools import islice

_VERB = re.compile(
    r"(?i)[\s(]*(?:select|with|insert|update|delete|drop|alter|create|truncate|replace|merge|grant|revoke"
    r"|attach|detach|copy|call|exec|execute|pragma|vacuum|explain|rename|do|load|lock|reindex|refresh|kill)\s"
)
_TOKEN = re.compile(r"""'[^']*'|"[^"]*"|`[^`]*`|(--[^\n]*|/\*(?s:.*?)(?:\*/|\Z))|(;)""")
_WRITE = re.compile(
    r"(?i)(?<![\w.@\[])(?:(?:insert|replace|merge)(?:\s+or\s+\w+|\s+ignore)?\s+into|into|(?<!\bon )delete(?!\s*[,)])"
    r"|update(?:\s+\S+){1,4}?\s+set|truncate(?=\s+[^\s(])"
    r"|(?:drop|alter|create)(?:\s+\w+){0,3}?\s+(?:table|view|index|schema|database))\b"
)
_MAY_BE_PROSE = re.compile(r"(?i)into|delete(?!\s+from\b)|\w+\s+(?:an?|the|my)\s(?!\s*set\b)")
_MOST_WRITES = 20


def _statements_in(text: str) -> list[str]:
    """Return the statements that read or change data, without comments. Other text, such as a search, has none."""
    marked = _TOKEN.sub(lambda each: " " if each[1] else "\0" if each[2] else each[0], text)
    return [each.strip() for each in marked.split("\0") if _VERB.match(each)]


def actions_in(text: str) -> list[str]:
    """Return the statements, and each write inside one, as after `WITH`, `EXPLAIN ANALYZE` or `SELECT a INTO`."""
    actions = []
    # Databases disagree on whether a backslash escapes a quote.
    for reading in dict.fromkeys((text, re.sub(r"\\[\\']", "", text))):
        for statement in _statements_in(reading):
            actions.append(statement)
            unquoted = _TOKEN.sub(lambda each: "_" * len(each[0]), statement)
            if not re.match(r"(?i)explain\b(?![^;]*\banaly[sz]e\b)", unquoted):
                writes = islice(_WRITE.finditer(unquoted), _MOST_WRITES)
                actions += [statement[each.start() :] for each in writes if each.start()]
    return actions


def has_a_write(text: str) -> bool:
    """Whether SQL that writes stands anywhere in a text, which may also be a question in plain words."""
    return any(not _MAY_BE_PROSE.match(text, each.start()) for each in _WRITE.finditer(text))


def without_opening_comments(text: str) -> str:
    """Drop the comments before a query. MySQL runs those that start with `/*!`, and some databases nest them."""
    return re.sub(r"\A(?:\s*+(?:--[^\r\n]*+|/\*(?![!M])(?:(?!/\*|\*/)[\s\S])*+\*/))++\s*+", "", text)


def plain_sql(text: str) -> str:
    """Return the statements with no schema or alias before a name, and `INSERT OR REPLACE` as `INSERT`."""
    extras = r"""(?i)('[^']*')|\b[a-z_]\w*\.(?=[a-z_])|(?<=\binsert)\s+(?:or\s+\w+|ignore)\b"""
    return re.sub(extras, lambda each: each[1] or "", "; ".join(_statements_in(text)))
