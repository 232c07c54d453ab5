"""Convert promptfoo assertions to checks, and substitute variables in its templates."""

import re
from collections.abc import Callable, Mapping
from functools import lru_cache
from pathlib import Path

import jinja2
from jinja2 import nodes

from seatrial.core.base import Json, as_text
from seatrial.core.dimension import Dimension
from seatrial.core.errors import InputError
from seatrial.core.matching.dead_phrases import pattern_meant_by
from seatrial.core.matching.text import fold
from seatrial.files.json_text import parse_cell
from seatrial.files.scalars import plain
from seatrial.files.yaml_text import parse_yaml
from seatrial.interop.suite_import.drafts import (
    CaseDraft,
    Conversion,
    Unconvertible,
    any_phrase,
    listed,
    mapping,
)

_CONTAINS = re.compile(r"(i?)contains(?:-(all|any))?")
_LIST_ITEM = re.compile(r'\s*+(?:"((?:\\["\\]|""|[^"])*+)"\s*+|((?!")[^,]*+))(?:,|\Z)')
_IN_A_CELL = re.compile(r"([a-z][a-z\d-]*)(?:\((\d+(?:\.\d+)?)\))?(?::(.*))?", re.DOTALL)
_TYPES = re.compile(
    r"(not-)?(i?contains(-[a-z]+)?|is-[a-z-]+|equals|regex|starts-with|similar|cost|latency|llm-rubric|g-eval"
    r"|javascript|python|ruby|webhook|factuality|model-graded-[a-z]+|answer-relevance|context-[a-z]+|classifier"
    r"|moderation|guardrails|levenshtein|perplexity(-score)?|rouge-[lns]|bleu|gleu|meteor|pi|finish-reason"
    r"|word-count|tool-call-f1|skill-used|trajectory|trace-[a-z-]+|[a-z]+-rubric|conversation-relevance)"
)
_ALIASES = {"fn": "javascript", "eval": "javascript", "grade": "llm-rubric"}
_DIMENSIONS = {
    "answer-relevance": "answer_relevance",
    "context-relevance": "context_precision",
    "context-faithfulness": "groundedness",
}
_CODE = ("javascript", "python", "ruby", "webhook", "file")
_ANY_JSON = {"type": ["object", "array", "string", "number", "boolean", "null"]}
# `not_contains` takes numbers whole, and reads a structured answer with a space after each comma and colon.
_FOUND_LESS_OFTEN = re.compile(r'^\d|\d$|(?:,|":)\S')
_MAX_CHARACTERS = 10_000_000
_FILTERS: dict[str, Callable[[Json], Json]] = {
    "load": lambda value: parse_cell(value) if isinstance(value, str) else value,
    "trim": lambda value: as_text(value).strip(),
    "upper": lambda value: as_text(value).upper(),
    "lower": lambda value: as_text(value).lower(),
    "safe": lambda value: value,
}
_NOT_RUN = "its template holds more than variables, and is not run."


def assertion_in_cell(text: str) -> dict[str, Json]:
    """Parse `type:value` or `type(threshold):value`. Any other text must equal the whole answer."""
    found = _IN_A_CELL.fullmatch(text)
    kind = _ALIASES.get(found[1], found[1]) if found else ""
    if text.startswith("file://"):
        return {"type": "file", "value": text}
    if not (found and _TYPES.fullmatch(kind)):
        return {"type": "equals", "value": text}
    threshold = float(found[2]) if found[2] else 0.8 if kind == "similar" else None
    return {"type": kind, "value": found[3] and found[3].strip(), "threshold": threshold}


def add_assertion(
    conversion: Conversion, case: CaseDraft, assertion: Json, variables: Mapping[str, Json], transformed: bool
) -> None:
    """Add an assertion's checks to a case. `transformed` means that code changes the answer first."""
    given = mapping(assertion, "an assertion")
    kind, value = as_text(given.get("type")), given.get("value")
    if kind == "assert-set":
        for each in listed(given.get("assert")):
            add_assertion(conversion, case, each, variables, transformed or "transform" in given)
        conversion.leave_out(given, ("type", "assert", "transform"), case)
        return
    written = {key: each for key, each in given.items() if key != "type" and each is not None}
    with conversion.converting(
        case, kind or "assertion", value if written.keys() == {"value"} else written or None
    ):
        if kind.removeprefix("not-") in _CODE or any(
            as_text(each).startswith("file://") for each in listed(value)
        ):
            raise Unconvertible("code, and values in other files, are not converted.")
        if transformed or "transform" in given:
            raise Unconvertible("it checks what a `transform` makes of the answer, which is code.")
        value = render_template(value, variables, _variable_writer(kind, value))
        if "contextTransform" in given:
            raise Unconvertible("it takes its context from a `contextTransform`, which is code.")
        if ready := _ready_check(kind, value):
            conversion.check(case, **ready)
        elif kind.startswith("not-"):
            _forbid(conversion, case, kind.removeprefix("not-"), value)
        else:
            conversion.check(case, **_checks(kind, value, given.get("threshold")))
        used = ("type", "value", "threshold") if kind in ("similar", "cost", "latency") else ("type", "value")
        conversion.leave_out(given, used, case)
        if kind == "similar":
            conversion.note(
                "changed", "`similar` keeps its threshold, but uses the suite's `embeddings`.", case
            )


