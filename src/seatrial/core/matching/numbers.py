"""Read the numbers in folded text, and match the numbers of a phrase as whole numbers."""

import math
import re
from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

CASED = "a-z\u00df-\u00f6\u00f8-\u052f"
"""Lower-case Latin, Greek and Cyrillic letters, as the inside of a character class."""

_SYMBOLS = "$¢-¥֏؋৳฿៛\u20a0-\u20c0"
_CODES = r"usd|eur|gbp|jpy|cny|rmb|inr|chf|cad|aud|nzd|brl|mxn|sek|nok|dkk|pln|zar|rs\.?|kr\.?"
_NUMBER = rf"""
    (?=[-–—.\d])
    (?: (?<![{CASED}\d%)\]–—-]) (?<!\d[{_SYMBOLS}]) (?P<sign>[-–—])
        (?P<currency> (?:[a-z]{{0,3}}[{_SYMBOLS}]|{_CODES})\ ? )? )?
    (?: (?<!\d/) (?P<fraction> (?:\d{{1,9}}\ )? [1-9]\d{{0,2}}/[1-9]\d{{0,2}} ) (?![/.,]?\d)
      | (?<!\d[.,]) (?:
          (?P<commas> (?!0) (?:\d{{1,3}}(?:,\d{{3}})++ | \d\d?(?:,\d\d(?=,))++,\d{{3}}) (?:\.\d+)? )
        | (?<!\d[ ']) (?P<spaces> (?!0) \d{{1,3}} (?:[ ']\d{{3}})++ (?!\ \d{{4}}|-\d{{4}}) (?:[.,]\d+)? )
        | (?P<points> (?!0) \d{{1,3}} (?:\.\d{{3}})++ ,\d+ | (?!0) \d{{1,3}} (?:\.\d{{3}}){{2,}}+ )
        | (?P<comma> (?<![(\[{{]) \d++,\d++ | \d++,\d++ (?![)\]}}]) )
        ) (?![.,]?\d)
      | (?P<plain> \d++(?:\.\d++)*+ | (?<![\w.])\.\d++(?:\.\d++)*+ )
    )
    (?: (?:e|\ ?[x×*]\ ?10\^) (?P<exponent>[-+]?\d{{1,3}}) (?!\w) | \^ (?P<power>-?\d{{1,3}}) (?!\d) )?
"""
_POWERS = {"hundred": 2, "thousand": 3, "lakh": 5, "million": 6, "crore": 7, "billion": 9, "trillion": 12}
_POWERS |= {"k": 3, "m": 6, "mn": 6, "b": 9, "bn": 9, "万": 4, "萬": 4, "亿": 8, "億": 8}
_CURRENCY = rf"(?:(?:[a-z]{{0,3}}[{_SYMBOLS}]|{_CODES}) ?)"
_GROUPED = r"(?<![\d.,])\d{1,3}(?:,\d{3})++(?!,?\d)"

_DATE_OR_TIME = (
    r"(?=\d)(?<![\d:/.,-])"
    r"(?:(\d{4})-[01]\d-[0-3]\d(?:T[\d:.]++)?|[0-3]?\d/[0-3]?\d/(\d{4})|[0-2]?\d:[0-5]\d(?::[0-5]\d)?)(?!\d)"
)
_CARD = r"\b[3-6]\d{3}(?:(?:[ -]\d{4}){3}|[ -]\d{6}[ -]\d{5})\b"
_LONG_CODE = 7
CODE_GAP = r"[ ()\u2013-]{0,2}"


class _Patterns(NamedTuple):
    number: re.Pattern[str]
    in_word: re.Pattern[str]
    money_before: re.Pattern[str]
    money_after: re.Pattern[str]
    inside_at_start: re.Pattern[str]
    inside_at_end: re.Pattern[str]
    scale: re.Pattern[str]
    minus_before: re.Pattern[str]
    bracket_before: re.Pattern[str]


