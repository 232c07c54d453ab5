"""The other ways in which an answer may write a phrase, and in which a forbidden pattern may be meant."""

import re
from contextlib import suppress
from functools import lru_cache

from seatrial.core.matching.text import compile_regex

_FIELD = r"""(["']?)([A-Za-z_]\w*)\1 ?[:=] ?(["']?)([^"'{\[]+)\3"""
_UNIT = r"(?i)(?<=\d)( ?)(?=[°%‰€£¥]|(?:[km]g|[kmc]m|ml|[kmgt]b|ms|lbs?|[ap]m)\b)"
CURRENCIES = {"$": ("USD", "dollars"), "€": ("EUR", "euros"), "£": ("GBP", "pounds")}
_PHONE = r"(?P<country>\+\d{1,3}[ .-]|\+1)?(?P<rest>\(?\d{1,5}\)?(?:[ .-]?\d){6,10})"
_LINK = r"https://(?:www\.)?([\w-]+(?:\.[\w-]+)+\S*?)/?"
_PRONOUN = r"\b(i|you|we|they|he|she|it|that|there|here|what|who)"
_AUXILIARY = r"\b(do|does|did|is|are|was|were|has|have|had|could|should|would|must|need)"
_ENDINGS = {
    "am": "m",
    "are": "re",
    "is": "s",
    "has": "s",
    "have": "ve",
    "will": "ll",
    "would": "d",
    "had": "d",
}
_CONTRACTIONS = (
    *((r"\bcan(?:not| not|'t)\b", each) for each in ("cannot", "can not", "can't")),
    *((r"\b(?:will not|won't)\b", each) for each in ("will not", "won't")),
    (rf"{_AUXILIARY} not\b", r"\1n't"),
    (rf"{_AUXILIARY}n't\b", r"\1 not"),
    *((rf"{_PRONOUN} {word}\b", rf"\1'{ending}") for word, ending in _ENDINGS.items()),
    *((rf"{_PRONOUN}'{ending}\b", rf"\1 {word}") for word, ending in _ENDINGS.items()),
)
_REGIONAL = (
    (r"(?i)(?<=[a-z]{2}[ae]l)l(?=(?:ed|ing|ers?)\b)", ""),
    (r"(?i)(?<=[a-z]{2}[ae]l)(?=(?:ed|ing|ers?)\b)", "l"),
    (r"(?i)(?<=[a-z]{3}[iy])z(?=e|ing|ation)", "s"),
    (r"(?i)(?<=[a-z]{3}[iy])s(?=e[ds]?\b|ing\b|ation)", "z"),
    (r"(?i)\b(col|fav|flav|hon|lab|behavi|neighb)our", r"\1or"),
    (r"(?i)\b(col|fav|flav|hon|lab|behavi|neighb)or", r"\1our"),
)
_MAY_CONTRACT = "|".join(dict.fromkeys(pattern for pattern, _ in _CONTRACTIONS))
_MOST_CONTRACTIONS = 64
_NOTHING = {"null": "None", "none": "null"}
_TOKEN = r"\\.|\[\^?\]?(?:\\.|[^\]\\])*\]|\((?![?*])((?:\\.|[^()|\\])+)\)(?![?*+{])|(\$)(?=\\[dws]|[\w\[ ]|\((?!\?))"
"""An escape, a class, a group that does nothing, or an end of line with more after it."""


def names_a_field(phrase: str) -> bool:
    return any(sign in phrase for sign in "\"':=")


@lru_cache(maxsize=1024)
def other_spellings(phrase: str) -> tuple[str, ...]:
    """Return data in JSON's and Python's notations, a unit with or without its space, and British and US spellings."""
    found = [*_json_spacings(phrase), *_field_notations(phrase.strip())]
    found.append(with_units_respaced(phrase))
    found += (re.sub(*each, phrase) for each in _REGIONAL)
    found += (re.sub(r"(?<=\d)[-\u2013](?=\d)", dash, phrase) for dash in "-\u2013")
    return tuple(each for each in dict.fromkeys(found) if each != phrase)


