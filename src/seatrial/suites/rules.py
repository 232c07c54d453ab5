"""What must hold of a suite beyond the shape of each value."""

from collections.abc import Callable
from functools import cache
from operator import attrgetter
from typing import Any, Literal, get_args, get_origin

from msgspec.structs import fields

from seatrial.core.case import Case
from seatrial.core.errors import did_you_mean
from seatrial.core.expect import Expect
from seatrial.core.suite import Suite
from seatrial.files.misfits import Fault

_NO_DEMAND = {"must_complete": False, "extra_calls": True, "json_schema": {}}


@cache
def _checks() -> list[tuple[Callable[[Expect], Any], tuple[Any, ...]]]:
    """Each field that can be a check, with the values at which it is not one.

    A field that picks among fixed words, such as `call_order`, only says how another is checked.
    """
    return [
        (attrgetter(field.name), (field.default, _NO_DEMAND.get(field.name, field.default)))
        for field in fields(Expect)
        if not any(get_origin(each) is Literal for each in (field.type, *get_args(field.type)))
    ]


def checks_something(expect: Expect) -> bool:
    return bool(expect.contains) or any(value_of(expect) not in idle for value_of, idle in _checks())


def case_faults(case: Case, suite: Suite) -> list[Fault]:
    faults = []
    if not checks_something(case.expect) and not (suite.judge and suite.judge.applies_to(case)):
        message = (
            f"Case {case.id!r} has nothing to check. Give it an `expect`, such as `contains` or `calls`."
        )
        faults.append(Fault((), message))
    if case.expect.criteria and not suite.judge:
        message = "Nothing would judge this. Add `judge: {models: [openai:MODEL]}` to the suite."
        faults.append(Fault(("expect", "criteria"), message))
    if not isinstance(case.input, str) and not (case.input and all("role" in each for each in case.input)):
        faults.append(
            Fault(("input",), "Write text, or a list of messages that each have `role` and `content`.")
        )
    if case.rubric is not None and not any(case.rubric.values()):
        faults.append(Fault(("rubric",), "Give at least one dimension a weight above 0."))
    return faults


def suite_faults(suite: Suite) -> list[Fault]:
    if not suite.cases:
        return [Fault(("cases",), "The suite has no cases. List some, or files of them, under `cases`.")]
    if not (suite.judge and suite.judge.categories):
        return []
    tags = {tag for case in suite.cases for tag in case.tags}
    return [
        Fault(("judge", "categories", tag), f"No case has the tag {tag!r}.{did_you_mean(tag, tags)}")
        for tag in suite.judge.categories
        if tag not in tags
    ]
