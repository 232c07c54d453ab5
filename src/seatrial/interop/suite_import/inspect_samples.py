"""Convert an Inspect dataset. Its scorer is in the task's code, so the file does not say how to check it."""

import re
from string import ascii_uppercase

from seatrial.core.base import Json, as_text
from seatrial.interop.suite_import.drafts import CaseDraft, Conversion, Unconvertible, listed

COLUMNS = ("id", "input", "target", "choices", "question", "answer", "metadata", "sandbox", "files", "setup")
_NEEDS_ITS_SANDBOX = ("sandbox", "files", "setup")


def add_sample(conversion: Conversion, sample: dict[str, Json]) -> None:
    asked, answered = ("input", "target") if "input" in sample else ("question", "answer")
    if not sample.get(asked):
        raise ValueError("The sample has no `input`. If it has another name, give --column input=NAME.")
    answered = "target" if "target" in sample else answered
    case = conversion.new_case(sample.get("id"))
    case.keys["input"] = sample[asked] if isinstance(sample[asked], list) else as_text(sample[asked])
    targets = [as_text(each) for each in listed(sample.get(answered))]
    with conversion.converting(case, "target", targets):
        if sample.get("choices"):
            _add_choices(conversion, case, sample["choices"], targets)
        elif targets:
            _add_targets(conversion, case, targets)
    for name in _NEEDS_ITS_SANDBOX:
        if sample.get(name):
            conversion.add_placeholder(
                case, name, sample[name], "give the agent an `image` or mock tools instead."
            )
    conversion.leave_out(sample, ("id", asked, answered, "choices", *_NEEDS_ITS_SANDBOX), case)


def _add_targets(conversion: Conversion, case: CaseDraft, targets: list[str]) -> None:
    if not all(map(str.strip, targets)):
        raise Unconvertible("it is blank.")
    if targets[1:]:
        conversion.check(case, regex=[f"(?i){'|'.join(map(_as_contains_finds, targets))}"])
    else:
        conversion.check(case, contains=targets)
    message = (
        "The answer must contain a target, as with `includes()`. If the task's scorer asked more, edit it."
    )
    conversion.note("changed", message, case)


def _as_contains_finds(target: str) -> str:
    """Build a regex that finds a target as `contains` would: anywhere, but not as part of another number."""
    target = target.strip()
    before = r"(?<!\d)(?<!\d[.,])(?<!(?<![\w.])\.)(?<!(?<![\w-])[-−][$€£¥]?)" if target[0].isdecimal() else ""
    after = r"(?!\d|,\d{3}(?!\d)|\.\d*[1-9])" if target[-1].isdecimal() else ""
    return before + r"\s+".join(map(re.escape, target.split())) + after


def _add_choices(conversion: Conversion, case: CaseDraft, choices: Json, targets: list[str]) -> None:
    if isinstance(choices, str):
        choices = [each.strip() for each in choices.split(",")] if "," in choices else choices.split()
    options = dict(zip(ascii_uppercase, listed(choices), strict=False))
    if len(options) < len(listed(choices)) or not isinstance(case.keys["input"], str):
        raise Unconvertible("choices need an input of text, and a letter each.")
    lines = "\n".join(f"{letter}) {as_text(choice)}" for letter, choice in options.items())
    case.keys["input"] += (
        f"\n\n{lines}\n\nEnd with a line such as 'ANSWER: X', where X is your choice's letter."
    )
    conversion.note(
        "changed", "The choices are lettered in the input, and the answer must end `ANSWER: X`.", case
    )
    if len(targets) != 1 or targets[0].upper() not in options:
        raise Unconvertible("it is not the letter of one choice.")
    option = r"\s+".join(map(re.escape, as_text(options[targets[0].upper()]).rstrip(".").split()))
    # Only its own text may follow the letter, so that `B or C` is not B.
    conversion.check(case, regex=[rf"(?i)ANSWER\W*:\W*{targets[0]}(?:\W+{option})?\W*\Z"])
