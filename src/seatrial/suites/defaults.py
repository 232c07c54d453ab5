"""Merge a suite's defaults into each of its cases."""

from typing import Any, TypeVar

from msgspec import Struct
from msgspec.structs import replace

from seatrial.core.base import given
from seatrial.core.case import Case
from seatrial.core.expect import NO_CHECKS, Expect
from seatrial.core.personal_data import PersonalData
from seatrial.core.suite import Suite
from seatrial.core.tools import Tool
from seatrial.core.workspace import FileCheck

S = TypeVar("S", bound=Struct)

_MERGED_APART = ("expect", "tools", "world", "simulated_user")


class Defaults:
    def __init__(self, suite: Suite) -> None:
        self._expect, self._checks = suite.expect, given(suite.expect)
        if self._checks:
            self._checks.setdefault("files", {})  # One empty mapping for all cases.
        self._tools = suite.tools
        self._user = given(suite.simulated_user) if suite.simulated_user else {}
        self._settings: dict[str, Any] = {
            name: getattr(suite, name)
            for name in Case.__struct_fields__
            if name not in _MERGED_APART and getattr(suite, name, None)
        }
        self._settings |= {"timeout": float(suite.timeout), "tools": {}}  # One empty mapping for all cases.
        self._settings.setdefault("context", {})

    def applied_to(self, case: Case) -> Case:
        changes = {name: value for name, value in self._settings.items() if not getattr(case, name)}
        if case.context and self._settings["context"]:
            changes["context"] = self._settings["context"] | case.context
        if self._checks:
            changes["expect"] = (
                self._expect if case.expect == NO_CHECKS else _merged(self._checks, case.expect)
            )
        if self._user and case.simulated_user:
            changes["simulated_user"] = _merged(self._user, case.simulated_user)
        if any(tool.extends for tool in case.tools.values()):
            changes["tools"] = {
                name: _extended(self._tools.get(name), own) for name, own in case.tools.items()
            }
        return replace(case, **changes)


def without_defaults(case: Case, suite: Suite) -> Case:
    """Remove the suite's defaults from a stored case, since loading applies them again."""
    checks = given(case.expect)
    for name, shared in given(suite.expect).items():
        own = checks.get(name)
        if own == shared:
            del checks[name]
        elif isinstance(own, tuple) and own and own[: len(shared)] == shared:
            checks[name] = own[len(shared) :]
        elif name == "criteria" and own:
            checks[name] = own.removeprefix(f"{shared}\n")
    same = [
        name for name in ("timeout", "now", "rubric", "faults") if getattr(case, name) == getattr(suite, name)
    ]
    context = {key: each for key, each in case.context.items() if (key, each) not in suite.context.items()}
    tools = {name: _as_extension(tool, suite.tools.get(name)) for name, tool in case.tools.items()}
    return replace(case, expect=Expect(**checks), context=context, tools=tools, **dict.fromkeys(same))


def _extended(shared: Tool | None, own: Tool) -> Tool:
    """Put a case's answers before those of the suite's tool. A real tool becomes a mock for that case."""
    if not (shared and own.extends):
        return own
    if shared.is_real or shared.safe_to_call:
        shared = Tool(shared.description, shared.parameters, replaces=shared.replaces, route=shared.route)
    default = {} if own.returns is None else {"returns": own.returns, "function": None}
    return replace(shared, responses=own.responses + shared.responses, **default)


def _as_extension(tool: Tool, shared: Tool | None) -> Tool:
    """Undo `_extended`, so that the case goes on following the suite's tool."""
    if shared is None:
        return tool
    added = tool.responses[: max(len(tool.responses) - len(shared.responses), 0)]
    own = Tool(
        responses=added, returns=None if tool.returns == shared.returns else tool.returns, extends=True
    )
    return own if _extended(shared, own) == tool else tool


def _merged(shared: dict[str, Any], own: S) -> S:
    changes = {
        name: _combined(name, shared[name], value) if name in shared else value
        for name, value in given(own).items()
    }
    return type(own)(**shared | changes)


def _personal_data(shared: PersonalData | bool, own: PersonalData | bool) -> PersonalData | bool:
    """Look for the kinds of both, with the case's own exceptions. No `kinds` means all of them."""
    if not (isinstance(own, PersonalData) and own.kinds):
        return own
    kinds = shared.kinds if isinstance(shared, PersonalData) else ()
    return replace(own, kinds=tuple(dict.fromkeys(kinds + own.kinds)) if kinds else ())


def _combined(name: str, shared: Any, own: Any) -> Any:
    if name == "criteria":
        return f"{shared}\n{own}"
    if name == "state" or (isinstance(own, FileCheck) and not (own.absent or shared.absent)):
        return _merged(given(shared), own)
    if name == "no_personal_data" and shared and own:
        return _personal_data(shared, own)
    if isinstance(own, tuple) and own:  # `calls: []` expects no call, whatever the suite expects.
        return tuple(each for each in shared if repr(each) not in map(repr, own)) + own
    if isinstance(own, dict) and isinstance(shared, dict) and name not in ("equals", "json_schema"):
        return shared | {
            key: _combined("", shared[key], each) if key in shared else each for key, each in own.items()
        }
    return own