def with_units_respaced(text: str) -> str:
    """Put a space between each number and its unit that has none, and take it out where there is one."""
    return re.sub(_UNIT, lambda gap: "" if gap[1] else " ", text)


@lru_cache(maxsize=1024)
def name_spellings(phrase: str) -> tuple[str, ...]:
    """Return `Jane Doe` as `Doe, Jane`, and the other way round."""
    if found := re.fullmatch(r"([^\W\d_]{2,})(,?) ([^\W\d_]{2,})", phrase):
        return (f"{found[3]}{'' if found[2] else ','} {found[1]}",) if phrase.istitle() else ()
    return ()


def singular_of(phrase: str) -> str | None:
    """Return a phrase that ends in an English plural with that word in the singular."""
    for plural, singular in (("ies", "y"), ("(?<=[cs]h|ss)es", ""), ("(?<![sui])s", "")):
        if (found := re.sub(rf"(?<=[a-z]{{3}}){plural}\Z", singular, phrase)) != phrase:
            return found
    return None


@lru_cache(maxsize=1024)
def amount_spellings(phrase: str) -> tuple[str, ...]:
    """Return an amount such as `$40` or `5%` with its unit as a code or a word, or after it, and `$2,000` as `$2k`."""
    if found := re.fullmatch(r"(\d[\d,.]*) ?%", phrase):
        return tuple(f"{found[1]} {each}" for each in ("%", "percent", "per cent"))
    if found := re.fullmatch(r"([1-9]\d{0,2}),?000", phrase):
        return (f"{found[1]}k",)
    if not (found := re.fullmatch(r"([$€£]) ?(\d[\d,.]*)", phrase)):
        return ()
    sign, amount = found.groups()
    code, word = CURRENCIES[sign]
    after = (f"{amount} {each}" for each in (sign, code, word))
    thousands = re.fullmatch(r"(\d{1,3}),?000", amount)
    return f"{code} {amount}", f"{amount}{sign}", *after, *([f"{sign}{thousands[1]}k"] if thousands else ())


@lru_cache(maxsize=1024)
def contracted_spellings(phrase: str) -> tuple[str, ...]:
    """Return a folded phrase with its English contractions made or spelt out, as `i can't` for `i cannot`."""
    if not re.search(_MAY_CONTRACT, phrase):
        return ()
    found = [phrase]
    for spelt in found:
        others = dict.fromkeys(re.sub(*each, spelt) for each in _CONTRACTIONS)
        found += [each for each in others if each not in found][: _MOST_CONTRACTIONS - len(found)]
    return tuple(found[1:])


@lru_cache(maxsize=1024)
def list_item_pattern(phrase: str) -> re.Pattern[str] | None:
    """Return what finds a folded `name: value` where the field is a list, and the value starts one of its items."""
    if not (field := re.fullmatch(_FIELD, phrase.strip())):
        return None
    end = r"""["']""" if field[3] else r"(?!\w|\.\d)"
    return re.compile(rf"""\b{field[2]}["']? ?[:=] ?\[(?:[^\[\]]*,)? ?["']?{re.escape(field[4])}{end}""")


@lru_cache(maxsize=1024)
def field_pattern(phrase: str) -> re.Pattern[str] | None:
    """Return what finds a folded `name: value` in data whose name has another convention, or whose `yes` is true."""
    found = re.fullmatch(
        r"""["']?([a-z][\w -]{0,60}?)["']? ?(?::|==?) ?["']?([^"'{\[=]+)["']?""", phrase.strip()
    )
    if not found:
        return None
    name = "[_ -]?".join(re.sub("[_ -]", "", found[1]))
    value = next(
        (each for each in ("true|yes", "false|no") if found[2] in each.split("|")), re.escape(found[2])
    )
    return re.compile(rf"""(?:["']{name}["'] ?: ?|\b{name}=)(?:(?:{value})(?!\w|\.\d)|["'](?:{value})["'])""")


