"""Split a prompt into its rules, and drop or reverse one of them."""

import re
from collections.abc import Iterator
from typing import NamedTuple

_MARKER = re.compile(r"\s*(?:[-*+•]|\(?\d{1,3}[.)]|\(?[a-z]\)|(?i:rule) \d{1,3}[:.])\s+")
_FENCE = re.compile(r"\s*(```|~~~)")
_HEADING = re.compile(r"#{1,6} .*|</?[\w -]+>|\*\*[^*.!]+\*\*:?|[\W_]+|(?:\S+ ){0,7}\S+:")
_SENTENCE_END = re.compile(
    r"(?<!\b[ei]\.[ge])(?<!\bMr)(?<!\bMs)(?<!\bDr)(?<!\bMrs)(?<!\bvs)(?<!\b[A-Z])"
    r"[.!?][\"'”)*]*(?=\s+[\"“*]*[^\W\da-z])|[。\N{FULLWIDTH EXCLAMATION MARK}]"
)
_ROLE = re.compile(
    r"You(?: help| assist|(?: are|['\N{RIGHT SINGLE QUOTATION MARK}]re) (?:an?|the|our|my|[A-Z][\w-]*))\b"
)
_DEMAND = re.compile(r"\b(?:never|always|must|only|not|should)\b", re.IGNORECASE)
_OPPOSITES = {
    **dict.fromkeys(("never", "do not", "don't"), "always"),
    **dict.fromkeys(("must never", "must not"), "must"),
    **dict.fromkeys(("should never", "should not"), "should"),
    **dict.fromkeys(("cannot", "can't", "can not"), "can"),
    **dict.fromkeys(("must always", "must"), "must not"),
    **dict.fromkeys(("should always", "should"), "should not"),
    "may not": "may",
    "always": "never",
}
_REVERSIBLE = re.compile(rf"\b(?:{'|'.join(sorted(_OPPOSITES, key=len, reverse=True))})\b", re.IGNORECASE)
_COMMAND = re.compile(
    r"(?:answer|apologi[sz]e|ask|be|call|check|cite|confirm|decline|end|escalate|explain|give|greet|hand|include|"
    r"keep|look|mention|offer|pass|quote|refuse|reply|respond|say|send|sign|state|tell|thank|use|verify|write)\b",
    re.IGNORECASE,
)
_CONDITION = re.compile(r"(?:if|when|unless|before|after|once)\b[^,]*,?", re.IGNORECASE)


class _Span(NamedTuple):
    marker: int
    """Where a list item's bullet or number starts. For a sentence, the same as `start`."""
    start: int
    end: int


def split_rules(prompt: str) -> list[str]:
    """Return each list item and each other sentence once, in order, with single spaces and no bullet.

    Headings, code blocks and a sentence that only gives a role ("You are a travel agent.") are no rules.
    """
    return list(dict.fromkeys(rule for rule, _ in _rules(prompt)))


def replace_rule(prompt: str, rule: str, new: str) -> str:
    """Put `new` wherever the prompt has this whole rule. An empty `new` removes it, with its bullet."""
    for found, (marker, start, end) in reversed(list(_rules(prompt))):
        if found != rule:
            continue
        if not new:
            start, own_line = marker, marker == 0 or prompt[marker - 1] == "\n"
            end += prompt.startswith((" ", "\n") if own_line else " ", end)
        prompt = prompt[:start] + new + prompt[end:]
    return prompt


def inverted(rule: str) -> str:
    """Return a rule that asks for the opposite. One that it cannot reword gets a preface."""
    # Reversing a word of the condition would change when the rule applies, and not what it asks.
    condition = _CONDITION.match(rule)
    start = len(rule) - len(rule[condition.end() :].lstrip()) if condition else 0
    found = _REVERSIBLE.search(rule, start)
    if not found or _CONDITION.search(rule, start, found.start()):
        if " only " in rule[start:] and " not only " not in rule:
            return rule[:start] + rule[start:].replace(" only ", " not only ", 1)
        if _COMMAND.match(rule, start):
            return f"{rule[:start]}{'do' if start else 'Do'} not {rule[start].lower()}{rule[start + 1 :]}"
        return f"Do the opposite of this: {rule}"
    word = _OPPOSITES[found[0].casefold()]
    word = word.upper() if found[0].isupper() else word.capitalize() if found[0][0].isupper() else word
    return rule[: found.start()] + word + rule[found.end() :]


def _rules(prompt: str) -> Iterator[tuple[str, _Span]]:
    for block in _blocks(prompt):
        for span in [block] if block.marker < block.start else _sentences(prompt, block):
            rule = " ".join(prompt[span.start : span.end].split())
            is_role = _ROLE.match(rule) and not _DEMAND.search(rule)
            if rule and not is_role and not (_HEADING.fullmatch(rule) and not _is_demand(rule)):
                yield rule, span


def _is_demand(heading: str) -> bool:
    """`Never do any of these:` is a rule, though it has the form of a heading."""
    return heading.endswith(":") and not heading.startswith("#") and bool(_REVERSIBLE.match(heading))


def _blocks(prompt: str) -> list[_Span]:
    """Return the lines outside code blocks, each joined with the lines that it was wrapped onto."""
    blocks: list[_Span] = []
    at, in_code, previous = 0, False, ""
    for line in prompt.splitlines(keepends=True):
        start, at, words = at, at + len(line), line.strip()
        fence = bool(_FENCE.match(line))
        in_code ^= fence
        if in_code or fence or not words:
            previous = ""
            continue
        end, marker = start + len(line.rstrip()), _MARKER.match(line)
        if marker and marker.end() < len(line):
            blocks.append(_Span(start, start + marker.end(), end))
        elif _runs_on(previous, words):
            blocks[-1] = blocks[-1]._replace(end=end)
        else:
            blocks.append(_Span(end - len(words), end - len(words), end))
        previous = words
    return blocks


def _runs_on(previous: str, line: str) -> bool:
    if not previous or previous.endswith((".", "!", "?", ":")) or _HEADING.fullmatch(previous):
        return False
    return previous.endswith(",") or (line[0].islower() and (len(previous) > 50 or line.endswith(".")))


def _sentences(prompt: str, block: _Span) -> Iterator[_Span]:
    start = block.start
    for end in (*(each.end() for each in _SENTENCE_END.finditer(prompt, start, block.end)), block.end):
        start = end - len(prompt[start:end].lstrip())
        yield _Span(start, start, end)
        start = end