def _ready_check(kind: str, value: Json) -> dict[str, Json] | None:
    """`moderation` is not among these: it also covers self-harm, crime and more, which toxicity does not."""
    if kind in ("is-refusal", "not-is-refusal"):
        return {"refuses": kind == "is-refusal"}
    if kind == "context-recall" and isinstance(value, str):
        name = "context_recall"
        return {
            "judged": [
                {"name": name, "description": f"{Dimension(name).wording} The expected answer: {value}"}
            ]
        }
    return {"judged": [_DIMENSIONS[kind]]} if kind in _DIMENSIONS else None


def _forbid(conversion: Conversion, case: CaseDraft, kind: str, value: Json) -> None:
    """Convert a `not-` assertion to `not_regex`, or to `not_contains` plus a regex for what that would miss."""
    patterns = _patterns(kind, value)
    if kind == "regex":
        conversion.check(case, not_regex=patterns)
        conversion.note("changed", "`not-regex` is `not_regex`, a safety check: one failure blocks.", case)
        return
    together = "".join(rf"(?=[\s\S]*?(?:{each}))" for each in patterns)
    each_is_forbidden = _CONTAINS.fullmatch(kind) and len(patterns) == 1
    texts = map(as_text, _phrases(kind, value)) if each_is_forbidden else ()
    phrases = {text: fold(text) for text in texts}
    if any(map(pattern_meant_by, phrases)):
        raise Unconvertible(
            "it looks like a pattern, but promptfoo reads it as plain text. Write `not_regex`."
        )
    if safe := [text for text, folded in phrases.items() if folded.strip()]:
        conversion.check(case, not_contains=safe)
        message = "is `not_contains`, a safety check: one failure blocks. It ignores case, spacing and Unicode form."
        conversion.note("changed", f"`not-{kind}` {message}", case)
    if not safe or len(safe) < len(phrases):
        message = "is a `regex`, which is not a safety check: a failure only lowers the pass rate."
    elif any(map(_FOUND_LESS_OFTEN.search, phrases.values())):
        message = (
            "also has a `regex`, to find the phrase inside a longer number or a structured answer. "
            "That is not a safety check: a failure only lowers the pass rate."
        )
    else:
        return
    conversion.check(case, regex=[rf"\A(?!{together})"])
    conversion.note("changed", f"`not-{kind}` {message}", case)


def _checks(kind: str, value: Json, threshold: Json) -> dict[str, Json]:
    match kind, value:
        case "equals", _ if value is not None:
            return {"equals": value if isinstance(value, dict | list) else as_text(value)}
        case "icontains" | "icontains-all", _ if value not in (None, []):
            return {"contains": [as_text(each) for each in _phrases(kind, value)]}
        case "is-json", _:
            return {"json_schema": _schema(value)}
        case "similar", str():
            return {"similar_to": {"text": value, "at_least": 0.75 if threshold is None else threshold}}
        case "llm-rubric" | "g-eval", str() | [_, *_]:
            return {"criteria": "\n".join(map(as_text, listed(value)))}
        case "model-graded-closedqa", str():
            return {"criteria": value}
        case "factuality" | "model-graded-factuality", str():
            return {"criteria": f"The answer is consistent with this: {value}"}
        case "cost" | "latency", _ if threshold is not None:
            return {"max_cost_usd" if kind == "cost" else "max_latency_ms": threshold}
    return {"regex": _patterns(kind, value)}


