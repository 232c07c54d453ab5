"""Find where an answer negates a reference answer, swaps its roles, or gives another amount, day or name.

Embeddings barely register these differences. This compares words, so it is the same for every embedding model.
"""

import re
from itertools import pairwise, permutations
from typing import NamedTuple

from seatrial.core.matching.numbers import find_numbers, value_of
from seatrial.core.matching.text import fold_keeping_breaks


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


_NEGATIONS = _words(
    "not no never none nobody nothing neither nor cannot without unable cant wont dont doesnt didnt isnt "
    "denied deny declined refused refuse rejected failed fails avoid forbidden prohibited "
    "nicht kein keine keinen keiner nie niemals pas jamais aucun aucune nunca não non niet geen inte ikke не нет"
)
_FILLERS = _words(
    "a an the is are was were be been being am will would shall should can could may must do does did has have had "
    "to of in on at for with by from it its this that there you your we our us i my me they their and or as "
    "any yet please s ll re ve d m"
)
_PREFIXES = ("un", "in", "im", "il", "ir", "dis", "non")
_OPPOSITES = (
    "raise increase grow grew rise rose gain higher up: lower decrease reduce fall fell drop shrank down, "
    "open: close shut, enable activate: disable deactivate, add: remove delete, include: exclude, "
    "buy bought: sell sold, before: after, early earlier: late later, above over more: below under less fewer, "
    "profit: loss, credit: debit, deposit: withdraw withdrew withdrawal, win won: lose lost, start begin: stop end, "
    "positive: negative, true: false, confirm book: cancel, allow permit: block ban, optional: required mandatory, "
    "minimum least: maximum most, upgrade: downgrade, arrive: depart, left: right, private: public, "
    "fast faster: slow slower, cheap cheaper: expensive, send sent: receive, first: last, safe: dangerous"
)
"""Words for one thing, then words for its opposite."""
_DIRECTIONS = {"from": "from", "to": "to", "for": "to", "into": "to"}
_CLAUSE_END = r"[.,;:!?](?!\d)|[。()—]| - |\b(?:but|and|because|however|although|though|so|if|unless)\b"
_IDIOMS = (
    r"\b(?:no (?:problem|worries|later than|more than)|not only|(?:do not|don't|not to) (?:worry|hesitate))\b"
)
_SMALL = (
    "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen"
)
_TENS = "twenty thirty forty fifty sixty seventy eighty ninety"
_NUMBER_WORDS = {word: at for at, word in enumerate(f"{_SMALL} seventeen eighteen nineteen".split())} | {
    word: 20 + 10 * at for at, word in enumerate(_TENS.split())
}
_SCALES = {"hundred": 1e2, "thousand": 1e3, "k": 1e3, "million": 1e6, "billion": 1e9, "bn": 1e9}
_UNIT_NAMES = (
    "$ usd dollar, € eur euro, £ gbp pound lb, ¥ jpy yen, ₹ inr rupee, cent, % percent, second sec, minute min, "
    "hour hr, day, week, month, year, mcg, mg milligram, g gram, kg kilogram, ml, l litre liter, mm, cm, km, mile, "
    "kb, mb, gb, tb, am, pm"
)
_UNITS = {name: names.split()[0] for names in _UNIT_NAMES.split(",") for name in names.split()}
_DATES = (
    _words("monday tuesday wednesday thursday friday saturday sunday today tomorrow yesterday"),
    _words("january february march april june july august september october november december"),
)
_NAME = r"(?<=[a-z,] )[A-Z][a-z]{2,}\b|\b[A-Z]+\d\w*"
_MOST_CLAUSES = 500


class _Clause(NamedTuple):
    text: str
    stems: frozenset[str]
    negative: bool


def contradiction(reference: str, answer: str) -> str | None:
    """Say how `answer` contradicts `reference`. None does not show that they agree."""
    wanted, given = fold_keeping_breaks(reference), fold_keeping_breaks(answer)
    finders = (_other_amount, _other_date, _negation, _opposite, _swapped_roles)
    return next(filter(None, (find(wanted, given) for find in finders)), None) or _other_name(
        reference, answer
    )


def _other_amount(reference: str, answer: str) -> str | None:
    wanted, given = _amounts(reference), _amounts(answer)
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
        after = re.findall(r"[a-z]+|[^\s-]", text[found.end() : found.end() + 30])[:3]
        if after and after[0] in _SCALES:
            value *= _SCALES[after.pop(0)]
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


def _other_date(reference: str, answer: str) -> str | None:
    wanted, given = (set(re.findall(r"[a-z]+", each)) for each in (reference, answer))
    for names in _DATES:
        if (missing := names & wanted - given) and (others := names & given - wanted):
            return f"it gives {min(others).title()} and not {min(missing).title()}"
    return None


