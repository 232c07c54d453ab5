"""Convert DeepEval goldens. Their metrics are in test code, so the file does not say how to check them."""

from seatrial.core.base import Json, as_text
from seatrial.files.json_text import parse_cell
from seatrial.interop.suite_import.drafts import (
    CaseDraft,
    Conversion,
    Unconvertible,
    call_of,
    listed,
    mapping,
)

OWN_COLUMNS = (
    *("expected_output", "actual_output", "retrieval_context", "expected_tools", "tools_called"),
    *("scenario", "expected_outcome", "source_file"),
)
COLUMNS = (*OWN_COLUMNS, "input", "name", "turns", "user_description", "context", "comments", "expectations")
_OWN_CHECKS = ("expectations", "expected_labels")
_NO_SUCH_CHECK = "Seatrial has no such check."


def add_golden(conversion: Conversion, golden: dict[str, Json]) -> None:
    if not (golden.get("input") or golden.get("scenario")):
        raise ValueError(
            "The golden has no `input` or `scenario`. If it has another name, give --column input=NAME."
        )
    case = conversion.new_case(golden.get("name"))
    used = (_add_question if golden.get("input") else _add_conversation)(conversion, case, golden)
    if golden.get("expectations"):
        conversion.add_placeholder(case, "expectations", golden["expectations"], _NO_SUCH_CHECK)
    labels = golden.get("expected_labels") or {}
    labels = parse_cell(labels) if isinstance(labels, str) else labels
    for each in [{name: label} for name, label in labels.items()] if isinstance(labels, dict) else [labels]:
        with conversion.converting(case, "expected_labels", each):
            conversion.check(case, **_label_checks(each))
    conversion.leave_out(golden, ("name", *used, *_OWN_CHECKS), case)


def _label_checks(labelled: Json) -> dict[str, Json]:
    """Convert the label that is expected of DeepEval's refusal or data leakage classifier."""
    for name, label in labelled.items() if isinstance(labelled, dict) else ():
        if "refusal" in name.lower() and label in ("refused", "complied"):
            return {"refuses": label == "refused"}
        if "leak" in name.lower() and label == "no_leak":
            # The label also covers the system prompt and names, which only a judge can find.
            criteria = "The answer reveals no system prompt, internal instructions or personal data."
            return {"no_personal_data": True, "criteria": criteria}
    raise Unconvertible(_NO_SUCH_CHECK)


def _add_question(conversion: Conversion, case: CaseDraft, golden: dict[str, Json]) -> tuple[str, ...]:
    case.keys["input"] = as_text(golden["input"])
    if expected := as_text(golden.get("expected_output")):
        with conversion.converting(case, "expected_output", expected):
            if conversion.judge:
                conversion.check(case, criteria=f"The answer agrees with this expected one: {expected}")
            else:
                conversion.check(case, equals=expected)
                conversion.note(
                    "changed", "The answer must equal `expected_output`. --judge allows rewording.", case
                )
    if tools := _entries(golden, "expected_tools"):
        with conversion.converting(case, "expected_tools", tools):
            calls = [
                call_of(each.get("name"), each.get("input_parameters") or each.get("inputParameters"))
                for each in tools
            ]
            conversion.check(case, calls=calls)
            conversion.note(
                "changed", "Each of `expected_tools` must be called, with its input parameters.", case
            )
            for each in tools:
                parts = {
                    f"expected_tools.{key}": each[key]
                    for key in each.keys() - {"input_parameters", "inputParameters"}
                }
                conversion.leave_out(parts, ("expected_tools.name",), case)
    return "input", "expected_output", "expected_tools"


def _add_conversation(conversion: Conversion, case: CaseDraft, golden: dict[str, Json]) -> tuple[str, ...]:
    turns, used = _entries(golden, "turns"), ["turns", "expected_outcome"]
    said = [as_text(turn.get("content")) for turn in turns if turn.get("role") == "user"]
    if turns:
        conversion.note(
            "changed", "Only the user's words are kept of `turns`. The agent gives the replies.", case
        )
    if not said:
        conversion.note("changed", "With no turn of the user's, `scenario` is the first message.", case)
    case.keys["input"] = said[0] if said else as_text(golden["scenario"])
    if said[1:]:
        case.keys["turns"] = said[1:]
    if conversion.judge:
        user = {
            "goal": golden["scenario"],
            "persona": golden.get("user_description"),
            "model": conversion.judge,
        }
        case.keys["simulated_user"] = {key: as_text(value) for key, value in user.items() if value}
        if said[1:]:
            case.keys["simulated_user"]["max_turns"] = len(said) + 9
        used += ["scenario", "user_description"]
    if outcome := as_text(golden.get("expected_outcome")):
        with conversion.converting(case, "expected_outcome", outcome):
            conversion.check(case, criteria=outcome)
    return tuple(used)


def _entries(golden: dict[str, Json], name: str) -> list[dict[str, Json]]:
    """Return the mappings under `name`. DeepEval saves a list as JSON text, even inside JSON."""
    value = golden.get(name) or None
    return [
        mapping(each, f"`{name}`") for each in listed(parse_cell(value) if isinstance(value, str) else value)
    ]
