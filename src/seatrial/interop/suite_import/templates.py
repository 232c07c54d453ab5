"""Fill in a Nunjucks template's variables. It is parsed, as the Jinja that it resembles, and never run."""

from collections.abc import Callable, Mapping
from functools import lru_cache

import jinja2
from jinja2 import nodes

from seatrial.core.base import Json, as_text
from seatrial.files.json_text import parse_cell
from seatrial.interop.suite_import.drafts import Unconvertible

_MOST_CHARACTERS = 10_000_000
_FILTERS: dict[str, Callable[[Json], Json]] = {
    "load": lambda value: parse_cell(value) if isinstance(value, str) else value,
    "trim": lambda value: as_text(value).strip(),
    "upper": lambda value: as_text(value).upper(),
    "lower": lambda value: as_text(value).lower(),
    "safe": lambda value: value,
}
_CODE = "its template holds more than variables, and is not run."


def filled(value: Json, variables: Mapping[str, Json]) -> Json:
    """Each text in `value`, filled in once. Raises `Unconvertible`."""
    if isinstance(value, list):
        return [filled(each, variables) for each in value]
    if isinstance(value, dict):
        return {key: filled(each, variables) for key, each in value.items()}
    if not is_template(value):
        return value
    parts, size = [], 0
    for node in _parts(value):
        parts.append(as_text(_value(node, variables)))
        if (size := size + len(parts[-1])) > _MOST_CHARACTERS:
            raise Unconvertible(f"its template gives over {_MOST_CHARACTERS:,} characters.")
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
        raise Unconvertible(_CODE)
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
    raise Unconvertible(_CODE)
