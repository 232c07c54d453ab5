"""Find checks and cases that were written down, but that a run would silently leave out."""

from collections.abc import Container, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from seatrial.core.case import Case
from seatrial.core.errors import InputError
from seatrial.core.expect import CHECKS
from seatrial.core.suite import Suite
from seatrial.files.project import find_project
from seatrial.files.scalars import Untyped, name_finder, shown
from seatrial.files.tables import read_rows
from seatrial.files.text import Place
from seatrial.files.validate import FieldError
from seatrial.suites.case_files import COLUMNS, Reading, files_left_out
from seatrial.suites.private import files_of_suites
from seatrial.suites.references import references_of

_FIXES = {
    "state": "Write `state: {}` if nothing may change",
    **dict.fromkeys(
        ("must_complete", "no_personal_data", "refuses", "consent", "absent"), "Write `true` after it"
    ),
}
_known_name = name_finder(COLUMNS)


def blank_checks(owner: Any, place: Place = ()) -> Iterator[FieldError]:
    """Yield an error for each check of a valid suite, case or turn that has nothing after its key."""
    if type(owner) is not dict:
        return
    if type(expect := owner.get("expect")) is dict:
        # A blank `equals` expects null.
        yield from _blank_keys(expect, (*place, "expect"), "equals")
        if "rules" in expect:
            for at, rule in _items(expect["rules"]):
                yield from _blank_keys(rule, (*place, "expect", "rules", *at))
        if type(files := expect.get("files")) is dict:
            for name, checks in files.items():
                yield from _blank_keys(checks, (*place, "expect", "files", name))
    if "turns" in owner:
        for at, turn in _items(owner["turns"]):
            yield from blank_checks(turn, (*place, "turns", *at))


def _items(value: Any) -> list[tuple[Place, Any]]:
    return [((at,), each) for at, each in enumerate(value)] if type(value) is list else [((), value)]


def _blank_keys(written: Any, place: Place, allowed: str = "") -> Iterator[FieldError]:
    for key, value in written.items() if type(written) is dict else ():
        if type(value) is Untyped and not value and key != allowed:
            fix = _FIXES.get(key, "Give it a value")
            yield FieldError((*place, key), f"Nothing follows this key. {fix}, or remove the key.")


def unlisted_files(suite: Suite, reading: Reading, ids: Container[str]) -> Iterator[FieldError]:
    """Yield an error for each file in a pattern's folder that holds other cases, and that no suite lists."""
    folder = reading.folder
    found = {
        path.resolve(): pattern
        for path, pattern in files_left_out(reading, any_format=True)
        if _has_other_cases(path, ids)
    }
    if not found:
        return
    project = reading.boundary or (folder / suite.project if suite.project else find_project(folder))
    named = [*suite.hide, *suite.expose, *filter(None, [suite.paraphrases])]
    owners: list[Suite | Case] = [suite, *suite.cases]
    named += (each.name for owner in owners for each in references_of(owner))
    used = {(folder / name).resolve() for name in set(named)}
    used.update(path.resolve() for path in files_of_suites(project, reading.boundary))
    for path, pattern in found.items():
        if used.isdisjoint((path, *path.parents)):
            message = (
                f"{shown(pattern)} leaves out {path.name}, which holds cases that no suite runs. List it too. "
                "If it is left out on purpose, name it under `hide`, or move it to another folder."
            )
            yield FieldError(("cases",), message)


def _has_other_cases(path: Path, ids: Container[str]) -> bool:
    """Results and logs have an id and an input too, but also other columns, and no checks."""
    with suppress(InputError):
        for _, values in read_rows(path, known=COLUMNS):
            row = {_known_name(str(key).partition(".")[0]): value for key, value in values.items()}
            if "id" not in row or row.keys().isdisjoint(("input", "simulated_user")):
                return False
            has_checks = not row.keys().isdisjoint(("expect", *CHECKS.keys() - {"label", "reward"}))
            if None in row and not has_checks:
                return False
            if str(row["id"]) not in ids and "drafted_by" not in row:
                return True
    return False