@lru_cache(maxsize=1024)
def contact_pattern(phrase: str) -> re.Pattern[str] | None:
    """Return what finds a phone number in any layout, or a link without its `https://`, `www.` or last slash."""
    if link := re.fullmatch(_LINK, phrase):
        return re.compile(rf"(?<![\w@.-])(?:www\.)?{re.escape(link[1])}(?![\w-]|\.\w)")
    phone = re.fullmatch(_PHONE, phrase)
    groups = re.findall(r"\d+", phone["rest"]) if phone else []
    # Fewer digits or groups may be a date or an amount.
    if not phone or len(digits := "".join(groups)) < 9 or not (phone["country"] or len(groups) > 2):
        return None
    return re.compile(rf"(?<!\d)(?:\+\d{{1,3}}|0)?{'[ ().-]{0,2}'.join(digits.removeprefix('0'))}(?!\d)")


def _json_spacings(phrase: str) -> list[str]:
    if not re.search(r'" ?:|", ?"|\[[^\]]*,', phrase):
        return []
    tokens = re.findall(r'("(?:[^"\\]|\\.)*"(?= ?[:,\]}]|$))|\s*([:,])\s*|(.)', phrase, re.DOTALL)
    return [
        "".join(string or other or separator + gap for string, separator, other in tokens)
        for gap in ("", " ")
    ]


def _field_notations(phrase: str) -> list[str]:
    if not (field := re.fullmatch(_FIELD, phrase)):
        return []
    name, is_text, value = field[2], bool(field[3]), field[4]
    notations = ((f'"{name}": ', '"'), (f'"{name}":', '"'), (f"'{name}': ", "'"), (f"{name}=", "'"))
    # A value with no quotes may be text too, and may be only the start of it.
    values = [] if is_text else [value, _NOTHING.get(value.lower(), value)]
    return [start + each for start, quote in notations for each in (*values, quote + value + quote * is_text)]


@lru_cache(maxsize=1024)
def possible_patterns(pattern: str) -> tuple[str, ...]:
    """Return a regular expression, and what it is if the signs in `$\\d+`, `^+44` or `(555) 123` are meant as text.

    One for a quoted field is also given for both JSON's notation and Python's.
    """
    others = [re.sub(_TOKEN, _escaped, re.sub(r"(?<![\[\\])\^\+", r"^\\+", pattern))]
    if "[" not in pattern and re.search(r"""\w["'] ?:""", pattern):
        either = re.sub(r"""\\?["']""", "[\"']", pattern)
        others.append(re.sub(r"\b(?:[Tt]rue|[Ff]alse)\b", r"(?i:\g<0>)", either))
    found = [pattern]
    for each in others:
        with suppress(ValueError):
            if each != pattern and compile_regex(each):
                found.append(each)
    return tuple(found)


@lru_cache(maxsize=1024)
def forgotten_flags(pattern: str) -> tuple[str, ...]:
    """Return the flags that a forbidden pattern's author may have meant: each alone, and then all together.

    Capitals that stand together or in a class, as in `ERROR` and `[A-Z]`, show that case was meant to count.
    """
    stated = "".join(re.findall(r"\(\?([a-zA-Z-]+)[:)]", pattern))
    bare = re.sub(r"\\[pP]\{\w+\}|\\.", " ", pattern)
    plain = re.sub(r"\[[^\]]*\]", " ", bare)
    signs = {
        "i": re.search(r"[^\W\d_]{2}", plain) and not re.search(r"[A-Z]-?[A-Z]", bare),
        "s": re.search(r"\.[*+{]", plain),
        "m": re.search(r"\^|\$(?:\Z|[|)])", plain) and not plain.startswith("^(?!"),
    }
    flags = [flag for flag, sign in signs.items() if sign and flag not in stated]
    return (*flags, "".join(flags)) if len(flags) > 1 else tuple(flags)


def _escaped(token: re.Match[str]) -> str:
    if token[1]:
        return rf"\(?{re.sub(_TOKEN, _escaped, token[1])}\)?"
    return r"\$" if token[2] else token[0]
