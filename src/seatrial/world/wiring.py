"""Refuses a suite whose replaced functions and routes do not fit what the rest of it says."""

from collections.abc import Iterator, Mapping

from msgspec import Struct
from msgspec.structs import astuple

from seatrial.core.base import Json
from seatrial.core.case import Case
from seatrial.core.dead_checks import wrong_parameters
from seatrial.core.errors import InputError
from seatrial.core.state import ReferenceCall
from seatrial.core.tools import CallPattern, Signature, Tool

_RUN_WIDE = ("replaces", "guarded", "route", "forward_to", "connect_to")


def check_case_tools(case: Case, suite_tools: Mapping[str, Tool]) -> None:
    """A case chooses what a tool answers. How the agent reaches it is set up once, for the whole run."""
    for name, tool in case.tools.items():
        for key in _RUN_WIDE:
            if getattr(tool, key) and getattr(tool, key) != getattr(suite_tools.get(name), key, None):
                raise InputError(f"Move `{key}` of the tool {name!r} to the suite's own `tools`.")


def check_arguments(tools: Mapping[str, Tool], case: Case, signatures: Mapping[str, Signature]) -> None:
    """A check on a misspelt argument would never match, so a forbidden call would always pass."""
    renamed = {other: name for name, signature in signatures.items() for other in signature.other_names}
    used = [(name, response.args) for name, tool in tools.items() for response in tool.responses]
    for name, args in (*used, *_calls(case)):
        if name in renamed and name not in tools:
            raise InputError(
                f"A check names {name!r}, which is recorded as {renamed[name]!r}. Use that name."
            )
        if name in signatures:
            for why in wrong_parameters(name, args, signatures[name].parameters):
                raise InputError(why)


def _calls(value: object) -> Iterator[tuple[str, dict[str, Json]]]:
    if isinstance(value, CallPattern | ReferenceCall):
        yield value.tool, value.args
    elif isinstance(value, Struct | tuple):
        for each in astuple(value) if isinstance(value, Struct) else value:
            yield from _calls(each)
