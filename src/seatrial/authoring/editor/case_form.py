"""Convert a case to and from form fields. Values that no field can hold exactly are YAML under `rest`."""

import copy
import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import ClassVar, NamedTuple

from seatrial.authoring.editor.case_words import ORDERS, described
from seatrial.authoring.editor.editable import InvalidCase
from seatrial.authoring.editor.splicing import identical
from seatrial.core.base import Json, as_text
from seatrial.core.errors import InputError
from seatrial.core.expect import PHRASE_CHECKS
from seatrial.files.json_text import parse_cell
from seatrial.files.scalars import Untyped, plain, split_names
from seatrial.files.text import Place
from seatrial.files.validate import FieldError
from seatrial.files.yaml_text import parse_yaml
from seatrial.files.yaml_writing import yaml_document

_NOT_IN_A_FORM = re.compile("[\0\r]")
_CARRIED = ("attachments", "drafted_by")
CALL_LISTS = ("calls", "forbidden_calls")


class _Kind(NamedTuple):
    shown: Callable[[Json], str]
    read: Callable[[str], Json]
    multiline: bool = False


_TEXT = _Kind(as_text, str, multiline=True)
_WORD = _Kind(as_text, str.strip)
_VALUE = _Kind(as_text, lambda text: Untyped(text.strip()))
_LINES = _Kind("\n".join, lambda text: split_names(text, "\n"), multiline=True)
_NAMES = _Kind(", ".join, lambda text: split_names(text, ",;"))

_OWN = {
    "id": _Kind(as_text, str),
    "input": _TEXT,
    "tags": _NAMES,
    "difficulty": _WORD,
    "critical": _VALUE,
    "timeout": _VALUE,
}
_CHECKS = {
    **dict.fromkeys([*PHRASE_CHECKS, "regex", "not_regex"], _LINES),
    **dict.fromkeys(["equals", "number", "max_steps", "max_latency_ms", "max_cost_usd"], _VALUE),
    **dict.fromkeys(["criteria", "similar_to"], _TEXT),
    "call_order": _WORD,
}
FIELDS = (*_OWN, *_CHECKS, "rest")


class CallRow(NamedTuple):
    """The form fields of one expected or forbidden call."""

    tool: str
    args: str
    """One `name = value` line per argument."""


@dataclass
class CaseForm:
    phrase_checks: ClassVar = PHRASE_CHECKS
    orders: ClassVar = ORDERS

    fields: dict[str, str] = field(default_factory=dict)
    calls: dict[str, list[CallRow]] = field(default_factory=dict)
    in_rest: set[str] = field(default_factory=set)
    """The fields whose values are under `rest`."""
    carried: dict[str, Json] = field(default_factory=dict)
    """What the form cannot change, and so does not send."""

    def carry(self, case: dict[str, Json]) -> None:
        self.carried = {name: case[name] for name in _CARRIED if name in case}

    @property
    def others(self) -> dict[str, Json]:
        """Return what the case holds beside its fields."""
        attached = {name: value for name, value in self.carried.items() if name != "drafted_by"}
        with suppress(InvalidCase, TypeError, AttributeError, KeyError):  # What was typed may have any shape.
            others = plain(_rest(self.fields.get("rest", ""))) | attached
            return others if described(others) else {}
        return attached


def form_of(case: dict[str, Json]) -> CaseForm:
    """Fill in a form from a case as written."""
    form = CaseForm()
    form.carry(case)
    rest = copy.deepcopy({name: value for name, value in case.items() if name not in form.carried})
    expect = rest.get("expect", {})
    for holder, kinds in ((rest, _OWN), (expect, _CHECKS)):
        for name in kinds.keys() & holder.keys():
            text = kinds[name].shown(holder[name])
            if _fits(text, kinds[name]) and identical(plain(kinds[name].read(text)), holder[name]):
                form.fields[name] = text
                del holder[name]
    for name in CALL_LISTS:
        rows = [_row(call) for call in expect.get(name, ())]
        with suppress(ValueError):
            if rows and identical(plain(_calls(rows)), expect[name]) and all(map(_row_fits, rows)):
                form.calls[name] = rows
                del expect[name]
    form.in_rest = {*rest, *expect} & {*FIELDS, *CALL_LISTS}
    if not expect:
        rest.pop("expect", None)
    form.fields["rest"] = yaml_document(rest) if rest else ""
    return form