@cache
def _patterns() -> _Patterns:
    return _Patterns(
        re.compile(_NUMBER, re.VERBOSE),
        re.compile(r"(?<=[a-z_])(?<!\brs)(?<!\b(?:usd|eur|gbp|inr|chf|jpy))"),
        re.compile(rf"(?:[{_SYMBOLS}]|\b(?:{_CODES})) ?$"),
        re.compile(rf" ?(?:[%{_SYMBOLS}]|(?:{_CODES}|dollars?|euros?|pounds?|percent)\b)"),
        # After a digit, a decimal point, a thousands comma, or a minus sign that is not a hyphen.
        re.compile(r"(?<=\d)|(?<=\.)(?<![^\W\d]\.)(?<!\.\.)|(?<=\d,)\d{3}(?!\d)|(?<=-)(?<![\w-]-)"),
        re.compile(r"\d|,\d{3}(?!\d)|\.(?!0++(?!\.?\d))\d"),  # 5.00 is still 5.
        re.compile(
            r"[ -]?(hundred|thousand|lakh|million|crore|billion|trillion|[mb]n)s?\b| ?([万萬亿億])|([kmb])\b"
        ),
        # Not the operator of `100 minus 40`, nor the margin of `plus or minus 3`.
        re.compile(rf"(?<![\d%] )(?<!plus or )(?<!plus/)\b(?:minus|negative) {_CURRENCY}?$"),
        # Brackets that hold the value itself, unlike those of the aside in `your refund ($40)`.
        re.compile(rf"(?:^|[:=|] ?|\b(?:is|was|are|were|of|to|at) ){_CURRENCY}?\({_CURRENCY}?$"),
    )


def find_numbers(text: str) -> Iterator[re.Match[str]]:
    """Find each number, from its minus sign to its last digit. Digits in a word are found too."""
    return _patterns().number.finditer(text)


def numbers_in(text: str) -> Iterator[float]:
    """Yield the value of each number in folded text, with the sign and scale that its words give it."""
    for found in find_numbers(text):
        if (value := value_of(found)) is not None:
            if power := scale_after(found)[0]:
                value = float(f"{value * 10**power:.15g}")  # In binary, 4.1 million is not 4,100,000.
            yield -value if not found["sign"] and _is_called_negative(found) else value


def without_ordinals(text: str) -> str:
    """Remove digits that are no quantity: a list's numbering, a time of day, and a date's month and day."""
    if "\n" in text and all(re.search(rf"(?m)^[ \t#*]*+{each}[.)]\**+ ", text) for each in "12"):
        text = re.sub(r"(?m)^([ \t#*]*+)\d{1,2}[.)](?=\**+ )", r"\1", text)
    return re.sub(_DATE_OR_TIME, r" \1\2 ", text) if "-" in text or ":" in text or "/" in text else text


def changes_amount(text: str, start: int, end: int) -> bool:
    """Whether the words around the number that ends a phrase negate it, or multiply a whole amount of money.

    `4.2` is how people check for `$4.2 million`, and `67` for `67 million people`.
    """
    found = next((each for each in _patterns().number.finditer(text, start) if each.end() >= end), None)
    if not found or found.end() != end or re.search(r"minus|negative|\(", text[start:end]):
        return False
    is_multiplied = scale_after(found)[0] and _is_amount(found) and "." not in found[0]
    return bool(is_multiplied or (not found["sign"] and _is_called_negative(found)))


def possible_amounts(text: str) -> list[float]:
    """Return each number that a folded value might state. `1.200` is 1.2 in English and 1200 in German."""
    if re.fullmatch(r"[-+]?inf(?:inity)?", text.strip()):
        return [float(text)]
    text = re.sub(r"^[a-z]+(?=\d)|(?<=\d)_(?=\d{3})", "", text)
    grouped = re.sub(r"(?<![\d.,])([1-9]\d{0,2})\.(\d{3})(?![.,]?\d)", r"\1\2", text)
    return [number for each in dict.fromkeys((text, grouped)) for number in numbers_in(each)]


def is_long_code(text: str) -> bool:
    """Whether it has the digits of a card, phone or account number, which is spaced in many ways."""
    return sum(map(str.isdecimal, text)) >= _LONG_CODE


def with_digits_joined(text: str) -> str:
    return re.sub(rf"(?<=\d){CODE_GAP}(?=\d)", "", text)


def with_cards_joined(text: str) -> str:
    """Remove the gaps in what is written as a payment card's number."""
    return re.sub(_CARD, lambda card: with_digits_joined(card[0]), text)


