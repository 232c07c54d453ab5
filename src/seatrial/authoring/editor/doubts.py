"""Find what is valid in a case but probably not what its author meant, before it is saved."""

import re
from collections.abc import Iterator

from seatrial.authoring.check.lint import case_warnings
from seatrial.core.case import Case
from seatrial.core.errors import did_you_mean
from seatrial.core.matching.names import names_tool
from seatrial.core.suite import Suite
from seatrial.files.validate import FieldError
from seatrial.suites.defaults import Defaults


def new_doubts(suite: Suite, case: Case, old: Case | None) -> list[FieldError]:
    """Return the doubts about a case as written, without those that its last version raised too."""
    known = set(_doubts(suite, old)) if old else set()
    return [each for each in dict.fromkeys(_doubts(suite, case)) if each not in known]


def _doubts(suite: Suite, written: Case) -> Iterator[FieldError]:
    case = Defaults(suite).applied_to(written)
    warnings = list(case_warnings(case, suite))
    shared = set(case_warnings(Defaults(suite).applied_to(written.without_checks()), suite))
    yield from (each for each in warnings if each not in shared)
    for check, phrase in written.expect.forbidden_phrases():
        if re.search(r"(?<!\d)[,;]|[,;](?!\d)", phrase.strip(",;")):
            message = f"{phrase!r} is one phrase, so neither part counts alone. For several, put each on its own line."
            yield FieldError(("expect", check), message)
    tools = suite.tools_of(case)
    for call in written.expect.forbidden_calls if tools else ():
        if not (any(names_tool(each, call.tool) for each in tools) or did_you_mean(call.tool, tools)):
            message = (
                f"The suite has no tool {call.tool!r}. Unless the agent has its own, this forbids nothing."
            )
            yield FieldError(("expect", "forbidden_calls"), message)
