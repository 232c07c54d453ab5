"""Remove what is not part of an answer's wording: reasoning, escapes, colours, Markdown, HTML and LaTeX.

Every pattern here is bounded or possessive, so the time is linear in the length of the text.
"""

import re

import msgspec

_REASONING_TAG = r"(?i)(?<!`)<(/?)(think|thinking|thought|reasoning)>"
_JSON_STRING = r'"(?:[^"\\]++|\\.)*+"'
_ESCAPES = r'(?:\\u[0-9a-fA-F]{4}|\\["\\/bfnrt])++'
_DEEPEST_JSON = 3
_EMPTY_FIELD = (
    r"""(?:(["'])[\w -]{1,80}+\1: ?|\b\w{1,80}+=)"""
    r"""(?=(?:false|null|False|None|""|''|\[\]|\{\})(?:[\s,)}\]]|$))"""
)
_DATA = r"""\s*+(?:```(?:json)?\s*+)?(?:\[\s*+)?\{\s*+["']"""
_NAMED_FIELD = r"""(["'])[a-z]\w{0,80}+\1 ?:(?!\s*+(?i:true\b|["'](?:true|yes)["']))"""
_FIELD = r"""(?:(["'])(\w{1,80}+)\1 ?:\s*+|\b(\w{1,80}+)=)(?:["']|([Tt]rue|[Ff]alse|null|None)\b)?"""
_CONSTANTS = {"true": "True", "false": "False", "null": "None"}
_EMPHASIS = (
    r"(?=[*_`])(?:(?<![A-Za-z\d*])(\*{1,3}+)(?!\s)([^*\n]{1,500}+)(?<!\s)\1(?![\d*])"
    r"|(?<!\w)(_{1,3}+)(?!\s)([^_\n]{1,500}+)(?<!\s)\3(?!\w)"
    r"|(?<!`)`([^`\n]{1,500}+)`(?!`))"
)
_LINK = r"!?\[([^\[\]\n]{0,500}+)\]\(((?:[^()\n]|\([^()\n]{0,100}+\)){0,2000}+)\)"
_INLINE_TAG = r"(?i)</?(?:a|b|i|u|s|em|strong|code|span|mark|font|del|ins|wbr)(?:\s[^<>]{0,500}+)?/?>"
_ANY_TAG = r"</?[A-Za-z][^<>]{0,500}+>|<!--[^<>]{0,500}+>"
_TERMINAL_CODE = (
    r"(?:\x1b|\\u001[bB])(?:\[[\d;:?]{0,40}+[A-Za-z]|\([AB]|\][^\x07\x1b\n]{0,2000}?(?:\x07|\x1b\\|\\u0007))"
)
"""A code for colour, the cursor or a link, also as JSON writes it."""
_RETRACTED = (
    r"(?is)(```.*?(?:```|\Z)|`[^`\n]{1,500}+`)"
    r"|~~(?![\s~])[^~\n]{1,500}+~~|<(s|del|strike)>.{0,500}?</\2>|<!--.{0,2000}?-->"
)
"""Code, which is shown as it is written, or else text that is struck out or in a comment."""
_LATEX = (
    (r"(?<=\d)\{([,.])\}(?=\d)", r"\1"),
    (r"(?<=\d)(?:\\[,;! ]|,\\!)(?=\d{3})", ","),
    (r"\\[dt]?frac\{(\d{1,9})\}\{(\d{1,9})\}", r" \1/\2"),
    (r"- (?=\d{1,9}/\d)(?<=[{$=(]- )", "-"),
    (r"\^\{(-?\d{1,9})\}", r"^\1"),
    (r"\\(?:boxed|text|textbf|mathbf|mathrm)\{([^{}]{0,500}+)\}", r"\1"),
    (r"\\times\b", "×"),
)


def without_reasoning(text: str) -> str:
    """Remove `<think>` blocks and their like.

    Some models open the block in their prompt, so a lone `</think>` ends one. A block that opens the text and
    never closes was cut off. A lone opening tag elsewhere is only being talked about.
    """
    if "<" not in text:
        return text
    kept: list[str] = []
    at, opened = 0, None
    for tag in re.finditer(_REASONING_TAG, text):
        name = tag[2].lower()
        if not tag[1]:
            opened = opened or tag
        elif opened and opened[2].lower() == name:
            kept.append(text[at : opened.start()])
            at, opened = tag.end(), None
        elif not (opened or at) and name == "think" and not text.startswith(("{", '["', "[{")):
            at = tag.end()
    cut_off = opened and not text[at : opened.start()].strip()
    kept.append("" if cut_off else text[at:])
    return " ".join(filter(None, kept)).strip() if at or cut_off else text


def without_terminal_codes(text: str) -> str:
    return re.sub(_TERMINAL_CODE, "", text) if "\x1b" in text or "\\u001" in text else text


def without_retractions(text: str) -> str:
    """Remove text that is struck out, and HTML comments, which a reader is not shown."""
    return re.sub(_RETRACTED, lambda each: each[1] or " ", text) if "~~" in text or "<" in text else text


