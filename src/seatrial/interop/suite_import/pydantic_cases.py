"""Convert a pydantic-evals dataset."""

from pathlib import Path

from seatrial.core.base import Json, as_text
from seatrial.files.documents import Document
from seatrial.files.scalars import plain
from seatrial.interop.suite_import.drafts import (
    CaseDraft,
    Conversion,
    Unconvertible,
    any_phrase,
    call_of,
    entries_under,
    errors_at,
    listed,
    mapping,
)

_FIRST_ARGUMENTS = {
    "Equals": "value",
    "EqualsExpected": "evaluation_name",
    "Contains": "value",
    "MaxDuration": "seconds",
    "LLMJudge": "rubric",
    "GEval": "criteria",
    "ToolCorrectness": "expected_tools",
    "TrajectoryMatch": "expected_trajectory",
}


def convert_dataset(conversion: Conversion, document: Document, path: Path) -> None:
    dataset = plain(document.data)
    conversion.leave_out(dataset, ("name", "cases", "evaluators", "$schema"))
    if dataset.get("name"):
        conversion.settings["name"] = as_text(dataset["name"])
    for entry, line in entries_under(document, dataset, "cases"):
        with errors_at(path, line):
            _add_case(conversion, mapping(entry, "a case"), listed(dataset.get("evaluators")))


def _add_case(conversion: Conversion, given: dict[str, Json], shared: list[Json]) -> None:
    if "inputs" not in given:
        raise ValueError("The case has no `inputs`, as one of pydantic-evals must.")
    case, inputs = conversion.new_case(given.get("name")), given["inputs"]
    case.keys["input"] = as_text(inputs)
    if isinstance(inputs, dict):
        case.keys["context"] = inputs
        conversion.note("changed", "`inputs` is the case's `context`, and as JSON its `input`.", case)
    used = {"name", "inputs", "evaluators"}
    for evaluator in (*listed(given.get("evaluators")), *shared):
        name, written = _named(evaluator)
        with conversion.converting(case, name, written):
            if _add_evaluator(conversion, case, name, written, given.get("expected_output")):
                used.add("expected_output")
    conversion.leave_out(given, used, case)


def _named(evaluator: Json) -> tuple[str, Json]:
    if isinstance(evaluator, str):
        return evaluator, {}
    if len(mapping(evaluator, "an evaluator")) != 1:
        raise ValueError("Write an evaluator as its name, or as its name and its arguments.")
    [(name, written)] = evaluator.items()
    return name, written


def _add_evaluator(conversion: Conversion, case: CaseDraft, name: str, written: Json, expected: Json) -> bool:
    """Add an evaluator's checks to a case. Returns whether it uses the expected output."""
    if name not in _FIRST_ARGUMENTS:
        raise Unconvertible("Seatrial has no such check.")
    rest = dict(written) if isinstance(written, dict) else {_FIRST_ARGUMENTS[name]: written}
    first = rest.pop(_FIRST_ARGUMENTS[name], None)
    uses_expected = name == "EqualsExpected" or bool(rest.pop("include_expected_output", False))
    if name == "EqualsExpected" and expected is None:
        return True  # pydantic-evals skips it too.
    rest.pop("include_input", None)  # Seatrial's judge always sees the input.
    conversion.check(case, **_checks(name, first, rest, expected if uses_expected else None))
    conversion.leave_out(rest, (), case)
    return uses_expected


def _checks(name: str, first: Json, rest: dict[str, Json], expected: Json) -> dict[str, Json]:
    """Return an evaluator's checks, removing from `rest` the arguments that they use."""
    match name, first:
        case "EqualsExpected", _:
            return {"equals": expected}
        case "Equals", _ if first is not None:
            return {"equals": first}
        case "Contains", str() if rest.pop("case_sensitive", True):
            return {"regex": [any_phrase([first], ignore_case=False)]}
        case "Contains", str():
            return {"contains": [first]}
        case "MaxDuration", int() | float():
            return {"max_latency_ms": first * 1000}
        case "LLMJudge" | "GEval", str():
            reference = [] if expected is None else [f"The expected answer is: {as_text(expected)}"]
            steps = map(as_text, listed(rest.pop("evaluation_steps", None)))
            return {"criteria": "\n".join([first, *steps, *reference])}
        case "ToolCorrectness", list():
            return {"calls": list(map(call_of, first)), "extra_calls": rest.pop("allow_extra", False)}
        case "TrajectoryMatch", list() if (order := rest.pop("order", "in_order")) in ("in_order", "exact"):
            return {"calls": list(map(call_of, first)), "call_order": order}
    raise Unconvertible("Seatrial has no such check with these arguments.")