def case_of(form: CaseForm) -> dict[str, Json]:
    """Build case data for the loader from a form. Raises `InvalidCase`."""
    case = form.carried | _rest(form.fields.get("rest", ""))
    expect = case.setdefault("expect", {})
    for holder, kinds in ((case, _OWN), (expect, _CHECKS)):
        for name, kind in kinds.items():
            if (text := form.fields.get(name, "")).strip():
                _set(holder, name, kind.read(text))
    if "id" not in case:
        raise InvalidCase([FieldError(("id",), "Give the case a short name, such as broken-item.")])
    if not case.keys() & {"input", "simulated_user"}:
        raise InvalidCase([FieldError(("input",), "Write what the user says.")])
    for name, rows in form.calls.items():
        try:
            calls = _calls(rows)
        except ValueError as error:
            raise InvalidCase([FieldError(("expect", name), str(error))]) from None
        if calls:
            _set(expect, name, calls)
    return case


def field_at(place: Place) -> str:
    """Return the name of the form field that shows this place in a case."""
    name = str(place[1] if place[:1] == ("expect",) and place[1:] else place[0] if place else "")
    return name if name in (*FIELDS, *CALL_LISTS, "") else "" if name == "expect" else "rest"


def _fits(text: str, kind: _Kind) -> bool:
    return bool(text.strip()) and not _NOT_IN_A_FORM.search(text) and (kind.multiline or "\n" not in text)


def _row_fits(row: CallRow) -> bool:
    return _fits(row.tool, _WORD) and not _NOT_IN_A_FORM.search(row.args)


def _rest(text: str) -> dict[str, Json]:
    try:
        data = parse_yaml(text.encode(), Path()) or {}
    except InputError as error:
        raise InvalidCase(
            [FieldError(("rest",), f"Line {each.line}: {each.message}") for each in error.problems]
        ) from None
    if not (isinstance(data, dict) and isinstance(data.get("expect", {}), dict)):
        raise InvalidCase([FieldError(("rest",), "Write keys and values, such as `timeout: 30`.")])
    return data


def _set(holder: dict[str, Json], name: str, value: Json) -> None:
    if name in holder:
        raise InvalidCase([FieldError(("rest",), f"`{name}` is also filled in above. Keep one.")])
    holder[name] = value


def _row(call: Json) -> CallRow:
    if isinstance(call, str):
        return CallRow(call, "")
    return CallRow(
        call["tool"], "\n".join(f"{name} = {_shown(value)}" for name, value in call["args"].items())
    )


def _shown(value: Json) -> str:
    """Format an argument. Text is quoted only if it would otherwise parse as something else."""
    if isinstance(value, str) and re.fullmatch(r'[^\s"\[{](.*\S)?', value) and plain(Untyped(value)) == value:
        return value
    return as_text([value])[1:-1]


def _calls(rows: Iterable[CallRow]) -> list[Json]:
    calls: list[Json] = []
    for tool, text in rows:
        args = _arguments(text)
        if args and not tool.strip():
            raise ValueError("Name the tool that these arguments are for.")
        if tool.strip():
            calls.append({"tool": tool.strip(), "args": args} if args else tool.strip())
    return calls


def _arguments(text: str) -> dict[str, Json]:
    args = {}
    for line in split_names(text, "\n"):
        name, equals, value = (part.strip() for part in line.partition("="))
        if not (name and equals and value) or name in args:
            raise ValueError(f"Write each argument once, on its own line, as `name = value`, not {line!r}.")
        args[name] = parse_cell(value) if value[0] in '"[{' else Untyped(value)
    return args
