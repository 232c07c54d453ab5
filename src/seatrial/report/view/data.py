"""Render indented JSON with colours, folds and real line breaks."""

import re
from collections.abc import Sequence
from html import escape

from seatrial.report.view.differences import Span
from seatrial.report.view.excerpts import split_at, visible

_TOKEN = re.compile(
    r'(?P<key>"(?:[^"\\]++|\\.)*+"(?=:))|(?P<text>"(?:[^"\\]++|\\.?)*+"?)|(?P<atom>[-\w][-+.\w]*)'
)
_ESCAPE = re.compile(r'\\(?:r\\n|["\\nt])')
_UNESCAPED = {r"\r\n": "\n", r"\n": "\n", r"\t": "\t", r"\"": '"', r"\\": "\\"}
_INDENT = re.compile(" *")
_LONGEST_KEY = 1000


def gap_html(length: int) -> str:
    return f'<span class="gap">{length:,} characters left out</span>'


def json_html(text: str, shown: Sequence[Span], marks: Sequence[Span], tag: str) -> str:
    """Render the `shown` spans of JSON that has one value on each line, or all on one."""
    html: list[str] = []
    folds: list[int] = []  # The indent of each open object and list.
    done = 0
    for start, stop in shown:
        line = text.rfind("\n", 0, start) + 1
        at = max(line if start - line < 80 else start, done)
        if done < at:
            html.append(gap_html(at - done))
        while at < stop:
            end = text.find("\n", at, stop + 80)
            end = stop if end < 0 else end
            html.append(_line(text, line, at, end, folds, marks, tag))
            line = at = end + 1
        done = max(done, at - 1 if text[at - 1 : at] != "\n" else at)
    if done < len(text):
        html.append(gap_html(len(text) - done))
    return "".join(html) + "</details>" * len(folds)


def _line(text: str, line: int, at: int, end: int, folds: list[int], marks: Sequence[Span], tag: str) -> str:
    indent = _INDENT.match(text, line).end() - line  # type: ignore[union-attr]
    closes = text[line + indent : line + indent + 1] in "]}"
    html = ""
    while folds and folds[-1] >= indent + closes:
        folds.pop()
        html += "</details>"
    content = _coloured(text, line, max(at, line + indent), end, marks, tag)
    if text[end - 1 : end + 1] in ("{\n", "[\n"):
        folds.append(indent)
        return f"{html}<details open><summary>{content}</summary>"
    if closes and folds and folds[-1] == indent:
        folds.pop()
        return f'{html}<div class="end">{content}</div></details>'
    return f"{html}<div>{content}</div>"


def _coloured(text: str, line: int, at: int, end: int, marks: Sequence[Span], tag: str) -> str:
    marks = [each for each in marks if each[0] < end and each[1] > at]

    def part(start: int, stop: int) -> str:
        html = ""
        for a, b, marked in split_at(marks, start, stop):
            words = text[a:b]
            words = escape(visible(_ESCAPE.sub(_unescaped, words) if "\\" in words else words), False)
            html += f"<{tag}>{words}</{tag}>" if marked else words
        return html

    if at - line > _LONGEST_KEY:  # So far into a line, it can only be a string.
        return f'<i class="text">{part(at, end)}</i>'
    parts = []
    for token in _TOKEN.finditer(text, line, end):
        if token.end() > at:
            start = max(token.start(), at)
            parts.append(f'{part(at, start)}<i class="{token.lastgroup}">{part(start, token.end())}</i>')
            at = token.end()
    return "".join(parts) + part(at, end)


def _unescaped(found: re.Match[str]) -> str:
    return _UNESCAPED[found[0]]
