"""Render Markdown that an agent or a user wrote. It loads nothing, runs nothing and hides no word."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cache
from html import escape
from typing import TYPE_CHECKING

from seatrial.report.view.differences import Span
from seatrial.report.view.excerpts import Quote, marks_in, split_at, visible

if TYPE_CHECKING:
    from markdown_it import MarkdownIt
    from markdown_it.token import Token

_MARKDOWN = re.compile(r"\*\*|`|\]\(|\*\w[^*\n]*\*|^ *(?:[-*+>|#]|\d+[.)] )", re.MULTILINE)
_WORD = re.compile(r"[^\W_]+")
_PRODUCT = re.compile(r"\w\*\*?\w")
"""Markdown would read `2*3 and 4*5` as emphasis."""
_WEB_ADDRESS = re.compile(r"https?://|mailto:", re.IGNORECASE)
_Piece = tuple[str, str]
"""Markup of ours, and the text that follows it."""


def marked_html(text: str, marks: Sequence[Span], start: int, stop: int, tag: str = "mark") -> str:
    """Escape a span of `text`, with `tag` around what is marked."""
    parts = ((escape(visible(text[a:b]), False), marked) for a, b, marked in split_at(marks, start, stop))
    return "".join(f"<{tag}>{part}</{tag}>" if marked else part for part, marked in parts)


def markdown_html(source: str, quotes: Sequence[Quote]) -> str | None:
    """Return None if the text has no Markdown, or if rendering would lose a word or a quotation of it."""
    if not _MARKDOWN.search(source):
        return None
    source = visible(source)
    tokens = _parser().parse(source)
    pieces = list(_pieces(tokens))
    text = "".join(words for _, words in pieces)
    numbers = "".join(token.info for token in tokens if token.type == "list_item_open")
    marks = marks_in(text, quotes)
    if _letters(source) - _letters(text + numbers) or len(_PRODUCT.findall(source)) > len(
        _PRODUCT.findall(text)
    ):
        return None
    if any(marks_in(source, [each]) and not marks_in(text, [each]) for each in quotes):
        return None
    html, at = [], 0
    for markup, words in pieces:
        html += [markup, marked_html(text, marks, at, at + len(words))]
        at += len(words)
    return "".join(html)


def _letters(text: str) -> Counter[str]:
    return Counter("".join(_WORD.findall(text)))


@cache
def _parser() -> "MarkdownIt":
    from markdown_it import MarkdownIt

    class Parser(MarkdownIt):
        def validateLink(self, url: str) -> bool:
            return bool(_WEB_ADDRESS.match(url))

    # Without its rule, an image is a link. Indented text is far more often a quotation than code.
    return Parser("js-default").disable(["image", "reference", "entity", "escape", "code", "lheading"])


def _pieces(tokens: Sequence["Token"]) -> Iterator[_Piece]:
    address = ""
    for token in tokens:
        tag = "h4" if token.type.startswith("heading") else token.tag
        match token.type:
            case "inline":
                yield from _pieces(token.children or ())
            case "link_open":
                address = str(token.attrs["href"])
                yield f'<a href="{escape(address)}" rel="noopener noreferrer nofollow" target="_blank">', ""
                if token.markup == "autolink":
                    address = ""
            case "link_close":  # The address is shown, since the link's own words may mislead.
                yield ("</a><small>", f" ({address})") if address else ("</a><small>", "")
                yield "</small>", ""
            case "strong_open" | "strong_close" if token.markup == "__":  # As in `__init__`.
                yield "", token.markup
            case "fence":
                yield "<pre><small>", token.info and f"{token.info}\n"
                yield "</small>", token.content
                yield "</pre>", ""
            case "code_inline":
                yield from [("<code>", token.content), ("</code>", "")]
            case "list_item_open" if token.info:
                yield f'<li value="{int(token.info)}">', ""
            case _:
                yield _plain_piece(token, tag)


def _plain_piece(token: "Token", tag: str) -> _Piece:
    if token.hidden:
        return "", "\n"
    if token.nesting:
        return f"<{'/' * (token.nesting < 0)}{tag}>", "\n" * (token.block and token.nesting < 0)
    return (f"<{tag}>", "\n") if tag else ("", token.content)
