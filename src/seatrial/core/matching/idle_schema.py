"""Find the part of a JSON Schema that an answer fits only because it never applied."""

from collections.abc import Iterator

from seatrial.core.base import Json
from seatrial.core.matching.names import meant_by, words_of

_KEYWORDS_OF = {
    "number": ("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf"),
    "string": ("minLength", "maxLength", "pattern"),
    "array": ("items", "minItems", "maxItems", "contains", "uniqueItems"),
    "object": ("properties", "required"),
}
_TYPE_OF = {
    type(None): "null",
    str: "string",
    int: "number",
    float: "number",
    bool: "boolean",
    list: "array",
    dict: "object",
}
_OF_VALUES = ("const", "enum", *(each for keywords in _KEYWORDS_OF.values() for each in keywords))
_COMBINED = ("$ref", "allOf", "anyOf", "oneOf", "if")


def idle_parts(schema: Json, value: Json, place: str = "$") -> Iterator[str]:
    """Describe each, with the fix. JSON Schema skips a field that is absent, and a keyword of another type."""
    if not isinstance(schema, dict) or not (kind := _TYPE_OF.get(type(value))):
        return
    is_meant = schema.keys() & {"type", "enum", "const", *_COMBINED, *_KEYWORDS_OF.get(kind, ())}
    if not is_meant or schema.get("type") == kind:
        for other, keywords in _KEYWORDS_OF.items():
            for keyword in (each for each in keywords if each in schema and other != kind):
                yield (
                    f"{keyword!r} applies only to the type {other}, and {place} is of type {kind}. "
                    "Give the `type` that you expect, and use its keywords"
                )
    if isinstance(value, list):
        for index, item in enumerate(value):
            yield from idle_parts(schema.get("items"), item, f"{place}[{index}]")
    elif isinstance(value, dict) and isinstance(fields := schema.get("properties"), dict):
        for name, inner in fields.items():
            # A schema that has `required`, or a generator's `title`, has said which fields may be left out.
            is_offhand = isinstance(inner, dict) and not schema.keys() & {"required", "title", *_COMBINED}
            if name in value:
                yield from idle_parts(inner, value[name], f"{place}.{name}")
                if is_offhand and inner.get("default", value[name]) != value[name]:
                    yield from _only_default(inner, f"{place}.{name}")
            elif is_offhand and inner.keys() & _OF_VALUES:
                yield from _absent(name, schema, value, place)


def _only_default(schema: dict[str, Json], place: str) -> Iterator[str]:
    if not schema.keys() & {*_OF_VALUES, *_COMBINED}:
        yield f"{place} is not its `default`, which checks nothing. Write `const`, or take `default` out"


def _absent(name: str, schema: dict[str, Json], value: dict[str, Json], place: str) -> Iterator[str]:
    fields = schema["properties"]
    unlisted = tuple(each for each in value if each not in fields)
    words = set(words_of(name))
    alike = (each for each in unlisted if words <= set(words_of(each)) or set(words_of(each)) <= words)
    deeper = (path for each in unlisted for path in _paths_to(name, value[each], each))
    meant = meant_by(name, unlisted) or next(alike, None) or next(deeper, None)
    if unlisted or "const" in fields[name] or not fields.keys() & value.keys():
        hint = f" Did you mean {meant!r}?" if meant else ""
        yield (
            f"{place} has no field {name!r}, so it was not checked.{hint} "
            "List the fields that must be there under `required`, or write `required: []`"
        )


def _paths_to(name: str, value: Json, place: str) -> Iterator[str]:
    if isinstance(value, list):
        for index, item in enumerate(value):
            yield from _paths_to(name, item, f"{place}[{index}]")
    elif isinstance(value, dict):
        for key, inner in value.items():
            yield from [f"{place}.{key}"] if key == name else _paths_to(name, inner, f"{place}.{key}")