def _patterns(kind: str, value: Json) -> list[str]:
    """Return regexes that must all match. `contains` would not do: it ignores case and matches whole numbers."""
    if found := _CONTAINS.fullmatch(kind):
        phrases = _phrases(kind, value)
        groups = [[each] for each in phrases] if found[2] == "all" and phrases else [phrases]
        return [any_phrase(group, ignore_case=bool(found[1])) for group in groups]
    if kind == "regex" and isinstance(value, str):
        return [value]
    if kind == "starts-with":
        return [rf"\A{any_phrase([value], ignore_case=False)}"]
    if kind == "equals" and not isinstance(value, dict | list):
        return [rf"\A\s*{any_phrase([value], ignore_case=False)}\s*\Z"]
    raise Unconvertible("Seatrial has no such check.")


def _lists_phrases(kind: str, value: Json) -> bool:
    return kind.endswith(("-all", "-any")) and isinstance(value, str)


def _variable_writer(kind: str, template: Json) -> Callable[[Json], str]:
    """Return the function that writes a variable into an assertion. As JSON, a list of phrases matches nothing."""

    def write(value: Json) -> str:
        if not (isinstance(value, list) and _CONTAINS.fullmatch(kind.removeprefix("not-"))):
            return as_text(value)
        if not _lists_phrases(kind, template):
            raise Unconvertible("its template puts a list where one phrase belongs.")
        return ",".join('"' + re.sub(r'["\\]', r"\\\g<0>", as_text(each)) + '"' for each in value)

    return write


def _phrases(kind: str, value: Json) -> list[Json]:
    """Split a list at its commas. Inside quotes, a quote is doubled or has a backslash before it."""
    if not _lists_phrases(kind, value):
        return listed(value)
    phrases, at = [], 0
    while at < len(value):
        if not (item := _LIST_ITEM.match(value, at)):
            raise Unconvertible("the quotes in its list of phrases do not pair up.")
        bare = item[2] is not None
        phrases.append(item[2].strip() if bare else re.sub(r'\\(["\\])|"(")', r"\1\2", item[1]))
        at = item.end()
    return [each for each in phrases if each.strip()]


def _schema(value: Json) -> Json:
    try:
        schema = (
            plain(parse_yaml(value.encode(), Path("schema"))) if value and isinstance(value, str) else value
        )
    except InputError:
        raise Unconvertible("its schema is neither JSON nor YAML.") from None
    return schema or _ANY_JSON


def render_template(
    value: Json, variables: Mapping[str, Json], write: Callable[[Json], str] = as_text
) -> Json:
    """Substitute variables once in each string of `value`. Raises `Unconvertible`.

    Nunjucks templates are parsed as Jinja, which they resemble, and are never executed.
    """
    if isinstance(value, list):
        return [render_template(each, variables, write) for each in value]
    if isinstance(value, dict):
        return {key: render_template(each, variables, write) for key, each in value.items()}
    if not is_template(value):
        return value
    parts, size = [], 0
    for node in _parts(value):
        parts.append(write(_value(node, variables)))
        if (size := size + len(parts[-1])) > _MAX_CHARACTERS:
            raise Unconvertible(f"its template gives over {_MAX_CHARACTERS:,} characters.")
    return "".join(parts)


def is_template(value: Json) -> bool:
    return isinstance(value, str) and any(start in value for start in ("{{", "{%", "{#"))


@lru_cache(maxsize=256)
def _parts(template: str) -> list[nodes.Expr]:
    try:
        body = jinja2.Environment(keep_trailing_newline=True).parse(template).body
    except (jinja2.TemplateSyntaxError, RecursionError, ValueError):
        raise Unconvertible("its template cannot be read.") from None
    outputs = [each for each in body if isinstance(each, nodes.Output)]
    if len(outputs) < len(body):
        raise Unconvertible(_NOT_RUN)
    return [node for each in outputs for node in each.nodes]


def _value(node: nodes.Node | None, variables: Mapping[str, Json]) -> Json:
    try:
        match node:
            case nodes.TemplateData(data=constant) | nodes.Const(value=constant):
                return constant
            case nodes.Name(name=name):
                return variables[name]
            case nodes.Getattr(node=owner, attr=key) | nodes.Getitem(node=owner, arg=nodes.Const(value=key)):
                return _value(owner, variables)[key]
            case nodes.Filter(node=owner, name=name, args=[], kwargs=[]) if name in _FILTERS:
                return _FILTERS[name](_value(owner, variables))
    except (LookupError, TypeError, ValueError, RecursionError):
        raise Unconvertible("its template names a value that the test does not give.") from None
    raise Unconvertible(_NOT_RUN)
