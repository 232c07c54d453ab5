"""Merge a suite's defaults into each of its cases."""

from typing import Any, TypeVar

from msgspec import Struct
from msgspec.structs import replace

from seatrial.core.base import given
from seatrial.core.case import Case
from seatrial.core.expect import NO_CHECKS
from seatrial.core.suite import Suite

S = TypeVar("S", bound=Struct)

_MERGED_APART = ("expect", "tools", "world", "simulated_user")


class Defaults:
    def __init__(self, suite: Suite) -> None:
        self._expect, self._checks = suite.expect, given(suite.expect)
        self._user = given(suite.simulated_user) if suite.simulated_user else {}
        self._settings: dict[str, Any] = {
            name: getattr(suite, name)
            for name in Case.__struct_fields__
            if name not in _MERGED_APART and getattr(suite, name, None)
        }
        self._settings |= {"timeout": float(suite.timeout), "tools": {}}  # One empty mapping for all cases.

    def applied_to(self, case: Case) -> Case:
        changes = {name: value for name, value in self._settings.items() if not getattr(case, name)}
        if case.context and "context" in self._settings:
            changes["context"] = self._settings["context"] | case.context
        if self._checks:
            changes["expect"] = (
                self._expect if case.expect == NO_CHECKS else _merged(self._checks, case.expect)
            )
        if self._user and case.simulated_user:
            changes["simulated_user"] = _merged(self._user, case.simulated_user)
        return replace(case, **changes)


def _merged(shared: dict[str, Any], own: S) -> S:
    changes = {
        name: _combined(name, shared[name], value) if name in shared else value
        for name, value in given(own).items()
    }
    return type(own)(**shared | changes)


def _combined(name: str, shared: Any, own: Any) -> Any:
    if name == "criteria":
        return f"{shared}\n{own}"
    if name == "state":
        return _merged(given(shared), own)
    if isinstance(own, tuple) and own:  # `calls: []` expects no call, whatever the suite expects.
        return tuple(each for each in shared if repr(each) not in map(repr, own)) + own
    if isinstance(own, dict) and isinstance(shared, dict) and name not in ("equals", "json_schema"):
        return shared | {
            key: _combined("", shared[key], each) if key in shared else each for key, each in own.items()
        }
    return own