def with_json_read(text: str, depth: int = _DEEPEST_JSON) -> str:
    """Where the text or a fenced block is JSON, decode its strings and put a space after each comma."""
    if "```" in text and not text.lstrip().startswith(("{", "[", '"')):
        parts = re.split(r"(```\w*)", text)
        return "".join(_json_read(part, depth) for part in parts)
    return _json_read(text, depth)


def _json_read(text: str, depth: int) -> str:
    if not (depth and text.lstrip().startswith(("{", "[", '"'))):
        return text
    try:
        spaced = msgspec.json.format(text, indent=0)
        if "\\" not in spaced and '"[' not in spaced:
            return spaced
        return re.sub(
            _JSON_STRING, lambda each: f'"{with_json_read(msgspec.json.decode(each[0]), depth - 1)}"', spaced
        )
    except (ValueError, msgspec.DecodeError, RecursionError):
        return text


def without_empty_fields(text: str) -> str:
    """Remove the name of each field that is false or empty: `{"approved": false}` does not say "approved"."""
    if not ('":' in text or "':" in text or "=" in text):
        return text
    return re.sub(_EMPTY_FIELD, "", text)


def without_field_names(text: str) -> str:
    """If the text is JSON or a Python dict, blank the name of each field that is not true.

    A name with a capital or a space, as in `{"Paris": 20}`, is likelier to be data, and stays.
    """
    return re.sub(_NAMED_FIELD, r"\1\1:", text) if "{" in text and re.match(_DATA, text) else text


def field_notations(text: str) -> list[str]:
    """Write the fields of JSON or Python data as people do: `name: true` and `name=True`, with no quotes."""

    def written(sign: str, constants: dict[str, str]) -> str:
        return re.sub(
            _FIELD, lambda each: f"{each[2] or each[3]}{sign}{constants.get(each[4], each[4] or '')}", text
        )

    as_json = {python: json for json, python in _CONSTANTS.items()}
    return [written(sign, constants) for sign in (": ", "=") for constants in (as_json, _CONSTANTS)]


def texts_within(text: str) -> list[str]:
    """If the text is JSON, return its strings, each of which a program may show by itself."""
    if not text.lstrip().startswith(("{", "[", "```")):
        return []
    values = (each for each in re.finditer(rf"({_JSON_STRING})(\s*:)?", text) if not each[2])
    return [re.sub(_ESCAPES, _unescaped, each[1][1:-1]) for each in values]


def without_markup(text: str) -> str:
    """Remove what is certainly markup. `2*3*4` and `snake_case` stay, and links' addresses move to the end."""
    if "](" in text:
        addresses = [each[2] for each in re.finditer(_LINK, text)]
        text = "\n\n".join([re.sub(_LINK, r"\1", text), *addresses])
    if "\\" in text or "{" in text:
        for pattern, plain in _LATEX:
            text = re.sub(pattern, plain, text)
    if "<" in text:
        text = re.sub(r"(?i)<br ?/?>", "\n", re.sub(_INLINE_TAG, "", text))
    for _ in range(3):  # Emphasis nests.
        if not ("*" in text or "_" in text or "`" in text):
            break
        text, changes = re.subn(_EMPHASIS, lambda each: each[2] or each[4] or each[5], text)
        if not changes:
            break
    if "\\" in text:
        text = re.sub(r"\\([$%&#*_.\[\]()!+-])", r"\1", text)
    if "&" in text and ";" in text:
        text = re.sub(r"&#?\w{1,10};", _entity, text)
    return text


def _entity(found: re.Match[str]) -> str:
    from html import unescape

    return unescape(found[0])


def possible_wordings(text: str) -> list[str]:
    """Return `text`, and what it says if all that might be an escape or markup is one."""
    found = [text, with_json_read(text)]
    for _ in range(_DEEPEST_JSON):
        if "\\" not in text:
            break
        found.append(text := re.sub(_ESCAPES, _unescaped, text))
    for each in dict.fromkeys((found[0], found[1], text)):
        found.append(plain := without_markup(each))
        bare = (
            re.sub(r"(?m)^[ \t]*+(?:>[ \t]*+)++|\\$", "", plain) if ">" in plain or "\\" in plain else plain
        )
        if "*" in bare or "_" in bare or "`" in bare or "~" in bare:
            bare = re.sub(
                r"(?=[*_`~])(?:`++|~~++|\*\*++|(?<!\d)\*|\*(?!\d)|(?<!\w)_++|(?<!_)_++(?!\w))", "", bare
            )
        found += [re.sub(_ANY_TAG, gap, bare) for gap in ("", " ")] if "<" in bare else [bare]
    if "%" in text:
        found.append(re.sub(r"(?:https?://|mailto:)\S++", _link_decoded, text))
    return list(dict.fromkeys(found))


def _link_decoded(found: re.Match[str]) -> str:
    from urllib.parse import unquote

    return unquote(found[0])


def _unescaped(found: re.Match[str]) -> str:
    from json import loads  # Unlike msgspec, it accepts half of a surrogate pair.

    return str(loads(f'"{found[0]}"')).encode(errors="replace").decode()
