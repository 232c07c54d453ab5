"""Merge what a suite says of every case into each one."""

from typing import Any, TypeVar

from msgspec import NODEFAULT, Struct
from msgspec.structs import fields, replace

from seatrial.core.case import Case
from seatrial.core.suite import Suite

S = TypeVar("S", bound=Struct)

_MERGED_APART = ("expect", "tools", "world")


class Defaults:
    def __init__(self, suite: Suite) -> None:
        self._expect = suite.expect if given(suite.expect) else None
        self._settings: dict[str, Any] = {
            name: getattr(suite, name)
            for name in Case.__struct_fields__
            if name not in _MERGED_APART and getattr(suite, name, None)
        } | {"timeout": float(suite.timeout)}

    def applied_to(self, case: Case) -> Case:
        changes = {name: value for name, value in self._settings.items() if not getattr(case, name)}
        if case.context and "context" in self._settings:
            changes["context"] = self._settings["context"] | case.context
        if self._expect:
            changes["expect"] = _merged(self._expect, case.expect)
        return replace(case, **changes)


_UNSET_VALUES: dict[type, dict[str, Any]] = {}


def given(spec: Struct) -> dict[str, Any]:
    """The fields of `spec` that differ from their defaults."""
    if type(spec) not in _UNSET_VALUES:
        _UNSET_VALUES[type(spec)] = {
            field.name: field.default if field.default_factory is NODEFAULT else field.default_factory()
            for field in fields(spec)
        }
    unset = _UNSET_VALUES[type(spec)]
    return {name: value for name, default in unset.items() if (value := getattr(spec, name)) != default}


def _merged(shared: S, own: S) -> S:
    values = given(shared)
    for name, value in given(own).items():
        values[name] = _combined(name, values[name], value) if name in values else value
    return type(own)(**values)


def _combined(name: str, shared: Any, own: Any) -> Any:
    if name == "criteria":
        return f"{shared}\n{own}"
    if name == "state":
        return _merged(shared, own)
    if isinstance(own, tuple) and own:  # `calls: []` expects no call, whatever the suite expects.
        return tuple(each for each in shared if repr(each) not in map(repr, own)) + own
    if isinstance(own, dict) and isinstance(shared, dict) and name not in ("equals", "json_schema"):
        return shared | {
            key: _combined("", shared[key], each) if key in shared else each for key, each in own.items()
        }
    return own