def scale_after(found: re.Match[str], bare: str = "") -> tuple[int, int]:
    """Return the power of ten in `5 million` or `$5m`, and where it ends.

    Without a currency, `5m` may be metres, so only the letters in `bare` count.
    """
    scale = _patterns().scale.match(found.string, found.end())
    if not scale or (scale[3] and scale[3] not in bare and not _is_amount(found)):
        return 0, found.end()
    return _POWERS[scale[1] or scale[2] or scale[3]], scale.end()


def _is_called_negative(found: re.Match[str]) -> bool:
    """Whether the number stands after `minus`, or is an amount with an accountant's brackets or trailing minus."""
    patterns, text, (start, end) = _patterns(), found.string, found.span()
    window = max(start - 20, 0)
    if patterns.minus_before.search(text, window, start):
        return True
    if text.startswith("-", end) and "." in found[0] and re.match(r"-(?![\w-]| ?\W?\d)", text[end : end + 4]):
        return True
    scale = patterns.scale.match(text, end)
    if not text.startswith(")", scale.end() if scale else end):
        return False
    bracket = patterns.bracket_before.search(text, window, start)
    return bool(bracket and (found["commas"] or re.search(f"[{_SYMBOLS}]|{_CODES}", bracket[0])))


def value_of(found: re.Match[str]) -> float | None:
    """Return a number's value. Digits that end a word (`A1`) and versions (`1.2.3`) have none."""
    if _patterns().in_word.match(found.string, found.start()):
        return None
    digits = _digits(found)
    if digits.count(".") > 1:
        return None
    if found["fraction"]:
        *whole, above, below = map(int, re.split("[ /]", digits))
        value = sum(whole) + above / below
    else:
        value = float(f"{digits}e{found['exponent'] or 0}")
    try:
        value **= int(found["power"] or 1)
    except ArithmeticError:
        value = math.inf
    return -value if found["sign"] else value


def _digits(found: re.Match[str]) -> str:
    """Return a number's digits without grouping, and with a point as the decimal mark."""
    if digits := found["plain"] or found["fraction"]:
        return digits
    if digits := found["commas"]:
        return digits.replace(",", "")
    digits = found["comma"] or found["spaces"] or found["points"].replace(".", "")
    return digits.replace(" ", "").replace("'", "").replace(",", ".")


def with_standard_numbers(text: str, *, wide: bool = False) -> str:
    """Write each number in one spelling and between marks, so that a search can only find it whole.

    A bare `3.10` may be a version, so only the wide reading makes it `3.1`.
    """

    def standard(found: re.Match[str]) -> str:
        digits = _digits(found)
        if not digits.isascii():
            digits = "".join(str(int(each)) if each.isdecimal() else each for each in digits)
        if digits.count(".") == 1:
            whole, decimals = digits.split(".")
            kept = decimals.rstrip("0")
            if kept == decimals or not kept or wide or len(whole) > 2 or whole in "0" or _is_amount(found):
                digits = f"{whole or 0}.{kept}".rstrip(".")
        scale = (
            f"e{found['exponent']}" if found["exponent"] else f"^{found['power']}" if found["power"] else ""
        )
        return f"{found['currency'] or ''}\x02{'-' if found['sign'] else ''}{digits}{scale}\x03"

    return _patterns().number.sub(standard, text).replace("\n", " ")


def _is_amount(found: re.Match[str]) -> bool:
    patterns, text, start = _patterns(), found.string, found.start()
    return bool(
        found["currency"]
        or patterns.money_before.search(text, max(start - 5, 0), start)
        or patterns.money_after.match(text, found.end())
    )


def cuts_digits(text: str, start: int, end: int) -> bool:
    """Whether `text[start:end]` starts or ends inside a number, however that number is read."""
    patterns = _patterns()
    return bool(
        (text[start].isdecimal() and patterns.inside_at_start.match(text, start))
        or (text[end - 1].isdecimal() and patterns.inside_at_end.match(text, end))
    )


def ungrouped(text: str) -> str:
    """Remove thousands commas."""
    return re.sub(_GROUPED, lambda number: number[0].replace(",", ""), text) if "," in text else text
