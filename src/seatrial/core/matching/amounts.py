"""Find where an answer gives another amount or unit than a reference answer. Models are unsure with numbers."""

import re

from seatrial.core.matching.numbers import find_numbers, scale_after, value_of
from seatrial.core.matching.text import fold_keeping_breaks

_SMALL = (
    "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen"
)
_TENS = "twenty thirty forty fifty sixty seventy eighty ninety"
_NUMBER_WORDS = {word: at for at, word in enumerate(f"{_SMALL} seventeen eighteen nineteen".split())} | {
    word: 20 + 10 * at for at, word in enumerate(_TENS.split())
}
_UNIT_NAMES = (
    "$ usd dollar, € eur euro, £ gbp pound lb, ¥ jpy yen, ₹ inr rupee, cent, % percent, second sec, minute min, "
    "hour hr, day, week, month, year, mcg, mg milligram, g gram, kg kilogram, ml, l litre liter, mm, cm, km, mile, "
    "kb, mb, gb, tb, am, pm"
)
_UNITS = {name: names.split()[0] for names in _UNIT_NAMES.split(",") for name in names.split()}


def other_amount(reference: str, answer: str) -> str | None:
    wanted, given = (_amounts(fold_keeping_breaks(each)) for each in (reference, answer))
    for value, units in wanted.items():
        if value not in given:
            if others := [each for each in given if each not in wanted]:
                return f"it gives {others[0]:.15g} and not {value:.15g}"
        elif "" not in units | given[value] and units.isdisjoint(given[value]):
            return f"it gives {value:.15g} in {min(given[value])}, not in {min(units)}"
    for unit in sorted(set().union(*wanted.values()) - {""}):
        if others := [value for value, units in given.items() if unit in units and value not in wanted]:
            return f"it gives another amount in {unit}: {others[0]:.15g}"
    return None


def _amounts(text: str) -> dict[float, set[str]]:
    """Map each number to its units. An unknown unit is the empty text."""
    word = "|".join(_NUMBER_WORDS)
    more = rf"[ -](?:(?<=hundred )and )?(?:{word}|hundred|thousand)\b"
    spelt = rf"\b(?:{word}|a(?= hundred| thousand))\b(?:{more}){{0,12}}"
    text = re.sub(spelt, _in_digits, text)
    amounts: dict[float, set[str]] = {}
    for found in find_numbers(text):
        if (value := value_of(found)) is None:
            continue
        power, end = scale_after(found, bare="k")
        value = float(f"{value * 10**power:.15g}") if power else value
        after = re.findall(r"[a-z]+|[^\s-]", text[end : end + 30])[:3]
        before = (found["currency"] or text[max(found.start() - 2, 0) : found.start()]).strip()[-1:]
        names = [each for each in after if each not in ("business", "working", "calendar")][:1]
        names += [each.removesuffix("s") for each in names]
        units = (_UNITS[each] for each in (before * (before in "$€£¥₹"), *names) if each in _UNITS)
        amounts.setdefault(round(value, 9), set()).add(next(units, ""))
    return amounts


def _in_digits(found: re.Match[str]) -> str:
    total = part = 0
    for word in re.split("[ -]", found[0]):
        if word == "thousand":
            total, part = total + (part or 1) * 1000, 0
        else:
            part = (part or 1) * 100 if word == "hundred" else part + _NUMBER_WORDS.get(word, 0)
    return str(total + part)
