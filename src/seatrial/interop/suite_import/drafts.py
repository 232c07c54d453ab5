"""Build a suite during conversion, with notes on everything that does not carry over unchanged."""

from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

import regex

from seatrial.core.base import Json, as_text
from seatrial.core.errors import InputError
from seatrial.core.expect import Expect
from seatrial.core.text import brief
from seatrial.files.documents import Document
from seatrial.files.scalars import shown
from seatrial.files.text import input_error
from seatrial.files.validate import validate

PLACEHOLDER = "seatrial.unconverted:rewrite"

Kind = Literal["unconverted", "changed", "left_out"]


class Unconvertible(Exception):
    """Raised for a check that Seatrial has no equivalent of. The message says why."""


@dataclass
class CaseDraft:
    """A case that is being converted."""

    id: str
    keys: dict[str, Json] = field(default_factory=dict)
    expect: dict[str, Json] = field(default_factory=dict)


@dataclass
class Conversion:
    """A suite that is being converted."""

    judge: str | None = None
    settings: dict[str, Json] = field(default_factory=dict)
    cases: dict[str, CaseDraft] = field(default_factory=dict)
    sources: list[Path] = field(default_factory=list)
    """The files that hold the expected answers."""
    notes: dict[tuple[Kind, str], list[str]] = field(default_factory=dict)
    """The ids of the cases that each note applies to, by the note's kind and message."""
    unconverted_fix: str = "rewrite or remove the entry under `scorers`"

    def new_case(self, name: Json) -> CaseDraft:
        """Add an empty case with a unique id based on `name`."""
        number = len(self.cases) + 1
        id = wanted = " ".join(as_text(name).split()) or f"case-{number}"
        while id in self.cases:
            id = f"{id}-{number}"
        case = self.cases[id] = CaseDraft(id)
        if id != wanted:
            self.note("changed", "A name that was used twice has the case's number added.", case)
        return case

    def note(self, kind: Kind, message: str, case: CaseDraft | None = None) -> None:
        cases = self.notes.setdefault((kind, message), [])
        if case and cases[-1:] != [case.id]:
            cases.append(case.id)

    def leave_out(
        self, given: Mapping[str, Json], used: Collection[str], case: CaseDraft | None = None
    ) -> None:
        """Note each non-empty key of `given` that is not in `used` as left out."""
        for key, value in given.items():
            if key not in used and value not in (None, "", [], {}):
                self.note("left_out", f"`{key}`", case)

    def add_placeholder(self, case: CaseDraft, name: str, written: Json, why: str) -> None:
        """Keep an unconverted check as a scorer that always errors, so that the case cannot pass."""
        self.note("unconverted", f"`{name}`: {why}", case)
        check = f"{name}: {as_text(written)}" if as_text(written) else name
        case.expect.setdefault("scorers", []).append({"function": PLACEHOLDER, "options": {"check": check}})

    @contextmanager
    def converting(self, case: CaseDraft, name: str, written: Json) -> Iterator[None]:
        """Add a placeholder for the check if the block raises `Unconvertible`."""
        try:
            yield
        except Unconvertible as why:
            self.add_placeholder(case, name, written, str(why))

    def check(self, case: CaseDraft, **checks: Json) -> None:
        """Add all of these `expect` keys to a case, or raise `Unconvertible` and add none."""
        is_judged = "criteria" in checks or "judged" in checks
        if is_judged and not self.judge:
            raise Unconvertible("it needs a judge. Import again with --judge openai:MODEL.")
        try:
            validate(checks, Expect)
        except InputError as error:
            raise Unconvertible(str(error)) from None
        case.expect |= {
            key: _joined(key, case.expect.get(key, value), value) for key, value in checks.items()
        }
        if is_judged:
            what = "reads the criteria" if "criteria" in checks else "scores each dimension under `judged`"
            self.note("changed", f"Seatrial's judge {what}, and passes at 4 of 5.", case)
        if "refuses" in checks:
            self.note("changed", "`refuses` has its own English phrases, and an empty answer fails it.", case)


def _joined(key: str, first: Json, second: Json) -> Json:
    if first == second:
        return first
    if key in ("contains", "not_contains", "regex"):
        return first + second
    if key == "judged":
        return first + [each for each in second if each not in first]
    if key == "criteria":
        return f"{first}\n{second}"
    if key in ("max_latency_ms", "max_cost_usd"):
        return min(first, second)
    if key == "json_schema":
        return {"allOf": [first, second]}
    raise Unconvertible(f"a case has only one `{key}`.")


@contextmanager
def errors_at(path: Path, line: int | None) -> Iterator[None]:
    """Turn a `ValueError` into an `InputError` at this file and line."""
    try:
        yield
    except ValueError as error:
        raise input_error(path, line, str(error)) from None


def mapping(value: Json, name: str) -> dict[str, Json]:
    if value is not None and not isinstance(value, dict):
        raise ValueError(f"Expected {name} to hold names and values, but found {shown(value)}.")
    return value or {}


def listed(value: Json) -> list[Json]:
    return value if isinstance(value, list) else [] if value is None else [value]


def entries_under(
    document: Document, data: Mapping[str, Json], key: str
) -> Iterator[tuple[Json, int | None]]:
    """Yield each entry of a top-level list with its line number."""
    entries = listed(data.get(key))
    return zip(entries, document.lines([(key, at) for at in range(len(entries))]), strict=True)


def any_phrase(phrases: list[Json], *, ignore_case: bool) -> str:
    """Build a regex that matches any of the phrases literally."""
    texts = [as_text(each) for each in phrases]
    if not texts or not all(texts):
        raise Unconvertible("it names no text to look for.")
    either = "|".join(regex.escape(text, literal_spaces=True) for text in texts)
    return f"(?i:{either})" if ignore_case else either


def call_of(tool: Json, args: Json = None) -> dict[str, Json]:
    """Build an expected call whose arguments match literally, even if they look like patterns."""
    given = mapping(args, "a tool's arguments")
    if any(name.startswith("$") for name in given):
        raise Unconvertible(f"an argument's name starts with $ in {brief(given)}.")
    exact = {
        name: {"$literal": value} if value == "*" or isinstance(value, dict | list) else value
        for name, value in given.items()
    }
    return {"tool": tool, "args": exact} if exact else {"tool": tool}