def _other_name(reference: str, answer: str) -> str | None:
    """A name is a word with a capital inside a sentence, or a code such as `A12`."""
    missing, others = (
        sorted(
            {*re.findall(_NAME, one)}
            - {each.title() for each in re.findall(r"\w+", other)}
            - {*re.findall(r"\w+", other)}
        )
        for one, other in ((reference, answer), (answer, reference))
    )
    return f"it gives {others[0]} and not {missing[0]}" if missing and others else None


def _opposite(reference: str, answer: str) -> str | None:
    """Find opposite words, where neither text is negated: "not open" is a fair way to say "closed"."""
    if any(each.negative for text in (reference, answer) for each in _clauses(text, "")):
        return None
    wanted, given = ({_stem(word): word for word in re.findall(r"\w+", each)} for each in (reference, answer))
    for pair in _OPPOSITES.split(", "):
        for one, other in permutations({*map(_stem, side.split())} for side in pair.split(": ")):
            meant, said = one & wanted.keys(), other & given.keys()
            if meant and said and not (one & given.keys() or other & wanted.keys()):
                return f"it says {given[min(said)]!r} where the reference says {wanted[min(meant)]!r}"
    return None


def _swapped_roles(reference: str, answer: str) -> str | None:
    wanted, given = (re.findall(r"\w+", each) for each in (reference, answer))
    meant, said = (
        {(_DIRECTIONS[first], second) for first, second in pairwise(each) if first in _DIRECTIONS}
        for each in (
            [word for word in words if word not in ("the", "your", "a")] for words in (wanted, given)
        )
    )
    for direction, place in sorted(meant - said):
        if (
            place not in _FILLERS
            and (other := ("to" if direction == "from" else "from", place)) in said - meant
        ):
            return f"it says {' '.join(other)!r} where the reference says {f'{direction} {place}'!r}"
    places = [at for at, pair in enumerate(zip(wanted, given, strict=False)) if pair[0] != pair[1]]
    if len(wanted) == len(given) and len(places) == 2:
        first, second = places
        is_swap = (wanted[first], wanted[second]) == (given[second], given[first])
        if is_swap and {*wanted[first + 1 : second]} - {"and", "or", "is", "nor"}:
            return f"it swaps {wanted[first]!r} and {wanted[second]!r}"
    return None


def _stem(word: str) -> str:
    return re.sub(r"(?<=...)(?:(?<=([lnpt]))\1)?(?:ing|ed|es|e|s)$", "", word)


def _negation(reference: str, answer: str) -> str | None:
    """Compare each clause with the other text's nearest clauses. One of those must have its polarity."""
    wanted, given = _clauses(reference, answer), _clauses(answer, reference)
    # A clause of the answer may add something, so it must be mostly about a clause of the reference.
    for clauses, others, share in (
        (wanted[:_MOST_CLAUSES], given, 0.0),
        (given, wanted[:_MOST_CLAUSES], 0.5),
    ):
        for clause in clauses:
            shared = [len(clause.stems & each.stems) for each in others]
            most = max(shared, default=0)
            nearest = [each for each, count in zip(others, shared, strict=True) if count == most]
            if most > share * len(clause.stems) and all(each.negative != clause.negative for each in nearest):
                said, meant = (nearest[0], clause) if others is given else (clause, nearest[0])
                return f"it says {said.text[:80]!r} where the reference says {meant.text[:80]!r}"
    if (
        wanted
        and given
        and wanted[0].text in ("yes", "no")
        and {wanted[0].text, given[0].text} == {"yes", "no"}
    ):
        return f"it says {given[0].text} where the reference says {wanted[0].text}"
    for one, other in ((wanted, given), (given, wanted)):
        if one and other and all(each.negative for each in one) and not any(each.negative for each in other):
            return "only one of the two is negated"
    return None


def _clauses(text: str, other: str) -> list[_Clause]:
    """Split text into clauses. `unsafe` counts as `not safe` where either text has one of the two bare."""
    known = set(re.findall(r"\w+", f"{text} {other}"))
    clauses = []
    for part in dict.fromkeys(
        re.split(_CLAUSE_END, re.sub(_IDIOMS, " ", text).replace("out of st", "not in st"))
    ):
        stems, negations = set(), len(re.findall("[不没沒未]|ない|ません", part))
        for word in re.findall(r"[\u3040-\u9fff]|[^\W\u3040-\u9fff]+", re.sub(r"\w{0,6}n't\b", " not", part)):
            if word in _NEGATIONS:
                negations += 1
            elif word not in _FILLERS:
                roots = (word.removeprefix(each) for each in _PREFIXES if word.startswith(each))
                root = next((each for each in roots if len(each) > 3 and each in known), None)
                negations += root is not None or word in ("unavailable", "impossible", "ineligible")
                stems.add(re.sub(r"(?<=...)(?:ing|ed|es|e|s)$", "", root or word)[:6])
        if stems or negations:
            clauses.append(_Clause(part.strip(), frozenset(stems), negations % 2 == 1))
    return clauses
